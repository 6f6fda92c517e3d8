//! Once a trace is full, aggregates further events into one count-only record for each group of
//! similar events.

use crate::format::chunk::{self, HEADER_BYTES, Header};
use crate::format::{Decoder, Encoder, Progress, take_progress};
use crate::{Batch, Dictionary, Interner, Name};
use kernelscope_record::attributes::{self, key};
use kernelscope_record::region::Definition;
use kernelscope_record::{
    Detail, DeviceId, Event, Flags, Kind, NameId, Record, Segment, State, Status, word,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// An upper bound on the size of a count-only record in a chunk, apart from its definitions and
/// attributes.
const RECORD_BYTES: usize = 40;

/// The key that events must share to be counted together.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
struct Sort {
    /// The kind, call, name, device and state, with ids from the counts' own dictionary.
    template: [u64; 3],
    pool: Option<Segment>,
    attributes: Vec<u8>,
}

/// A count keeps a segment only if it is a pool's, so that readers do not add the pool to the program's allocations.
fn pool_of(event: &Event) -> Option<Segment> {
    event.detail().segment().filter(|it| matches!(it, Segment::Pool | Segment::FromPool))
}

#[derive(Debug)]
pub(super) struct Counts {
    room_bytes: usize,
    sorts: FxHashMap<Sort, usize>,
    /// Each group's event, attributes, count and bytes.
    totals: Vec<(Event, Vec<u8>, u64, u64)>,
    /// The definitions of all processes, each once, under new ids.
    dictionary: Dictionary,
    names: Interner<String>,
    /// The devices, by their encoded definitions.
    devices: Interner<Vec<u8>>,
    progress: BTreeMap<u64, Progress>,
    range_ns: (u64, u64),
    /// How many events were counted since the counts were last saved.
    pub(super) unsaved: Option<u64>,
    decoder: Decoder,
}

impl Counts {
    /// Once the counts take `room_bytes`, further names are counted under one shared name.
    pub(super) fn new(room_bytes: usize) -> Self {
        let (sorts, totals, dictionary, names, devices, progress, decoder) = Default::default();
        let range_ns = (u64::MAX, 0);
        Self {
            room_bytes,
            sorts,
            totals,
            dictionary,
            names,
            devices,
            progress,
            range_ns,
            unsaved: None,
            decoder,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.totals.len()
    }

    /// Counts the events of a whole chunk, which the encoder has just made.
    pub(super) fn add(&mut self, chunk: &[u8], batch: &mut Batch) -> Option<()> {
        let (header, body) = (Header::parse(chunk)?, &chunk[HEADER_BYTES..]);
        take_progress(&mut &*body, |it| _ = self.progress.insert(it.region, it))?;
        batch.clear();
        self.decoder.decode(&header, body, batch)?;
        let mut known = FxHashMap::default();
        for record in batch.records() {
            let event = record.event;
            let sort = match record.attributes.is_empty() {
                true => *known
                    .entry((
                        event.0[word::HEAD],
                        event.name(),
                        event.status().state(),
                        pool_of(event),
                    ))
                    .or_insert_with(|| self.sort_of(record, &batch.dictionary)),
                false => self.sort_of(record, &batch.dictionary),
            }?;
            let (.., count, bytes) = &mut self.totals[sort];
            (*count, *bytes) = (
                count.saturating_add(event.count()),
                bytes.saturating_add(event.detail().bytes().unwrap_or(0)),
            );
            self.range_ns = (
                self.range_ns.0.min(event.host_begin_ns()),
                self.range_ns.1.max(event.host_last_ns()),
            );
        }
        *self.unsaved.get_or_insert(0) += u64::from(header.events);
        Some(())
    }

    fn sort_of(&mut self, record: Record<'_>, from: &Dictionary) -> Option<usize> {
        let event = record.event;
        let state = match event.status().state()? {
            _ if event.flags().has(Flags::COUNT_ONLY) => State::Untimed,
            State::Done => State::Untimed,
            open if open.is_open() => State::Queued,
            other => other,
        };
        let mut attributes = Vec::new();
        for (key, value) in attributes::pairs(record.attributes)
            .filter(|it| [key::CODE, key::EXTENSION].contains(&it.0))
        {
            attributes::put(&mut attributes, key, value);
        }
        let text = |id: Option<NameId>| id.and_then(|id| from.name(id)).map(|name| name.text);
        let call = text(event.call()).and_then(|text| self.name(text, true));
        let name = text(event.name()).and_then(|text| {
            self.name(text, false).or_else(|| self.name(attributes::OTHER_KERNELS.into(), true))
        });
        let device = event.device().and_then(|id| self.device(from.get(Definition::Device(id))?));
        let flags = Flags::NONE.with(Flags::COMMAND, event.flags().has(Flags::COMMAND));
        let pool = pool_of(event);
        let template = Event::new(event.kind()?, flags, call, 0)
            .with_name(name)
            .with_device(device)
            .with_detail(Detail::Memory { bytes: 0, buffer: None, segment: pool, flags: 0 })
            .with_status(Status::new(state));
        let sort = Sort {
            template: [word::HEAD, word::NAME, word::STATUS].map(|at| template.0[at]),
            pool,
            attributes,
        };
        Some(*self.sorts.entry(sort).or_insert_with_key(|sort| {
            self.room_bytes = self.room_bytes.saturating_sub(RECORD_BYTES + sort.attributes.len());
            self.totals.push((template, sort.attributes.clone(), 0, 0));
            self.totals.len() - 1
        }))
    }

    /// The id of a name. Returns `None` if the name is new, is not `needed`, and does not fit.
    fn name(&mut self, text: String, needed: bool) -> Option<NameId> {
        if let Some(id) = self.names.get(&text) {
            return NameId::new(id);
        }
        let bytes = text.len() + RECORD_BYTES / 2;
        self.room_bytes = self.room_bytes.checked_sub(bytes).or(needed.then_some(0))?;
        let id = NameId::new(self.names.intern(&text))?;
        self.dictionary.define_name(id, &Name { text, ..Name::default() });
        Some(id)
    }

    fn device(&mut self, definition: &[u8]) -> Option<DeviceId> {
        let id = DeviceId::new(self.devices.intern(definition).try_into().ok()?)?;
        if self.dictionary.get(Definition::Device(id)).is_none() {
            self.room_bytes = self.room_bytes.saturating_sub(definition.len());
            self.dictionary.define(Definition::Device(id), definition);
        }
        Some(id)
    }

    /// Forgets how far a region was read, once the region has been freed.
    pub(super) fn forget(&mut self, region: u64) {
        self.progress.remove(&region);
    }

    /// Encodes the counts so far as a chunk. Unless `is_last`, the chunk includes how far each
    /// region has been read.
    pub(super) fn chunk(&self, is_last: bool) -> Vec<u8> {
        let (mut encoder, (first_ns, last_ns)) = (Encoder::new(None), self.range_ns);
        for (template, attributes, count, bytes) in &self.totals {
            // Every detail that has bytes has them in its first word.
            let bytes = if template.kind() == Some(Kind::Kernel) { 0 } else { *bytes };
            let mut event = template.with_count(*count);
            event.0[word::DETAIL] = bytes;
            let event = &event.with_host_begin(first_ns).with_host_end(last_ns);
            encoder.push(Record { event, waits: &[], attributes }, &self.dictionary);
        }
        let progress: Vec<Progress> =
            self.progress.values().copied().filter(|_| !is_last).collect();
        encoder.finish_as(chunk::COUNTS, &progress, &self.dictionary)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_keep_pools_apart_and_have_every_copy_of_a_batch() {
        let allocation = |segment| {
            let detail =
                Detail::Memory { bytes: 10, buffer: None, segment: Some(segment), flags: 0 };
            Event::new(Kind::Allocate, Flags::NONE, None, 1).with_detail(detail)
        };
        let batch = Event::new(Kind::HostToDevice, Flags::COMMAND, None, 1)
            .with_detail(Detail::Move { bytes: 64, from: None, to: None })
            .with_copies(16);
        let segments = [Segment::Pool, Segment::FromPool, Segment::Global, Segment::Pinned];
        let (mut encoder, dictionary) = (Encoder::new(None), Dictionary::default());
        for event in segments.map(allocation).into_iter().chain([batch; 2]) {
            encoder.push(Record::plain(&event.with_status(Status::new(State::Done))), &dictionary);
        }
        let (mut counts, mut batch) = (Counts::new(1 << 20), Batch::default());
        counts.add(&encoder.finish(&[], &dictionary), &mut batch).unwrap();

        let chunk = counts.chunk(true);
        batch.clear();
        let header = Header::parse(&chunk).unwrap();
        Decoder::default().decode(&header, &chunk[HEADER_BYTES..], &mut batch).unwrap();
        let found = batch
            .events()
            .iter()
            .map(|it| (it.detail().segment(), it.count(), it.detail().bytes()));
        assert_eq!(
            found.collect::<Vec<_>>(),
            [
                (Some(Segment::Pool), 1, Some(10)),
                (Some(Segment::FromPool), 1, Some(10)),
                (None, 2, Some(20)),
                (None, 32, Some(128)),
            ]
        );
    }
}
