//! Pairs each call with what it caused.
//!
//! What a call causes comes just before it in its thread's buffer. But a buffer can end between the
//! two, and buffers need not come back in order, so either may have to wait.

use std::collections::{BTreeMap, VecDeque};

/// How long an effect waits. One whose call is of a sort that is not recorded would wait for ever.
const PATIENCE_NS: u64 = 1_000_000_000;
const MOST_EFFECTS: usize = 1 << 16;
/// A call waits until this many later ones do, since its command can take any time to end.
const MOST_CALLS: usize = 1 << 13;

/// Takes an effect with its call, or either one that has no other.
pub(super) type Sink<'a, C, E> = &'a mut dyn FnMut(Option<&C>, Option<&E>);

pub(super) struct Join<C, E> {
    /// By correlation, each with when it came.
    effects: BTreeMap<u32, (u64, Vec<E>)>,
    waiting_effects: usize,
    /// Each with whether the sink has had it.
    calls: BTreeMap<u32, (C, bool)>,
    /// Their correlations, oldest first. The least is not the oldest once the 32 bits have wrapped.
    arrivals: VecDeque<u32>,
}

impl<C, E> Join<C, E> {
    pub(super) const fn new() -> Self {
        Self {
            effects: BTreeMap::new(),
            waiting_effects: 0,
            calls: BTreeMap::new(),
            arrivals: VecDeque::new(),
        }
    }

    pub(super) fn add_effect(&mut self, key: u32, effect: E, now_ns: u64, sink: Sink<'_, C, E>) {
        if let Some((call, is_given)) = self.calls.get_mut(&key) {
            *is_given = true;
            return sink(Some(call), Some(&effect));
        }
        self.effects.entry(key).or_insert((now_ns, Vec::new())).1.push(effect);
        self.waiting_effects += 1;
        if self.waiting_effects > MOST_EFFECTS {
            self.release_effects(u64::MAX, sink);
        }
    }

    /// `may_wait` tells, from the number of its effects so far, whether more can come.
    pub(super) fn add_call(
        &mut self,
        key: u32,
        call: C,
        may_wait: impl FnOnce(usize) -> bool,
        sink: Sink<'_, C, E>,
    ) {
        let effects = self.effects.remove(&key).unwrap_or_default().1;
        self.waiting_effects -= effects.len();
        effects.iter().for_each(|effect| sink(Some(&call), Some(effect)));
        let left = match may_wait(effects.len()) {
            true => self.calls.insert(key, (call, !effects.is_empty())),
            false => Some((call, !effects.is_empty())),
        };
        self.arrivals.extend(left.is_none().then_some(key));
        let is_full = self.calls.len() > MOST_CALLS;
        let oldest = is_full.then(|| self.calls.remove(&self.arrivals.pop_front()?)).flatten();
        left.into_iter().chain(oldest).filter(|it| !it.1).for_each(|it| sink(Some(&it.0), None));
    }

    /// Gives up on the calls of the effects that have waited long by `now_ns`.
    pub(super) fn release_effects(&mut self, now_ns: u64, sink: Sink<'_, C, E>) {
        self.effects.retain(|_, (since_ns, effects)| {
            let waits = now_ns.saturating_sub(*since_ns) < PATIENCE_NS;
            if !waits {
                effects.iter().for_each(|effect| sink(None, Some(effect)));
                self.waiting_effects -= effects.len();
            }
            waits
        });
    }

    /// Gives up on the effects of the calls that have had none. One that comes after all still gets its call.
    pub(super) fn release_calls(&mut self, sink: Sink<'_, C, E>) {
        for (call, is_given) in self.calls.values_mut().filter(|it| !it.1) {
            *is_given = true;
            sink(Some(call), None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_lost_or_doubled_when_either_side_overflows() {
        let (mut join, mut seen) = (Join::new(), [0; 3]);
        let sink = &mut |call: Option<&u32>, effect: Option<&u32>| {
            assert!(call.zip(effect).is_none_or(|(call, effect)| call == effect));
            seen[usize::from(call.is_none()) + 2 * usize::from(effect.is_none())] += 1;
        };
        for key in (0..400_000).step_by(4) {
            join.add_effect(key, key, 0, sink);
            join.add_call(key, key, |_| true, sink);
            join.add_effect(key, key, 0, sink);
            join.add_call(key + 1, key + 1, |_| true, sink);
            join.add_effect(key + 2, key + 2, 0, sink);
            assert!(join.calls.len() <= MOST_CALLS && join.effects.len() <= MOST_EFFECTS);
        }
        join.release_effects(u64::MAX, sink);
        join.release_calls(sink);
        // An effect that is waiting at the overflow goes without its call, and so does that call.
        assert!((199_999..=200_000).contains(&seen[0]), "{seen:?}");
        assert_eq!((seen[0] + seen[1], seen[2]), (300_000, 100_000));
    }

    #[test]
    fn the_newest_call_still_waits_once_correlations_have_wrapped() {
        let (mut join, mut joined) = (Join::new(), 0);
        let sink = &mut |call: Option<&u32>, effect: Option<&u32>| {
            assert_eq!(call, effect);
            joined += 1;
        };
        for key in (u32::MAX - 2 * MOST_CALLS as u32..=u32::MAX).chain(1..100) {
            join.add_call(key, key, |_| true, sink);
            join.add_effect(key, key, 0, sink);
        }
        assert_eq!((joined, join.calls.len()), (2 * MOST_CALLS + 100, MOST_CALLS));
    }
}
