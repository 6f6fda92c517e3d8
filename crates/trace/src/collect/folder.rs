//! The launcher's handle to the spool's folder, which the job may rename or delete.
//!
//! The launcher reaches the folder through a descriptor, so renaming the folder does not affect the
//! launcher. A deleted folder gets a *substitute* elsewhere: recreating anything in the old place
//! would make the job's `rm -r` or `rmdir` fail. Processes keep the control page that they have
//! mapped, so the substitute gets a *mirror* of that page for readers, and new processes get the
//! page itself from the broker.

use super::arenas::Arenas;
use super::user_pages::UserPages;
use kernelscope_record::broker::{Grant, Request};
use kernelscope_record::control::{Control, Field};
use kernelscope_record::disk::{self, FreeSpace};
use kernelscope_record::region::Arena;
use kernelscope_record::spool::{Access, Spool};
use kernelscope_record::{Loss, annex};
use rustix::fs::IFlags;
use std::fs::{DirBuilder, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

#[derive(Debug)]
pub(crate) struct Folder {
    /// The spool, by a path through the folder's descriptor.
    held: Spool,
    /// The spool, by the path that readers know.
    original: Spool,
    control: Control,
    control_file: File,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    descriptor: OwnedFd,
    arenas: Arenas,
    user_pages: UserPages,
    mirror: Option<Control>,
    /// Earlier folders. If the job deleted only a folder's files, the launcher must still remove that folder.
    left: Vec<OwnedFd>,
}

struct Substitute {
    path: PathBuf,
    folder: File,
    arenas: Vec<Arc<Arena>>,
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
        let named_arenas = create_files(named)?;
        let created = Control::create(named, recording, cap_bytes)?;
        created.set(Field::ArenaInode, named_arenas[0].inode()?);
        annex::plan(&created);
        created.set(Field::ReserveBytes, reserve_bytes);
        let descriptor = OwnedFd::from(descriptor);
        let by_descriptor = spool_of(&descriptor);
        let held = if by_descriptor.control().exists() { by_descriptor } else { named.clone() };
        let control_file = File::options().read(true).write(true).open(held.control())?;
        let control = Control::map(&control_file, Access::Write, 0)?;
        let mut arenas = Arenas::default();
        arenas.move_to(named_arenas);
        let (user_pages, mirror, left) = Default::default();
        let state = Mutex::new(State { descriptor, arenas, user_pages, mirror, left });
        let original = Spool::at(named.folder().canonicalize()?);
        Ok((Self { held, original, control, control_file, state }, created))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn spool(&self) -> &Spool {
        &self.held
    }

    /// Every arena after the first `known`, in the order in which they were found.
    pub(crate) fn arenas_after(&self, known: usize) -> io::Result<Vec<Arc<Arena>>> {
        let arenas = &mut self.state().arenas;
        arenas.open_annexed(&self.control)?;
        Ok(arenas.all()[known..].into())
    }

    /// Reports arenas that were deleted before the launcher had opened them. No process may be
    /// recording.
    pub(super) fn report_lost_arenas(&self) {
        let found = self.state().arenas.open_annexed(&self.control);
        if found.is_ok_and(|found| found < self.control.get(Field::AnnexArenas)) {
            self.control.report_failure(
                "A kernelscope-ID.arenas folder with recorded events was deleted from the temporary folder before \
                 kernelscope had read it.",
            );
        }
    }

    /// Reports a process that had no way to count its own losses.
    pub(super) fn report_unanswered_process(&self) {
        self.control.report_failure(
            "A process was not recorded, because it could not open the .regions folder and kernelscope was stopped.",
        );
    }

    /// Releases the disk space that no region uses. Returns whether there was any.
    pub(super) fn trim(&self) -> bool {
        self.state().arenas.all().iter().filter(|arena| arena.trim()).count() != 0
    }

    /// Whether any file that processes or readers need is gone, or is a copy that the job has put in its place.
    fn is_deleted(&self) -> bool {
        let [direct, others @ ..] = self.held.arenas();
        let is_own =
            direct.metadata().is_ok_and(|it| it.ino() == self.control.get(Field::ArenaInode));
        !is_own
            || others
                .iter()
                .chain(&[self.held.control(), self.held.backup()])
                .any(|it| !it.exists())
    }

    /// Opens the file that a process of `user` has asked for.
    pub(super) fn open(&self, request: Request, user: u32) -> Result<Grant, Loss> {
        // If no substitute can be made, the deleted arenas are used.
        drop(self.restore());
        let (State { arenas, user_pages, .. }, control) = (&mut *self.state(), &self.control);
        let mut page = || match control.is_trusted(user) {
            true => Ok(Grant { file: self.control_file.try_clone()?, offset: 0 }),
            false => user_pages.grant(user, control, arenas),
        };
        match request {
            Request::Control => page(),
            Request::Process => {
                let (file, process) =
                    (page()?.file, control.new_process().ok_or(Loss::LiveThreads)?);
                Ok(Grant { file, offset: process.get().into() })
            }
            Request::Region(spec) if spec.is_within_size_limit() => {
                let (offset, file) =
                    arenas.with_users(user, control, |it| it.allocate(control, spec))?;
                Ok(Grant { file, offset })
            }
            Request::Region(_) => Err(Loss::FileSizeLimit),
        }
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
        let Substitute { path, folder, arenas, mirror } =
            made.map_or_else(|| self.create_substitute(make_temporary()?), Ok)?;
        let reserve_bytes = FreeSpace::of(&folder).map_or(0, |free| free.reserve_bytes());
        self.control.set(Field::ReserveBytes, reserve_bytes);
        let inode = arenas[0].inode()?;
        state.left.push(earlier);
        // Keep the same descriptor number, so that every copy of `held` leads to the new folder.
        rustix::io::dup3(&folder, &mut state.descriptor, rustix::io::DupFlags::CLOEXEC)?;
        state.mirror = Some(mirror);
        state.arenas.move_to(arenas);
        self.control.set(Field::ArenaInode, inode);
        self.control.add(Field::Generation, 1);
        state.user_pages.exchange_with(&self.control);
        self.remove_links();
        _ = self.original.substitute_links().iter().any(|link| symlink(&path, link).is_ok());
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
            let mirror = self.control.create_mirror(&spool)?;
            Ok(Substitute { path: path.clone(), folder, arenas, mirror })
        });
        created.inspect_err(|_| drop(Spool::at(&path).remove()))
    }

    /// Updates the control page from the users' pages, and then the mirror.
    pub(super) fn update_pages(&self) {
        let state = self.state();
        state.user_pages.exchange_with(&self.control);
        state.mirror.iter().for_each(|mirror| self.control.update_mirror(mirror));
    }

    /// Removes the links to a substitute, also those of an earlier recording at the same path.
    fn remove_links(&self) {
        self.original.substitute_links().iter().for_each(|link| drop(std::fs::remove_file(link)));
    }

    /// Removes the folder, even if it has been renamed.
    pub(super) fn remove(&self) -> io::Result<()> {
        self.remove_links();
        annex::remove(&self.control);
        let remove = |spool: &Spool| Spool::at(spool.folder().canonicalize()?).remove();
        self.state().left.drain(..).for_each(|folder| drop(remove(&spool_of(&folder))));
        remove(&self.held)
    }
}

/// Makes every file but the control file, which comes last because readers begin with it.
fn create_files(spool: &Spool) -> io::Result<Vec<Arc<Arena>>> {
    for path in [spool.backup(), spool.counts(), spool.totals()] {
        disk::create(&path, 0)?;
    }
    Arenas::create_named(spool)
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
