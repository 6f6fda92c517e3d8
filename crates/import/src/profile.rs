//! Collects the file's events as records, with the tables that the records refer to.

use crate::calls::{Copy, api_of, call_name};
use crate::collectives::Exchange;
use crate::error::Failure;
use crate::event::{Category, RawEvent};
use crate::records::{Activity, Span, SpanKind};
use crate::scalars::decimal;
use crate::sort::Sorter;
use crate::tables::{Id, Table, Texts};
use crate::{operators, python};
use kernelscope_trace::Kind;
use std::collections::BTreeMap;
use xxhash_rust::xxh64::xxh64;

const MOST_NAME_BYTES: usize = 16 << 20;
const MOST_DETAIL_BYTES: usize = 16 << 20;
/// The inputs of one operator. An optimiser's operators list every parameter.
const MOST_INPUT_BYTES: usize = 4 << 10;
const MOST_THREADS: usize = 1 << 16;
/// A program can give each launch its own amount of shared memory. Past this many kinds of work, the amount is not kept.
const MOST_BUILDS: usize = 1 << 16;

pub(crate) type Names = Texts<MOST_NAME_BYTES>;
/// Inputs and lists of frames. Those that do not fit are left out.
pub(crate) type Details = Texts<MOST_DETAIL_BYTES>;

/// What the file says outside its events.
#[derive(Default)]
pub(crate) struct Header {
    /// What the events' times count from, since the Unix epoch.
    pub(crate) base_ns: Option<u64>,
    pub(crate) host: Option<String>,
    pub(crate) rank: Option<u64>,
    pub(crate) world_size: Option<u64>,
    pub(crate) device_names: BTreeMap<u8, String>,
}

/// What many of a device's activities share.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Work {
    pub(crate) kind: Kind,
    pub(crate) name: Id,
    pub(crate) is_pageable: bool,
    pub(crate) registers: Option<u64>,
    pub(crate) shared_bytes: Option<u64>,
    pub(crate) exchange: Option<Exchange>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Thread {
    /// Its process, or zero.
    pub(crate) pid: u32,
    pub(crate) calls: u64,
}

#[derive(Default)]
pub(crate) struct Profile {
    pub(crate) header: Header,
    pub(crate) spans: Sorter<6>,
    pub(crate) activities: Sorter<9>,
    pub(crate) names: Names,
    pub(crate) details: Details,
    pub(crate) works: Table<Work>,
    pub(crate) threads: BTreeMap<u32, Thread>,
    pub(crate) process_names: BTreeMap<u32, Id>,
    pub(crate) api: Option<&'static str>,
    /// The first start and the last end among the records.
    pub(crate) extent_ns: Option<(u64, u64)>,
    /// A hash of the commands, which does not depend on their order or on how the file is written.
    pub(crate) fingerprint: u64,
    pub(crate) has_python_events: bool,
    pub(crate) has_call_stacks: bool,
    /// Whether the inputs or the frames of some operator did not fit.
    pub(crate) lacks_details: bool,
    pub(crate) is_cut_short: bool,
    /// Calls and commands that could not be read.
    pub(crate) lost_events: u64,
    /// Other events that could not be read, such as operators and Python frames.
    pub(crate) lost_labels: u64,
    commands: u64,
    inputs: Vec<u8>,
}

#[inline]
pub(crate) fn name_in(names: &mut Names, name: &[u8]) -> Result<Id, Failure> {
    let limit =
        || Failure::Limit(format!("more than {} MiB of distinct names", MOST_NAME_BYTES >> 20));
    names.add(if name.is_empty() { b"(unnamed)" } else { name }).ok_or_else(limit)
}

/// The number of a process or a thread. Some versions write a thread's id as a string, or with a sign, or use a pthread's.
#[inline]
fn number_of(id: &[u8]) -> u32 {
    let number =
        decimal(id.strip_prefix(b"-").unwrap_or(id), 0).and_then(|it| u32::try_from(it).ok());
    number.filter(|&it| it != 0).unwrap_or_else(|| xxh64(id, 0) as u32 | 1 << 31)
}

/// Appends JSON without the white space outside its strings.
fn compact(json: &[u8], out: &mut Vec<u8>) {
    let mut is_in_string = false;
    out.extend(json.iter().filter(|&&byte| {
        is_in_string ^= byte == b'"';
        is_in_string || !byte.is_ascii_whitespace()
    }));
}

impl Profile {
    pub(crate) fn has_commands(&self) -> bool {
        self.commands != 0
    }

    pub(crate) fn add(&mut self, event: &RawEvent) -> Result<(), Failure> {
        let name = &event.name[..];
        match (&event.phase[..], event.category) {
            (b"M", _) if name == b"process_name" && self.process_names.len() < MOST_THREADS => {
                let label = self.name(&event.label)?;
                self.process_names.insert(number_of(&event.process), label);
            }
            (b"X", Category::Kernel | Category::Copy | Category::Fill | Category::Sync) => {
                self.add_activity(event)?
            }
            (b"X", Category::Call) => self.add_span(event, SpanKind::Call, call_name(name))?,
            (b"X", Category::Annotation) => self.add_span(event, SpanKind::Annotation, name)?,
            (b"X", Category::Python) => {
                self.has_python_events = true;
                python::kept_name(name)
                    .map_or(Ok(()), |name| self.add_span(event, SpanKind::Python, name))?;
            }
            (b"X", Category::Operator | Category::OldOperator) => {
                let is_operator = || {
                    let name = String::from_utf8_lossy(name);
                    operators::is_dispatched(&name)
                        || operators::node_name(&name, 0).is_some()
                        || event.numbers.sequence.is_some()
                };
                let is_annotation = operators::is_built_in_annotation(name)
                    || event.category == Category::OldOperator && !is_operator();
                self.add_span(
                    event,
                    if is_annotation { SpanKind::Annotation } else { SpanKind::Operator },
                    name,
                )?;
            }
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn name(&mut self, name: &[u8]) -> Result<Id, Failure> {
        name_in(&mut self.names, name)
    }

    fn cover(&mut self, start_ns: u64, end_ns: u64) {
        let (first_ns, last_ns) = self.extent_ns.unwrap_or((start_ns, end_ns));
        self.extent_ns = Some((first_ns.min(start_ns), last_ns.max(end_ns)));
    }

    fn add_span(&mut self, event: &RawEvent, kind: SpanKind, name: &[u8]) -> Result<(), Failure> {
        let is_call = kind == SpanKind::Call;
        // The profiler writes a time that it lacks as zero.
        let Some((start_ns, duration_ns)) =
            event.start_ns.filter(|&ns| ns != 0).zip(event.duration_ns)
        else {
            *(if is_call { &mut self.lost_events } else { &mut self.lost_labels }) += 1;
            return Ok(());
        };
        let thread = number_of(&event.thread);
        let known = self.threads.entry(thread).or_default();
        if is_call {
            *known = Thread { pid: number_of(&event.process), calls: known.calls + 1 };
            self.api = self.api.or_else(|| api_of(name));
        }
        if self.threads.len() > MOST_THREADS {
            return Err(Failure::Limit(format!("more than {MOST_THREADS} threads")));
        }
        let (inputs, call_stack) = match kind {
            SpanKind::Operator => (self.inputs(event), self.call_stack(event)),
            _ => (None, None),
        };
        let span = Span {
            start_ns,
            end_ns: start_ns + duration_ns,
            kind,
            serial: event.numbers.serial.unwrap_or(0) as u32,
            forward_thread: event
                .numbers
                .forward_thread
                .map_or(0, |it| it.try_into().unwrap_or(u16::MAX)),
            thread,
            name: self.name(name)?,
            link: if is_call { event.numbers.correlation } else { event.numbers.sequence },
            inputs,
            call_stack,
        };
        self.cover(span.start_ns, span.end_ns);
        Ok(self.spans.push(span)?)
    }

    /// The shapes, a line break, and the types.
    fn inputs(&mut self, event: &RawEvent) -> Option<Id> {
        self.inputs.clear();
        compact(&event.input_shapes, &mut self.inputs);
        if matches!(&self.inputs[..], b"" | b"[]") {
            return None;
        }
        self.inputs.push(b'\n');
        compact(&event.input_types, &mut self.inputs);
        let id = self.details.add(Some(&self.inputs).filter(|it| it.len() <= MOST_INPUT_BYTES)?);
        self.lacks_details |= id.is_none();
        id
    }

    fn call_stack(&mut self, event: &RawEvent) -> Option<Id> {
        let id = self.details.add(Some(&event.call_stack).filter(|it| !it.is_empty())?);
        (self.has_call_stacks, self.lacks_details) = (true, self.lacks_details || id.is_none());
        id
    }

    fn work(&mut self, event: &RawEvent) -> Result<Id, Failure> {
        let plain = |kind, name| Work {
            kind,
            name,
            is_pageable: false,
            registers: None,
            shared_bytes: None,
            exchange: None,
        };
        let work = match event.category {
            Category::Kernel => Work {
                registers: event.numbers.registers,
                shared_bytes: event.numbers.shared_bytes,
                exchange: Exchange::of(event),
                ..plain(Kind::Kernel, self.name(&event.name)?)
            },
            Category::Copy => {
                let Copy { kind, name, is_pageable } =
                    Copy::named(&String::from_utf8_lossy(&event.name));
                Work { is_pageable, ..plain(kind, self.name(name.as_bytes())?) }
            }
            Category::Fill => plain(Kind::Fill, self.name(b"memset")?),
            _ => plain(Kind::Wait, self.name(&event.name)?),
        };
        let id = self.works.add(work, MOST_BUILDS);
        let id =
            id.or_else(|| self.works.add(Work { shared_bytes: None, ..work }, 2 * MOST_BUILDS));
        id.ok_or_else(|| Failure::Limit(format!("more than {MOST_BUILDS} distinct kernels")))
    }

    fn add_activity(&mut self, event: &RawEvent) -> Result<(), Failure> {
        let numbers = &event.numbers;
        let times = event.start_ns.filter(|&ns| ns != 0).zip(event.duration_ns);
        let (start_ns, end_ns) = times.map_or((0, 0), |(start_ns, ns)| (start_ns, start_ns + ns));
        // A copy between two devices names neither as `device`. Its track is still one device's.
        let device = numbers.device.or_else(|| decimal(&event.process, 0)).unwrap_or(0);
        // The profiler cannot always tell a wait's device.
        if event.category == Category::Sync && device > u8::MAX.into() {
            return Ok(());
        }
        let activity = Activity {
            correlation: numbers.correlation.unwrap_or(0),
            start_ns,
            end_ns,
            work: self.work(event)?,
            device: device
                .try_into()
                .map_err(|_| Failure::Limit("a device with a number above 255".into()))?,
            stream: numbers.stream.and_then(|it| it.try_into().ok()).filter(|&it| it != u32::MAX),
            bytes: numbers.bytes.or_else(|| Exchange::of(event)?.bytes(event)).unwrap_or(0),
            grid: numbers.grid,
            block: numbers.block,
        };
        if event.category != Category::Sync {
            let identity = [activity.correlation, start_ns, end_ns, device];
            let hash = xxh64(&event.name, xxh64(identity.map(u64::to_le_bytes).as_flattened(), 0));
            (self.commands, self.fingerprint) =
                (self.commands + 1, self.fingerprint.wrapping_add(hash));
            times.inspect(|_| self.cover(start_ns, end_ns));
        }
        Ok(self.activities.push(activity)?)
    }
}
