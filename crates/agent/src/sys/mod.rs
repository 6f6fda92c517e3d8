//! Lets the agent run inside a program's process without disturbing the program. Nothing here depends on records.

pub(crate) mod checkers;
pub(crate) mod demangle;
pub(crate) mod fork;
pub(crate) mod guard;
pub(crate) mod libc_calls;
pub(crate) mod library;
pub(crate) mod load_counts;
pub(crate) mod objects;
pub(crate) mod pages;
pub(crate) mod registry;
pub(crate) mod threads;
pub(crate) mod timed_lock;
