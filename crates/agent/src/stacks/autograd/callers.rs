//! Finds the line that started a backward pass, which a device's autograd thread does not have on its stack.
//!
//! The stack of `loss.backward()` waits here until a backward pass runs a node that the same thread made. PyTorch gives
//! the pass's number only to the threads that run the pass.

use kernelscope_record::StackId;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Stacks by a key's lower 32 bits. A key replaces any other key with the same slot.
struct Table([AtomicU64; SLOT_COUNT]);

const SLOT_COUNT: usize = 256;

impl Table {
    const fn new() -> Self {
        Self([const { AtomicU64::new(0) }; SLOT_COUNT])
    }

    fn slot(&self, key: u64) -> &AtomicU64 {
        &self.0[key as usize % SLOT_COUNT]
    }

    fn set(&self, key: u64, stack: Option<StackId>) {
        self.slot(key).store(key << 32 | StackId::stored(stack), Relaxed);
    }

    fn get(&self, key: u64) -> Option<StackId> {
        let word = self.slot(key).load(Relaxed);
        StackId::new(word as u32).filter(|_| (word >> 32) as u32 == key as u32)
    }
}

/// By thread, the stack of a pass that has made no call yet.
static WAITING: Table = Table::new();
/// By backward pass, the stack that started the pass.
static STARTED: Table = Table::new();

pub(super) fn set_waiting(thread: u64, stack: Option<StackId>) {
    WAITING.set(thread, stack);
}

/// The stack that started `pass`, which is running a node made by `thread`.
pub(super) fn of(pass: u64, thread: Option<u64>) -> Option<StackId> {
    STARTED.get(pass).or_else(|| {
        let stack = WAITING.get(thread?)?;
        STARTED.set(pass, Some(stack));
        WAITING.set(thread?, None);
        Some(stack)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pass_gets_the_line_of_its_own_thread_once() {
        let [first, second] = [7, 8].map(StackId::new);
        set_waiting(1, first);
        set_waiting(2, second);
        assert_eq!([of(0, None), of(0, Some(3)), of(0, Some(257))], [None; 3]);
        assert_eq!([of(0, Some(2)), of(0, Some(1)), of(0, None)], [second; 3]);
        assert_eq!([of(1, Some(1)), of(2, Some(1)), of(256, Some(2))], [first, None, None]);
    }
}
