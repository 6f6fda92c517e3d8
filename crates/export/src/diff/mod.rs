//! A comparison of two sets of runs, as a table or as Markdown. The JSON format is the serialized `Comparison`.

mod markdown;
mod rows;
mod summary;
mod table;

pub use markdown::write as write_markdown;
pub use summary::{new_syncs, result};
pub use table::write as write_table;
