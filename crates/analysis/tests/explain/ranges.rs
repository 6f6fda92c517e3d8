//! A range's time on the host, less its waits for the device.

use crate::support::{FIRST, MS, US, call, command, report, without_call};
use kernelscope_trace::{Event, Kind};

/// The host time of a range from 1 ms to 11 ms on thread 1.
fn host_ns(events: &[Event]) -> u64 {
    let range = without_call(call(Kind::Range, (MS, 11 * MS)).with_name(FIRST)).with_thread(1);
    let report = report(&[&[range], events].concat(), 20 * MS);
    report.operations.iter().find(|it| it.kind == Kind::Range).unwrap().host_ns.unwrap()
}

fn wait(thread: u32, from_ms: u64, to_ms: u64) -> Event {
    call(Kind::Wait, (from_ms * MS, to_ms * MS)).with_thread(thread)
}

fn launch(thread: u32, call_ns: u64) -> Event {
    command(Kind::Kernel, (2 * MS, 2 * MS + call_ns), (6 * MS, 7 * MS)).with_thread(thread)
}

#[test]
fn waits_are_left_out_as_far_as_they_are_within_it() {
    assert_eq!(host_ns(&[launch(1, 5 * US)]), 10 * MS);
    assert_eq!(host_ns(&[wait(1, 2, 5), wait(1, 9, 15), wait(1, 16, 18)]), 5 * MS);
}

#[test]
fn a_launch_or_a_release_that_blocks_waits_and_a_build_does_not() {
    let long = |kind| call(kind, (2 * MS, 5 * MS)).with_thread(1);
    let found = [launch(1, 3 * MS), long(Kind::Free), long(Kind::Compile)].map(|it| host_ns(&[it]));
    assert_eq!(found, [7 * MS + 20 * US, 7 * MS + 20 * US, 10 * MS]);
}

#[test]
fn another_threads_wait_counts_only_if_that_thread_launches_for_the_range() {
    assert_eq!(host_ns(&[wait(2, 3, 7)]), 10 * MS);
    assert_eq!(host_ns(&[launch(2, US), wait(2, 3, 7), wait(1, 5, 8)]), 5 * MS);
}
