//! Shortens sampled stacks, and gives each distinct one an id.
//!
//! A sample can land on any line of a framework, so whole stacks would take more of a trace than its events.

use kernelscope_trace::{Frame, HostSamples, ProcessId, StackChunks, StackId, StackLabels};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

/// Past these limits, a process's new stacks get no id.
const MOST_STACKS: usize = 1 << 13;
const MOST_PENDING_BYTES: usize = 1 << 19;
/// The outermost frames say how a thread was started, which decides who owns code from `python -c`.
const OUTERMOST: usize = 2;
const MOST_USER_FRAMES: usize = 32;

/// A frame that a short stack keeps, by its position.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Kept {
    pub(crate) position: usize,
    pub(crate) has_line: bool,
}

/// Keeps the user's frames, and the function that the innermost of them called. In a stack without any, the site is
/// the innermost frame. `is_user` has an item for each frame, outermost first.
pub(crate) fn shorten(is_user: &[bool], wants_site: bool) -> Vec<Kept> {
    let mut users = Vec::from_iter((0..is_user.len()).filter(|&at| is_user[at]));
    users.drain(..users.len().saturating_sub(MOST_USER_FRAMES));
    let last = match users.last() {
        Some(last) => Some(Kept { position: last + 1, has_line: false }),
        None => is_user
            .len()
            .checked_sub(1)
            .filter(|_| wants_site)
            .map(|position| Kept { position, has_line: true }),
    };
    let first = users.first().copied().or(last.map(|it| it.position)).unwrap_or(0);
    let whole =
        (0..OUTERMOST.min(first)).chain(users).map(|position| Kept { position, has_line: true });
    whole.chain(last.filter(|it| it.position < is_user.len())).collect()
}

#[derive(Default)]
pub(crate) struct Stacks {
    ids: FxHashMap<u64, StackId>,
    chunks: StackChunks,
}

impl Stacks {
    /// The id of the stack that `key` stands for. `frames` describes a new stack.
    pub(crate) fn intern(
        &mut self,
        key: impl Hash,
        frames: impl FnOnce() -> Vec<Frame>,
    ) -> Option<StackId> {
        let key = FxBuildHasher.hash_one(key);
        self.ids.get(&key).copied().or_else(|| {
            let has_room =
                self.ids.len() < MOST_STACKS && self.chunks.pending_bytes() < MOST_PENDING_BYTES;
            let frames = has_room.then(frames).filter(|it| !it.is_empty())?;
            let id = StackId::new(HostSamples::FIRST_STACK_ID + self.ids.len() as u32)?;
            self.chunks.push(id, &frames, &StackLabels::default());
            Some(*self.ids.entry(key).or_insert(id))
        })
    }

    pub(crate) fn take_chunks(&mut self, process: ProcessId) -> Vec<Vec<u8>> {
        self.chunks.take_for(process)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(stack: &str, wants_site: bool) -> Vec<(usize, bool)> {
        let is_user = Vec::from_iter(stack.chars().map(|it| it == 'u'));
        shorten(&is_user, wants_site).into_iter().map(|it| (it.position, it.has_line)).collect()
    }

    #[test]
    fn a_short_stack_has_the_same_site_as_the_whole_stack() {
        assert_eq!(kept("u..u...", true), [(0, true), (3, true), (4, false)]);
        assert_eq!(kept("...u", true), [(0, true), (1, true), (3, true)]);
        assert_eq!(kept(".....", true), [(0, true), (1, true), (4, true)]);
        assert_eq!(kept(".", true), [(0, true)]);
        assert_eq!(kept(".....", false), []);
    }
}
