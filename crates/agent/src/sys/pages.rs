//! Writes to memory that is mapped read-only.

use std::ffi::{c_int, c_void};
use std::ops::Range;

/// Runs `work` while the addresses in `bytes` can be written.
pub(crate) fn with_writable(bytes: Range<usize>, work: impl FnOnce()) -> std::io::Result<()> {
    let read_only = read_only_pages(bytes)?;
    let protect = |extra: c_int| {
        read_only.iter().try_for_each(|(pages, protection)| {
            // SAFETY: these are mapped pages, and they lose no access that they had.
            match unsafe {
                libc::mprotect(pages.start as *mut c_void, pages.len(), protection | extra)
            } {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            }
        })
    };
    protect(libc::PROT_WRITE)?;
    work();
    protect(0)
}

/// The ranges of read-only pages that overlap `bytes`, each with its current protection.
fn read_only_pages(bytes: Range<usize>) -> std::io::Result<Vec<(Range<usize>, c_int)>> {
    // SAFETY: this has no requirements.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let wanted = bytes.start / page * page..bytes.end.next_multiple_of(page);
    let parse = |line: &str| {
        let (start, rest) = line.split_once('-')?;
        let (end, access) = rest.split_once(' ')?;
        let address = |text| usize::from_str_radix(text, 16).ok();
        let pages = address(start)?.max(wanted.start)..address(end)?.min(wanted.end);
        let execute = if access.get(2..3)? == "x" { libc::PROT_EXEC } else { 0 };
        (!pages.is_empty() && access.get(1..2)? != "w")
            .then_some((pages, libc::PROT_READ | execute))
    };
    Ok(String::from_utf8_lossy(&std::fs::read("/proc/self/maps")?)
        .lines()
        .filter_map(parse)
        .collect())
}
