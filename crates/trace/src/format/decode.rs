//! Turns a chunk of events back into records. `None` means that the chunk is malformed.

use super::bitpack::{self, BLOCK};
use super::chunk::Header;
use super::encode::SHAPE_WORDS;
use super::times::{COLUMNS, Predictor};
use super::{MAX_BODY_BYTES, MAX_DEFINITIONS, MAX_WAITS, Progress};
use crate::{Batch, Dictionary};
use kernelscope_record::region::Definition;
use kernelscope_record::{Event, varint, word};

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
    pub(crate) fn decode(
        &mut self,
        header: &Header,
        mut body: &[u8],
        batch: &mut Batch,
    ) -> Option<()> {
        take_progress(&mut body, drop)?;
        let size = usize::try_from(varint::take(&mut body)?).ok();
        self.expanded.resize(size.filter(|&size| size <= MAX_BODY_BYTES)?, 0);
        let packed = varint::take_bytes(&mut body)?;
        let size = lz4_flex::block::decompress_into(packed, &mut self.expanded).ok()?;
        let mut expanded = self.expanded.get(..size)?;
        read_definitions(varint::take_bytes(&mut expanded)?, &mut batch.dictionary)?;
        let mut shapes = varint::take_bytes(&mut expanded)?;
        let mut tails = varint::take_bytes(&mut expanded)?;
        let mut times = varint::take_bytes(&mut body)?;

        batch.process = header.process;
        batch.events.reserve(header.events as usize);
        let (mut shape, mut id) = (Event::default(), 0u64);
        let mut predictor = Predictor::default();
        let mut block = [[0; BLOCK]; COLUMNS];
        for index in 0..header.events as usize {
            let row = index % BLOCK;
            if row == 0 {
                block.iter_mut().try_for_each(|column| bitpack::take(&mut times, column))?;
            }
            id = id.wrapping_add(1);
            match shapes.split_first() {
                Some((0, rest)) => shapes = rest,
                _ => id = read_shape(&mut shapes, &mut shape, id)?,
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
        Some(())
    }
}

fn read_definitions(mut input: &[u8], dictionary: &mut Dictionary) -> Option<()> {
    for _ in 0..MAX_DEFINITIONS {
        if input.is_empty() {
            break;
        }
        let (what, attributes) = (varint::take(&mut input)?, varint::take_bytes(&mut input)?);
        if let Some(what) = Definition::load(what) {
            dictionary.define(what, attributes);
        }
    }
    input.is_empty().then_some(())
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
