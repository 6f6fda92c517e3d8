//! What holds for any schedule, and for any numbers in the samples.

use crate::support::*;
use kernelscope_analysis::timeline::Timeline;
use kernelscope_trace::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const KERNELS: [(&str, f64); 3] = [("a", 100.0), ("b", 7.0), ("c", 900.0)];

/// The extremes, times within the run, and anything.
fn number() -> impl Strategy<Value = u64> {
    let within = START..START + 10 * MS;
    prop_oneof![0..3u64, u64::MAX - 2.., within.clone(), within, any::<u64>()]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_figure_is_true_or_absent_with_a_reason(
        launches in prop::collection::vec((0..3usize, 20..3000u64, -1500..1500i64), 1..30),
    ) {
        let run = Run::of(1, |run| {
            let mut end = 0;
            for &(kernel, us, gap_us) in &launches {
                // A shorter overlap passes for an error of the clocks.
                let gap_ns = gap_us.max(-(us as i64)) * 1000 / 20_000 * 20_000;
                run.kernel(KERNELS[kernel].0, us * US, &reading(KERNELS[kernel].1));
                end = run.now.max(end);
                run.now = run.now.saturating_add_signed(gap_ns);
            }
            run.now = end;
        });
        let report = run.sampled().report();
        for row in &report.operations {
            let found = row.counters.as_ref().unwrap();
            let truth = KERNELS.iter().find(|it| it.0 == row.name).unwrap().1;
            match found.coverage.get("dram_read_bytes") {
                None => prop_assert!(found.dram_read_bytes.is_none() && !found.limited_by.is_empty()),
                Some(&coverage) => {
                    expect_read(found, truth, row.total_ns.unwrap());
                    prop_assert!(coverage >= 0.9 || found.estimated);
                }
            }
        }
    }

    #[test]
    fn extreme_samples_give_finite_figures(
        interval_ns in number(),
        rows in prop::collection::vec((any::<bool>(), prop::collection::vec(number(), 2 + Counter::ALL.len())), 1..12),
    ) {
        let mut run = Run::of(2, |it| _ = it.launch("a", 4 * MS).idle(4 * MS));
        let mut counters = Samples::new(GPU, interval_ns, &Counter::ALL.map(Counter::name));
        let mut readings = Samples::new(GPU, interval_ns, &Reading::ALL.map(Reading::name));
        for (at, (is_plausible, mut row)) in (1..).zip(rows) {
            // Such a row is the kernel's, so its other numbers reach the formulas.
            if is_plausible {
                row[..4].copy_from_slice(&[START + at * MS, START + (at + 1) * MS, 1, 0]);
            }
            counters.push(Sample { from_ns: row[0], to_ns: row[1], values: &row[2..] });
            readings.push(Sample { from_ns: row[0], to_ns: row[1], values: &row[row.len() - Reading::ALL.len()..] });
        }
        run.measurements = vec![Measurement::Counters(counters), Measurement::Readings(readings)];
        let report = run.report();
        let shown = format!("{report:?}");
        prop_assert!(!["NaN", "inf)", "inf,", "(-"].iter().any(|it| shown.contains(it)), "{}", shown);
        if let Some(it) = &report.operations[0].counters {
            let shares = [it.dram_share_of_peak, it.cache_hit_rate, it.coalescing_efficiency, it.occupancy];
            prop_assert!(shares.iter().flatten().chain(it.coverage.values()).all(|it| (0.0..=1.0).contains(it)));
        }
        let mut traces = [run.trace()];
        let timeline = Timeline::new(&mut traces).unwrap();
        timeline.for_each_point(&traces, Trace::readings, |_| Ok::<_, Error>(())).unwrap();
    }
}
