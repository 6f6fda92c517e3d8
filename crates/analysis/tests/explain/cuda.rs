//! The findings that only CUDA programs get, each with the mended program.

use crate::support::*;
use kernelscope_trace::*;

/// Rounds of three kernels of 2 µs, each after 8 µs of the host's work.
fn launches(flags: Flags, waits_each_round: bool) -> Program {
    Program::of(1000, |program, _| {
        for size in [64, 128, 256] {
            let cuda = |it: Event| sized(it.with_flags(flags), size, 64);
            program.work(8 * US).kernel(2 * US).with(cuda);
        }
        if waits_each_round {
            program.wait(0);
        }
    })
}

#[test]
fn graph_candidates() {
    let graphable = Flags::COMMAND.with(Flags::GRAPHABLE, true);
    let saving = |report| finding(&report, "graph_candidates").and_then(|it| it.saving_at_most_ns);
    // The first run of four is whole at the fourth launch, and each of the three is new once.
    assert_eq!(saving(launches(graphable, false).report()), Some((3000 - 6) * 8 * US));
    assert_eq!(saving(launches(Flags::COMMAND, false).report()), None, "nodes, or OpenCL's");
    assert_eq!(saving(launches(graphable, true).report()), None, "a graph cannot hold a wait");
    assert_eq!(
        saving(launches(graphable, false).costing(0, 3000 * 8 * US)),
        None,
        "the profiler's"
    );

    let kernel = |program: &mut Program, ns, size| {
        program.work(8 * US).kernel(ns).with(|it| sized(it.with_flags(graphable), size, 1));
    };
    let unlike = Program::of(3000, |program, round| kernel(program, 2 * US, 1 + round as usize));
    assert_eq!(saving(unlike.report()), None, "nothing repeats");
    let busy = Program::of(3000, |program, _| kernel(program, 50 * US, 64));
    assert_eq!(saving(busy.report()), None, "the device never waits");
}

#[test]
fn pageable_copies() {
    let saving = |rounds, bytes, is_pageable| {
        let program = Program::of(rounds, |program, _| {
            let flagged = |it: Event| it.with_flags(it.flags().with(Flags::PAGEABLE, is_pageable));
            program.copy(Kind::HostToDevice, bytes, 3 * MS).with(flagged).kernel(MS);
        });
        finding(&program.report(), "pageable_copies").and_then(|it| it.saving_at_most_ns)
    };
    assert_eq!(saving(10, 1 << 24, true), Some(30 * MS + 2 * US));
    assert_eq!(
        [saving(10, 1 << 24, false), saving(3, 1 << 24, true), saving(10, 64, true)],
        [None; 3]
    );
}

#[test]
fn a_time_long_before_its_call_is_invalid() {
    let events = [(5 * MS, 5 * MS), (9 * MS, 7 * MS)];
    let events =
        events.map(|(at, start)| command(Kind::Kernel, (at, at + US), (start, start + US)));
    let row = &report(&events, 10 * MS).operations[0];
    assert_eq!((row.timed, row.invalid), (1, 1));
}

#[test]
fn a_first_launch_behind_an_untimed_command_of_another_stream_is_not_compiled_for() {
    let id = EventId::correlated(7);
    let untimed = command(Kind::Kernel, (0, US), (0, 0)).with_name(SECOND).with_id(Some(id));
    let untimed = untimed.with_status(Status::new(State::Untimed));
    let late = command(Kind::Kernel, (2 * US, 3 * US), (50 * MS, 51 * MS));
    let wait = call(Kind::Wait, (4 * US, 51 * MS));
    let deferred_ns = |waits: &[u64]| {
        let records = vec![
            Record::plain(&untimed),
            Record { waits, ..Record::plain(&late) },
            Record::plain(&wait),
        ];
        report_of(records, &ending(51 * MS)).wall_time.unwrap().deferred_compilation_ns
    };
    assert_eq!([deferred_ns(&[]), deferred_ns(&[id.get()])], [50 * MS - 4 * US, 0]);
}

#[test]
fn code_that_launches_from_the_device_is_a_warning_and_no_loss() {
    let events = [command(Kind::Kernel, (0, US), (US, MS))];
    let report = report_of(plain(&events), &Ending { device_launches: 2, ..ending(MS) });
    let [warning] = &report.warnings[..] else { panic!("{:?}", report.warnings) };
    assert!(report.complete && warning.id == "device_launches");
    assert!(warning.message.starts_with("2 processes loaded"), "{}", warning.message);
}
