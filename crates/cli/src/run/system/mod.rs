//! The system calls that the standard library lacks.
#![allow(unsafe_code)]

mod files;
mod inheritance;
mod processes;
mod signals;

pub(crate) use files::allow_many_files;
pub(super) use files::{allows_programs, close_inherited_files, overwrite_in_place};
pub(super) use inheritance::pass_on_inheritance;
pub(super) use processes::{
    Reaped, adopt_orphans, at_low_priority, exists, host_name, in_background, reap, send,
    shares_group, user,
};
pub(super) use signals::{Signals, end_by_interrupt_under_a_shell};
