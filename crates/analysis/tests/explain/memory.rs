//! The memory section.

use crate::support::*;
use kernelscope_analysis::report::{AccessPatterns, Allocated, Memory, QueueDepth};
use kernelscope_trace::*;

fn write(at: u64, ran: (u64, u64), offset: u64, bytes: u64) -> Event {
    let to = BufferId::new(1).map(|buffer| Place { buffer, offset });
    command(Kind::HostToDevice, (at, at + 1), ran)
        .with_queue(QueueId::new(1))
        .with_detail(Detail::Move { bytes, from: None, to })
}

fn change(kind: Kind, at: u64, (id, bytes): (u32, u64), segment: Option<Segment>) -> Event {
    let detail = Detail::Memory { bytes, buffer: BufferId::new(id), segment, flags: 0 };
    call(kind, (at, at + 1)).with_detail(detail)
}

fn allocate(at: u64, buffer: (u32, u64)) -> Event {
    change(Kind::Allocate, at, buffer, Some(Segment::Shared))
}

fn free(at: u64, buffer: (u32, u64)) -> Event {
    change(Kind::Free, at, buffer, Some(Segment::Shared))
}

fn exited(code: u8) -> Ending {
    Ending { exit: Some(Exit::Code(code)), ..ending(1000 * MS) }
}

fn section(processes: &[&[Event]], ending: &Ending) -> Memory {
    let processes: Vec<_> = processes.iter().map(|events| plain(events)).collect();
    let report = kernelscope_analysis::summarize(&mut [trace(1 << 60, &processes, ending)]);
    report.unwrap().memory.unwrap()
}

fn leaked(processes: &[&[Event]], ending: &Ending) -> (Option<u64>, Option<u64>) {
    let all = section(processes, ending).allocations.unwrap().all;
    (all.leaked_count, all.leaked_bytes)
}

#[test]
fn what_did_not_happen_is_absent() {
    assert_eq!(Program::of(3, |it, _| _ = it.kernel(US)).report().memory, None);
    let refused = allocate(0, (1, 8)).with_status(Status::new(State::Refused));
    assert_eq!(report(&[refused], MS).memory, None);
    assert_eq!(section(&[&[write(0, (5, 9), 0, 8)]], &exited(0)).allocations, None);
    let only = section(&[&[allocate(0, (1, 8))]], &exited(0));
    assert_eq!((only.transfers, only.queue_depth, only.access_patterns), (vec![], None, None));
}

#[test]
fn a_class_holds_its_lower_bound_and_not_its_upper() {
    let bounds: [u64; 5] = [4096, 65_536, 1_048_576, 16_777_216, 268_435_456];
    let sizes = bounds.iter().flat_map(|&bound| [bound - 1, bound]);
    let events =
        (0..).zip(sizes).map(|(n, size)| write(n * US, (n * US + 5, n * US + 105), 0, size));
    let rows = section(&[&events.collect::<Vec<_>>()], &exited(0)).transfers;
    assert_eq!(rows.iter().map(|it| it.count).collect::<Vec<_>>(), [1, 2, 2, 2, 2, 1]);
    assert_eq!(rows.iter().filter_map(|it| it.size_below_bytes).collect::<Vec<_>>(), bounds);
    let row = &rows[1];
    assert_eq!((row.size_from_bytes, row.bytes), (Some(4096), Some(4096 + 65_535)));
    assert_eq!((row.total_ns, row.gb_per_s), (Some(200), Some(69_631.0 / 200.0)));
}

#[test]
fn bandwidth_follows_the_weights_and_leaves_out_what_has_no_time() {
    let drawn = write(US, (2 * US, 2 * US + 100), 0, 1000);
    let events = [
        write(0, (5, 405), 0, 1000),
        drawn.with_status(drawn.status().with_weight(4)),
        write(3 * US, (0, 0), 0, 1000).with_status(Status::new(State::Failed)),
    ];
    let row = &section(&[&events], &exited(0)).transfers[0];
    assert_eq!((row.count, row.timed, row.bytes, row.total_ns), (3, 2, Some(3000), Some(500)));
    assert_eq!((row.gb_per_s, row.estimated), (Some(5000.0 / 800.0), true));
}

#[test]
fn depth_and_pattern_follow_the_calls_and_not_the_file() {
    // Each write outlasts the next three calls. Two threads take turns, and are stored apart.
    let nth = |n: u64| write(n * US, (n * US + 3 * US, n * US + 3500), 64 * n, 16);
    let events: Vec<_> = (0..1000).step_by(2).chain((1..1000).step_by(2)).map(nth).collect();
    // The second process has the same ids, for a queue and a buffer of its own.
    let memory = section(&[&events, &events], &exited(0));
    let mean = Some(f64::from(1 + 2 + 3 * 997) / 1000.0);
    assert_eq!(
        memory.queue_depth,
        Some(QueueDepth { mean, max: Some(3), known: 2000, unknown: 0 })
    );
    let patterns = AccessPatterns { sequential: 2, strided: 1996, random: 0, unknown: 2 };
    assert_eq!(memory.access_patterns, Some(patterns));
}

#[test]
fn a_leak_needs_a_whole_recording_of_a_program_that_ended_by_itself() {
    let events = [allocate(0, (1, 100)), allocate(10, (2, 30)), free(20, (1, 100))];
    for ending in [exited(0), exited(1)] {
        assert_eq!(leaked(&[&events], &ending), (Some(1), Some(30)));
    }
    for ending in [
        Ending { exit: Some(Exit::Signal(9)), ..exited(0) },
        Ending { exit: None, ..exited(0) },
        Ending { dropped: 1, ..exited(0) },
        Ending { failure: Some("full".into()), ..exited(0) },
        exited(128 + 9),
    ] {
        assert_eq!(leaked(&[&events], &ending), (None, None), "{ending:?}");
    }
    assert_eq!(leaked(&[&events, &[free(30, (0, 30)).with_count(2)]], &exited(0)), (None, None));
}

#[test]
fn a_child_does_not_release_for_its_parent() {
    let parent = [allocate(0, (1, 100)), allocate(90, (2, 7)), free(95, (2, 7))];
    let child = [allocate(10, (2, 500)), free(20, (1, 100))];
    assert_eq!(leaked(&[&parent, &child], &exited(0)), (Some(2), Some(600)));
}

#[test]
fn a_release_of_several_at_once_tells_bytes_and_not_which() {
    let with = |bytes| {
        [allocate(0, (1, 10)), allocate(5, (2, 20)), allocate(9, (3, 40)), free(20, (0, bytes))]
    };
    assert_eq!(leaked(&[&with(70)], &exited(0)), (Some(0), Some(0)));
    assert_eq!(leaked(&[&with(30)], &exited(0)), (None, Some(40)));
}

#[test]
fn each_segment_has_its_own_peak_over_the_processes_that_live() {
    let pinned = |kind, at, segment| change(kind, at, (2, 300), segment);
    let first = |segment| {
        [
            allocate(0, (1, 100)),
            pinned(Kind::Allocate, 10, Some(Segment::Pinned)),
            pinned(Kind::Free, 20, segment),
            allocate(50, (3, 1)),
        ]
    };
    let peaks = |first: &[Event]| {
        let (beside, after) = ([allocate(30, (1, 50))], [allocate(MS, (1, 120))]);
        let found = section(&[first, &beside, &after], &exited(0)).allocations.unwrap();
        let peaks =
            found.by_segment.iter().map(|it| (it.segment.unwrap(), it.allocated.peak_bytes));
        (found.all, peaks.collect::<Vec<_>>())
    };
    let (bytes, peak_bytes) = (Some(571), Some(400));
    let all =
        Allocated { count: 5, bytes, peak_bytes, leaked_count: Some(4), leaked_bytes: Some(271) };
    let by_segment = vec![("pinned", Some(300)), ("shared", Some(150))];
    assert_eq!(peaks(&first(Some(Segment::Pinned))), (all, by_segment));
    assert_eq!(peaks(&first(None)).1, [("pinned", None), ("shared", None)]);
}
