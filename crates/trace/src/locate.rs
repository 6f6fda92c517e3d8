//! Finds the regions that belong to a trace.

use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::{Access, Spool};
use std::fs::File;
use std::path::Path;

/// The spool of the trace that is open as `file`: the spool beside `real`, or its substitute if the
/// job has deleted that spool. `real` must not be a link.
pub fn spool_of(file: &File, real: &Path) -> Spool {
    let beside = Spool::beside(real);
    let control = Control::open(&beside, Access::Read);
    let is_current = control.is_ok_and(|it| it.get(Field::Generation) == 0);
    if is_current { beside } else { substitute(file).unwrap_or(beside) }
}

/// The id of the recording in a trace.
#[cfg(unix)]
pub(crate) fn recording_id(file: &File) -> Option<u64> {
    use std::os::unix::fs::FileExt;

    /// The start chunk, which has the recording's id, lies within this many bytes of the file's
    /// start.
    const START_BYTES: usize = 64 << 10;

    let mut start = vec![0; START_BYTES];
    let length = file.read_at(&mut start, 0).ok()?;
    start.truncate(length);
    Some(crate::Trace::from_bytes(start).ok()?.recording()?.id)
}

#[cfg(target_os = "linux")]
fn substitute(file: &File) -> Option<Spool> {
    Spool::substitute(recording_id(file)?)
}

/// Only Linux has a launcher.
#[cfg(not(target_os = "linux"))]
fn substitute(_file: &File) -> Option<Spool> {
    None
}
