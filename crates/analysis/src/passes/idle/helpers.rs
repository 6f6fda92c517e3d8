//! Combines the samples of a main thread and a helper thread.
//!
//! A framework's helper, such as the thread that runs a backward pass, has none of the user's code on its stack. The helper
//! waits for the main thread to give it work, and the main thread then waits for the helper. Neither wait is a cause.

use kernelscope_trace::{HostSample, ThreadState};

/// Two threads' samples are of the same moment if they are at most this far apart. A thread at rest has few samples.
const NEAR_NS: u64 = 25_000_000;
const SAME_ROUND_NS: u64 = 400_000;

fn nearest(samples: &[HostSample], at_ns: u64, within_ns: u64) -> Option<&HostSample> {
    let after = samples.partition_point(|it| it.at_ns <= at_ns);
    let neighbours = samples.iter().take(after + 1).skip(after.saturating_sub(1));
    neighbours
        .min_by_key(|it| it.at_ns.abs_diff(at_ns))
        .filter(|it| it.at_ns.abs_diff(at_ns) <= within_ns)
}

/// The samples for a gap that the main thread ended. While that thread waits for a helper that runs, it counts as running.
pub(super) fn as_main(
    mut main: Vec<HostSample>,
    others: &[HostSample],
    is_users: impl Fn(&HostSample) -> bool,
) -> Vec<HostSample> {
    let mut working =
        Vec::from_iter(others.iter().filter(|it| it.state == ThreadState::Running).copied());
    working.retain(|it| !is_users(it));
    for sample in main.iter_mut().filter(|it| it.state == ThreadState::Locked) {
        if nearest(&working, sample.at_ns, SAME_ROUND_NS).is_some() {
            sample.state = ThreadState::Running;
        }
    }
    main
}

/// The samples for a gap that another thread ended. While that thread awaits work, or has no samples, the main thread's
/// samples count. While it works for the main thread, the main thread's stack says what for.
pub(super) fn as_helper(
    own: &[HostSample],
    main: &[HostSample],
    is_users: impl Fn(&HostSample) -> bool,
) -> Vec<HostSample> {
    let awaits_work = |it: &HostSample| {
        matches!(it.state, ThreadState::Locked | ThreadState::Unknown) && !is_users(it)
    };
    let mut merged = Vec::from_iter(main.iter().filter_map(|&sample| {
        match nearest(own, sample.at_ns, NEAR_NS) {
            // The main thread may be waiting for the very thread that has no samples.
            None if sample.state == ThreadState::Locked => {
                Some(HostSample { state: ThreadState::Unknown, ..sample })
            }
            own => own.is_none_or(awaits_work).then_some(sample),
        }
    }));
    merged.extend(own.iter().filter_map(|&sample| match nearest(main, sample.at_ns, NEAR_NS) {
        Some(_) if awaits_work(&sample) => None,
        Some(main)
            if !is_users(&sample)
                && (main.state == ThreadState::Locked || main.activity.is_some()) =>
        {
            Some(HostSample {
                activity: sample.activity.or(main.activity),
                stack: main.stack,
                ..sample
            })
        }
        _ => Some(sample),
    }));
    merged.sort_by_key(|it| it.at_ns);
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use ThreadState::*;

    fn states(own: &[ThreadState], main: ThreadState) -> Vec<ThreadState> {
        let sample = |&state| HostSample { at_ns: 0, state, activity: None, stack: None };
        let own = Vec::from_iter(own.iter().map(sample));
        as_helper(&own, &[sample(&main)], |_| false).iter().map(|it| it.state).collect()
    }

    #[test]
    fn a_wait_for_a_thread_without_samples_is_no_cause() {
        assert_eq!(states(&[], Locked), [Unknown]);
        assert_eq!(states(&[], Sleeping), [Sleeping]);
        assert_eq!(states(&[Locked], Locked), [Locked]);
        assert_eq!(states(&[Running], Locked), [Running]);
    }
}
