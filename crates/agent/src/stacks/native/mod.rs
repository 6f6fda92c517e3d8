//! Unwinds the calling thread's native stack.
//!
//! A [walk](walk) follows the loaded objects' unwind tables, and notes each word that decided its result. The
//! [memo](memo) keeps those words, so a stack that was seen before costs one comparison for each frame.

mod bounds;
mod identity;
mod loaded;
mod memo;
mod processor;
mod walk;

pub(super) use processor::Registers;

use super::frame::{Frames, NativeFrame};
use crate::sys::fork::Held;
use crate::sys::guard::{lock, quietly};
use crate::sys::load_counts::LoadCounts;
use bounds::ThreadStack;
use loaded::LoadedCode;
use memo::Memo;
use std::sync::{LazyLock, Mutex};
use walk::Walk;

static CODE: LazyLock<Mutex<LoadedCode>> = LazyLock::new(Mutex::default);

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&CODE);
}

/// One thread's unwinder.
#[derive(Default)]
pub(super) struct Unwinder {
    memo: Memo,
    stack: ThreadStack,
}

impl Unwinder {
    /// A hash of the frames that [`describe`](Self::describe) gives, which is the same in every thread.
    #[inline(always)]
    pub(super) fn fingerprint(&mut self, at: Registers) -> u64 {
        // `black_box` prevents a tail call, which would overwrite the frame that `at` describes.
        std::hint::black_box(
            self.memo
                .find(at, || LoadCounts::now().unloads.into())
                .unwrap_or_else(|| self.remember(at)),
        )
    }

    /// The frames, without the agent's innermost ones.
    #[inline(always)]
    pub(super) fn describe(&mut self, at: Registers) -> Frames<NativeFrame> {
        std::hint::black_box(self.frames(at))
    }

    #[cold]
    #[inline(never)]
    fn remember(&mut self, at: Registers) -> u64 {
        quietly(|| {
            let walk = Walk::run(at, &mut self.stack, &mut lock(&CODE), |_, _| ());
            self.memo.insert(at, &walk.inputs, walk.fingerprint);
            walk.fingerprint
        })
    }

    #[cold]
    #[inline(never)]
    fn frames(&mut self, at: Registers) -> Frames<NativeFrame> {
        quietly(|| {
            let mut frames = Vec::new();
            let walk = Walk::run(at, &mut self.stack, &mut lock(&CODE), |place, stack_pointer| {
                frames.push(NativeFrame {
                    object: place.object.file.clone(),
                    address: place.loaded_at.wrapping_sub(place.object.base) as u64,
                    loaded_at: place.loaded_at,
                    stack_pointer,
                });
            });
            Frames { frames, cut: walk.cut }
        })
    }
}
