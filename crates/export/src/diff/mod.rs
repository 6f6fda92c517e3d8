//! A comparison of two sets of runs, for people. Its JSON is the comparison itself, serialized.

mod markdown;
mod rows;
mod summary;
mod table;

pub use markdown::write as write_markdown;
pub use summary::result;
pub use table::write as write_table;
