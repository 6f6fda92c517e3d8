//! Writes a session's events to a trace file while the session is open.

use super::State;
use super::align::Aligner;
use super::lane::Lane;
use crate::{Error, Result, log};
use kernelscope_analysis::units::counted;
use kernelscope_export::file::write_whole;
use kernelscope_trace::{Builder, Ending, Measurement, Process, ProcessHandle, Recording};
use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// A file that takes each write whole or not at all, so that a full disk leaves no torn chunk.
#[derive(Debug)]
struct Appender {
    file: File,
    length: u64,
}

impl Write for Appender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write_all(bytes).inspect_err(|_| _ = self.file.set_len(self.length))?;
        self.length += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.sync_data()
    }
}

/// Puts an empty file at `path`, and takes the lock by which readers know that a trace is live.
fn create(path: &Path) -> io::Result<File> {
    if let Ok(existing) = path.metadata() {
        if !existing.is_file() {
            return Err(io::Error::other("it is not a regular file; give the path of one"));
        }
        if matches!(File::open(path)?.try_lock_shared(), Err(TryLockError::WouldBlock)) {
            let message = "another recording is writing it; choose another path";
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
        }
    }
    // Replaced and not truncated, since a profile may still be reading the earlier trace.
    write_whole(path, |_| io::Result::Ok(()))?;
    let file = File::options().append(true).open(path)?;
    // On a file system without locks, a reader mistakes the live trace for a truncated one.
    _ = file.try_lock();
    Ok(file)
}

#[derive(Debug)]
pub(super) struct Stream {
    pub(super) path: PathBuf,
    builder: Builder<Appender>,
    process: ProcessHandle,
    /// How many names and devices the builder's dictionary has.
    defined: [usize; 2],
    aligner: Aligner,
    first_error: Option<io::Error>,
}

impl Stream {
    pub(super) fn create(path: &Path, recording: &Recording) -> Result<Self> {
        let begin = || -> io::Result<_> {
            let builder = Builder::new(Appender { file: create(path)?, length: 0 }, recording)?;
            Ok((builder, path.canonicalize()?))
        };
        let (mut builder, path) =
            begin().map_err(|reason| Error::Write { path: Some(path.into()), reason })?;
        let (pid, name) = (std::process::id(), recording.name.clone());
        let process = builder.add_process(Some(Process { pid, name, ..Process::default() }));
        let (defined, aligner, first_error) = Default::default();
        Ok(Self { path, builder, process, defined, aligner, first_error })
    }

    /// Appends events and samples. If the write fails they are lost, and the next call tries the file again.
    pub(super) fn write(&mut self, state: &State, lanes: &[Lane], measured: &[Measurement]) {
        let mut attributes = Vec::new();
        let mut records: Vec<_> = lanes.iter().flat_map(Lane::records).collect();
        let verdicts = state.verdicts_for(records.iter().map(|(event, _)| event));
        let dictionary = self.builder.dictionary_mut();
        state.define_after(&mut self.defined, dictionary);
        verdicts.define_in(dictionary);
        let rejections = self.aligner.place_keeping_raw(&mut records, &verdicts, &mut attributes);
        state.log_objections(&rejections, dictionary);
        let written = self.builder.write(self.process, &mut records);
        let sampled = measured.iter().try_for_each(|it| self.builder.measurement(it));
        if let (Err(error), None) = (written.and(sampled), &self.first_error) {
            log::streaming_failed(
                Some(state.id()),
                &self.path.to_string_lossy(),
                &error.to_string(),
            );
            self.first_error = Some(error);
        }
    }

    /// Ends the trace at a host time, and returns once the disk has all of it.
    pub(super) fn finish(self, state: &State, end_ns: u64) -> Result<()> {
        let Self { path, builder, first_error, .. } = self;
        let failure = first_error.map(|error| {
            let lost = counted(builder.lost_events(), "event");
            format!("writing the trace failed with \"{error}\", which lost {lost}.")
        });
        match builder.finish(&Ending { end_ns: Some(end_ns), failure, ..Ending::default() }) {
            // Closing would not release the lock while a forked child has the file.
            Ok(appender) => {
                _ = appender.file.unlock();
                Ok(())
            }
            Err(reason) => {
                log::streaming_failed(
                    Some(state.id()),
                    &path.to_string_lossy(),
                    &reason.to_string(),
                );
                Err(Error::Write { path: Some(path), reason })
            }
        }
    }
}
