//! Builds a trace from events that did not come through the agent: a library session's, or an imported file's.

use crate::stacks::StackChunks;
use crate::{Batch, Device, Dictionary, Ending, Interner, Measurement, Name, Process};
use crate::{CallStacks, Frame, HostSamples, Recording, StackId, StackLabels, Writer};
use kernelscope_record::region::Definition;
use kernelscope_record::{DeviceId, Event, NameId, ProcessId, Record};
use std::io::{self, Write};

/// [`Builder::push`] writes its buffer at this size.
const MAX_BUFFERED_BYTES: usize = 8 << 20;

/// A trace under construction. It takes events in any order, and sorts them into chunks.
///
/// All processes share one set of ids. Either get them from [`name`](Self::name) and
/// [`device`](Self::device), or define your own in [`dictionary_mut`](Self::dictionary_mut).
#[derive(Debug)]
pub struct Builder<W> {
    writer: Writer<W>,
    dictionary: Dictionary,
    names: Interner<(Name, CallStacks)>,
    stacks: StackChunks,
    stack_count: u32,
    sampled_stack_count: u32,
    devices: Interner<Device>,
    /// Each process's description, if it is known, and its buffered events.
    processes: Vec<(Option<Process>, Batch)>,
    buffered_bytes: usize,
    /// The process that `dictionary` describes. A dictionary describes one process at a time.
    defined_process: Option<ProcessHandle>,
    /// The events that were given to the writer, whether or not the stream took them.
    offered_events: u64,
}

/// A process of the [`Builder`] that made this handle.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ProcessHandle(usize);

impl<W: Write> Builder<W> {
    /// Begins a trace.
    pub fn new(out: W, recording: &Recording) -> io::Result<Self> {
        Ok(Self {
            writer: Writer::new(out, recording)?,
            dictionary: Dictionary::default(),
            names: Interner::default(),
            stacks: StackChunks::new(None),
            stack_count: 0,
            sampled_stack_count: 0,
            devices: Interner::default(),
            processes: Vec::new(),
            buffered_bytes: 0,
            defined_process: None,
            offered_events: 0,
        })
    }

    /// The id of a kernel's or a call's name, or `None` if the ids have run out.
    pub fn name(&mut self, name: &Name) -> Option<NameId> {
        self.call(name, CallStacks::default())
    }

    /// [`name`](Self::name), for a call that was made from these stacks.
    pub fn call(&mut self, name: &Name, stacks: CallStacks) -> Option<NameId> {
        let id = NameId::new(self.names.intern(&(name.clone(), stacks)))?;
        if self.dictionary.get(Definition::Name(id)).is_none() {
            self.dictionary.define_call(id, name, stacks);
        }
        Some(id)
    }

    /// Adds a call stack, whose frames are outermost first. Returns `None` if the ids have run out.
    pub fn stack(&mut self, frames: &[Frame], labels: &StackLabels) -> Option<StackId> {
        self.stack_count = self.stack_count.checked_add(1)?;
        StackId::new(self.stack_count).inspect(|&id| self.stacks.push(id, frames, labels))
    }

    /// [`stack`](Self::stack), for the stack of a [host sample](Self::host_samples).
    pub fn sampled_stack(&mut self, frames: &[Frame]) -> Option<StackId> {
        let id = StackId::new(HostSamples::FIRST_STACK_ID.checked_add(self.sampled_stack_count)?)?;
        self.sampled_stack_count += 1;
        self.stacks.push(id, frames, &StackLabels::default());
        Some(id)
    }

    /// The id of a device, or `None` if the ids have run out.
    pub fn device(&mut self, device: &Device) -> Option<DeviceId> {
        let id = DeviceId::new(self.devices.intern(device).try_into().ok()?)?;
        if self.dictionary.get(Definition::Device(id)).is_none() {
            self.dictionary.define_device(id, device);
        }
        Some(id)
    }

    /// The definitions of the ids, for a caller that assigns ids itself, as a session's threads do.
    pub fn dictionary_mut(&mut self) -> &mut Dictionary {
        &mut self.dictionary
    }

    /// Adds a process. `None` is a process whose id and name are not known.
    pub fn add_process(&mut self, process: Option<Process>) -> ProcessHandle {
        self.processes.push((process, Batch::default()));
        ProcessHandle(self.processes.len() - 1)
    }

    /// Writes events of one process, each with its attributes, after sorting them by time.
    ///
    /// If the stream fails, the unwritten events are [lost](Self::lost_events), and the builder can still be used.
    pub fn write(
        &mut self,
        process: ProcessHandle,
        events: &mut [(Event, &[u8])],
    ) -> io::Result<()> {
        if self.defined_process.replace(process) != Some(process) {
            match &self.processes[process.0].0 {
                Some(description) => self.dictionary.define_process(description),
                None => self.dictionary.define(Definition::Process, &[]),
            }
        }
        events.sort_by_cached_key(|(event, _)| event.host_begin_ns());
        self.offered_events += events.len() as u64;
        let records =
            events.iter().map(|(event, attributes)| Record { event, waits: &[], attributes });
        self.writer.stacks(&mut self.stacks)?;
        self.writer.write(ProcessId::new(process.0 as u32 + 1), &self.dictionary, records)
    }

    /// Adds one event to a buffer, which is written when it is full. This keeps memory use
    /// constant.
    pub fn push(
        &mut self,
        process: ProcessHandle,
        event: &Event,
        attributes: &[u8],
    ) -> io::Result<()> {
        self.processes[process.0].1.push(Record { event, waits: &[], attributes });
        self.buffered_bytes += size_of::<Event>() + attributes.len();
        if self.buffered_bytes < MAX_BUFFERED_BYTES { Ok(()) } else { self.write_buffered() }
    }

    fn write_buffered(&mut self) -> io::Result<()> {
        self.buffered_bytes = 0;
        for index in 0..self.processes.len() {
            let batch = std::mem::take(&mut self.processes[index].1);
            let mut events: Vec<_> =
                batch.records().map(|record| (*record.event, record.attributes)).collect();
            if !events.is_empty() {
                self.write(ProcessHandle(index), &mut events)?;
            }
        }
        Ok(())
    }

    /// Writes counters or sensor readings.
    pub fn measurement(&mut self, measurement: &Measurement) -> io::Result<()> {
        self.writer.measurement(measurement)
    }

    /// Writes samples of a process's threads.
    pub fn host_samples(
        &mut self,
        process: ProcessHandle,
        samples: &HostSamples,
    ) -> io::Result<()> {
        self.writer.stacks(&mut self.stacks)?;
        self.writer.host_samples(ProcessId::new(process.0 as u32 + 1), samples)
    }

    /// How many events the stream failed to take.
    pub fn lost_events(&self) -> u64 {
        self.offered_events - self.writer.events()
    }

    /// Writes the buffered events, ends the trace, and gives the stream back.
    pub fn finish(mut self, ending: &Ending) -> io::Result<W> {
        self.write_buffered()?;
        self.writer.finish(ending)
    }
}
