//! Kernels that are shorter than a sample get figures from a fit, with errors that hold, or else no figures.

use crate::support::*;
use kernelscope_analysis::report::Limit::*;
use kernelscope_analysis::report::Report;
use kernelscope_trace::Counter::*;
use kernelscope_trace::*;

/// Each kernel's name, duration, and bytes and instructions for each nanosecond.
const KERNELS: [(&str, u64, f64, f64); 3] =
    [("a", 60 * US, 900.0, 20.0), ("b", 25 * US, 100.0, 400.0), ("c", 110 * US, 400.0, 150.0)];

fn launch(run: &mut Run, kernel: usize, late_ns: u64) {
    let (name, ns, bytes, instructions) = KERNELS[kernel];
    let rates = vec![(DramReadBytes, bytes), (Instructions, instructions)];
    run.idle(late_ns).launch(name, ns).back(late_ns).foreign(ns, &rates);
}

fn on_host_clock(run: Run) -> Run {
    Run { api: "cuda", ..run }.sampled()
}

/// Expects each figure within `share` of the truth and within its own error.
#[track_caller]
fn expect_solved(report: &Report, share: f64) {
    for (name, _, bytes, instructions) in KERNELS {
        let ns =
            report.operations.iter().find(|it| it.name == name).unwrap().total_ns.unwrap() as f64;
        let found = counters(report, name);
        assert!(found.solved && found.estimated, "{name}: {found:?}");
        for (key, value, rate) in [
            ("dram_read_bytes", found.dram_read_bytes, bytes),
            ("instructions", found.instructions, instructions),
        ] {
            let miss = (value.expect(key) as f64 - rate * ns).abs();
            assert!(miss <= found.errors[key].min(share * rate * ns), "{name}, {key}: {found:?}");
        }
    }
}

fn varied_steps(seed: u64, late_ns: u64) -> Run {
    let mut random = fastrand::Rng::with_seed(seed);
    on_host_clock(Run::of(150, |run| {
        (0..random.u32(1..6)).for_each(|_| launch(run, random.usize(0..3), late_ns));
        run.idle(random.u64(0..40 * US));
    }))
}

#[test]
fn steps_that_vary_are_solved() {
    (0..5).for_each(|seed| expect_solved(&varied_steps(seed, 0).report(), 0.01));
}

#[test]
fn an_offset_between_the_clocks_is_found() {
    expect_solved(&varied_steps(1, 6 * US).report(), 0.02);
}

#[test]
fn streams_that_overlap_are_solved_but_give_no_occupancy() {
    let mut random = fastrand::Rng::with_seed(2);
    let run = Run::of(300, |run| {
        launch(run, 2, 0);
        let end = run.now;
        launch(run.back(random.u64(60 * US..110 * US)), 0, 0);
        run.now = end;
        launch(run, 1, 0);
    });
    let report = on_host_clock(run).report();
    expect_solved(&report, 0.02);
    let found = counters(&report, "a");
    assert!(found.limited_by.contains(&Overlap) && found.occupancy.is_none(), "{found:?}");
}

#[test]
fn samples_that_lost_their_counts_are_left_out() {
    let mut run = varied_steps(3, 0);
    for measurement in run.measurements.iter_mut().step_by(2) {
        let Measurement::Counters(table) = measurement else { panic!() };
        let at = table.column(Instructions.name()).unwrap();
        for (number, sample) in table.take().rows().enumerate() {
            let mut values = sample.values.to_vec();
            values[at] /= if number == 7 { 30 } else { 1 };
            table.push(Sample { values: &values, ..sample });
        }
    }
    expect_solved(&run.report(), 0.01);
}

#[test]
fn kernels_that_no_sample_separates_have_no_figures() {
    // Both always lie in the same sample.
    let run = Run::of(300, |run| {
        (0..2).for_each(|kernel| launch(run, kernel, 0));
        run.idle(INTERVAL - 85 * US);
    });
    let report = on_host_clock(run).report();
    for name in ["a", "b"] {
        let found = counters(&report, name);
        assert_eq!((found.dram_read_bytes, found.instructions), (None, None), "{name}");
        assert_eq!(found.limited_by, [ShortKernels]);
    }
}

#[test]
fn a_window_has_its_own_launches_at_the_whole_runs_rates() {
    expect_solved(&varied_steps(4, 0).report_between(10 * MS, 12 * MS), 0.01);
}

#[test]
fn the_steady_steps_have_the_bandwidth_of_their_kernels() {
    let run = Run::of(200, |run| (0..3).for_each(|kernel| launch(run, kernel, 0)));
    let steps = on_host_clock(run).report().utilisation.unwrap().steps.unwrap();
    expect_near(steps.dram_gb_per_s, (60.0 * 900.0 + 25.0 * 100.0 + 110.0 * 400.0) / 195.0);
}

#[test]
fn an_impossible_occupancy_withholds_the_multiprocessors_counters() {
    let report = |occupied| {
        let rates = vec![
            (ActiveNs, 0.5),
            (OccupiedNs, occupied),
            (Instructions, 3.0),
            (DramReadBytes, 100.0),
        ];
        Run::of(2, |it| _ = it.kernel("a", 5 * MS, &rates)).sampled().report()
    };
    let (sound, faulty) = (report(0.5), report(0.8));
    assert!(sound.warnings.is_empty() && counters(&sound, "a").occupancy == Some(1.0));
    let found = counters(&faulty, "a");
    expect_read(found, 100.0, 10 * MS);
    assert_eq!((found.instructions, found.occupancy, found.bound_by), (None, None, None));
    assert_eq!(
        (&found.limited_by[..], faulty.warnings[0].id),
        (&[FaultyCounters][..], "counters_faulty")
    );
}

#[test]
fn each_line_and_module_has_the_bandwidth_of_its_kernels() {
    let run = varied_steps(5, 0);
    let recording = Recording { start_ns: START, ..Recording::default() };
    let mut builder = Builder::new(Vec::new(), &recording).unwrap();
    let process = builder.add_process(None);
    builder.device(&Device { api: "cuda".into(), identity: Some(GPU.into()), ..Device::default() });
    // One line launches all three kernels, the last of them in the backward pass.
    let names = [("a", "first", false), ("b", "second", false), ("c", "second", true)].map(
        |(text, module, is_backward)| {
            let frame = Frame {
                owner: Owner::User,
                file: Some("train.py".into()),
                line: Some(7),
                ..Frame::default()
            };
            let stack = builder.stack(
                &[frame],
                &StackLabels { module: Some(module.into()), is_backward, ..Default::default() },
            );
            let name = Name { text: text.into(), ..Name::default() };
            (builder.name(&name), builder.call(&name, CallStacks { stack, replay: None }))
        },
    );
    for event in &run.events {
        let (name, call) = names[event.name().unwrap().get() as usize - 1];
        builder.push(process, &event.with_name(name).with_call(call), &[]).unwrap();
    }
    run.measurements.iter().for_each(|it| builder.measurement(it).unwrap());
    let trace = Trace::from_bytes(builder.finish(&Ending::default()).unwrap()).unwrap();
    let report = kernelscope_analysis::summarize(&mut [trace]).unwrap();
    let rate = |kernels: &[usize]| {
        let ns = |&at: &usize| {
            report.operations.iter().find(|it| it.name == KERNELS[at].0).unwrap().total_ns.unwrap()
                as f64
        };
        kernels.iter().map(|at| ns(at) * KERNELS[*at].2).sum::<f64>()
            / kernels.iter().map(ns).sum::<f64>()
    };
    let all = report.utilisation.as_ref().unwrap();
    assert_eq!(
        Vec::from_iter(all.sites.iter().map(|it| (it.site.line, it.backward))),
        [(Some(7), true), (Some(7), false)]
    );
    assert_eq!(
        Vec::from_iter(all.modules.iter().map(|it| it.module.as_str())),
        ["second", "first"]
    );
    let figures =
        all.sites.iter().map(|it| &it.figures).chain(all.modules.iter().map(|it| &it.figures));
    for (found, kernels) in figures.zip([&[2][..], &[0, 1], &[1, 2], &[0]]) {
        expect_near(found.dram_gb_per_s, rate(kernels));
    }
}
