//! The system calls that the standard library lacks.
#![allow(unsafe_code)]

mod access;
mod end_time;
mod files;
mod inheritance;
mod peers;
mod processes;
mod signals;
mod terminal;

pub(super) use access::copy_access;
pub(super) use end_time::EndTime;
pub(crate) use files::allow_many_files;
pub(super) use files::{
    allows_programs, close_inherited_files, empty_if_unused, memory_file, overwrite_in_place,
};
pub(super) use inheritance::pass_on_inheritance;
pub(super) use peers::{Pidfd, peer_pid};
pub(super) use processes::{
    Reaped, adopt_orphans, at_low_priority, exists, has_children, host_name, in_background, reap,
    send, send_with_own_group, shares_group, thread_cpu_time, user,
};
pub(super) use signals::{Signals, end_by_interrupt_under_a_shell, is_stop, stop};
pub(super) use terminal::Terminal;
