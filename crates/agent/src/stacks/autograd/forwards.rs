//! Remembers the forward calls of the latest autograd nodes.
//!
//! All threads share the table, because a node often outlives the thread that made it, as in `DataParallel`.

use kernelscope_record::StackId;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Identifies a node in a process.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct NodeId {
    /// PyTorch's number for the thread that made the node. No number is used twice.
    pub(super) thread: u64,
    /// How many nodes that thread had made before.
    pub(super) number: u64,
}

/// Autograd's modes during a call.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Context {
    /// Whether operators make nodes.
    pub(super) records_gradients: bool,
    /// Whether the call is inside the `forward` of a `torch.autograd.Function`.
    pub(super) is_in_python_function: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Forward {
    pub(super) stack: StackId,
    pub(super) context: Context,
}

/// A thread's node replaces the node that the thread made this many nodes before.
const SLOT_COUNT: usize = 1 << 17;

// A slot has the stack in its lower half, then these two flags, and then a hash of the node's id.
const RECORDS_GRADIENTS: u64 = 1 << 32;
const IN_PYTHON_FUNCTION: u64 = 1 << 33;
const HASH: u64 = u64::MAX << 34;

static SLOTS: [AtomicU64; SLOT_COUNT] = [const { AtomicU64::new(0) }; SLOT_COUNT];

/// The node's slot and hash.
fn locate(id: NodeId) -> (&'static AtomicU64, u64) {
    // 2^64 over the golden ratio, whose multiples are spread evenly.
    const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;
    let owner = id.thread.wrapping_mul(SPREAD);
    let first = owner >> (u64::BITS - SLOT_COUNT.ilog2());
    let hash = (owner ^ id.number).wrapping_mul(SPREAD) & HASH;
    (&SLOTS[first.wrapping_add(id.number) as usize % SLOT_COUNT], hash)
}

/// The engine's own queue orders this store before the backward pass's [`find`].
pub(super) fn store(id: NodeId, Forward { stack, context }: Forward) {
    let (slot, hash) = locate(id);
    let flags = (u64::from(context.records_gradients) * RECORDS_GRADIENTS)
        | (u64::from(context.is_in_python_function) * IN_PYTHON_FUNCTION);
    slot.store(hash | flags | u64::from(stack.get()), Relaxed);
}

pub(super) fn find(id: NodeId) -> Option<Forward> {
    let (slot, hash) = locate(id);
    let word = Some(slot.load(Relaxed)).filter(|word| word & HASH == hash)?;
    let context = Context {
        records_gradients: word & RECORDS_GRADIENTS != 0,
        is_in_python_function: word & IN_PYTHON_FUNCTION != 0,
    };
    Some(Forward { stack: StackId::new(word as u32)?, context })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_node_is_unknown_and_never_has_another_nodes_stack() {
        let context = Context { records_gradients: true, is_in_python_function: false };
        let count = 3 * SLOT_COUNT as u64 / 2;
        let ids =
            (1..=3).flat_map(|thread| (0..count).map(move |number| NodeId { thread, number }));
        let calls = ids.zip((1..).map(|it| Forward { stack: StackId::new(it).unwrap(), context }));
        calls.clone().for_each(|(id, forward)| store(id, forward));
        for (id, forward) in calls {
            let is_recent = id.thread == 3 && id.number >= count - SLOT_COUNT as u64;
            assert_eq!(find(id), is_recent.then_some(forward), "{id:?}");
        }
    }
}
