//! Finds the line that started a backward pass, which a device's autograd thread does not have on its stack.
//!
//! `loss.backward()` first launches a kernel that sets the loss's gradient to one. That launch's stack waits here until
//! a backward pass runs a node that the same thread made.

use crate::stacks::frame::Frame;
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

/// The stacks that start a backward pass, each by its own id.
static STARTING: Table = Table::new();
/// By thread, the stack of a pass that has made no call yet.
static WAITING: Table = Table::new();
/// By backward pass, the stack that started the pass.
static STARTED: Table = Table::new();

/// Whether this is the function in which `backward` and `grad` make the gradients of their scalar outputs.
pub(super) fn makes_first_gradients(frame: &Frame) -> bool {
    let Frame::Python(frame) = frame else { return false };
    frame.function == "_make_grads" && frame.file.ends_with("torch/autograd/__init__.py")
}

pub(super) fn add_starting_stack(stack: StackId) {
    STARTING.set(stack.get().into(), Some(stack));
}

pub(super) fn starts_backward(stack: StackId) -> bool {
    STARTING.get(stack.get().into()).is_some()
}

pub(super) fn set_waiting(thread: u64, stack: Option<StackId>) {
    WAITING.set(thread, stack);
}

/// The stack that started `pass`, which is running a node made by `thread`. A waiting stack serves one pass only, since
/// a pass that is given its gradients launches nothing beforehand.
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
