//! Writes a file whole or not at all.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// How often what has been written is sent on to the disk.
const SYNC_EVERY: Duration = Duration::from_millis(200);

/// Runs `write`, and returns once the disk has all of `file`.
///
/// Left alone, the system would keep gigabytes in memory, and the disk's work would begin only at the end.
fn durably<E: From<io::Error>>(
    file: &File,
    write: impl FnOnce() -> Result<(), E>,
) -> Result<(), E> {
    std::thread::scope(|scope| {
        let (stop, stopped) = mpsc::channel::<()>();
        let keep_up = move || {
            while stopped.recv_timeout(SYNC_EVERY) == Err(RecvTimeoutError::Timeout) {
                file.sync_data()?;
            }
            io::Result::Ok(())
        };
        let syncer = std::thread::Builder::new().spawn_scoped(scope, keep_up);
        write()?;
        drop(stop);
        // The system tells of a failure once, so the last sync would not repeat the thread's.
        if let Ok(syncer) = syncer {
            syncer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(file.sync_data()?)
    })
}

/// Runs `write` on a temporary file, which takes the place of `path` only if all goes well.
///
/// A symbolic link is followed and a file's permissions are kept. A device, a pipe or a stream cannot be
/// replaced, so it is written directly.
pub fn write_whole<E: From<io::Error>>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    write_whole_via(path, |_| {}, write)
}

/// As [`write_whole`], and gives `on_temporary` the temporary file's path. Deleting that file abandons the write.
pub fn write_whole_via<E: From<io::Error>>(
    path: &Path,
    on_temporary: impl FnOnce(&Path),
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let write_to = |file: &File| {
        let mut out = BufWriter::with_capacity(1 << 16, file);
        write(&mut out)?;
        Ok::<(), E>(out.flush()?)
    };
    let existing = path.metadata().ok();
    let is_stream = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
        .iter()
        .any(|it| path.starts_with(it));
    if is_stream || existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return write_to(&File::options().append(true).open(path)?);
    }
    if existing.is_some() {
        // Replacing would succeed where the file's own permissions forbid writing.
        File::options().write(true).open(path)?;
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut builder = tempfile::Builder::new();
    // Opened here, so that it gets the usual permissions, and errors do not name the temporary path.
    let create = |temporary: &Path| File::create_new(temporary);
    let temporary =
        builder.prefix(".kernelscope-").make_in(target.parent().unwrap_or(&target), create)?;
    on_temporary(temporary.path());
    if let Some(existing) = existing {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    durably(temporary.as_file(), || write_to(temporary.as_file()))?;
    temporary.persist(target).map_err(|error| error.error)?;
    Ok(())
}
