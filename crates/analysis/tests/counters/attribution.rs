//! A kernel gets its own work and nobody else's, or says why it gets an estimate or nothing.

use crate::support::*;
use kernelscope_analysis::report::Limit::{self, *};
use kernelscope_analysis::report::Report;
use kernelscope_analysis::timeline::{Pattern, Timeline};
use kernelscope_analysis::{By, summarize, summarize_part};
use kernelscope_trace::Counter::{self, *};
use kernelscope_trace::{Event, Kind, Measurement, QueueId};

#[track_caller]
fn expect_estimate(report: &Report, ns: u64, why: Limit, coverage: f64) {
    let found = counters(report, "a");
    expect_read(found, 100.0, ns);
    assert_eq!((found.estimated, &found.limited_by[..]), (true, &[why][..]));
    assert!((found.coverage["dram_read_bytes"] - coverage).abs() < 0.06, "{found:?}");
}

fn phase(run: &mut Run, name: &str, rate: f64) {
    (0..200).for_each(|_| _ = run.kernel(name, 90 * US, &reading(rate)).idle(7 * US));
}

#[test]
fn phases_of_launches_shorter_than_the_interval_are_measured() {
    let run = Run::of(1, |it| [("a", 100.0), ("b", 7.0)].iter().for_each(|k| phase(it, k.0, k.1)));
    let report = run.sampled().report();
    for (name, rate) in [("a", 100.0), ("b", 7.0)] {
        let found = counters(&report, name);
        expect_read(found, rate, 18 * MS);
        assert!(!found.estimated && found.limited_by.is_empty(), "{found:?}");
    }
}

#[test]
fn kernels_that_alternate_without_a_trusted_clock_are_told_apart_only_if_they_are_long() {
    let alternating = |rounds, ns| {
        let round =
            |it: &mut Run| _ = it.kernel("a", ns, &reading(100.0)).kernel("b", ns, &reading(7.0));
        Run::of(rounds, round).sampled().report()
    };
    expect_none(&alternating(200, 60 * US), "a", ShortKernels);
    // Of 610 µs, the 590 that are clear of the guards hold 340 µs of whole samples on average.
    expect_estimate(&alternating(100, 610 * US), 61 * MS, ShortKernels, 340.0 / 610.0);
}

#[test]
fn time_shared_with_a_kernel_or_a_transfer_is_left_out() {
    let beside = |shared_ns: u64, other: fn(&mut Run, u64)| {
        let round = |it: &mut Run| {
            other(it.kernel("a", 20 * MS, &reading(100.0)).back(shared_ns), shared_ns);
            it.idle(MS);
        };
        Run::of(3, round).sampled().report()
    };
    let kernel = |it: &mut Run, ns| _ = it.kernel("b", ns, &reading(900.0));
    let transfer = |it: &mut Run, ns| {
        it.command(Kind::HostToDevice, ns)
            .foreign(ns, &vec![(ActiveNs, 0.0), (DramReadBytes, 50.0)]);
    };
    let untimed = |it: &mut Run, ns| _ = it.kernel("b", ns, &reading(900.0)).untimed();
    for other in [kernel, transfer, untimed] {
        expect_estimate(&beside(10 * MS, other), 60 * MS, Overlap, 0.5);
        expect_none(&beside(20 * MS, other), "a", Overlap);
    }
    expect_none(&beside(10 * MS, kernel), "b", Overlap);
}

#[test]
fn a_marker_that_waits_does_no_work() {
    let round =
        |it: &mut Run| _ = it.command(Kind::Queue, 5 * MS).kernel("a", 5 * MS, &reading(3.0));
    expect_read(counters(&Run::of(2, round).sampled().report(), "a"), 3.0, 10 * MS);
}

#[test]
fn an_untimed_launch_adds_nothing_to_its_kernel() {
    let round = |it: &mut Run| {
        it.kernel("a", 5 * MS, &reading(100.0)).idle(MS);
        it.kernel("a", 5 * MS, &reading(900.0)).untimed().idle(MS);
    };
    expect_read(counters(&Run::of(4, round).sampled().report(), "a"), 100.0, 20 * MS);
}

#[test]
fn an_interrupted_launch_has_no_figures() {
    let round = |it: &mut Run| {
        it.launch("a", 6 * MS + 2 * US).foreign(2 * MS, &reading(100.0));
        it.switch().foreign(2 * MS, &reading(900.0)).switch().foreign(2 * MS, &reading(100.0));
    };
    expect_none(&Run::of(5, round).sampled().report(), "a", SharedDevice);
}

#[test]
fn another_contexts_work_between_launches_is_not_the_kernels() {
    let round = |it: &mut Run| {
        it.foreign(MS, &reading(900.0)).switch().kernel("a", 10 * MS, &reading(100.0));
        it.idle(MS).switch();
    };
    expect_read(counters(&Run::of(5, round).sampled().report(), "a"), 100.0, 50 * MS);
}

#[test]
fn activity_that_no_command_explains_spoils_its_samples() {
    let round = |it: &mut Run| {
        it.kernel("a", 30 * US, &reading(100.0)).foreign(220 * US, &reading(900.0));
    };
    expect_none(&Run::of(100, round).sampled().report(), "a", SharedDevice);
}

#[test]
fn a_launch_of_no_length_blames_nobody() {
    let report = Run::of(3, |it| _ = it.launch("a", 0).idle(MS)).sampled().report();
    let row = &report.operations[0];
    assert_eq!(row.timed, 3);
    expect_none(&report, "a", ShortKernels);
}

fn steady() -> Run {
    Run::of(20, |it| _ = it.kernel("a", 5 * MS, &reading(100.0)))
}

fn all_if(is_sampled: bool) -> Vec<Counter> {
    if is_sampled { Counter::ALL.into() } else { Vec::new() }
}

#[test]
fn a_gap_gives_an_estimate_and_too_few_samples_give_nothing() {
    let report = steady().sampled_by(|at| all_if(!(20 * MS..60 * MS).contains(&at))).report();
    expect_estimate(&report, 100 * MS, NotSampled, 0.6);
    expect_none(&steady().sampled_by(|at| all_if(at == 0)).report(), "a", NotSampled);
    assert_eq!(steady().report().operations[0].counters, None);
}

fn all_but(left_out: Counter) -> Vec<Counter> {
    Counter::ALL.into_iter().filter(|&it| it != left_out).collect()
}

#[test]
fn each_figure_of_rotated_passes_has_its_own_coverage() {
    let pass = |at| all_but(if at % (20 * MS) < 5 * MS { Instructions } else { DramReadBytes });
    let report = steady().sampled_by(pass).report();
    expect_estimate(&report, 100 * MS, NotSampled, 0.25);
    let coverage = &counters(&report, "a").coverage;
    assert!((coverage["instructions"] - 0.75).abs() < 0.02 && coverage["occupancy"] > 0.99);
}

#[test]
fn a_kernel_that_missed_a_units_turn_is_not_called_latency_bound() {
    let doubles = vec![(DramReadBytes, 100.0), (IssueBusyNs, 0.1), (Fp64BusyNs, 0.9)];
    let run = Run::of(1, |it| _ = it.kernel("a", 10 * MS, &doubles).idle(20 * MS));
    let pass = |at| if at < 20 * MS { all_but(Fp64BusyNs) } else { all_but(DramReadBytes) };
    let report = run.sampled_by(pass).report();
    let found = counters(&report, "a");
    expect_read(found, 100.0, 10 * MS);
    assert_eq!((found.bound_by, found.compute_share_of_peak), (None, None));
    assert_eq!((found.estimated, &found.limited_by[..]), (false, &[NotSampled][..]));
}

#[test]
fn a_unit_is_passed_over_only_if_no_pass_has_it() {
    for unit in [Fp64BusyNs, TensorBusyNs, LogicBusyNs, L2BusyNs] {
        let bound = |is_in_a_later_pass| {
            let (run, end) = (steady(), steady().now);
            let pass =
                |at| if at == end && is_in_a_later_pass { vec![unit] } else { all_but(unit) };
            let report = run.sampled_by(pass).report();
            (counters(&report, "a").bound_by, counters(&report, "a").limited_by.clone())
        };
        assert_eq!(
            [bound(false), bound(true)],
            [(Some("latency"), vec![]), (None, vec![NotSampled])]
        );
    }
}

#[test]
fn a_row_has_the_interval_at_which_it_was_sampled() {
    let round = |it: &mut Run| {
        _ = it.kernel("a", 3 * MS, &reading(1.0)).idle(7 * MS).kernel("b", 3 * MS, &reading(1.0))
    };
    let mut run = Run::of(1, round).sampled();
    let Measurement::Counters(from_10_ms) = &mut run.measurements[2] else { panic!() };
    from_10_ms.interval_ns *= 2;
    assert_eq!(
        ["a", "b"].map(|it| counters(&run.report(), it).interval_ns),
        [INTERVAL, 2 * INTERVAL]
    );
}

#[test]
fn a_chip_with_no_switch_counter_gives_estimates() {
    let report = steady().sampled_by(|_| all_but(SwitchCycles)).report();
    expect_estimate(&report, 100 * MS, SharingUnknown, 1.0);
}

/// One kernel, at two sizes in turn.
fn two_variants() -> Run {
    let rates = |read, words| vec![(DramReadBytes, read), (L1ToL2Sectors, 10.0), (L1Words, words)];
    let round = |it: &mut Run| {
        it.kernel("a", 8 * MS, &rates(80.0, 80.0)).idle(2 * MS);
        it.kernel("a", 8 * MS, &rates(320.0, 20.0)).sized(128).idle(2 * MS);
    };
    Run::of(4, round).sampled()
}

#[test]
fn a_window_has_the_work_of_its_own_launches() {
    expect_read(counters(&two_variants().report(), "a"), 200.0, 64 * MS);
    expect_read(counters(&two_variants().report_between(30 * MS, 40 * MS), "a"), 320.0, 8 * MS);
    // A kernel that was launched before the window still spoils what it overlaps.
    let round = |it: &mut Run| {
        it.kernel("b", 30 * MS, &reading(900.0)).back(10 * MS).kernel(
            "a",
            20 * MS,
            &reading(100.0),
        );
    };
    let report = Run::of(1, round).sampled().report_between(15 * MS, 42 * MS);
    expect_estimate(&report, 20 * MS, Overlap, 0.5);
}

#[test]
fn each_variant_has_its_own_figures() {
    let report = summarize_part(&mut [two_variants().trace()], None, By::Variant).unwrap();
    assert_eq!(report.operations.len(), 2);
    for row in &report.operations {
        let rate = if row.label.as_ref().unwrap().contains("128") { 320.0 } else { 80.0 };
        expect_read(row.counters.as_ref().unwrap(), rate, 32 * MS);
    }
}

#[test]
fn each_launch_of_a_timeline_has_its_variants_memory_figures() {
    let mut traces = [two_variants().trace()];
    let (mut timeline, mut found) = (Timeline::new(&mut traces).unwrap(), Vec::new());
    while let Some(entry) = timeline.next(&mut traces).unwrap() {
        let it = entry.access.unwrap();
        found.push((it.pattern, it.coalescing_efficiency, it.cache_hit_rate));
    }
    let sequential = (Some(Pattern::Sequential), Some(1.0), Some(0.75));
    assert_eq!(found, [sequential, (Some(Pattern::Scattered), Some(0.25), Some(0.0))].repeat(4));
}

#[test]
fn a_launch_has_the_depth_of_the_transfers_that_it_waits_behind() {
    let run = Run::of(1, |run| {
        let queue = |it: Event| it.with_queue(QueueId::new(1));
        run.command(Kind::HostToDevice, MS).with(queue).idle(500 * US);
        run.kernel("a", 5 * MS, &reading(1.0))
            .with(queue)
            .kernel("a", 5 * MS, &reading(1.0))
            .with(queue);
    });
    let mut traces = [run.sampled().trace()];
    let (mut timeline, mut depths) = (Timeline::new(&mut traces).unwrap(), Vec::new());
    while let Some(entry) = timeline.next(&mut traces).unwrap() {
        depths.push(entry.access.unwrap().queue_depth);
    }
    assert_eq!(depths, [0, 1, 0].map(Some));
}

#[test]
fn samples_serve_every_trace_of_their_gpu_once_and_no_other_hosts() {
    let round = |it: &mut Run| {
        it.kernel("a", 4 * MS, &reading(100.0))
            .idle(MS)
            .kernel("b", 4 * MS, &reading(7.0))
            .idle(MS);
    };
    let whole = Run::of(10, round).sampled();
    let rank = |first: usize| Run {
        events: whole.events.iter().skip(first).step_by(2).copied().collect(),
        ..whole.clone()
    };
    let mut unsampled = rank(1);
    unsampled.measurements.clear();
    for second in [&rank(1), &unsampled] {
        let report = summarize(&mut [rank(0).trace(), second.trace()]).unwrap();
        expect_read(counters(&report, "a"), 100.0, 40 * MS);
        expect_read(counters(&report, "b"), 7.0, 40 * MS);
    }
    let report = summarize(&mut [rank(0).trace(), unsampled.trace_on("other", 0)]).unwrap();
    assert!(report.operations.iter().all(|row| row.counters.is_some() == (row.name == "a")));
}
