//! A thread's samples that are not stored yet. Linux reports some things only afterwards, so recent samples can change.

use crate::native::Addresses;
use crate::system::SYSTEM_TICK_NS;
use kernelscope_trace::{HostSample, ThreadState};
use std::collections::BTreeMap;

/// A thread that has not run gets a sample this often.
const RESTING_PERIOD_NS: u64 = 20_000_000;
/// A read or a write that the page cache serves is taken to move at least a byte in this time.
const NS_PER_BYTE: u64 = 4;
const LEAST_BYTES: u64 = 1 << 16;
/// Time in the kernel that no sample stands for is carried over up to this amount.
const MOST_CREDIT_NS: u64 = 30_000_000;
const MOST_REVISED: usize = 256;
const MOST_MOVERS: usize = 256;

pub(crate) struct Taken {
    pub(crate) sample: HostSample,
    /// The native stack, until its symbols have been looked up.
    pub(crate) addresses: Option<Addresses>,
    /// Equal for samples at the same instruction of the same Python frame.
    pub(crate) instruction: Option<usize>,
}

#[derive(Default)]
pub(crate) struct History {
    pub(crate) taken: Vec<Taken>,
    /// When the thread was last seen unchanged since its latest sample.
    rested_until_ns: Option<u64>,
    /// Time without a processor that no sample stands for yet. It is negative if the samples stand for too much.
    unplaced_wait_ns: i64,
    /// How much of the thread's time in the kernel has been taken for input and output, or is too old for that.
    used_system_ns: Option<u64>,
    /// The thread's time in the kernel when bytes last moved.
    system_ns: Option<u64>,
    /// By instruction, the time of its calls that moved bytes followed, and how much the time in the kernel grew in those.
    movers: BTreeMap<usize, (u64, u64)>,
}

impl History {
    /// Notes that the thread has not run since its latest sample.
    pub(crate) fn rest(&mut self, at_ns: u64) {
        self.rested_until_ns = Some(at_ns);
        if self.taken.last().is_some_and(|it| at_ns - it.sample.at_ns >= RESTING_PERIOD_NS) {
            self.end_rest();
        }
    }

    fn end_rest(&mut self) {
        if let Some((at_ns, last)) = self.rested_until_ns.take().zip(self.taken.last()) {
            let (sample, addresses) = (HostSample { at_ns, ..last.sample }, last.addresses.clone());
            self.taken.push(Taken { sample, addresses, instruction: last.instruction });
        }
    }

    pub(crate) fn push(&mut self, taken: Taken) {
        self.end_rest();
        self.taken.push(taken);
    }

    /// Gives the latest samples that show the thread as running another state, for about `ns` in all. Returns the time
    /// that is left.
    fn revise(&mut self, state: ThreadState, mut ns: i64, only_at: impl Fn(&Taken) -> bool) -> i64 {
        for at in (1..self.taken.len()).rev().take(MOST_REVISED) {
            let span_ns = (self.taken[at].sample.at_ns - self.taken[at - 1].sample.at_ns) as i64;
            if 2 * ns < span_ns || !only_at(&self.taken[at]) {
                break;
            }
            let is_running = match self.taken[at].sample.state {
                ThreadState::Collecting => state == ThreadState::Descheduled,
                earlier => earlier == ThreadState::Running,
            };
            if is_running {
                (self.taken[at].sample.state, ns) = (state, ns - span_ns);
            }
        }
        ns
    }

    /// Notes that the thread has just waited this long for a processor. `/proc` shows such a thread as running.
    pub(crate) fn waited(&mut self, ns: u64) {
        let (ns, newest_ns) = (ns as i64, self.taken.last().map_or(0, |it| it.sample.at_ns));
        let is_recent = |it: &Taken| (newest_ns - it.sample.at_ns) as i64 <= ns;
        let left_ns = self.revise(ThreadState::Descheduled, self.unplaced_wait_ns + ns, is_recent);
        self.unplaced_wait_ns = left_ns.min(RESTING_PERIOD_NS as i64 / 4);
    }

    /// Notes that reads or writes of so many bytes have just returned.
    /// `/proc` shows a thread as running while the kernel copies its data. But the latest samples can also be of the work
    /// before a brief call, so they change only if the thread's total time in the kernel, which `system_ns` gives, has
    /// grown enough.
    pub(crate) fn moved(&mut self, bytes: u64, system_ns: impl FnOnce() -> Option<u64>) {
        let Some(newest) = self.taken.last().filter(|_| bytes >= LEAST_BYTES) else { return };
        let (instruction, newest_ns) = (newest.instruction, newest.sample.at_ns);
        let is_in_same_call = |it: &Taken| {
            it.instruction == instruction
                && it.addresses.is_none()
                && matches!(it.sample.state, ThreadState::Running | ThreadState::Descheduled)
        };
        let recent = || self.taken.iter().rev().take(MOST_REVISED);
        let earlier = recent().find(|it| !is_in_same_call(it));
        let call_ns = earlier.map_or(u64::MAX, |it| newest_ns - it.sample.at_ns);
        let ns = bytes.saturating_mul(NS_PER_BYTE).min(call_ns).min(MOST_CREDIT_NS);
        let Some(system_ns) = system_ns() else { return };
        let grown_ns = system_ns.saturating_sub(self.system_ns.replace(system_ns).unwrap_or(0));
        if let Some(instruction) = instruction {
            let call = Vec::from_iter(recent().take_while(|it| is_in_same_call(it)));
            let running = call.windows(2).filter(|it| it[0].sample.state == ThreadState::Running);
            let ran_ns = running.map(|it| it[0].sample.at_ns - it[1].sample.at_ns).sum();
            if !self.is_much_in_kernel(instruction, ran_ns, grown_ns) {
                return;
            }
        }
        let used_ns = self.used_system_ns.get_or_insert(system_ns.saturating_sub(ns));
        *used_ns = system_ns.saturating_sub(MOST_CREDIT_NS).max(*used_ns);
        // The total is coarse, and part of the time may have been spent without a processor.
        if *used_ns + ns / 2 <= system_ns {
            *used_ns = system_ns.min(*used_ns + ns);
            self.revise(
                ThreadState::Io,
                bytes.saturating_mul(NS_PER_BYTE).min(1 << 40) as i64,
                is_in_same_call,
            );
        }
    }

    /// Whether an instruction that is followed by moved bytes moves them itself, or only computes before a brief call.
    /// One call is too short for the kernel's coarse total, so all the instruction's calls so far decide.
    fn is_much_in_kernel(&mut self, instruction: usize, ran_ns: u64, grown_ns: u64) -> bool {
        if self.movers.len() >= MOST_MOVERS {
            self.movers.clear();
        }
        let (all_ran_ns, all_grown_ns) = self.movers.entry(instruction).or_default();
        // Growth beyond the call's own length is of earlier calls, such as those of the program's start. After the first
        // call, that excess may be a tick which the instruction's earlier calls have earned.
        let most_ns = ran_ns + if *all_ran_ns == 0 { 0 } else { SYSTEM_TICK_NS };
        (*all_ran_ns, *all_grown_ns) =
            (*all_ran_ns + ran_ns, *all_grown_ns + grown_ns.min(most_ns));
        3 * *all_grown_ns >= *all_ran_ns
    }

    /// Gives the running sample that is nearest to `at_ns` that time and a native stack.
    pub(crate) fn locate(&mut self, at_ns: u64, addresses: Addresses) {
        let after = self.taken.partition_point(|it| it.sample.at_ns <= at_ns);
        let neighbours = self.taken.iter_mut().take(after + 1).skip(after.saturating_sub(1));
        let free = neighbours
            .filter(|it| it.sample.state == ThreadState::Running && it.addresses.is_none());
        if let Some(nearest) = free.min_by_key(|it| it.sample.at_ns.abs_diff(at_ns)) {
            (nearest.sample.at_ns, nearest.addresses) = (at_ns, Some(addresses));
        }
    }

    /// Takes the samples before a time. The latest sample stays unless the time is `u64::MAX`.
    pub(crate) fn take_until(&mut self, at_ns: u64) -> Vec<Taken> {
        if at_ns == u64::MAX {
            self.end_rest();
            return std::mem::take(&mut self.taken);
        }
        let count = self.taken.partition_point(|it| it.sample.at_ns < at_ns);
        self.taken.drain(..count.min(self.taken.len().saturating_sub(1))).collect()
    }

    /// Drops every second sample.
    pub(crate) fn thin(&mut self) {
        let mut keeps = [true, false].into_iter().cycle();
        self.taken.retain(|_| keeps.next() == Some(true));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ThreadState::*;

    const MS: u64 = 1_000_000;

    fn history(samples: &[(ThreadState, usize)]) -> History {
        let taken = (0..).zip(samples).map(|(ms, &(state, instruction))| Taken {
            sample: HostSample { at_ns: ms * MS, state, activity: None, stack: None },
            addresses: None,
            instruction: Some(instruction),
        });
        History { taken: taken.collect(), ..History::default() }
    }

    fn states(history: &History) -> Vec<ThreadState> {
        history.taken.iter().map(|it| it.sample.state).collect()
    }

    #[test]
    fn a_wait_for_a_processor_takes_as_many_samples_as_it_lasted() {
        let mut history = history(&[(Running, 0); 5]);
        history.waited(2 * MS);
        assert_eq!(states(&history), [Running, Running, Running, Descheduled, Descheduled]);
    }

    #[test]
    fn a_large_write_takes_only_the_samples_of_its_own_instruction() {
        let mut history = history(&[(Running, 1), (Running, 1), (Running, 2), (Running, 2)]);
        history.moved(1000, || Some(50 * MS));
        assert_eq!(states(&history), [Running; 4]);
        history.moved(1 << 30, || Some(50 * MS));
        assert_eq!(states(&history), [Running, Running, Io, Io]);
    }

    #[test]
    fn work_before_a_brief_read_is_no_input() {
        let mut history = history(&[(Running, 1), (Running, 2), (Running, 2)]);
        history.used_system_ns = Some(50 * MS);
        history.moved(1 << 22, || Some(50 * MS));
        assert_eq!(states(&history), [Running; 3]);
    }

    #[test]
    fn long_work_before_brief_reads_takes_none_of_their_time() {
        let mut history = History::default();
        let mut inputs = 0;
        for round in 0..100 {
            history.taken = self::history(&[(Running, 1); 12]).taken;
            // Each read takes 1 ms.
            history.moved(1 << 22, || Some(round / 10 * SYSTEM_TICK_NS));
            inputs += states(&history).into_iter().filter(|&it| it == Io).count();
        }
        assert_eq!(inputs, 0);
    }

    #[test]
    fn a_collector_without_a_processor_is_not_collecting() {
        let mut history = history(&[(Collecting, 0); 3]);
        history.waited(MS);
        assert_eq!(states(&history), [Collecting, Collecting, Descheduled]);
    }

    #[test]
    fn a_long_rest_has_few_samples_and_keeps_its_end() {
        let mut history = history(&[(Sleeping, 0)]);
        (1..=45).for_each(|ms| history.rest(ms * MS));
        let times = history.take_until(u64::MAX).into_iter().map(|it| it.sample.at_ns / MS);
        assert_eq!(Vec::from_iter(times), [0, 20, 40, 45]);
    }
}
