//! Lets the agent live inside another program's process without disturbing it. Nothing here knows of records.

pub(crate) mod checkers;
pub(crate) mod demangle;
pub(crate) mod fork;
pub(crate) mod guard;
pub(crate) mod libc_calls;
pub(crate) mod library;
pub(crate) mod objects;
pub(crate) mod pages;
pub(crate) mod registry;
pub(crate) mod threads;
pub(crate) mod timed_lock;
