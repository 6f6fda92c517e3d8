//! Reads the file's outer structure: an object with `traceEvents`, or in the oldest versions a bare array of events.

use crate::error::{Failure, MOST_VALUE_BYTES};
use crate::event::{Category, RawEvent};
use crate::json::{Json, Stop};
use crate::profile::{Header, Profile};
use crate::scalars::{Parsed, elements, members, string, unsigned};
use jiter::{Jiter, Peek};
use kernelscope_trace::Problem;

/// Another tool's Chrome trace is refused after this many events, and not only at its end.
const MOST_UNKNOWN_EVENTS: u64 = 50_000;
const NO_EVENTS: Failure = Failure::OtherJson("no `traceEvents` were found");
const UNKNOWN_EVENTS: Failure = Failure::OtherJson("no event has one of PyTorch's categories");

struct Document {
    json: Json,
    profile: Profile,
    has_events: bool,
    /// Whether an event, or a key of the outer object, has shown that PyTorch wrote the file.
    is_pytorchs: bool,
}

pub(crate) fn read(mut json: Json) -> Result<Profile, Failure> {
    let outer = json.next(|json| json.peek());
    let mut document =
        Document { json, profile: Profile::default(), has_events: false, is_pytorchs: false };
    let read = match outer {
        Ok(Peek::Object) => document.read_object(),
        Ok(Peek::Array) => document.read_events(),
        Err(Stop::Failed(failure)) => return Err(failure),
        _ => return Err(Failure::Input(Problem::Foreign)),
    };
    let Document { mut json, mut profile, has_events, is_pytorchs } = document;
    match read {
        Ok(()) if is_pytorchs && !json.is_at_end()? => {
            let reason = "more text follows the trace".into();
            return Err(Failure::Malformed { reason, offset: json.offset() });
        }
        Ok(()) => profile.is_cut_short = json.is_archive_broken,
        Err(Stop::CutShort) => profile.is_cut_short = true,
        Err(Stop::Malformed { reason, offset }) => {
            return Err(Failure::Malformed { reason, offset });
        }
        Err(Stop::Failed(failure)) => return Err(failure),
    }
    match (profile.has_commands(), is_pytorchs) {
        (true, _) => Ok(profile),
        (false, _) if profile.is_cut_short => Err(Failure::CutBeforeGpuWork),
        (false, true) => Err(Failure::NoGpuWork),
        (false, false) => Err(if has_events { UNKNOWN_EVENTS } else { NO_EVENTS }),
    }
}

impl Document {
    fn read_object(&mut self) -> Result<(), Stop> {
        let mut next = self.json.next(|json| Ok(json.next_object_bytes()?.map(<[u8]>::to_vec)))?;
        while let Some(key) = next {
            if key == b"traceEvents" && self.json.next(|json| json.peek())? == Peek::Array {
                self.read_events()?;
            } else {
                self.is_pytorchs |= key == b"deviceProperties";
                match self.json.next(|json| read_header(json, &key, &mut self.profile.header)) {
                    Err(Stop::Failed(Failure::LargeValue { .. })) if !self.is_pytorchs => {
                        return Err(NO_EVENTS.into());
                    }
                    read => read?,
                }
            }
            if !self.has_events && self.json.offset() > MOST_VALUE_BYTES as u64 {
                return Err(NO_EVENTS.into());
            }
            next = self.json.next(|json| Ok(json.next_key_bytes()?.map(<[u8]>::to_vec)))?;
        }
        Ok(())
    }

    fn read_events(&mut self) -> Result<(), Stop> {
        self.has_events = true;
        let (mut event, mut unknown_events) = (RawEvent::default(), 0);
        let mut has_next = self.json.next(|json| json.next_array())?.is_some();
        while has_next {
            let mut is_whole = false;
            let parsed = self.json.next(|json| {
                event.parse(json)?;
                is_whole = true;
                Ok(json.array_step()?.is_some())
            });
            match parsed {
                Ok(more) => has_next = more,
                // Some versions do not escape the quotes in a name, or write `inf` for a number.
                Err(Stop::Malformed { .. }) if self.is_pytorchs => {
                    match self.json.skip_to_next_object("\"correlation\"")? {
                        true => self.profile.lost_events += 1,
                        false => self.profile.lost_labels += 1,
                    }
                    continue;
                }
                Err(Stop::CutShort) if is_whole => {
                    self.profile.add(&event)?;
                    return Err(Stop::CutShort);
                }
                Err(stop) => return Err(stop),
            }
            self.is_pytorchs |= event.category != Category::Unknown;
            unknown_events += u64::from(!self.is_pytorchs);
            if unknown_events > MOST_UNKNOWN_EVENTS {
                return Err(UNKNOWN_EVENTS.into());
            }
            self.profile.add(&event)?;
        }
        Ok(())
    }
}

/// Reads the value of one of the outer object's other keys.
fn read_header(json: &mut Jiter<'_>, key: &[u8], header: &mut Header) -> Parsed<()> {
    match key {
        b"baseTimeNanoseconds" => header.base_ns = unsigned(json)?,
        b"host_name" => header.host = string(json)?,
        b"distributedInfo" => {
            let is_rank =
                |key: &[u8]| matches!(key, b"rank" | b"world_size").then_some(key == b"rank");
            members(json, is_rank, |json, is_rank| {
                unsigned(json).map(|it| {
                    *(if is_rank { &mut header.rank } else { &mut header.world_size }) = it
                })
            })?;
        }
        b"deviceProperties" => elements(json, |json| {
            let (mut id, mut name) = (None, None);
            let is_id = |key: &[u8]| matches!(key, b"id" | b"name").then_some(key == b"id");
            members(json, is_id, |json, is_id| match is_id {
                true => unsigned(json).map(|it| id = it),
                false => string(json).map(|it| name = it),
            })?;
            header.device_names.extend(id.and_then(|it| u8::try_from(it).ok()).zip(name));
            Ok(())
        })?,
        _ => json.next_skip()?,
    }
    Ok(())
}
