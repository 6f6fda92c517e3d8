//! Gives a trace a path again after the program has moved, deleted or overwritten it.
//!
//! This waits for the program's end, because a program that has cleaned its folder may rely on it staying clean.

use super::{naming, system};
use crate::output::complain;
use anyhow::Context;
use kernelscope_trace::{TraceFile, successor};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

pub(super) fn is_at(file: &File, path: &Path) -> bool {
    let identity = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
    file.metadata().map(identity).is_ok_and(|own| path.metadata().map(identity).ok() == Some(own))
}

/// Where an open file is now, unless it has been deleted.
pub(super) fn location(file: &File) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok().filter(|it| is_at(file, it))
}

/// `file` was made at `real`, which the user called `path`. On return, `file` and `path` refer to
/// the trace again.
pub(super) fn recover(
    trace: &TraceFile,
    file: &mut File,
    path: &mut PathBuf,
    real: &Path,
) -> anyhow::Result<()> {
    let was_overwritten = trace.was_overwritten();
    if !was_overwritten && is_at(file, path) {
        return Ok(());
    }
    let next = successor::path(real);
    let (how, place) = match location(file).filter(|_| !was_overwritten) {
        Some(moved) if moved.file_name() != next.file_name() => {
            // A folder that the program renamed is not made again.
            ("moved", if fs::hard_link(&moved, real).is_ok() { real.into() } else { moved })
        }
        left => {
            let how = if was_overwritten || left.is_some() {
                "overwritten"
            } else {
                "deleted or replaced"
            };
            let place = copy(trace, file, real).with_context(|| {
                format!("{} was {how} during the run, and cannot be written again", path.display())
            })?;
            left.into_iter().for_each(|next| drop(fs::remove_file(next)));
            (how, place)
        }
    };
    if !is_at(file, path) {
        complain(&format!(
            "{} was {how} during the run; the trace is now {}",
            path.display(),
            place.display()
        ));
        *path = place;
    }
    Ok(())
}

/// Copies the trace to its own path, or beside a file that has taken that path, or else to the temporary folder.
fn copy(trace: &TraceFile, file: &mut File, real: &Path) -> io::Result<PathBuf> {
    let mut copy_to_first_free = |wanted: PathBuf| {
        fs::create_dir_all(wanted.parent().ok_or(ErrorKind::NotFound)?)?;
        let mut options = File::options();
        options.read(true).write(true).create_new(true).mode(0o600);
        let mut attempts = naming::numbered(wanted).map(|place| (options.open(&place), place));
        let is_taken = |it: &io::Result<File>| {
            it.as_ref().is_err_and(|it| it.kind() == ErrorKind::AlreadyExists)
        };
        let (new, place) = attempts.find(|it| !is_taken(&it.0)).ok_or(ErrorKind::AlreadyExists)?;
        let new = new?;
        drop((new.try_lock(), system::copy_access(file, &new)));
        let moved = new.try_clone().and_then(|clone| trace.move_to(clone));
        moved.inspect_err(|_| drop(fs::remove_file(&place)))?;
        *file = new;
        io::Result::Ok(place)
    };
    let elsewhere = std::env::temp_dir().join(real.file_name().unwrap_or_default());
    copy_to_first_free(real.into()).or_else(|error| copy_to_first_free(elsewhere).or(Err(error)))
}
