//! The temporary folder for the regions of a run that keeps no trace.

use anyhow::Context;
use kernelscope_record::spool::Spool;
use kernelscope_trace::{Collector, Recording};
use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use tempfile::TempDir;

#[derive(Debug)]
pub(super) struct Scratch {
    folder: TempDir,
    /// systemd clears old temporary files, but not those in a folder that is locked.
    _lock: File,
}

impl Scratch {
    pub(super) fn open(recording: &Recording) -> anyhow::Result<(Self, Collector)> {
        let open = || -> io::Result<_> {
            let folder = tempfile::Builder::new()
                .prefix("kernelscope-")
                .suffix(".regions")
                .permissions(Permissions::from_mode(0o700))
                .tempdir()?;
            let lock = File::open(folder.path())?;
            drop(lock.try_lock());
            super::system::overwrite_in_place(folder.path());
            let collector = Collector::without_trace(Spool::at(folder.path()), recording)?;
            Ok((Self { folder, _lock: lock }, collector))
        };
        open().with_context(|| {
            let place = std::env::temp_dir();
            format!("cannot make a folder in {} (TMPDIR picks another place)", place.display())
        })
    }

    /// Leaves removing the folder to the collector.
    pub(super) fn keep(&mut self) {
        self.folder.disable_cleanup(true);
    }
}
