//! Finds the earlier operations that a new one must come after.

use super::op::{Op, OpRef};
use slab::Slab;

/// The latest users of a resource that allows many readers at once, or one writer.
#[derive(Default)]
pub(super) struct Hazard {
    writer: Option<OpRef>,
    /// The readers since the last writer.
    readers: Vec<OpRef>,
    /// How many readers remained after settled readers were last removed.
    survivors: usize,
}

impl Hazard {
    /// Gives `visit` the users that a writer would conflict with. Some may have settled.
    pub(super) fn for_each(&self, visit: impl FnMut(OpRef)) {
        self.writer.iter().chain(&self.readers).copied().for_each(visit);
    }

    pub(super) fn writer(&self) -> Option<OpRef> {
        self.writer
    }

    pub(super) fn is_idle(&self, ops: &Slab<Op>) -> bool {
        self.writer.iter().chain(&self.readers).all(|user| user.get(ops).is_none())
    }

    /// Adds a user, and calls `after` with each earlier user that conflicts with it.
    #[inline]
    pub(super) fn enter(
        &mut self,
        user: OpRef,
        writes: bool,
        ops: &Slab<Op>,
        mut after: impl FnMut(OpRef),
    ) {
        self.writer.inspect(|&writer| after(writer));
        if writes {
            self.readers.drain(..).for_each(after);
            (self.writer, self.survivors) = (Some(user), 0);
            return;
        }
        if self.readers.len() >= 64.max(2 * self.survivors) {
            self.readers.retain(|reader| reader.get(ops).is_some());
            self.survivors = self.readers.len();
        }
        self.readers.push(user);
    }
}
