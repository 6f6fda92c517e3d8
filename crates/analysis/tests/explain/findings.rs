//! Where each rule draws its lines, and what it says can be saved.

use crate::support::*;
use kernelscope_analysis::report::Report;
use kernelscope_trace::Kind::{self, Allocate, DeviceToHost, Free, HostToDevice};
use kernelscope_trace::attributes::{key, put};
use kernelscope_trace::{Ending, Event, Record, State, Status};

fn saving(report: &Report, id: &str) -> Option<u64> {
    finding(report, id).map(|finding| finding.saving_at_most_ns.unwrap())
}

fn saving_in(id: &str, rounds: u64, round: impl FnMut(&mut Program, u64)) -> Option<u64> {
    saving(&Program::of(rounds, round).report(), id)
}

fn ids(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.id).collect()
}

#[test]
fn launch_bound_needs_gaps_that_are_the_drivers() {
    let spaced = |gap_ns, ns| Program::of(2001, |it, _| _ = it.enqueue(Kind::Kernel, gap_ns, ns));
    let id = "launch_bound";
    assert_eq!(saving(&spaced(30 * US, 10 * US).report(), id), Some(60 * MS));
    assert_eq!(saving(&spaced(8 * US, 10 * US).report(), id), None);
    // What the profiler is known to cost is no saving, and what it may cost is no evidence.
    assert_eq!(saving(&spaced(30 * US, 10 * US).costing(2001 * US, 2001 * US), id), Some(58 * MS));
    assert_eq!(saving(&spaced(30 * US, 10 * US).costing(0, 50 * MS), id), None);
    let tiny = spaced(12 * US, 2 * US).costing(0, 28 * MS);
    assert!(finding(&tiny, id).unwrap().message.contains("the profiler's"));
    assert_eq!(saving_in(id, 2000, |it, _| _ = it.kernel(3 * US).work(500 * US)), None);
}

#[test]
fn a_few_long_pauses_do_not_make_a_program_launch_bound() {
    let pause = |round| if round % 100 == 99 { 20 * MS } else { 0 };
    let program =
        Program::of(2000, |it, round| _ = it.enqueue(Kind::Kernel, pause(round), 20 * US));
    assert_eq!(ids(&program.report()), [""; 0]);
}

#[test]
fn transfer_bound_needs_kernels_and_copies_that_cross_the_bus() {
    let with = |kind, kernel_ns| {
        saving_in("transfer_bound", 2, |it, _| {
            _ = it.copy(kind, 1 << 20, 10 * MS).kernel(kernel_ns)
        })
    };
    assert_eq!(with(DeviceToHost, 9 * MS), Some(20 * MS));
    assert_eq!([with(DeviceToHost, 11 * MS), with(Kind::DeviceToDevice, MS)], [None; 2]);
    assert_eq!(
        saving_in("transfer_bound", 2, |it, _| _ = it.copy(HostToDevice, 1 << 20, 10 * MS)),
        None
    );
}

#[test]
fn a_kernel_that_never_ended_may_have_outweighed_the_transfers() {
    let with = |open_ns| {
        let mut program =
            Program::of(2, |it, _| _ = it.copy(HostToDevice, 1 << 20, 10 * MS).kernel(MS));
        for _ in 0..3 {
            program.kernel(0).with(|it| it.with_status(Status::new(State::Queued)));
        }
        saving(&program.work(open_ns).report(), "transfer_bound")
    };
    assert_eq!([with(15 * MS), with(100 * MS)], [Some(20 * MS), None]);
}

#[test]
fn a_small_transfer_is_not_charged_for_the_kernel_it_waits_on() {
    let with = |bytes, kernel_ns| {
        Program::of(1000, |it, _| {
            _ = it.kernel(kernel_ns).copy(DeviceToHost, bytes, 20 * US).wait(0)
        })
    };
    assert_eq!(saving(&with(4, 50 * US).report(), "small_transfers"), Some(20 * MS));
    assert_eq!(saving(&with(4, MS).report(), "small_transfers"), None);
    assert_eq!(saving(&with(1 << 20, 50 * US).report(), "small_transfers"), None);
}

#[test]
fn a_wait_counts_only_between_single_launches() {
    let id = "wait_per_launch";
    assert_eq!(saving_in(id, 201, |it, _| _ = it.kernel(100 * US).wait(48 * US)), Some(10 * MS));
    // Of a millisecond of host work, no more can be hidden than the kernel takes.
    assert_eq!(
        saving_in(id, 201, |it, _| _ = it.kernel(100 * US).wait(48 * US).work(MS)),
        Some(30 * MS)
    );
    assert_eq!(saving_in(id, 201, |it, _| _ = it.kernel(10 * MS).wait(48 * US)), None);
    assert_eq!(
        saving_in(id, 201, |it, _| _ = it.kernel(50 * US).kernel(50 * US).wait(48 * US)),
        None
    );
    let reading = |it: &mut Program, _| {
        _ = it.kernel(100 * US).wait(48 * US).copy(DeviceToHost, 4, US).wait(0)
    };
    assert_eq!(saving_in(id, 201, reading), None);
    // The waits are another thread's.
    let watched =
        |it: &mut Program, _| _ = it.kernel(100 * US).wait(48 * US).with(|it| it.with_thread(2));
    assert_eq!(saving_in(id, 201, watched), None);
    // An event can cost as much as this round trip.
    let quick = Program::of(2001, |it, _| _ = it.kernel(20 * US).wait(6 * US));
    assert_eq!(
        [quick.report(), quick.costing(0, 1)].map(|it| saving(&it, id)),
        [Some(16 * MS), None]
    );
}

#[test]
fn mapped_host_work_is_idle_time_between_a_map_and_its_unmap() {
    let id = "mapped_host_work";
    let frame =
        |it: &mut Program, _| _ = it.kernel(MS).map(1).wait(0).work(10 * MS).unmap(1).work(3 * MS);
    assert_eq!([saving_in(id, 5, frame), saving_in(id, 2, frame)], [Some(50 * MS), None]);
    let two = |it: &mut Program, _| _ = it.kernel(0).map(1).map(2).work(10 * MS).unmap(1).unmap(2);
    assert_eq!(saving_in(id, 5, two), Some(50 * MS));
    assert_eq!(
        saving_in(id, 5, |it, _| _ = it.map(1).kernel(MS).wait(0).work(10 * MS).unmap(1)),
        None
    );
    assert_eq!(saving_in(id, 5, |it, _| _ = it.map(1).work(10 * MS).unmap(1)), None);
    assert_eq!(
        saving_in(id, 5, |it, _| _ = it.kernel(12 * MS).map(1).work(10 * MS).unmap(1)),
        None
    );
}

#[test]
fn overlap_is_suggested_only_where_it_could_gain() {
    let with = |rounds, bytes, kernel_ns| {
        saving_in("no_overlap", rounds, |it, _| {
            it.copy(HostToDevice, bytes, 3 * MS).kernel(kernel_ns).copy(
                DeviceToHost,
                bytes,
                2 * MS,
            );
        })
    };
    assert_eq!(
        [with(10, 1 << 24, 4 * MS), with(10, 1 << 24, 2 * MS)],
        [Some(50 * MS), Some(40 * MS)]
    );
    assert_eq!(
        [with(2, 1 << 24, 4 * MS), with(10, 64, 4 * MS), with(10, 1 << 24, 100 * US)],
        [None; 3]
    );
}

#[test]
fn a_build_is_repeated_only_with_the_same_source_options_and_device() {
    let saving_of = |builds: [(u64, &str); 3], change: fn(Event) -> Event| {
        let program = Program::of(3, |it, _| _ = it.call(Kind::Compile, 10 * MS).with(change));
        let attributes = builds.map(|(hash, options)| {
            let mut out = Vec::new();
            put(&mut out, key::PROGRAM_HASH, hash);
            put(&mut out, key::OPTIONS, options);
            out
        });
        let records = program.events.iter().zip(&attributes);
        let records = records.map(|(event, attributes)| Record { event, waits: &[], attributes });
        saving(&report_of(records.collect(), &ending(program.now)), "repeated_compilation")
    };
    assert_eq!(saving_of([(1, "-DA"), (2, "-DA"), (1, "-DA")], |it| it), Some(10 * MS));
    assert_eq!(saving_of([(1, "-DA"), (2, "-DA"), (1, "-DB")], |it| it), None);
    assert_eq!(saving_of([(1, ""); 3], |it| it.with_device(None)), None);
    assert_eq!(saving_of([(1, ""); 3], |it| it.with_name(LINK)), None);
}

#[test]
fn churn_is_allocating_what_was_released() {
    let id = "allocation_churn";
    let churn = |it: &mut Program, _| {
        _ = it.memory(Allocate, 1000, MS).kernel(MS).wait(0).memory(Free, 1000, MS)
    };
    assert_eq!(saving_in(id, 51, churn), Some(100 * MS));
    assert_eq!(
        saving_in(id, 100, |it, round| _ =
            it.memory([Allocate, Free][round as usize / 50], 1000, MS)),
        None
    );
    // The device is busy throughout.
    let hidden = |it: &mut Program, _| {
        _ = it.kernel(3 * MS).memory(Allocate, 1000, MS).memory(Free, 1000, MS)
    };
    assert_eq!(saving_in(id, 51, hidden), None);
}

#[test]
fn a_leak_grows_to_the_end_and_is_kept() {
    let leaks = |bytes: fn(u64) -> u64, released| {
        let mut program =
            Program::of(200, |it, round| _ = it.memory(Allocate, bytes(round), US).kernel(MS));
        finding(&program.memory(Free, released, US).report(), "memory_leak").is_some()
    };
    assert!(leaks(|_| 100_000, 0));
    assert!(!leaks(|_| 100_000, 20_000_000), "released at the end");
    assert!(!leaks(|_| 100, 0), "too little");
    assert!(!leaks(|round| if round < 100 { 100_000 } else { 0 }, 0), "a pool that fills");
    assert!(!leaks(|round| if round % 50 == 0 { 1 << 30 } else { 0 }, 0), "a few stages");
}

#[test]
fn outliers_are_rare_and_of_one_size() {
    let with = |every, global| {
        saving_in("outliers", 400, |it, round| match round % every == every - 1 {
            true => _ = it.kernel(21 * MS).with(|it| sized(it, global, 8)),
            false => _ = it.kernel(MS),
        })
    };
    assert!(with(100, 64).unwrap().abs_diff(80 * MS) < MS);
    assert_eq!([with(5, 64), with(100, 6400)], [None; 2]);
    assert_eq!(
        saving_in("outliers", 400, |it, round| _ =
            it.kernel(if round == 0 { 900 * MS } else { MS })),
        None
    );
}

#[test]
fn a_launch_that_shared_the_device_is_no_outlier() {
    let mut program = Program::of(100, |it, _| _ = it.kernel(MS));
    let at = program.now;
    let long = command(Kind::Kernel, (at + US, at + US), (at + US, at + 50 * MS));
    program.work(60 * MS).events.push(long);
    assert!(saving(&program.report(), "outliers").is_some());
    program.events.push(command(Kind::Kernel, (at, at), (at, at + 60 * MS)).with_name(SECOND));
    assert_eq!(saving(&program.report(), "outliers"), None);
}

#[test]
fn slowing_lasts_and_is_at_one_size() {
    let with =
        |ns: fn(u64) -> u64| saving_in("slowing", 1000, |it, round| _ = it.kernel(ns(round)));
    assert_eq!(with(|round| if round < 500 { MS } else { 2 * MS }), Some(500 * MS));
    assert_eq!(with(|round| if round < 500 { 2 * MS } else { MS }), None);
    assert_eq!(with(|round| if (400..600).contains(&round) { 3 * MS } else { MS }), None);
    assert_eq!(with(|round| MS + round * 100), None);
    assert_eq!(with(|round| if round < 250 { 3 * US } else { 12 * US }), None);
    let growing = |it: &mut Program, round| {
        _ = it.kernel(MS + round * US).with(|it| sized(it, 64 + round as usize, 8))
    };
    assert_eq!(saving_in("slowing", 1000, growing), None);
}

/// A program with a finding about calls, and one about commands alone.
fn wasteful() -> Program {
    wasteful_with(MS)
}

fn wasteful_with(kernel_ns: u64) -> Program {
    Program::of(30, |it, _| {
        it.memory(Allocate, 1000, MS)
            .copy(HostToDevice, 1 << 24, 8 * MS)
            .kernel(kernel_ns)
            .wait(0)
            .memory(Free, 1000, MS);
    })
}

#[test]
fn findings_are_ranked_and_need_a_share_of_the_steady_steps() {
    let both = ["transfer_bound", "allocation_churn"];
    assert_eq!(ids(&wasteful().report()), both);
    assert_eq!(ids(&wasteful().work(5000 * MS).report()), both);
    assert_eq!(ids(&wasteful_with(200 * MS).report()), [""; 0]);
    let brief = Program::of(1, |it, _| _ = it.copy(HostToDevice, 1 << 24, 4 * MS).kernel(US));
    assert_eq!(ids(&brief.report()), [""; 0]);
}

#[test]
fn a_rule_is_silent_without_its_input() {
    let Program { events, now, .. } = wasteful();
    let session: Vec<_> = events.iter().copied().map(without_call).collect();
    assert_eq!(ids(&report(&session, now)), ["transfer_bound"]);
    assert_eq!(ids(&report_of(plain(&events), &Ending { dropped: 1, ..ending(now) })), [""; 0]);
    let mut invalid = events.clone();
    invalid[2] = command(Kind::Kernel, (2 * MS, 2 * MS), (9, 1));
    assert_eq!(ids(&report(&invalid, now)), [""; 0]);
}
