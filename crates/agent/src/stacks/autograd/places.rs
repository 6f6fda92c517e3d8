//! Learns which autograd nodes are worth a stack. Most nodes launch nothing in the backward pass.
//!
//! A training step repeats itself, so a node is recognised by its *place*: the stack of the thread's latest call, and
//! how many nodes the thread has made since. A wrong guess costs time or leaves a node without a stack, and never gives
//! a node another node's stack.

use kernelscope_record::StackId;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// The call's stack above the count of nodes. Higher counts share the last place.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Place(u32);

const COUNT_BITS: u32 = u64::BITS.ilog2();
const LAST_COUNT: u32 = (1 << COUNT_BITS) - 1;
const CALL_COUNT: usize = 1 << (Place::BITS - COUNT_BITS);
/// A program may never run a backward pass, so at most this many nodes after a call get a stack on trial.
const MOST_TRIALS: u32 = 1024;

/// What is known of the nodes that follow a call.
struct Followers {
    /// A bit for each place whose node has made a call in a backward pass.
    wanted: AtomicU64,
    trials: AtomicU32,
    /// [`LATEST_PASS`] at the first trial.
    first_pass: AtomicU32,
}

static FOLLOWERS: [Followers; CALL_COUNT] = [const {
    Followers {
        wanted: AtomicU64::new(0),
        trials: AtomicU32::new(0),
        first_pass: AtomicU32::new(0),
    }
}; CALL_COUNT];
/// One more than the number of the latest backward pass that made a call.
static LATEST_PASS: AtomicU32 = AtomicU32::new(0);

pub(super) fn note_backward_pass(pass: u64) {
    let latest = (pass as u32).wrapping_add(1);
    if LATEST_PASS.load(Relaxed) != latest {
        LATEST_PASS.store(latest, Relaxed);
    }
}

impl Place {
    pub(super) const BITS: u32 = 21;
    /// Before a thread's first call.
    pub(super) const FIRST: Self = Self(0);

    pub(super) fn after(call: StackId) -> Self {
        Self::load(u64::from(call.get()) << COUNT_BITS)
    }

    pub(super) fn next(self) -> Self {
        Self(self.0 + u32::from(self.0 & LAST_COUNT < LAST_COUNT))
    }

    pub(super) fn stored(self) -> u64 {
        self.0.into()
    }

    /// Takes the lowest [`BITS`](Self::BITS) of `word`.
    pub(super) fn load(word: u64) -> Self {
        Self(word as u32 % (1 << Self::BITS))
    }

    fn followers(self) -> (&'static Followers, u64) {
        (&FOLLOWERS[(self.0 >> COUNT_BITS) as usize], 1 << (self.0 & LAST_COUNT))
    }

    /// Whether a new node here gets a stack. Until the next backward pass, every node after a new call does.
    pub(super) fn takes_stack(self) -> bool {
        let (followers, bit) = self.followers();
        if followers.wanted.load(Relaxed) & bit != 0 {
            return true;
        }
        let (trials, pass) = (followers.trials.load(Relaxed), LATEST_PASS.load(Relaxed));
        if trials == 0 {
            followers.first_pass.store(pass, Relaxed);
        }
        let is_on_trial = trials < MOST_TRIALS && followers.first_pass.load(Relaxed) == pass;
        if is_on_trial {
            followers.trials.store(trials + 1, Relaxed);
        }
        is_on_trial
    }

    /// Notes that a node from this place is making a call.
    pub(super) fn want_stacks(self) {
        let (followers, bit) = self.followers();
        if followers.wanted.load(Relaxed) & bit == 0 {
            followers.wanted.fetch_or(bit, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_trial_only_nodes_that_made_calls_get_stacks() {
        let places = |call| {
            let first = Place::after(StackId::new(call).unwrap());
            std::iter::successors(Some(first), |place| Some(place.next()))
        };
        let step = || Vec::from_iter(places(5).take(3).map(Place::takes_stack));
        assert_eq!([step(), step()], [[true; 3]; 2]);
        note_backward_pass(0);
        places(5).nth(1).unwrap().want_stacks();
        assert_eq!(step(), [false, true, false]);

        let without_backward = places(4).take(5000).filter(|place| place.takes_stack());
        assert_eq!(without_backward.count(), MOST_TRIALS as usize);
    }
}
