//! Launches that lie elsewhere than they were placed get an estimate or nothing.

use crate::support::*;
use kernelscope_analysis::report::Limit::*;
use kernelscope_trace::Kind;

#[test]
fn launches_that_a_loose_clock_has_misplaced_give_an_estimate() {
    // Each call begins `early` before it must, and each end is seen `late` after. The fit takes the middle.
    let measure = |early: u64, late: u64, gap: u64| {
        let run = Run::of(40, |run| {
            run.kernel("a", 10 * MS, &reading(100.0)).idle(gap).with(|it| {
                let (begin, seen) = (it.host_begin_ns(), it.times().end.unwrap() + late);
                it.with_host_begin(begin - early).with_host_end(begin + late).with_seen(seen)
            });
        });
        let found = counters(&run.sampled().report(), "a").clone();
        assert_eq!(found.estimated, !found.limited_by.is_empty());
        found
    };
    assert_eq!(measure(10 * US, 10 * US, 2 * MS).limited_by, []);
    assert_eq!(measure(0, 1000 * US, 2 * MS + 37 * US).limited_by, [LooseClock]);
    // In step with the samples, so that every launch is cut at the same place.
    for slack in (100..4000).step_by(97).flat_map(|us| [(us * US, 0), (0, us * US)]) {
        let found = measure(slack.0, slack.1, 2 * MS);
        let error = found.dram_gb_per_s.unwrap() / 100.0 - 1.0;
        assert!(found.estimated || error.abs() < 0.01, "{slack:?}: {found:?}");
        assert!(!found.limited_by.contains(&SharedDevice), "{slack:?}: {found:?}");
    }
    for right in [measure(500 * US, 500 * US, 2 * MS + 37 * US), measure(0, 1000 * US, US)] {
        assert!(!right.estimated && right.limited_by.is_empty(), "{right:?}");
        expect_read(&right, 100.0, 400 * MS);
    }
}

const TURNS: [(&str, u64, f64); 2] = [("a", 11 * MS, 960.0), ("b", 10 * MS, 10.0)];

/// Two kernels that take turns with no gap, as a session places them: late, and with no bound on that.
fn take_turns(run: &mut Run, late: u64) {
    for (name, ns, rate) in TURNS.repeat(10) {
        run.idle(late).launch(name, ns).back(late).foreign(ns, &reading(rate));
    }
}

#[test]
fn kernels_that_take_turns_with_no_gap_never_pass_off_each_others_figures() {
    let copy = |run: &mut Run, late, ns| {
        _ = run.idle(late).command(Kind::HostToDevice, ns).back(late).idle(ns)
    };
    for (late, has_copies) in (0..25 * MS).step_by(730_000).flat_map(|it| [(it, false), (it, true)])
    {
        let run = Run::of(1, |run| {
            (0..u64::from(has_copies)).for_each(|_| copy(run, late, 20 * MS));
            take_turns(run, late);
            (0..200 * u64::from(has_copies)).for_each(|_| copy(run.idle(100 * US), late, US));
            run.idle(late);
        });
        let report = run.sampled().report();
        for (name, _, rate) in TURNS {
            let found = counters(&report, name);
            match late {
                0 => expect_near(found.dram_gb_per_s.filter(|_| !found.estimated), rate),
                _ if late > 6 * MS => expect_none(&report, name, LooseClock),
                _ => assert!(found.limited_by.contains(&LooseClock), "{late}: {found:?}"),
            }
        }
    }
}

#[test]
fn a_launch_that_is_late_by_more_than_its_length_has_no_figures() {
    for late in [8, 12, 20].map(|ms| ms * MS) {
        let round = |it: &mut Run| {
            it.idle(late)
                .launch("a", 10 * MS)
                .back(late)
                .foreign(10 * MS, &reading(9.0))
                .idle(30 * MS);
        };
        expect_none(&Run::of(3, round).sampled().report(), "a", LooseClock);
    }
}

#[test]
fn unknown_work_beside_a_burst_costs_no_figures_and_casts_no_doubt_on_cudas_times() {
    for (api, limits) in [("opencl", &[LooseClock][..]), ("cuda", &[])] {
        let run = Run::of(1, |it| take_turns(it.foreign(30 * MS, &reading(500.0)), 0));
        let report = Run { api, ..run }.sampled().report();
        for (name, ns, rate) in TURNS {
            expect_read(counters(&report, name), rate, 10 * ns);
            assert_eq!(counters(&report, name).limited_by, limits, "{api}");
        }
    }
}
