//! Remembers a thread's stacks, and recognises one by comparing every word that its walk depended on.
//!
//! The words that a walk has read so far decide which word it reads next, so the walks form a trie. Each walk stores
//! only the *tail* in which it differs from all earlier walks, in one contiguous array. A word that differs from the
//! stored one leads, through a table of *branches*, to another tail.

use super::processor::Registers;
use super::walk::{Input, Source};
use rustc_hash::FxHashMap;
use std::ptr::with_exposed_provenance;

/// Together these take under 2 MiB. A memo that reaches either limit starts again.
const MOST_CHECKS: usize = 96 << 10;
const MOST_TAILS: usize = 7 << 10;

/// Values of [`Check::source`] that are not offsets.
const FRAME_POINTER: u32 = u32::MAX - 2;
const UNLOADS: u32 = u32::MAX - 1;
/// Ends a tail. The value is the fingerprint.
const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Check {
    /// The word's offset from the innermost stack pointer.
    source: u32,
    value: u64,
}

impl Check {
    /// `None` for a word on another stack, as when a signal handler has a stack of its own.
    fn new(input: &Input, at: Registers) -> Option<Self> {
        let source = match input.source {
            Source::FramePointer => FRAME_POINTER,
            Source::Unloads => UNLOADS,
            Source::Stack(address) => {
                u32::try_from(address.checked_sub(at.sp)?).ok().filter(|&it| it < FRAME_POINTER)?
            }
        };
        Some(Self { source, value: input.value })
    }
}

#[derive(Default)]
pub(super) struct Memo {
    checks: Vec<Check>,
    /// The first check, by the innermost program counter and stack pointer.
    roots: FxHashMap<(usize, usize), u32>,
    /// The next check, by the check that failed and the value that it found.
    branches: FxHashMap<(u32, u64), u32>,
}

impl Memo {
    /// The fingerprint of the calling thread's stack, if the memo has it.
    #[inline(always)]
    pub(super) fn find(&self, at: Registers, unloads: impl Fn() -> u64) -> Option<u64> {
        let mut index = *self.roots.get(&(at.pc, at.sp))? as usize;
        loop {
            let Check { source, value } = *self.checks.get(index)?;
            let found = if source < FRAME_POINTER {
                let word = with_exposed_provenance::<u64>(at.sp + source as usize);
                // SAFETY: all earlier words are as they were, so the frame that holds this word is live again.
                unsafe { word.read_volatile() }
            } else if source == END {
                return Some(value);
            } else if source == UNLOADS {
                unloads()
            } else {
                at.fp as u64
            };
            index = if found == value { index + 1 } else { self.branch(index, found)? };
        }
    }

    #[inline(never)]
    fn branch(&self, failed: usize, found: u64) -> Option<usize> {
        self.branches.get(&(failed as u32, found)).map(|&index| index as usize)
    }

    pub(super) fn insert(&mut self, at: Registers, inputs: &[Input], fingerprint: u64) {
        let end = Some(Check { source: END, value: fingerprint });
        let checks = inputs.iter().map(|input| Check::new(input, at)).chain([end]);
        let Some(checks) = checks.collect::<Option<Vec<_>>>() else { return };
        let is_full = self.checks.len() + checks.len() > MOST_CHECKS
            || self.roots.len() + self.branches.len() >= MOST_TAILS;
        if is_full || self.add(at, &checks).is_none() {
            self.checks.clear();
            self.roots.clear();
            self.branches.clear();
            self.add(at, &checks);
        }
    }

    /// Fails if the walk contradicts an earlier one, as when a library is now where generated code was.
    fn add(&mut self, at: Registers, checks: &[Check]) -> Option<()> {
        let tail = self.checks.len() as u32;
        let mut index = *self.roots.entry((at.pc, at.sp)).or_insert(tail);
        let mut rest = checks;
        while index != tail {
            let (stored, (check, later)) = (self.checks[index as usize], rest.split_first()?);
            if stored.source != check.source || check.source == END {
                return None;
            }
            rest = later;
            index = match stored.value == check.value {
                true => index + 1,
                false => *self.branches.entry((index, check.value)).or_insert(tail),
            };
        }
        self.checks.extend_from_slice(rest);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word says how far away the next one is, as a return address does.
    fn walk(stack: &[u64]) -> (Vec<Input>, u64) {
        let mut inputs = Vec::new();
        let mut index = 0;
        while let Some(word) = stack.get(index) {
            let source = Source::Stack((&raw const *word).expose_provenance());
            inputs.push(Input { source, value: *word });
            index += 1 + *word as usize % 3;
        }
        let fingerprint =
            inputs.iter().fold(0u64, |sum, it| sum.wrapping_mul(1_000_003) + it.value + 1);
        (inputs, fingerprint)
    }

    #[test]
    fn endless_new_stacks_are_never_confused_and_take_bounded_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut memo, mut stack, mut hits) = (Memo::default(), [0u64; 48], 0);
        let at = Registers { pc: 1, sp: stack.as_mut_ptr().expose_provenance(), fp: 0 };
        for _ in 0..60_000 {
            stack[random.usize(..48)] = random.u64(..5);
            let (inputs, fingerprint) = walk(&stack);
            match memo.find(at, || 0) {
                Some(_) => hits += 1,
                None => memo.insert(at, &inputs, fingerprint),
            }
            assert_eq!(memo.find(at, || 0), Some(fingerprint));
            assert!(memo.checks.len() <= MOST_CHECKS && memo.branches.len() <= MOST_TAILS);
        }
        assert!((20_000..45_000).contains(&hits), "{hits}");
    }
}
