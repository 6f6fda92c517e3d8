//! What the resolved events become: the report, the exports' timeline, the HTML page's timeline, and live figures.

pub mod html_timeline;
mod late_rank;
pub mod live;
pub(crate) mod summary;
pub mod timeline;
