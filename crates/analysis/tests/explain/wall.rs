//! The split of the wall time.

use crate::support::*;
use kernelscope_analysis::report::Report;
use kernelscope_trace::{DeviceTimes, Ending, Event, Kind, Record, State, Status};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// Host, driver, kernels, transfers, commands without times, and compilation.
fn parts(report: &Report) -> [u64; 6] {
    let it = report.wall_time.unwrap();
    let parts = [
        it.host_ns,
        it.driver_ns,
        it.kernel_wait_ns,
        it.transfer_wait_ns,
        it.unknown_wait_ns,
        it.compilation_ns,
    ];
    assert_eq!(Some(parts.iter().sum()), report.wall_ns);
    parts
}

fn deferred_ns(report: &Report) -> u64 {
    report.wall_time.unwrap().deferred_compilation_ns
}

#[test]
fn a_refused_call_is_time_in_the_driver() {
    let refused = |kind, span| call(kind, span).with_status(Status::new(State::Refused));
    let events = [refused(Kind::Allocate, (MS, 3 * MS)), refused(Kind::Wait, (4 * MS, 7 * MS))];
    let report = report(&events, 10 * MS);
    let time = report.wall_time.unwrap();
    assert_eq!([time.driver_ns, time.host_ns, time.before_first_call_ns], [5 * MS, 5 * MS, MS]);
    assert!(report.operations.is_empty() && report.peak_memory_bytes.is_none());
}

#[test]
fn each_moment_goes_to_its_part() {
    let events = [
        call(Kind::Compile, (100, 400)),
        call(Kind::Allocate, (450, 460)),
        command(Kind::HostToDevice, (500, 510), (520, 600)),
        command(Kind::Kernel, (510, 530), (610, 800)),
        call(Kind::Wait, (550, 820)),
        flagged(command(Kind::DeviceToHost, (900, 960), (905, 955)), BLOCKING),
        command(Kind::Kernel, (1000, 1010), (0, 0))
            .with_status(Status::new(State::Untimed))
            .with_seen(START + 1100),
        call(Kind::Wait, (1020, 1100)),
    ];
    let report = report(&events, 1200);
    assert_eq!(parts(&report), [440, 10 + 30 + 30 + 10 + 10, 190, 50 + 50, 80, 300]);
    assert_eq!(report.wall_time.unwrap().before_first_call_ns, 100);
}

#[test]
fn a_kernel_that_runs_while_the_host_works_is_not_waited_for() {
    let program = Program::of(1, |it, _| _ = it.kernel(10 * MS).work(7 * MS));
    assert_eq!(parts(&program.report()), [7 * MS, 2 * US, 3 * MS, 0, 0, 0]);
}

#[test]
fn a_call_that_never_returns_lasts_to_the_end() {
    let open = |event: Event, state| event.with_status(Status::new(state));
    let events = [
        open(command(Kind::Kernel, (10, 20), (0, 0)), State::Queued),
        open(call(Kind::Wait, (30, 0)), State::InCall).with_host_end(0),
    ];
    assert_eq!(parts(&report(&events, 1000)), [20, 10, 0, 0, 970, 0]);
}

#[test]
fn only_a_first_launch_that_starts_late_is_compiled_for() {
    let late = |delay_ns, change: fn(Event) -> Event| {
        let mut program = Program::default();
        program.kernel(MS).enqueue(Kind::Kernel, delay_ns, MS).with(change).wait(0);
        deferred_ns(&program.report())
    };
    assert_eq!(late(50 * MS, |it| it.with_name(SECOND)), 50 * MS);
    assert_eq!(late(50 * MS, |it| sized(it, 64, 16)), 50 * MS);
    assert_eq!(late(50 * MS, |it| sized(it, 128, 8)), 50 * MS);
    assert_eq!(late(50 * MS, |it| it), 0);
    assert_eq!(late(5 * MS, |it| it.with_name(SECOND)), 0);
}

#[test]
fn other_reasons_for_a_late_start_are_not_compilation() {
    // A driver may move a new buffer to the device at its first use.
    let mut program = Program::default();
    program.memory(Kind::Allocate, 1 << 30, US).enqueue(Kind::Kernel, 200 * MS, MS).wait(0);
    assert_eq!(deferred_ns(&program.report()), 0);

    // One launch waits for a user event, and another is behind it in the queue.
    let mut program = Program::default();
    program.call(Kind::UserEvent, US).enqueue(Kind::Kernel, 200 * MS, MS);
    program.kernel(MS).with(|it| it.with_name(SECOND)).wait(0);
    let mut records = plain(&program.events);
    records[1] = Record { waits: &[1], ..records[1] };
    assert_eq!(deferred_ns(&report_of(records.clone(), &ending(program.now))), 0);
    // With no user event, a wait list holds nothing once the earlier commands have ended.
    records.remove(0);
    assert_eq!(deferred_ns(&report_of(records, &ending(program.now))), 200 * MS - 2 * US);
}

#[test]
fn there_is_no_split_without_every_call() {
    let program = Program::of(3, |it, _| _ = it.kernel(MS));
    let (events, wall_ns) = (&program.events, program.now);
    assert!(program.report().wall_time.is_some());
    let session: Vec<_> = events[..3].iter().copied().map(without_call).collect();
    let skipped = [events[0], flagged(events[1], SKIPPED).with_status(Status::new(State::Untimed))];
    let counted = [events[0], events[1].with_count(5).with_status(Status::new(State::Untimed))];
    for events in [&session[..], &skipped, &counted, &[]] {
        assert!(report(events, wall_ns).wall_time.is_none(), "{events:?}");
    }
    assert!(
        report_of(plain(events), &Ending { dropped: 1, ..ending(wall_ns) }).wall_time.is_none()
    );
}

#[test]
fn a_clock_in_the_wrong_unit_cannot_tell_what_a_wait_was_for() {
    let scale = |event: Event| {
        let DeviceTimes { queued, submitted, start, end } = event.times();
        let seen = end.unwrap();
        let [queued, submitted, start, end] =
            [queued, submitted, start, end].map(|it| it.map(|ns| ns / 40));
        event.with_seen(seen).with_times(&DeviceTimes { queued, submitted, start, end })
    };
    let report = Program::of(100, |it, _| _ = it.kernel(MS).with(scale).wait(0)).report();
    assert!(report.warnings.iter().any(|warning| warning.id == "clock_scale"));
    assert_eq!(parts(&report), [0, 200 * US, 0, 0, 100 * MS, 0]);
}

/// Holds the split against a verdict for each tick, over threads, processes and traces that overlap.
#[test]
fn random_runs_agree_with_a_count_of_every_moment() {
    const TICK: u64 = 10 * US;
    const TICKS: u64 = 4000;
    let [recorded, calling, compiling, waiting, kernel, transfer] = [1, 2, 4, 8, 16, 32];
    for seed in 0..40 {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut below = |limit: u64| random.next_u64() % limit;
        let (mut ticks, mut traces) = (vec![0u8; 3 * TICKS as usize], Vec::new());
        for _ in 0..=below(3) {
            let offset = below(2 * TICKS);
            let mut mark = |(from, to): (u64, u64), bits: u8| {
                (offset + from..offset + to).for_each(|tick| ticks[tick as usize] |= bits);
                (from * TICK, to * TICK)
            };
            mark((0, TICKS), recorded);
            let mut processes = vec![Vec::new(); 1 + below(2) as usize];
            for thread in 0..4 {
                let (mut events, mut at) = (Vec::new(), below(200));
                while at < TICKS - 200 {
                    let (span, start) = ((at, at + below(9)), at + below(30));
                    let ran = (start, start + below(20));
                    let event = match below(8) {
                        0 => call(Kind::Compile, mark(span, calling | compiling)),
                        1 => call(Kind::Allocate, mark(span, calling)),
                        2..=4 => call(Kind::Wait, mark(span, calling | waiting)),
                        5 => command(Kind::Queue, mark(span, calling), mark(ran, 0)),
                        6 => command(Kind::Fill, mark(span, calling), mark(ran, transfer)),
                        _ => command(Kind::Kernel, mark(span, calling), mark(ran, kernel)),
                    };
                    events.push(event.with_thread(thread));
                    at = span.1 + below(40);
                }
                let process = thread as usize % processes.len();
                processes[process].extend(events);
            }
            let processes: Vec<_> = processes.iter().map(|events| plain(events)).collect();
            traces.push(trace((1 << 60) + offset * TICK, &processes, &ending(TICKS * TICK)));
        }
        let mut expected = [0; 6];
        for tick in ticks.into_iter().filter(|tick| tick & recorded != 0) {
            let has = |bits| tick & bits == bits;
            let order =
                [(compiling, 5), (waiting | kernel, 2), (waiting | transfer, 3), (calling, 1)];
            expected[order.iter().find(|it| has(it.0)).map_or(0, |it| it.1)] += TICK;
        }
        assert_eq!(
            parts(&kernelscope_analysis::summarize(&mut traces).unwrap()),
            expected,
            "seed {seed}"
        );
    }
}

/// The host queues all steps at once, and each step's second kernel starts on its own queue long after the next steps have.
#[test]
fn idle_time_belongs_to_the_step_in_which_the_device_idles() {
    let events = Vec::from_iter((0..20).flat_map(|step| {
        let (call, start) = (10 * step * US, (1 + 10 * step) * MS);
        let late = command(
            Kind::Kernel,
            (call + 5 * US, call + 6 * US),
            (start + 35 * MS, start + 36 * MS),
        );
        [command(Kind::Kernel, (call, call + US), (start, start + 2 * MS)), late.with_name(SECOND)]
    }));
    let report = report(&events, 300 * MS);
    let (steps, idle) = (report.steps.unwrap(), report.idle.unwrap());
    assert_eq!((steps.first_steady, steps.steady_ns), (2, 180 * MS));
    let idle_ns = (180 - 18 * 2 - 16) * MS;
    assert_eq!(
        (idle.steady_ns, steps.busy_share),
        (Some(idle_ns), (180 * MS - idle_ns) as f64 / (180 * MS) as f64)
    );
}
