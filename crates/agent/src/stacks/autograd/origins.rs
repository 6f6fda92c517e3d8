//! Remembers where the latest autograd nodes were made.
//!
//! All threads share the table, because a node often outlives the thread that made it, as in `DataParallel`.

use super::node::NodeId;
use super::places::Place;
use kernelscope_record::StackId;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Origin {
    pub(super) place: Place,
    pub(super) stack: Option<StackId>,
}

/// A thread's node replaces the node that the thread made this many nodes before.
const SLOT_COUNT: usize = 1 << 18;

// A slot has the place in its lowest bits, then the stack, and then a tag that tells the slot's nodes apart.
const STACK_BITS: u32 = 21;
const TAG_SHIFT: u32 = Place::BITS + STACK_BITS;

static SLOTS: [AtomicU64; SLOT_COUNT] = [const { AtomicU64::new(0) }; SLOT_COUNT];

/// The node's slot and its shifted tag. Each thread's nodes take consecutive slots, from a start of the thread's own.
fn locate(id: NodeId) -> (&'static AtomicU64, u64) {
    // 2^64 over the golden ratio, whose multiples are spread evenly.
    const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;
    const KEY_BITS: u32 = SLOT_COUNT.ilog2() + (u64::BITS - TAG_SHIFT);
    let key = (id.thread.wrapping_mul(SPREAD) >> (u64::BITS - KEY_BITS)).wrapping_add(id.number);
    (&SLOTS[key as usize % SLOT_COUNT], key >> SLOT_COUNT.ilog2() << TAG_SHIFT)
}

/// The engine's own queue orders this store before the backward pass's [`find`].
pub(super) fn store(id: NodeId, Origin { place, stack }: Origin) {
    let (slot, tag) = locate(id);
    let stack = StackId::stored(stack.filter(|stack| stack.get() >> STACK_BITS == 0));
    slot.store(tag | stack << Place::BITS | place.stored(), Relaxed);
}

pub(super) fn find(id: NodeId) -> Option<Origin> {
    let (slot, tag) = locate(id);
    let word = Some(slot.load(Relaxed) ^ tag).filter(|word| word >> TAG_SHIFT == 0)?;
    Some(Origin { place: Place::load(word), stack: StackId::new((word >> Place::BITS) as u32) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_node_is_unknown_and_never_has_another_nodes_stack() {
        let count = 3 * SLOT_COUNT as u64 / 2;
        let ids =
            (1..=3).flat_map(|thread| (0..count).map(move |number| NodeId { thread, number }));
        let origin = |it| Origin { place: Place::load(!u64::from(it)), stack: StackId::new(it) };
        let nodes = ids.zip((0u32..).map(origin));
        nodes.clone().for_each(|(id, origin)| store(id, origin));
        for (id, origin) in nodes {
            let is_recent = id.thread == 3 && id.number >= count - SLOT_COUNT as u64;
            assert_eq!(find(id), is_recent.then_some(origin), "{id:?}");
        }
    }
}
