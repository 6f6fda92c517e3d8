//! The launcher's hold on the spool's folder, which the job may rename or delete.
//!
//! The launcher reaches the folder through a descriptor, so a new name changes nothing for it. A deleted
//! folder is made again. Processes keep the control page that they have mapped, so the new folder gets a
//! *mirror* of that page for readers, and new processes get the page itself from the broker.

use kernelscope_record::Loss;
use kernelscope_record::broker::Request;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::region;
use kernelscope_record::spool::Spool;
use rustix::fs::IFlags;
use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Debug)]
pub(super) struct Folder {
    /// By the path that programs are given.
    named: Spool,
    /// By a path through the descriptor.
    held: Spool,
    control: Control,
    control_file: File,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    descriptor: OwnedFd,
    mirror: Option<Control>,
}

impl Folder {
    /// Takes hold of a spool that has its control file.
    pub(super) fn hold(named: Spool) -> io::Result<Self> {
        let descriptor = OwnedFd::from(File::open(named.folder())?);
        let by_descriptor = Spool::at(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
        let held = if by_descriptor.control().exists() { by_descriptor } else { named.clone() };
        let control_file = File::options().read(true).write(true).open(held.control())?;
        let control = Control::map(&control_file)?;
        let state = Mutex::new(State { descriptor, mirror: None });
        Ok(Self { named, held, control, control_file, state })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn spool(&self) -> &Spool {
        &self.held
    }

    pub(super) fn is_deleted(&self) -> bool {
        !self.held.control().exists()
    }

    /// Opens the file that a process has asked for.
    pub(super) fn open(&self, request: Request) -> Result<File, Loss> {
        match request {
            Request::Control => Ok(self.control_file.try_clone()?),
            Request::Region { bytes } => {
                self.restore()?;
                region::allocate(&self.held, &self.control, bytes)
            }
        }
    }

    /// Makes a deleted folder again. Once the program has ended, deleting it calls the recording off.
    pub(super) fn restore(&self) -> io::Result<()> {
        let mut state = self.state();
        if !self.is_deleted() || self.control.get(Field::EndedNs) != 0 {
            return Ok(());
        }
        let folder = File::open(self.make_in_place().or_else(|_| make_temporary())?)?;
        // On Btrfs, a write to a mapping would otherwise need a new block.
        if let Ok(flags) = rustix::fs::ioctl_getflags(&folder) {
            _ = rustix::fs::ioctl_setflags(&folder, flags | IFlags::NOCOW);
        }
        // Under the same number, so that every copy of `held` leads to the new folder.
        rustix::io::dup3(&folder, &mut state.descriptor, rustix::io::DupFlags::CLOEXEC)?;
        state.mirror = Some(self.control.create_mirror(&self.held)?);
        self.control.add(Field::Generation, 1);
        Ok(())
    }

    fn make_in_place(&self) -> io::Result<PathBuf> {
        let path = self.named.without_alias();
        // A folder that is there already is another recording's, unless only the files were deleted.
        if identity(path).is_none_or(|found| Some(found) != identity(self.held.folder())) {
            DirBuilder::new().mode(0o700).create(path)?;
        }
        // Without the alias, processes get their regions from the broker.
        drop(self.named.restore_alias());
        Ok(path.into())
    }

    pub(super) fn update_mirror(&self) {
        self.state().mirror.iter().for_each(|mirror| self.control.update_mirror(mirror));
    }

    /// Removes the folder, wherever it is by now.
    pub(super) fn remove(&self) -> io::Result<()> {
        Spool::at(self.held.folder().canonicalize()?).remove()
    }
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|it| (it.dev(), it.ino()))
}

fn make_temporary() -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("kernelscope-").suffix(".regions").permissions(Permissions::from_mode(0o700));
    Ok(builder.tempdir()?.keep())
}
