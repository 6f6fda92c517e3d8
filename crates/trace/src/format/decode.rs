//! Turns a chunk of events back into records. `None` means that the chunk is malformed.

use super::bitpack::{self, BLOCK};
use super::chunk::Header;
use super::encode::SHAPE_WORDS;
use super::times::{COLUMNS, Predictor};
use super::{MAX_BODY_BYTES, MAX_DEFINITIONS, MAX_WAITS, Progress};
use crate::{Batch, Dictionary};
use kernelscope_record::region::Definition;
use kernelscope_record::{DeviceId, Event, varint, word};

/// Reads the list at the start of a body, which says how much of each region the trace now holds.
pub(crate) fn take_progress(body: &mut &[u8], mut visit: impl FnMut(Progress)) -> Option<()> {
    for _ in 0..varint::take(body)? {
        let (region, lease) = (varint::take(body)?, varint::take(body)?);
        visit(Progress { region, lease, records: varint::take(body)? });
    }
    Some(())
}

/// Holds the memory that decoding reuses.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decoder {
    expanded: Vec<u8>,
}

impl Decoder {
    /// Fills an empty `batch`. The header must be within the limits.
    #[cfg(target_os = "linux")]
    pub(crate) fn decode(&mut self, header: &Header, body: &[u8], batch: &mut Batch) -> Option<()> {
        self.open(header, body, batch)?.unpack(usize::MAX, batch)
    }

    /// Gives an empty `batch` the chunk's process and definitions. The header must be within the limits.
    pub(crate) fn open(
        &mut self,
        header: &Header,
        mut body: &[u8],
        batch: &mut Batch,
    ) -> Option<PackedEvents> {
        take_progress(&mut body, drop)?;
        let size = usize::try_from(varint::take(&mut body)?).ok();
        self.expanded.resize(size.filter(|&size| size <= MAX_BODY_BYTES)?, 0);
        let packed = varint::take_bytes(&mut body)?;
        let size = lz4_flex::block::decompress_into(packed, &mut self.expanded).ok()?;
        let mut expanded = self.expanded.get(..size)?;
        batch.process = header.process;
        Some(PackedEvents {
            devices: read_definitions(varint::take_bytes(&mut expanded)?, &mut batch.dictionary)?,
            shapes: Section::take(&mut expanded)?,
            tails: Section::take(&mut expanded)?,
            times: Section::take(&mut body)?,
            unread: header.events as usize,
            has_unknown: false,
            shape: Event::default(),
            predictor: Predictor::default(),
        })
    }
}

/// One section of a chunk's body, and how many of its bytes are still to be read.
#[derive(Clone, Debug)]
struct Section {
    bytes: Vec<u8>,
    unread: usize,
}

impl Section {
    fn take(input: &mut &[u8]) -> Option<Self> {
        varint::take_bytes(input).map(|bytes| Self { bytes: bytes.into(), unread: bytes.len() })
    }

    fn rest(&self) -> &[u8] {
        &self.bytes[self.bytes.len() - self.unread..]
    }
}

/// The events of a chunk that are still to be unpacked.
#[derive(Clone, Debug)]
pub(crate) struct PackedEvents {
    pub(crate) devices: Vec<DeviceId>,
    pub(crate) unread: usize,
    /// Whether any event so far has a kind or a state that a later release added.
    pub(crate) has_unknown: bool,
    shapes: Section,
    tails: Section,
    times: Section,
    /// The shape and the id of the last event that was unpacked.
    shape: Event,
    predictor: Predictor,
}

/// Whether a later release added the event's kind or state.
pub(crate) fn is_unknown(event: &Event) -> bool {
    event.kind().is_none() || event.status().state().is_none()
}

/// A part is made of whole blocks of times.
fn blocks_in_part(part_events: usize) -> usize {
    part_events.div_ceil(BLOCK).max(1)
}

impl PackedEvents {
    /// Appends the next part to `batch`.
    pub(crate) fn unpack(&mut self, part_events: usize, batch: &mut Batch) -> Option<()> {
        let events = self.unread.min(blocks_in_part(part_events).saturating_mul(BLOCK));
        let [mut shapes, mut tails, mut times] =
            [&self.shapes, &self.tails, &self.times].map(Section::rest);
        let (mut shape, mut id, mut predictor) =
            (self.shape, self.shape.0[word::ID], self.predictor);
        let mut block = [[0; BLOCK]; COLUMNS];
        batch.events.reserve(events);
        for index in 0..events {
            let row = index % BLOCK;
            if row == 0 {
                block.iter_mut().try_for_each(|column| bitpack::take(&mut times, column))?;
            }
            id = id.wrapping_add(1);
            match shapes.split_first() {
                Some((0, rest)) if index != 0 => shapes = rest,
                _ => {
                    id = read_shape(&mut shapes, &mut shape, id)?;
                    self.has_unknown |= is_unknown(&shape);
                }
            }
            // The id is kept apart: copying the shape just after a store into it stalls the processor.
            batch.events.push(shape);
            let event = batch.events.last_mut()?;
            event.0[word::ID] = id;
            predictor.restore(event, shape.status(), |column| block[column][row]);
            if shape.wait_count() + shape.attribute_bytes() != 0 {
                let event = *event;
                read_tail(&mut tails, &event, batch)?;
            }
        }
        shape.0[word::ID] = id;
        [self.shapes.unread, self.tails.unread, self.times.unread] =
            [shapes, tails, times].map(<[u8]>::len);
        (self.shape, self.predictor, self.unread) = (shape, predictor, self.unread - events);
        Some(())
    }

    /// When the earliest call of each unread part began. Host times do not depend on the shapes, so
    /// this unpacks only the times. The list stops short at a malformed block.
    pub(crate) fn part_starts_ns(&self, part_events: usize) -> Vec<u64> {
        let (mut times, mut predictor) = (self.times.rest(), self.predictor);
        let (mut block, mut block_starts) = ([[0; BLOCK]; COLUMNS], Vec::new());
        for first in (0..self.unread).step_by(BLOCK) {
            if block.iter_mut().try_for_each(|column| bitpack::take(&mut times, column)).is_none() {
                break;
            }
            let rows = 0..BLOCK.min(self.unread - first);
            block_starts.extend(rows.map(|row| predictor.host_begin(|at| block[at][row])).min());
        }
        let parts = block_starts.chunks(blocks_in_part(part_events));
        parts.filter_map(|part| part.iter().copied().min()).collect()
    }
}

/// Reads a chunk's definitions into `dictionary`, and returns the devices among them.
fn read_definitions(section: &[u8], dictionary: &mut Dictionary) -> Option<Vec<DeviceId>> {
    let (mut input, mut devices) = (section, Vec::new());
    let mut next = || {
        let mut rest = input;
        let (what, attributes) = (varint::take(&mut rest)?, varint::take_bytes(&mut rest)?);
        let end = section.len() - rest.len();
        input = rest;
        Some((Definition::load(what), end - attributes.len()..end))
    };
    let places = (0..MAX_DEFINITIONS).map_while(|_| next()).filter_map(|(what, place)| {
        if let Some(Definition::Device(device)) = what {
            devices.push(device);
        }
        Some((what?, place))
    });
    dictionary.clear();
    dictionary.define_chunk(section, places);
    input.is_empty().then_some(devices)
}

/// Applies the next changes to `shape`, whose id is taken to be `id`, and gives its new id.
fn read_shape(input: &mut &[u8], shape: &mut Event, id: u64) -> Option<u64> {
    shape.0[word::ID] = id;
    let mut changed = varint::take(input)?;
    while changed != 0 {
        let difference = varint::unzigzag(varint::take(input)?);
        // Higher bits are for words that a later release may add.
        if let Some(word) = shape.0[..SHAPE_WORDS].get_mut(changed.trailing_zeros() as usize) {
            *word = word.wrapping_add(difference);
        }
        changed &= changed - 1;
    }
    Some(shape.0[word::ID])
}

fn read_tail(input: &mut &[u8], event: &Event, batch: &mut Batch) -> Option<()> {
    if batch.waits.len() + event.wait_count() > MAX_WAITS {
        return None;
    }
    for _ in 0..event.wait_count() {
        batch.waits.push(event.0[word::ID].wrapping_sub(varint::unzigzag(varint::take(input)?)));
    }
    batch.attributes.extend_from_slice(input.split_off(..event.attribute_bytes())?);
    Some(())
}
