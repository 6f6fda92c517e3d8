//! A comparison of two sets of runs, as a table, Markdown or a page. The JSON format is the serialized `Comparison`.

mod html;
mod markdown;
mod rows;
mod summary;
mod table;

pub use html::write as write_html;
pub use markdown::write as write_markdown;
pub use summary::{new_syncs, result};
pub use table::write as write_table;
