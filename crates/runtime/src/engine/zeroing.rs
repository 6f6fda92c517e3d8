//! Keeps an allocation's old contents from being read: bytes that were never written read as zero.
//!
//! Zeroing is deferred until the first operation that could read such bytes, and runs just before
//! it as an internal operation. So a buffer that transfers fill completely first is never zeroed. A
//! kernel counts as a reader whatever its bindings say, since nothing proves that it writes every
//! byte.

use super::Core;
use super::op::{Op, Slot};
use crate::work::{Job, MemoryRef, Step};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A buffer that is written in more scattered pieces than this is zeroed early, so that its list stays short.
const MOST_GAPS: usize = 64;

/// For each buffer's key, the byte ranges that no admitted operation writes. No list is empty.
pub(super) type Gaps = FxHashMap<usize, Vec<Range<usize>>>;

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn without(gaps: &[Range<usize>], written: &Range<usize>) -> Vec<Range<usize>> {
    let sides = |gap: &Range<usize>| {
        [gap.start..gap.end.min(written.start), gap.start.max(written.end)..gap.end]
    };
    gaps.iter().flat_map(sides).filter(|side| !side.is_empty()).collect()
}

impl Core {
    /// Notes that a new buffer's allocation may hold anything.
    pub(super) fn mark_uninitialized(&mut self, key: usize) {
        let contents = &self.memories[key];
        // The runtime's own kernel is known to write all of a hidden buffer.
        if !contents.tracked.is_hidden {
            self.gaps.insert(key, std::iter::once(0..contents.layout.bytes).collect());
        }
    }

    /// Enqueues on `stream` the zeroing that must precede `job`, which must be the next to be
    /// admitted.
    #[cold]
    pub(super) fn zero_before(&mut self, job: &Job, stream: usize) {
        for step in &job.steps {
            match step {
                Step::Dispatch(_) => step.for_each_use(|memory, _| {
                    self.zero_if(memory, stream, |_| true);
                }),
                Step::Download { from, range } | Step::Copy { from, range, .. } => {
                    self.zero_if(from, stream, |gaps| gaps.iter().any(|gap| overlap(gap, range)));
                }
                _ => {}
            }
            if let Some((to, written)) = step.written() {
                self.zero_if(to, stream, |gaps| gaps.len() > MOST_GAPS);
                self.cover(to.handle.key, &written);
            }
        }
    }

    fn zero_if(
        &mut self,
        memory: &MemoryRef,
        stream: usize,
        is_needed: impl FnOnce(&[Range<usize>]) -> bool,
    ) {
        let key = memory.handle.key;
        if self.gaps.get(&key).is_some_and(|gaps| is_needed(gaps)) {
            for range in self.gaps.remove(&key).unwrap_or_default() {
                self.memories[key].covered_by = self.admitted + 1;
                let job =
                    Job::of(Step::Zero { to: memory.clone(), range }, memory.handle.shared.id);
                self.enqueue(job, Slot::of(&self.shared), stream, None);
            }
        }
    }

    /// Notes that the next operation writes these bytes.
    fn cover(&mut self, key: usize, written: &Range<usize>) {
        let Some(gaps) = self.gaps.get_mut(&key) else { return };
        self.memories[key].covered_by = self.admitted + 1;
        *gaps = without(gaps, written);
        if gaps.is_empty() {
            self.gaps.remove(&key);
        }
    }

    /// Frees the allocation of a buffer whose uninitialized bytes `failed` should have overwritten.
    /// The next allocation is made with contents, and the operations that already ran on this
    /// allocation are invalid.
    #[cold]
    pub(super) fn discard_uninitialized(&mut self, key: usize, failed: &Op) {
        if failed.id <= self.memories[key].covered_by {
            self.evict(key);
            self.issued += 1;
            self.memories[key].changed_at = self.issued;
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_write_splits_shortens_or_removes_gaps() {
        let gaps = [0..10, 20..30, 40..50];
        assert_eq!(super::without(&gaps, &(22..25)), [0..10, 20..22, 25..30, 40..50]);
        assert_eq!(super::without(&gaps, &(5..45)), [0..5, 45..50]);
        assert_eq!(super::without(&gaps, &(10..20)), gaps);
        assert!(super::without(&gaps, &(0..50)).is_empty());
    }
}
