//! The arenas of a recording, and the user to whom each arena belongs.
//!
//! A process that is given an arena's file can read and write all of it. So two users never get the same arena.

use kernelscope_record::control::Control;
use kernelscope_record::region::Arena;
use kernelscope_record::spool::{Access, Spool};
use kernelscope_record::{Loss, annex};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::DirEntryExt;
use std::sync::Arc;

#[derive(Debug, Default)]
pub(super) struct Arenas {
    /// The arenas of the current folder.
    named: Vec<Arc<Arena>>,
    /// Every arena, in the order in which it was found. Processes keep writing to their existing
    /// regions in the arenas of a deleted folder.
    all: Vec<Arc<Arena>>,
    /// The inodes of the annex's arenas.
    annexed: FxHashSet<u64>,
}

impl Arenas {
    /// Makes the arenas of a folder.
    pub(super) fn create_named(spool: &Spool) -> io::Result<Vec<Arc<Arena>>> {
        spool.arenas().iter().map(|path| Arena::create(path).map(Arc::new)).collect()
    }

    /// Makes new regions in these arenas from now on.
    pub(super) fn move_to(&mut self, named: Vec<Arc<Arena>>) {
        self.all.extend(named.iter().cloned());
        self.named = named;
    }

    pub(super) fn all(&self) -> &[Arc<Arena>] {
        &self.all
    }

    /// Opens the annex's new arenas, and returns how many files it has had in all.
    pub(super) fn open_annexed(&mut self, control: &Control) -> io::Result<u64> {
        let mut unfinished = 0;
        for entry in annex::files(control) {
            if !self.annexed.contains(&entry.ino()) {
                match Arena::open(&entry.path(), Access::Write) {
                    Ok(arena) => {
                        self.all.push(Arc::new(arena));
                        self.annexed.insert(entry.ino());
                    }
                    // The arena has no table yet, and so no region.
                    Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => unfinished += 1,
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(self.annexed.len() as u64 + unfinished)
    }

    /// Gives `take` the user's arenas, until one is not at the file size limit. Returns that
    /// arena's file too.
    pub(super) fn with_users<T>(
        &self,
        user: u32,
        control: &Control,
        take: impl Fn(&Arena) -> Result<T, Loss>,
    ) -> Result<(T, File), Loss> {
        let others = self.named.iter().enumerate().skip(1);
        for (_, arena) in others.filter(|&(index, _)| control.claim_arena(index, user)) {
            match take(arena) {
                Err(Loss::FileSizeLimit) => {}
                taken => return Ok((taken?, arena.reopen()?)),
            }
        }
        let (taken, arena, _) = annex::with_arena(control, user, 0, take)?;
        Ok((taken, arena.reopen()?))
    }
}
