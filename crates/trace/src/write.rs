//! Encodes records as the chunks of a trace file. [`Builder`](crate::Builder) adds ids, processes and sorting.

use crate::format::chunk::{self, Header};
use crate::format::{Encoder, file_header};
use crate::stacks::StackChunks;
use crate::{Batch, Dictionary, Ending, HostSamples, Measurement, Recording};
use kernelscope_record::{ProcessId, Record};
use std::io::{self, Write};

/// The bytes with which a trace begins.
pub(crate) fn opening(recording: &Recording) -> Vec<u8> {
    [file_header(), Header::of_kind(chunk::START).frame(&recording.encode())].concat()
}

/// The last chunk of a trace that has `events` events.
pub(crate) fn closing(ending: &Ending, events: u64) -> Vec<u8> {
    Header::of_kind(chunk::END).frame(&ending.encode(events))
}

/// A trace being written to a stream. Each chunk is one call of `write_all`.
#[derive(Debug)]
pub struct Writer<W> {
    out: W,
    events: u64,
}

impl<W: Write> Writer<W> {
    /// Begins a trace.
    pub fn new(mut out: W, recording: &Recording) -> io::Result<Self> {
        out.write_all(&opening(recording))?;
        Ok(Self { out, events: 0 })
    }

    /// Adds records of one process, whose ids `dictionary` defines.
    pub fn write<'a>(
        &mut self,
        process: Option<ProcessId>,
        dictionary: &Dictionary,
        records: impl IntoIterator<Item = Record<'a>>,
    ) -> io::Result<()> {
        let mut encoder = Encoder::new(process);
        let mut records = records.into_iter().peekable();
        while let Some(record) = records.next() {
            encoder.push(record, dictionary);
            if encoder.is_full() || records.peek().is_none() {
                self.write_chunk(&mut encoder, dictionary)?;
            }
        }
        Ok(())
    }

    /// Adds a batch that was read from a trace as one chunk, so that the batch reads back unchanged.
    pub fn copy(&mut self, batch: &Batch) -> io::Result<()> {
        let mut encoder = Encoder::new(batch.process);
        batch.records().for_each(|record| encoder.push(record, &batch.dictionary));
        self.write_chunk(&mut encoder, &batch.dictionary)
    }

    fn write_chunk(&mut self, encoder: &mut Encoder, dictionary: &Dictionary) -> io::Result<()> {
        let events = encoder.events();
        self.out.write_all(&encoder.finish(&[], dictionary))?;
        self.events += u64::from(events);
        Ok(())
    }

    /// How many events have been written.
    pub fn events(&self) -> u64 {
        self.events
    }

    pub(crate) fn stacks(&mut self, stacks: &mut StackChunks) -> io::Result<()> {
        stacks.take().iter().try_for_each(|chunk| self.out.write_all(chunk))
    }

    /// Adds another trace's stacks, with the ids that they have there.
    pub fn copy_stacks(&mut self, stacks: &crate::Stacks) -> io::Result<()> {
        stacks.chunks().iter_mut().try_for_each(|chunks| self.stacks(chunks))
    }

    /// Adds counters or readings.
    pub fn measurement(&mut self, measurement: &Measurement) -> io::Result<()> {
        self.out.write_all(&measurement.chunk())
    }

    /// Adds samples of a process's threads.
    pub fn host_samples(
        &mut self,
        process: Option<ProcessId>,
        samples: &HostSamples,
    ) -> io::Result<()> {
        self.out.write_all(&samples.chunk(process))
    }

    /// Ends the trace, and gives the stream back.
    pub fn finish(mut self, ending: &Ending) -> io::Result<W> {
        self.out.write_all(&closing(ending, self.events))?;
        self.out.flush()?;
        Ok(self.out)
    }
}
