//! The successor: the file in which a new trace begins when an earlier trace is already at its
//! path.
//!
//! The earlier trace stays until the new run has recorded something, so that a run which fails or
//! is killed at its start loses nothing. Readers of the path get the new recording from its start.
//! The two files then exchange names, so the successor's path holds the earlier trace until the
//! program ends.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// Where the trace that is to replace the one at `path` begins. `path` must not be a link.
///
/// The name is not hidden, since a job's `rm -r FOLDER/*` must leave the folder empty.
pub fn path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".regions-next");
    name.into()
}

/// Opens the latest trace at `path`: its successor if [`open`] accepts that, and otherwise the file
/// itself.
pub fn open_latest(path: &Path) -> io::Result<File> {
    path.canonicalize().ok().and_then(|real| open(&real)).map_or_else(|| File::open(path), Ok)
}

/// Opens the successor if a launcher is writing it, or if the launcher was killed after the program
/// had recorded something.
#[cfg(unix)]
pub fn open(real: &Path) -> Option<File> {
    use kernelscope_record::control::{Control, Field};
    use kernelscope_record::spool::{Access, Spool};
    use std::os::unix::fs::MetadataExt;

    let (successor, earlier) = (path(real), real.metadata().ok()?);
    // Checked first, since opening a pipe would block.
    let later = successor.symlink_metadata().ok().filter(|it| it.is_file())?;
    let file = File::open(successor).ok()?;
    let control = Control::open(&Spool::beside(real), Access::Read).ok();
    if let Some(control) = control.as_ref().filter(|_| earlier.is_file())
        && crate::locate::recording_id(&File::open(real).ok()?)
            == Some(control.get(Field::Recording))
    {
        return None;
    }
    if matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)) {
        return Some(file);
    }
    drop(file.unlock());
    // Another trace may have been put at the path since.
    let is_later = (later.ctime(), later.ctime_nsec()) >= (earlier.ctime(), earlier.ctime_nsec());
    (is_later && control?.get(Field::Processes) != 0).then_some(file)
}

/// Only Linux has a launcher.
#[cfg(not(unix))]
pub fn open(_real: &Path) -> Option<File> {
    None
}
