//! Claims the trace's path. An earlier trace stays there until the new trace is known to be worth keeping.
//!
//! While the program runs, no entry is added to the trace's folder or removed from it, since that can make the
//! program's `rm -r` or `git clean` fail. So the two traces exchange names, and the earlier one is deleted at the end.

use super::{recovery, system};
use crate::output::holds_trace;
use anyhow::{Context, bail, ensure};
use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::{Access, Spool};
use kernelscope_trace::{TraceFile, successor};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub(super) struct Destination {
    /// The path as the user gave it.
    path: PathBuf,
    /// The absolute path, with links resolved.
    real: PathBuf,
    spool: Spool,
    /// The new trace, locked.
    file: Option<File>,
    made_spool: bool,
    /// The trace that was at the path. Its lock keeps two runs from both replacing it.
    earlier: Option<File>,
    /// Where the regions of an earlier trace were moved to.
    displaced_spool: Option<Spool>,
    /// The folder that an earlier trace's regions moved to, when its job deleted their folder.
    earlier_substitute: Option<Spool>,
    has_started: bool,
    has_taken_path: bool,
}

impl Destination {
    fn at(path: PathBuf) -> io::Result<Self> {
        let real = path.canonicalize().or_else(|_| std::path::absolute(&path))?;
        let spool = Spool::beside(&real);
        let (file, made_spool, earlier, displaced_spool, has_started) = Default::default();
        Ok(Self {
            path,
            real,
            spool,
            file,
            made_spool,
            earlier,
            displaced_spool,
            earlier_substitute: None,
            has_started,
            has_taken_path: false,
        })
    }

    /// Claims the first of `paths` that does not exist.
    pub(super) fn first_free(paths: impl Iterator<Item = PathBuf>) -> anyhow::Result<Self> {
        for path in paths {
            match Self::at(path.clone()).and_then(Self::create) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                claimed => {
                    return claimed.with_context(|| {
                        format!("cannot create {} (-o picks another place)", path.display())
                    });
                }
            }
        }
        bail!("no name is free for the trace; give one with -o")
    }

    /// Claims `path`, where an earlier trace may exist.
    pub(super) fn replacing(path: PathBuf) -> anyhow::Result<Self> {
        let context = format!("cannot create {}", path.display());
        let claim = || {
            // Let the kernel follow a dangling link, so that its rules for links in shared folders
            // apply.
            if path.is_symlink() && !path.exists() {
                File::options().append(true).create(true).open(&path)?;
            }
            let mut destination = Self::at(path)?;
            destination.restore_backup()?;
            destination.lock_earlier()?;
            destination.displace_spool()?;
            anyhow::Ok(destination.create()?)
        };
        claim().context(context)
    }

    /// Puts a killed run's backup in the place of its deleted or truncated trace, where it counts as the earlier trace.
    fn restore_backup(&self) -> io::Result<()> {
        let backup = kernelscope_trace::source_of(&self.real);
        let is_vacant = !self.real.metadata().is_ok_and(|it| it.len() != 0);
        if is_vacant && backup != self.real && File::open(&backup)?.try_lock_shared().is_ok() {
            fs::copy(backup, &self.real)?;
        }
        Ok(())
    }

    fn lock_earlier(&mut self) -> anyhow::Result<()> {
        const IN_USE: &str = "another recording is writing it; put %p or %r in -o to give each recording its own file";
        let Ok(metadata) = self.real.metadata() else { return Ok(()) };
        ensure!(metadata.is_file(), "it is not a regular file");
        let earlier = File::options().read(true).write(true).open(&self.real)?;
        let is_locked = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        let is_busy = is_locked(&earlier);
        let successor = successor::open(&self.real);
        let is_busy = is_busy || successor.as_ref().is_some_and(is_locked);
        // A recording may be replaced if its program has ended, and only a daemon of that program still runs.
        let spool = kernelscope_trace::spool_of(&earlier, &self.real);
        let has_ended =
            Control::open(&spool, Access::Read).is_ok_and(|it| it.get(Field::EndedNs) != 0);
        ensure!((has_ended || !is_busy) && recovery::is_at(&earlier, &self.real), IN_USE);
        ensure!(
            metadata.len() == 0 || holds_trace(&self.real)?,
            "it exists and is not a trace; remove it or choose another path"
        );
        self.earlier = Some(earlier);
        self.earlier_substitute =
            Some(spool).filter(|it| !is_busy && it.folder() != self.spool.folder());
        // A launcher was killed before it had put its trace in place, and its program went on to record.
        if let Some(successor) = successor.filter(|_| !is_busy) {
            fs::rename(successor::path(&self.real), &self.real)?;
            self.earlier = Some(successor);
        }
        Ok(())
    }

    fn displace_spool(&mut self) -> anyhow::Result<()> {
        let folder = self.spool.folder();
        let aside = Spool::beside(&successor::path(&self.real));
        // A killed launcher may have left this folder.
        if aside.folder().symlink_metadata().is_ok_and(|it| it.is_dir()) {
            drop(aside.remove());
        }
        if folder.symlink_metadata().is_ok() && fs::remove_dir(folder).is_err() {
            ensure!(self.spool.control().exists(), "{} is in the way", folder.display());
            fs::rename(folder, aside.folder())?;
            self.displaced_spool = Some(aside);
        }
        Ok(())
    }

    fn create(mut self) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create_new(true);
        let file = match &self.earlier {
            Some(earlier) => {
                drop(fs::remove_file(successor::path(&self.real)));
                let file = options.mode(0o600).open(successor::path(&self.real))?;
                // Some file systems have no modes.
                drop(system::copy_access(earlier, &file));
                file
            }
            None => options.open(&self.real)?,
        };
        // Where the file system has no locks, a live trace reads as one that was cut short.
        drop(self.file.insert(file).try_lock());
        DirBuilder::new().mode(0o700).create(self.spool.folder())?;
        self.made_spool = true;
        super::system::overwrite_in_place(self.spool.folder());
        if self.earlier.is_none() {
            drop(fs::remove_file(successor::path(&self.real)));
        }
        Ok(self)
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn spool(&self) -> &Spool {
        &self.spool
    }

    /// The empty trace file, locked.
    pub(super) fn file(&self) -> io::Result<File> {
        self.file.as_ref().ok_or(ErrorKind::NotFound)?.try_clone()
    }

    /// Notes that the program runs. From now on, dropping the destination deletes nothing.
    pub(super) fn start(&mut self) {
        self.has_started = true;
        let is_empty = |file: &File| file.metadata().is_ok_and(|it| it.len() == 0);
        if self.earlier.as_ref().is_none_or(is_empty) {
            self.take_path();
        }
    }

    /// Whether an earlier trace is still at the path.
    pub(super) fn has_earlier(&self) -> bool {
        self.earlier.as_ref().is_some_and(|earlier| recovery::is_at(earlier, &self.real))
    }

    /// The new trace's current path and its final path, unless the program has put its own file at
    /// the final path.
    fn pending_move(&self) -> Option<(PathBuf, PathBuf)> {
        let (earlier, successor) =
            (self.earlier.as_ref()?, recovery::location(self.file.as_ref()?)?);
        // The program may have renamed the folder.
        let place = successor.with_file_name(self.real.file_name()?);
        let is_trace = |it: fs::Metadata| it.len() == 0 || holds_trace(&place).unwrap_or(true);
        let is_replaceable = |it| recovery::is_at(earlier, &place) && is_trace(it);
        place.symlink_metadata().ok().is_none_or(is_replaceable).then_some((successor, place))
    }

    /// Exchanges the names of the new trace and the earlier trace, and frees the earlier trace's
    /// disk space.
    pub(super) fn take_path(&mut self) {
        if std::mem::replace(&mut self.has_taken_path, true) {
            return;
        }
        if let Some((successor, place)) = self.pending_move() {
            match renameat_with(CWD, &successor, CWD, &place, RenameFlags::EXCHANGE) {
                Ok(()) => self.earlier.iter().for_each(|earlier| {
                    drop(earlier.unlock());
                    system::empty_if_unused(earlier);
                }),
                // The program is deleting the folder.
                Err(rustix::io::Errno::NOENT) => {}
                // NFS cannot exchange names.
                Err(_) => drop(fs::rename(successor, place)),
            }
        }
        self.earlier_substitute.take().iter().for_each(|spool| drop(spool.remove()));
        for path in
            self.displaced_spool.iter().flat_map(|it| it.arenas().into_iter().chain([it.backup()]))
        {
            File::options().write(true).open(path).iter().for_each(system::empty_if_unused);
        }
    }

    /// Permanently replaces the earlier trace with the new one. The program must have ended. If
    /// that fails, [`recover`](Self::recover) finds another path for the trace.
    pub(super) fn replace_earlier(&mut self) {
        self.take_path();
        if let Some((successor, place)) = self.pending_move() {
            drop(fs::rename(successor, place));
        }
        let next = successor::path(&self.real);
        let left = self.earlier.take().as_ref().and_then(recovery::location);
        if let Some(left) = left.filter(|it| it.file_name() == next.file_name()) {
            drop(fs::remove_file(left));
        }
        if let Some(aside) = self.displaced_spool.take() {
            drop(aside.remove());
        }
    }

    /// Deletes the new trace, and leaves the path as it was.
    pub(super) fn abandon(&mut self) {
        // Once the program has started, the collector removes the spool.
        if std::mem::take(&mut self.made_spool) && !self.has_started {
            drop(self.spool.remove());
        }
        if let Some(file) = self.file.take() {
            let places = [self.real.clone(), successor::path(&self.real)];
            let own = places.iter().filter(|place| recovery::is_at(&file, place));
            own.for_each(|place| drop(fs::remove_file(place)));
        }
        if let Some(aside) = self.displaced_spool.take() {
            drop(fs::rename(aside.folder(), self.spool.folder()));
        }
    }

    /// Gives the trace a path again, if the program has moved, deleted or overwritten it.
    pub(super) fn recover(&mut self, trace: &TraceFile) -> anyhow::Result<()> {
        let Some(file) = &mut self.file else { return Ok(()) };
        recovery::recover(trace, file, &mut self.path, &self.real)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if !self.has_started {
            self.abandon();
        }
    }
}
