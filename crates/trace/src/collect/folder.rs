//! The launcher's hold on the spool's folder, which the job may rename or delete.
//!
//! The launcher reaches the folder through a descriptor, so a new name changes nothing for it. A deleted
//! folder gets a *substitute* elsewhere: to put anything back would make the job's `rm -r` or `rmdir` fail. Processes
//! keep the control page that they have mapped, so the substitute gets a *mirror* of that page for readers, and new
//! processes get the page itself from the broker.

use kernelscope_record::Loss;
use kernelscope_record::broker::Request;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::disk::FreeSpace;
use kernelscope_record::region;
use kernelscope_record::spool::Spool;
use rustix::fs::IFlags;
use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[derive(Debug)]
pub(super) struct Folder {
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
    /// Earlier folders. One of which only the files were deleted is still to be removed.
    left: Vec<OwnedFd>,
}

impl Folder {
    /// Takes hold of a spool that has its control file.
    pub(super) fn hold(named: &Spool) -> io::Result<Self> {
        let descriptor = OwnedFd::from(File::open(named.folder())?);
        let by_descriptor = spool_of(&descriptor);
        let held = if by_descriptor.control().exists() { by_descriptor } else { named.clone() };
        let control_file = File::options().read(true).write(true).open(held.control())?;
        let control = Control::map(&control_file)?;
        let state = Mutex::new(State { descriptor, mirror: None, left: Vec::new() });
        Ok(Self { held, control, control_file, state })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn spool(&self) -> &Spool {
        &self.held
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.control.is_being_deleted() || !self.held.control().exists()
    }

    /// Opens the file that a process has asked for. `keep` gets a region's file that is not a spare.
    pub(super) fn open(
        &self,
        request: Request,
        mut keep: impl FnMut(u64, File),
    ) -> Result<File, Loss> {
        match request {
            Request::Control => Ok(self.control_file.try_clone()?),
            Request::Region { bytes } => {
                let mut allocate = || {
                    self.restore()?;
                    region::allocate(&self.held, &self.control, bytes, &mut keep)
                };
                match allocate() {
                    // The deletion has only just shown.
                    Err(Loss::Unreachable) => allocate(),
                    result => result,
                }
            }
        }
    }

    /// Makes a substitute for a deleted folder. Once the program has ended, deleting it calls the recording off.
    pub(super) fn restore(&self) -> io::Result<()> {
        let mut state = self.state();
        if !self.is_deleted() || self.control.get(Field::EndedNs) != 0 {
            return Ok(());
        }
        let earlier = state.descriptor.try_clone()?;
        let mut places = Spool::substitute_places(self.control.get(Field::Recording)).into_iter();
        let made = places.find_map(|place| {
            DirBuilder::new().mode(0o700).create(&place).and_then(|()| self.furnish(place)).ok()
        });
        let (folder, mirror) = made.map_or_else(|| self.furnish(make_temporary()?), Ok)?;
        let reserve_bytes = FreeSpace::of(&folder).map_or(0, |free| free.reserve_bytes());
        self.control.set(Field::ReserveBytes, reserve_bytes);
        state.left.push(earlier);
        // Under the same number, so that every copy of `held` leads to the new folder.
        rustix::io::dup3(&folder, &mut state.descriptor, rustix::io::DupFlags::CLOEXEC)?;
        state.mirror = Some(mirror);
        self.control.add(Field::Generation, 1);
        Ok(())
    }

    /// Opens a new folder and puts a mirror there, or else removes the folder.
    fn furnish(&self, path: PathBuf) -> io::Result<(File, Control)> {
        let furnished = File::open(&path).and_then(|folder| {
            // On Btrfs, a write to a mapping would otherwise need a new block.
            if let Ok(flags) = rustix::fs::ioctl_getflags(&folder) {
                _ = rustix::fs::ioctl_setflags(&folder, flags | IFlags::NOCOW);
            }
            Ok((folder, self.control.create_mirror(&Spool::at(&path))?))
        });
        furnished.inspect_err(|_| drop(std::fs::remove_dir(&path)))
    }

    pub(super) fn update_mirror(&self) {
        self.state().mirror.iter().for_each(|mirror| self.control.update_mirror(mirror));
    }

    /// Removes the folder, wherever it is by now.
    pub(super) fn remove(&self) -> io::Result<()> {
        let remove = |spool: &Spool| Spool::at(spool.folder().canonicalize()?).remove();
        self.state().left.drain(..).for_each(|folder| drop(remove(&spool_of(&folder))));
        remove(&self.held)
    }
}

fn spool_of(folder: &OwnedFd) -> Spool {
    Spool::at(format!("/proc/self/fd/{}", folder.as_raw_fd()))
}

/// The last resort for a substitute, which only the launcher finds.
fn make_temporary() -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("kernelscope-").suffix(".regions").permissions(Permissions::from_mode(0o700));
    Ok(builder.tempdir()?.keep())
}
