//! Finds which processes of a recording are still running.

use super::procfs::{self, Environment, Stat};
use kernelscope_record::spool::{self, Spool};
use kernelscope_trace::Process;
use std::fs;
use std::os::unix::fs::MetadataExt;

/// Whether a process runs, or `None` if its id has no meaning here.
fn runs(process: &Process) -> Option<bool> {
    let own_namespace = fs::metadata("/proc/self/ns/pid").ok()?.ino();
    if process.pid_namespace != Some(own_namespace) {
        return None;
    }
    Some(
        Stat::of(process.pid)
            .map_or_else(|| super::system::exists(process.pid), |it| !it.has_ended()),
    )
}

pub(super) fn has_ended(process: &Process) -> bool {
    runs(process) == Some(false)
}

pub(super) fn is_running(process: &Process) -> bool {
    runs(process) == Some(true)
}

/// Whether any process has the spool in its environment, and so may still record.
pub(super) fn any_carries(spool: &Spool) -> bool {
    let carries = |pid| {
        let folder = Environment::of(pid).and_then(|it| it.get(spool::VARIABLE));
        folder.is_some_and(|it| it == spool.folder().as_os_str())
    };
    let scan = || procfs::pids().any(carries);
    // One scan can miss a process that is in the middle of `exec`, or hands over to a new child.
    scan() || {
        std::thread::sleep(std::time::Duration::from_millis(10));
        scan()
    }
}
