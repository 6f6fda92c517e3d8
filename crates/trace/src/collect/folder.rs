//! The launcher's handle to the spool's folder, which the job may rename or delete.
//!
//! The launcher reaches the folder through a descriptor, so renaming the folder does not affect the
//! launcher. A deleted folder gets a *substitute* elsewhere: recreating anything in the old place
//! would make the job's `rm -r` or `rmdir` fail. Processes keep the control page that they have
//! mapped, so the substitute gets a *mirror* of that page for readers, and new processes get the
//! page itself from the broker.

use super::arenas::Arenas;
use kernelscope_record::Loss;
use kernelscope_record::broker::{Grant, Request};
use kernelscope_record::control::{Control, Field};
use kernelscope_record::disk::{self, FreeSpace};
use kernelscope_record::region::Arena;
use kernelscope_record::spool::Spool;
use rustix::fs::IFlags;
use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Debug)]
pub(crate) struct Folder {
    /// The spool, by a path through the folder's descriptor.
    held: Spool,
    control: Control,
    control_file: File,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    descriptor: OwnedFd,
    arenas: Arenas,
    /// The arenas of deleted folders. Processes keep writing to their existing regions in these
    /// arenas.
    deleted_arenas: Vec<Arc<Arena>>,
    mirror: Option<Control>,
    /// Earlier folders. If the job deleted only a folder's files, the launcher must still remove that folder.
    left: Vec<OwnedFd>,
}

struct Substitute {
    folder: File,
    arenas: Arenas,
    mirror: Control,
}

impl Folder {
    /// Makes the files of a spool in its empty folder, and opens the folder.
    pub(super) fn create(
        named: &Spool,
        recording: u64,
        cap_bytes: u64,
    ) -> io::Result<(Self, Control)> {
        let descriptor = File::open(named.folder())?;
        // Measured first, so that the spool's own files do not lower the reserve.
        let reserve_bytes = FreeSpace::of(&descriptor).map_or(0, |free| free.reserve_bytes());
        let arenas = create_files(named)?;
        let created = Control::create(named, recording, cap_bytes)?;
        created.set(Field::ArenaInode, arenas.direct.inode()?);
        created.set(Field::ReserveBytes, reserve_bytes);
        let descriptor = OwnedFd::from(descriptor);
        let by_descriptor = spool_of(&descriptor);
        let held = if by_descriptor.control().exists() { by_descriptor } else { named.clone() };
        let control_file = File::options().read(true).write(true).open(held.control())?;
        let control = Control::map(&control_file)?;
        let (deleted_arenas, mirror, left) = Default::default();
        let state = Mutex::new(State { descriptor, arenas, deleted_arenas, mirror, left });
        Ok((Self { held, control, control_file, state }, created))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn spool(&self) -> &Spool {
        &self.held
    }

    /// Every arena, in creation order.
    pub(crate) fn arenas(&self) -> Vec<Arc<Arena>> {
        let state = self.state();
        state.deleted_arenas.iter().chain(state.arenas.iter()).cloned().collect()
    }

    /// Releases the disk space that no region uses. Returns whether there was any.
    pub(super) fn trim(&self) -> bool {
        self.arenas().iter().filter(|arena| arena.trim()).count() != 0
    }

    /// Whether any file that processes or readers need is gone, or is a copy that the job has put in its place.
    fn is_deleted(&self) -> bool {
        let [direct, brokered @ ..] = self.held.arenas();
        let is_own =
            direct.metadata().is_ok_and(|it| it.ino() == self.control.get(Field::ArenaInode));
        !(is_own && brokered.iter().all(|it| it.exists()) && self.held.control().exists())
    }

    /// Opens the file that a process of `user` has asked for.
    pub(super) fn open(&self, request: Request, user: u32) -> Result<Grant, Loss> {
        let Request::Region(spec) = request else {
            return Ok(Grant { file: self.control_file.try_clone()?, offset: 0 });
        };
        // If no substitute can be made, the deleted arenas are used.
        drop(self.restore());
        self.state().arenas.grant(user, spec, &self.control, self.held.folder())
    }

    /// Makes a substitute for a deleted folder. Once the program has ended, deleting the folder cancels the recording.
    pub(super) fn restore(&self) -> io::Result<()> {
        let mut state = self.state();
        if !self.is_deleted() || self.control.get(Field::EndedNs) != 0 {
            return Ok(());
        }
        let earlier = state.descriptor.try_clone()?;
        let mut places = Spool::substitute_places(self.control.get(Field::Recording)).into_iter();
        let made = places.find_map(|place| {
            DirBuilder::new()
                .mode(0o700)
                .create(&place)
                .and_then(|()| self.create_substitute(place))
                .ok()
        });
        let Substitute { folder, arenas, mirror } =
            made.map_or_else(|| self.create_substitute(make_temporary()?), Ok)?;
        let reserve_bytes = FreeSpace::of(&folder).map_or(0, |free| free.reserve_bytes());
        self.control.set(Field::ReserveBytes, reserve_bytes);
        let inode = arenas.direct.inode()?;
        state.left.push(earlier);
        // Keep the same descriptor number, so that every copy of `held` leads to the new folder.
        rustix::io::dup3(&folder, &mut state.descriptor, rustix::io::DupFlags::CLOEXEC)?;
        state.mirror = Some(mirror);
        let deleted = std::mem::replace(&mut state.arenas, arenas);
        state.deleted_arenas.extend(deleted.iter().cloned());
        self.control.set(Field::ArenaInode, inode);
        self.control.add(Field::Generation, 1);
        Ok(())
    }

    /// Opens a new folder and makes its files, or else removes the folder.
    fn create_substitute(&self, path: PathBuf) -> io::Result<Substitute> {
        let created = File::open(&path).and_then(|folder| {
            // On Btrfs, a write to a mapping would otherwise need a new block.
            if let Ok(flags) = rustix::fs::ioctl_getflags(&folder) {
                _ = rustix::fs::ioctl_setflags(&folder, flags | IFlags::NOCOW);
            }
            let (spool, arenas) = (Spool::at(&path), create_files(&Spool::at(&path))?);
            Ok(Substitute { folder, arenas, mirror: self.control.create_mirror(&spool)? })
        });
        created.inspect_err(|_| drop(Spool::at(&path).remove()))
    }

    pub(super) fn update_mirror(&self) {
        self.state().mirror.iter().for_each(|mirror| self.control.update_mirror(mirror));
    }

    /// Removes the folder, even if it has been renamed.
    pub(super) fn remove(&self) -> io::Result<()> {
        let remove = |spool: &Spool| Spool::at(spool.folder().canonicalize()?).remove();
        self.state().left.drain(..).for_each(|folder| drop(remove(&spool_of(&folder))));
        remove(&self.held)
    }
}

/// Makes every file but the control file, which comes last because readers begin with it.
fn create_files(spool: &Spool) -> io::Result<Arenas> {
    disk::create(&spool.counts(), 0)?;
    disk::create(&spool.totals(), 0)?;
    Arenas::create(spool)
}

fn spool_of(folder: &OwnedFd) -> Spool {
    Spool::at(format!("/proc/self/fd/{}", folder.as_raw_fd()))
}

/// The last resort for a substitute, which only the launcher can find.
fn make_temporary() -> io::Result<PathBuf> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("kernelscope-").suffix(".regions").permissions(Permissions::from_mode(0o700));
    Ok(builder.tempdir()?.keep())
}
