//! Turns the addresses of a call stack into functions and lines, and tells the user's code from installed code.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.

mod activity;
mod elf;
mod frame;
mod names;
mod owner;
mod source;
mod symbolizer;
pub mod torch;

pub use activity::Activity;
pub use elf::image::Image;
pub use frame::{Frame, Language, Owner, Unresolved};
pub use source::source_hash;
pub use symbolizer::{ObjectFile, Symbolizer};
