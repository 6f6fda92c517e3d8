//! With many processes at once, chunks are read a part at a time.

use crate::support::*;
use kernelscope_analysis::timeline::Timeline;
use kernelscope_trace::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

const PROCESSES: u64 = 20;
const LAUNCHES: u64 = 6000;

/// The processes take turns: a launch every 10 µs, which runs for 15 µs. Each process stores one
/// launch 1,000 places late, as the launcher stores a command that stayed open.
fn ranks() -> Trace {
    let rank = |rank| {
        let at = |number| launch(1_000_000 + 10_000 * (number * PROCESSES + rank), 15_000);
        let mut events = Vec::from_iter((0..LAUNCHES).map(at));
        events[4000..5000].rotate_left(1);
        events
    };
    let ranks = Vec::from_iter((0..PROCESSES).map(rank));
    trace(&Vec::from_iter(ranks.iter().map(Vec::as_slice)))
}

#[test]
fn the_report_has_every_launch_in_its_place() {
    let report = kernelscope_analysis::summarize(&mut [ranks()]).unwrap();
    let launches = PROCESSES * LAUNCHES;
    assert_eq!((report.operations[0].timed, warnings(&report)), (launches, vec![]));
    assert_eq!(report.devices[0].busy_ns, Some(10_000 * launches + 5000));
    let in_calls = report.wall_time.map(|parts| parts.driver_ns);
    assert_eq!(in_calls, Some(1000 * launches));
}

#[test]
fn a_timeline_is_in_order_and_holds_few_events_of_each_process() {
    let (mut traces, read) = ([ranks()], Arc::new(AtomicU64::new(0)));
    let mut timeline = Timeline::new(&mut traces).unwrap().counting(read.clone());
    let mut taken = 0;
    while let Some(entry) = timeline.next(&mut traces).unwrap() {
        assert_eq!(entry.begin_ns() as u64, 1_000_000 + 10_000 * taken);
        taken += 1;
        // Up to the late launches, a process's next part is not read before it is needed.
        let held = read.load(Ordering::Relaxed) - taken;
        assert!(taken >= 4000 * PROCESSES || held <= 256 * PROCESSES, "{held} after {taken}");
    }
    assert_eq!(taken, PROCESSES * LAUNCHES);
}
