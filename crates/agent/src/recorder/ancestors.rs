//! Finds the spool through the launcher, for a process whose variables were dropped or overwritten.
//!
//! The launcher adopts orphans, so it is an ancestor of every process of the program.

use kernelscope_record::announcement::SPOOL_FILE;
use kernelscope_record::broker::Address;
use kernelscope_record::process_stat::Stat;
use kernelscope_record::spool::Spool;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

/// The spool of the nearest launcher.
pub(super) fn spool() -> Option<Spool> {
    let parent = std::os::unix::process::parent_id();
    std::iter::successors(Some(parent), |&pid| Some(Stat::of(pid)?.parent)).find_map(published_by)
}

fn published_by(pid: u32) -> Option<Spool> {
    let wanted = [b"/memfd:", SPOOL_FILE.to_bytes(), b" (deleted)"].concat();
    let is_wanted = |link: &_| {
        fs::read_link(link).is_ok_and(|target| target.as_os_str().as_encoded_bytes() == wanted)
    };
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten();
    let link = descriptors.map(|entry| entry.path()).find(is_wanted)?;
    let contents = fs::read(link).ok()?;
    let mut values = contents.split(|&byte| byte == 0).map(OsStr::from_bytes);
    let (folder, address) = (values.next()?, values.next()?);
    Some(Spool::at(folder).with_broker(address.to_str().and_then(Address::parse)))
}
