//! One [`Backend`](crate::backend::Backend) for each GPU API. Each exports the entry points that its API's loader calls.

mod cuda;
mod opencl;
