//! Hardware counters from CUPTI's PM sampling, which sees all that runs on an NVIDIA GPU.

mod api;
mod find;
mod hardware;
mod host;
mod image;
mod plan;
mod shift;
mod stream;
mod table;

pub use find::installed_cuptis;
pub(crate) use stream::Stream;
