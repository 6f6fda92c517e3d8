//! The open trace file, which the program can delete or overwrite while it is written.

use super::backup::Backup;
use kernelscope_record::disk::FreeSpace;
use kernelscope_record::spool::Spool;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

/// How many bytes are compared to detect overwriting. They include the recording's id, so they
/// distinguish this trace from any other.
const COMPARED_BYTES: usize = 256;

/// How many parts a backup catches up by in one of the launcher's passes.
const PARTS_PER_PASS: usize = 32;

/// A trace's file. If something else writes to the file, the trace continues in its backup.
#[derive(Debug)]
pub struct TraceFile(RefCell<State>);

#[derive(Debug)]
struct State {
    file: File,
    bytes: u64,
    /// The first [`COMPARED_BYTES`].
    start: Vec<u8>,
    backup: Option<Backup>,
    /// The backup in a deleted spool, until `backup` has caught up with it.
    deleted_backup: Option<Backup>,
    /// False for `/dev/null`.
    is_regular: bool,
    was_overwritten: bool,
}

impl TraceFile {
    pub(super) fn new(file: File, spool: &Spool) -> Self {
        let is_regular = file.metadata().is_ok_and(|it| it.is_file());
        let backup = is_regular.then(|| Backup::open(spool).ok()).flatten();
        let (bytes, start, deleted_backup, was_overwritten) = Default::default();
        Self(RefCell::new(State {
            file,
            bytes,
            start,
            backup,
            deleted_backup,
            is_regular,
            was_overwritten,
        }))
    }

    pub(super) fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let state = &mut *self.0.borrow_mut();
        state.leave_if_overwritten()?;
        if let Err(error) = state.file.write_all_at(bytes, offset) {
            state.bytes = state.file.metadata().map_or(state.bytes, |it| it.len());
            state.backups().for_each(|backup| backup.note_failure(&error));
            return Err(error);
        }
        let end = offset + bytes.len() as u64;
        state.bytes = state.bytes.max(end);
        if offset < COMPARED_BYTES as u64 {
            let place = offset as usize..end.min(COMPARED_BYTES as u64) as usize;
            state.start.resize(state.start.len().max(place.end), 0);
            state.start[place.clone()].copy_from_slice(&bytes[..place.len()]);
        }
        state.backups().for_each(|backup| backup.write_at(bytes, offset));
        Ok(())
    }

    pub(super) fn set_len(&self, bytes: u64) -> io::Result<()> {
        let state = &mut *self.0.borrow_mut();
        state.leave_if_overwritten()?;
        state.file.set_len(bytes)?;
        state.bytes = bytes;
        state.backups().for_each(|backup| backup.cut(bytes));
        state.start.truncate(bytes.min(COMPARED_BYTES as u64) as usize);
        Ok(())
    }

    /// Begins a new backup, in the substitute for a deleted spool.
    pub(super) fn back_up_in(&self, spool: &Spool) {
        let state = &mut *self.0.borrow_mut();
        if state.is_regular
            && state.leave_if_overwritten().is_ok()
            && let Ok(backup) = Backup::open(spool)
        {
            let earlier =
                state.backup.replace(backup).into_iter().chain(state.deleted_backup.take());
            state.deleted_backup = earlier.max_by_key(|it| it.bytes);
        }
    }

    /// Lets the backup catch up with the trace. Unless it is known to be behind, this is done only
    /// if `is_due`, since the free space has to be checked.
    pub(super) fn update_backup(&self, is_due: bool) {
        let state = &mut *self.0.borrow_mut();
        for part in 0..PARTS_PER_PASS {
            let is_wanted = |backup: &Backup| backup.is_catching_up || is_due && part == 0;
            if !state.backup.as_ref().is_some_and(is_wanted)
                || state.leave_if_overwritten().is_err()
            {
                return;
            }
            state.backup.iter_mut().for_each(|backup| backup.catch_up(&state.file, state.bytes));
            state
                .deleted_backup
                .take_if(|_| state.backup.as_ref().is_none_or(|it| !it.is_catching_up));
        }
    }

    pub(super) fn free_space(&self) -> io::Result<FreeSpace> {
        FreeSpace::of(&self.0.borrow().file)
    }

    /// Whether something else has written to the file that was last assigned to the trace.
    pub fn was_overwritten(&self) -> bool {
        let state = &mut *self.0.borrow_mut();
        state.leave_if_overwritten().is_err() || state.was_overwritten
    }

    /// Copies the trace into an empty file, and continues writing there.
    pub fn move_to(&self, mut file: File) -> io::Result<()> {
        let state = &mut *self.0.borrow_mut();
        state.leave_if_overwritten()?;
        // A part of the trace is worth less than the space that the whole needs now.
        state.backup.take_if(|it| it.bytes < state.bytes).iter_mut().for_each(|it| it.cut(0));
        state.copy_to(&mut file, 0)?;
        let left = std::mem::replace(&mut state.file, file);
        if std::mem::take(&mut state.was_overwritten) {
            // The former backup would fall behind the trace.
            drop(left.set_len(0));
        }
        Ok(())
    }
}

impl State {
    fn backups(&mut self) -> impl Iterator<Item = &mut Backup> {
        self.backup.iter_mut().chain(&mut self.deleted_backup)
    }

    fn leave_if_overwritten(&mut self) -> io::Result<()> {
        let has_grown = || self.file.metadata().is_ok_and(|it| it.len() > self.bytes);
        if self.is_regular && (has_grown() || !self.is_intact()) {
            let is_longer =
                |it: &mut Backup| self.backup.as_ref().is_none_or(|named| it.bytes > named.bytes);
            let longest = self.deleted_backup.take_if(is_longer).or_else(|| self.backup.take());
            let (mut file, saved_bytes) = match longest {
                Some(backup) => (backup.file, backup.bytes),
                None => (tempfile::tempfile()?, 0),
            };
            if self.is_intact() {
                self.copy_to(&mut file, saved_bytes)?;
            }
            file.write_all_at(&self.start, 0)?;
            // Readers report a hole after the saved part as damage.
            file.set_len(self.bytes)?;
            (self.file, self.deleted_backup) = (file, None);
            self.was_overwritten = true;
        }
        Ok(())
    }

    /// Whether the file still begins with the trace. A read error does not count as a change.
    fn is_intact(&self) -> bool {
        let expected = &self.start[..];
        let found = &mut [0; COMPARED_BYTES][..expected.len()];
        let has_shrunk = self.file.metadata().is_ok_and(|it| it.len() < self.bytes);
        !has_shrunk && (self.file.read_exact_at(found, 0).is_err() || found == expected)
    }

    /// Copies the trace from `offset` on.
    fn copy_to(&mut self, file: &mut File, offset: u64) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset))?;
        file.seek(SeekFrom::Start(offset))?;
        io::copy(&mut (&self.file).take(self.bytes.saturating_sub(offset)), file).map(drop)
    }
}
