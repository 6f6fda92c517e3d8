//! The open trace file, which the program can delete or overwrite while it is written.

use super::backup::Backup;
use kernelscope_record::disk::FreeSpace;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

/// How many bytes are compared to detect overwriting. They include the recording's id, so they
/// distinguish this trace from any other.
const COMPARED_BYTES: usize = 256;

/// A trace's file. If something else writes to the file, the trace continues in an unnamed
/// temporary file.
#[derive(Debug)]
pub struct TraceFile(RefCell<State>);

#[derive(Debug)]
struct State {
    file: File,
    bytes: u64,
    /// The first [`COMPARED_BYTES`].
    start: Vec<u8>,
    backup: Option<Backup>,
    /// False for `/dev/null`.
    is_regular: bool,
    was_overwritten: bool,
}

impl TraceFile {
    /// `folder` is on the disk that is to hold the backup.
    pub(super) fn new(file: File, folder: &Path) -> Self {
        let is_regular = file.metadata().is_ok_and(|it| it.is_file());
        let backup = is_regular.then(|| Backup::create(folder).ok()).flatten();
        let (bytes, start, was_overwritten) = Default::default();
        Self(RefCell::new(State { file, bytes, start, backup, is_regular, was_overwritten }))
    }

    pub(super) fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let state = &mut *self.0.borrow_mut();
        state.leave_if_overwritten()?;
        if let Err(error) = state.file.write_all_at(bytes, offset) {
            state.bytes = state.file.metadata().map_or(state.bytes, |it| it.len());
            return Err(error);
        }
        let end = offset + bytes.len() as u64;
        state.bytes = state.bytes.max(end);
        if offset < COMPARED_BYTES as u64 {
            let place = offset as usize..end.min(COMPARED_BYTES as u64) as usize;
            state.start.resize(state.start.len().max(place.end), 0);
            state.start[place.clone()].copy_from_slice(&bytes[..place.len()]);
        }
        state.backup.iter_mut().for_each(|backup| backup.write_at(bytes, offset));
        Ok(())
    }

    pub(super) fn set_len(&self, bytes: u64) -> io::Result<()> {
        let state = &mut *self.0.borrow_mut();
        state.leave_if_overwritten()?;
        state.file.set_len(bytes)?;
        state.bytes = bytes;
        state.start.truncate(bytes.min(COMPARED_BYTES as u64) as usize);
        Ok(())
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
    pub fn move_to(&self, file: File) -> io::Result<()> {
        let state = &mut *self.0.borrow_mut();
        state.move_to(file)?;
        state.was_overwritten = false;
        Ok(())
    }
}

impl State {
    fn leave_if_overwritten(&mut self) -> io::Result<()> {
        let has_grown = || self.file.metadata().is_ok_and(|it| it.len() > self.bytes);
        if self.is_regular && (has_grown() || !self.is_intact()) {
            self.move_to(tempfile::tempfile()?)?;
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

    fn move_to(&mut self, mut file: File) -> io::Result<()> {
        if self.is_intact() {
            self.file.rewind()?;
            io::copy(&mut (&self.file).take(self.bytes), &mut file)?;
        } else {
            self.backup.iter_mut().try_for_each(|backup| backup.restore(self.bytes, &mut file))?;
            file.write_all_at(&self.start, 0)?;
            // Readers report a hole after the backup as damage.
            file.set_len(self.bytes)?;
        }
        self.file = file;
        Ok(())
    }
}
