//! Finds the regions that belong to a trace, and the backup of a trace that is gone.

use crate::Trace;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::{Access, Spool};
use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The spool of the trace that is open as `file`: the spool beside `real`, or its substitute if the
/// job has deleted that spool. `real` must not be a link. A backup's spool is the one that it is in.
pub fn spool_of(file: &File, real: &Path) -> Spool {
    let around =
        real.parent().map(Spool::at).filter(|it| it.backup() == real && it.control().exists());
    let spool = around.unwrap_or_else(|| Spool::beside(real));
    if is_current(&spool) { spool } else { substitute(file).unwrap_or(spool) }
}

/// Whether a spool exists, and has not been replaced by a substitute.
fn is_current(spool: &Spool) -> bool {
    Control::open(spool, Access::Read).is_ok_and(|it| it.get(Field::Generation) == 0)
}

/// The file to read for the trace at `path`. That is the trace's backup if a job has deleted or
/// overwritten the trace, and the launcher has not written it again.
pub fn source_of(path: &Path) -> PathBuf {
    // Checked first, since opening a pipe would block.
    let holds_trace = |path: &Path| Ok(path.metadata()?.is_file() && Trace::is_at(path)?);
    let is_gone = holds_trace(path)
        .map_or_else(|error: std::io::Error| error.kind() == ErrorKind::NotFound, |holds| !holds);
    let backup = || {
        let beside = Spool::beside(&resolve(path)?);
        let linked = (!is_current(&beside)).then(|| linked_substitute(&beside)).flatten();
        let mut backups = linked.into_iter().chain([beside]).map(|spool| spool.backup());
        backups.find(|backup| holds_trace(backup).unwrap_or(false))
    };
    is_gone.then(backup).flatten().unwrap_or_else(|| path.into())
}

/// The absolute path without links, even if its last parts do not exist.
fn resolve(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let path = path.read_link().map_or(path.clone(), |target| path.with_file_name(target));
    path.ancestors().find_map(|above| {
        let (real, rest) = (above.canonicalize().ok()?, path.strip_prefix(above).ok()?);
        Some(real.components().chain(rest.components()).collect())
    })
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

#[cfg(target_os = "linux")]
fn linked_substitute(spool: &Spool) -> Option<Spool> {
    spool.linked_substitute()
}

/// Only Linux has a launcher.
#[cfg(not(target_os = "linux"))]
fn linked_substitute(_spool: &Spool) -> Option<Spool> {
    None
}

#[cfg(not(target_os = "linux"))]
fn substitute(_file: &File) -> Option<Spool> {
    None
}
