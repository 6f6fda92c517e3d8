//! Reads a JSON export back. Its statistics are computed afresh, so they always match its events.

mod stacks;

use super::{Imported, Parts, ProcessEvents, Profile};
use crate::session::{Catalog, ORIGIN_NS, Subject, encode, host_time};
use crate::{
    AccessPattern, Call, Error, Kind, MemoryAccess, Outcome, ProfiledEvent, Result, Segment, Value,
};
use kernelscope_export::events::FORMAT_VERSION;
use kernelscope_trace::{
    Batch, CallStacks, Device, DeviceTimes, Discarded, Ending, Recording, StackId,
};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

/// What is wrong with a file's content.
type ContentError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Deserialize)]
struct Document {
    #[serde(rename = "format_version", deserialize_with = "known_version")]
    _version: (),
    start_time: Option<String>,
    complete: bool,
    dropped: u64,
    discarded: Option<DiscardedStart>,
    recordings: Vec<Identity>,
    warnings: Vec<WarningRow>,
    statistics: Devices,
    #[serde(default)]
    frames: Vec<stacks::FrameRow>,
    #[serde(default)]
    stacks: Vec<stacks::StackRow>,
    events: Encoded,
}

fn known_version<'de, D: Deserializer<'de>>(from: D) -> Result<(), D::Error> {
    match u32::deserialize(from)? {
        1..=FORMAT_VERSION => Ok(()),
        other => {
            Err(de::Error::custom(format!("it has format version {other}; upgrade kernelscope")))
        }
    }
}

#[derive(Deserialize)]
struct Identity {
    id: Option<String>,
    name: Option<String>,
    host: Option<String>,
    rank: Option<u64>,
    end_ns: i64,
}

/// The start of a run, which its trace had discarded.
#[derive(Deserialize)]
struct DiscardedStart {
    events: u64,
    whole_from_ns: i64,
}

#[derive(Deserialize)]
struct WarningRow {
    id: String,
    message: String,
}

#[derive(Deserialize)]
struct Devices {
    devices: Vec<DeviceRow>,
}

#[derive(Deserialize)]
struct DeviceRow {
    name: String,
    id: Option<String>,
    api: Option<String>,
    vendor: Option<String>,
    driver: Option<String>,
}

#[derive(Deserialize)]
struct Row {
    kind: String,
    name: String,
    outcome: String,
    queued_ns: Option<i64>,
    submitted_ns: Option<i64>,
    start_ns: Option<i64>,
    end_ns: Option<i64>,
    latency_ns: Option<u64>,
    bytes: Option<u64>,
    metadata: BTreeMap<String, Json>,
    on_device: bool,
    device: Option<String>,
    process: Option<u32>,
    thread: Option<u32>,
    queue: Option<u32>,
    call: Option<String>,
    call_begin_ns: Option<i64>,
    call_end_ns: Option<i64>,
    correlation: Option<u64>,
    program_hash: Option<String>,
    build_options: Option<String>,
    global_size: Option<Vec<u64>>,
    local_size: Option<Vec<u64>>,
    registers: Option<u64>,
    shared_memory_bytes: Option<u64>,
    weight: u32,
    count: u64,
    error_code: Option<i32>,
    stack_id: Option<u32>,
    replay_stack_id: Option<u32>,
    raw_ns: Option<[Option<u64>; 4]>,
    memory: Option<MemoryRow>,
}

#[derive(Deserialize)]
struct MemoryRow {
    segment: Option<String>,
    queue_depth: Option<u64>,
    access_pattern: Option<String>,
    coalescing_efficiency: Option<f64>,
    cache_hit_rate: Option<f64>,
}

fn value(json: Json) -> Result<Value, ContentError> {
    Ok(match json {
        Json::Bool(truth) => truth.into(),
        Json::String(text) => text.into(),
        Json::Number(number) => match number.as_i128() {
            Some(whole) => Value::Integer(whole),
            None => f64::deserialize(number)?.into(),
        },
        other => Vec::<u64>::deserialize(other)?.into(),
    })
}

fn hexadecimal(text: &str) -> Result<u64, ContentError> {
    Ok(u64::from_str_radix(text, 16).map_err(|_| format!("{text:?} is not hexadecimal"))?)
}

impl Row {
    fn into_event(self) -> Result<ProfiledEvent, ContentError> {
        let unknown = |name: &str| format!("{name:?} is unknown here; upgrade kernelscope");
        let metadata = self.metadata.into_iter().map(|(key, json)| Ok((key, value(json)?)));
        let call = self.call.zip(self.call_begin_ns);
        Ok(ProfiledEvent {
            kind: Kind::named(&self.kind).ok_or_else(|| unknown(&self.kind))?,
            name: self.name,
            outcome: Outcome::named(&self.outcome).ok_or_else(|| unknown(&self.outcome))?,
            queued_ns: self.queued_ns,
            submitted_ns: self.submitted_ns,
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            bytes: self.bytes,
            global_size: self.global_size,
            local_size: self.local_size,
            metadata: metadata.collect::<Result<_, ContentError>>()?,
            on_device: self.on_device,
            device: self.device,
            // Taken from the export's list of devices.
            device_id: None,
            recording: 0,
            process: self.process,
            thread: self.thread,
            queue: self.queue,
            call: call.map(|(name, begin_ns)| Call { name, begin_ns, end_ns: self.call_end_ns }),
            correlation: self.correlation,
            program_hash: self.program_hash.as_deref().map(hexadecimal).transpose()?,
            build_options: self.build_options,
            weight: self.weight,
            count: self.count,
            error_code: self.error_code,
            // The trace gets the ids of the stacks.
            stack: None,
            replay_stack: None,
            waits_from_call: self.latency_ns.is_some() && self.queued_ns.is_none(),
            raw: self.raw_ns.map(|[queued, submitted, start, end]| DeviceTimes {
                queued,
                submitted,
                start,
                end,
            }),
            memory: self.memory.map(|it| MemoryAccess {
                segment: it.segment.as_deref().and_then(Segment::named),
                queue_depth: it.queue_depth,
                pattern: it.access_pattern.as_deref().and_then(AccessPattern::named),
                coalescing_efficiency: it.coalescing_efficiency,
                cache_hit_rate: it.cache_hit_rate,
            }),
        })
    }
}

/// The events, each encoded as soon as it is parsed.
#[derive(Default)]
struct Encoded {
    catalog: Catalog,
    processes: BTreeMap<Option<u32>, Batch>,
    /// The last event's host time. An event that has no time gets this one, and so keeps its place in the order.
    last_ns: Option<u64>,
    earliest_ns: Option<u64>,
}

/// The placeholder time of events that come before the first event that has a time.
const UNPLACED: u64 = 0;

impl Encoded {
    fn add(&mut self, row: Row) -> Result<(), ContentError> {
        let (registers, shared_bytes) = (row.registers, row.shared_memory_bytes);
        let [stack, replay] = [row.stack_id, row.replay_stack_id].map(|id| StackId::new(id?));
        let stacks = CallStacks { stack, replay };
        let subject =
            Subject { registers, shared_bytes, stacks, ..Subject::new(row.into_event()?) };
        let draft = encode(&subject, self.last_ns.unwrap_or(UNPLACED), &mut self.catalog)?;
        self.last_ns = Some(draft.event.host_begin_ns()).filter(|&ns| ns != UNPLACED);
        self.earliest_ns = self.earliest_ns.or(self.last_ns);
        self.processes.entry(subject.event.process).or_default().push(draft.record());
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Encoded {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(Self::default())
    }
}

impl<'de> Visitor<'de> for Encoded {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of events")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut rows: A) -> Result<Self, A::Error> {
        while let Some(row) = rows.next_element()? {
            self.add(row).map_err(de::Error::custom)?;
        }
        Ok(self)
    }
}

impl Document {
    fn into_profile(self, input: Option<PathBuf>) -> Result<Profile, ContentError> {
        let Ok([identity]) = <[_; 1]>::try_from(self.recordings) else {
            return Err("it is not of one recording; export each trace on its own".into());
        };
        let Some((id, start_time)) = identity.id.zip(self.start_time) else {
            return Err("its recording's beginning is lost; open the trace itself".into());
        };
        let since_epoch = humantime::parse_rfc3339(&start_time)?.duration_since(UNIX_EPOCH)?;
        let recording = Recording {
            id: hexadecimal(&id)?,
            name: identity.name.unwrap_or_default(),
            host: identity.host.unwrap_or_default(),
            rank: identity.rank,
            start_ns: ORIGIN_NS,
            start_unix_ns: since_epoch.as_nanos().try_into()?,
            ..Recording::default()
        };
        let discarded = self.discarded.map(|DiscardedStart { events, whole_from_ns }| {
            host_time(whole_from_ns).map(|whole_from_ns| Discarded { events, whole_from_ns })
        });
        let ending = Ending {
            discarded: discarded.transpose()?,
            end_ns: Some(host_time(identity.end_ns)?),
            dropped: self.dropped,
            failure: (!self.complete).then(|| "this was read from an incomplete export".into()),
            ..Ending::default()
        };
        let Encoded { mut catalog, processes, earliest_ns, .. } = self.events;
        catalog.imported_devices.extend(self.statistics.devices.into_iter().map(|it| Device {
            name: it.name,
            api: it.api.unwrap_or_default(),
            vendor: it.vendor,
            driver: it.driver,
            identity: it.id,
            ..Device::default()
        }));
        catalog.imported_stacks = stacks::join(self.frames, self.stacks)?;
        let first_ns = earliest_ns.unwrap_or(ORIGIN_NS);
        let processes = processes.iter().map(|(&pid, batch)| {
            let records = batch.records().map(|it| match it.event.host_begin_ns() {
                UNPLACED => {
                    (it.event.with_host_begin(first_ns).with_host_end(first_ns), it.attributes)
                }
                _ => (*it.event, it.attributes),
            });
            ProcessEvents { pid, events: records.collect() }
        });
        let warnings = self.warnings.into_iter().map(|it| (it.id, it.message)).collect();
        let processes = processes.collect();
        let parts = Parts { recording: &recording, ending, catalog, processes, measurements: &[] };
        Ok(Profile::assemble(parts, Some(Imported { path: input, warnings }))?)
    }
}

fn read(json: impl Read, input: Option<PathBuf>) -> io::Result<Profile> {
    let invalid_data = |error: ContentError| io::Error::new(io::ErrorKind::InvalidData, error);
    let document: Document =
        serde_json::from_reader(BufReader::new(json)).map_err(|error| match error.is_io() {
            true => error.into(),
            false => invalid_data(
                format!("it is not a whole JSON export of kernelscope: {error}").into(),
            ),
        })?;
    document.into_profile(input).map_err(invalid_data)
}

impl Profile {
    /// Reads the JSON export of one session or trace, which gives a profile equal to the exported
    /// one.
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn open_json(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let profile = File::open(path).and_then(|file| read(file, path.canonicalize().ok()));
        profile.map_err(|reason| Error::Read { path: Some(path.into()), reason })
    }

    /// As [`open_json`](Self::open_json), from a stream.
    ///
    /// ```
    /// use kernelscope::{Format, Profile, Session};
    ///
    /// let (profile, mut json) = (Session::begin("round trip")?.end()?, Vec::new());
    /// profile.export_to(&mut json, Format::Json)?;
    /// assert_eq!(Profile::read_json(json.as_slice())?, profile);
    /// # Ok::<(), kernelscope::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Read`].
    pub fn read_json(json: impl Read) -> Result<Self> {
        read(json, None).map_err(|reason| Error::Read { path: None, reason })
    }
}
