//! The findings from counters and sensors: what triggers each, what mends it, and when it is silent.

use crate::support::*;
use kernelscope_analysis::report::Report;
use kernelscope_trace::Counter::*;
use kernelscope_trace::Reading::*;

fn saving(report: &Report, id: &str) -> Option<f64> {
    report.findings.iter().find(|it| it.id == id).map(|it| it.saving_at_most_ns.unwrap() as f64)
}

/// 200 ms of a kernel, in too few launches for a main loop, and then `idle_ns`.
fn busy(rates: &Rates, idle_ns: u64) -> Run {
    let mut run = Run::of(4, |it| _ = it.kernel("a", 50 * MS, rates));
    run.idle(idle_ns);
    run
}

/// Expects a finding of `run`, and none once that is unmeasured, in doubt, or a small part of the whole.
#[track_caller]
fn expect_only_as_it_is(id: &str, run: Run, saving_ns: u64) {
    expect_near(saving(&run.report(), id), saving_ns as f64);
    let unmeasured = Run { measurements: Vec::new(), ..run.clone() };
    let slight = Run { now: 21 * saving_ns, ..run.clone() };
    let mut doubtful = run.clone();
    doubtful.launch("a", US).untimed();
    for (at, run) in [unmeasured, slight, doubtful].iter().enumerate() {
        assert_eq!(saving(&run.report(), id), None, "{at}");
    }
    let lossy = kernelscope_analysis::summarize(&mut [run.trace_on("host", 5)]).unwrap();
    assert_eq!(saving(&lossy, id), None);
}

#[test]
fn poor_coalescing() {
    let (id, rates) = ("poor_coalescing", |sectors, issue| {
        vec![(L1Words, 32.0), (L1ToL2Sectors, sectors), (DramBusyNs, 0.7), (IssueBusyNs, issue)]
    });
    expect_only_as_it_is(id, busy(&rates(32.0, 0.1), 0).sampled(), 180 * MS);
    for mended in [rates(4.0, 0.1), rates(32.0, 0.8)] {
        assert_eq!(saving(&busy(&mended, 0).sampled().report(), id), None);
    }
}

#[test]
fn low_occupancy() {
    let id = "low_occupancy";
    let rates = |occupied, dram| vec![(OccupiedNs, occupied), (DramBusyNs, dram)];
    expect_only_as_it_is(id, busy(&rates(0.1, 0.2), 0).sampled(), 160 * MS);
    for mended in [rates(0.6, 0.2), rates(0.1, 0.8)] {
        assert_eq!(saving(&busy(&mended, 0).sampled().report(), id), None);
    }
    let brief = Run::of(500, |it| _ = it.kernel("a", 40 * US, &rates(0.1, 0.2)));
    assert_eq!(saving(&brief.sampled().report(), id), None);
}

#[test]
fn short_kernels_add_up_to_a_finding_about_the_steady_steps() {
    // Each of two kernels has 4% of a step at stake, and far less of the run.
    let (starved, sound) = (vec![(OccupiedNs, 0.1)], vec![(OccupiedNs, 0.9)]);
    let run = Run::of(60, |it| {
        it.kernel("a", 81 * US, &starved).kernel("b", 81 * US, &starved).kernel(
            "c",
            1851 * US,
            &sound,
        );
    });
    let run = Run { api: "cuda", now: 10_000 * MS, ..run.sampled() };
    let report = run.report();
    let found = report.findings.iter().find(|it| it.id == "low_occupancy").unwrap();
    expect_near(found.saving_per_step_ns.map(|ns| ns as f64), 162e3);

    // A second host that does the same adds neither time nor kernels.
    let both =
        kernelscope_analysis::summarize(&mut [run.trace(), run.trace_on("other", 0)]).unwrap();
    let again = both.findings.iter().find(|it| it.id == "low_occupancy").unwrap();
    assert_eq!(
        (&again.message, again.saving_per_step_ns),
        (&found.message, found.saving_per_step_ns)
    );
}

#[test]
fn remedies_use_the_words_of_the_api() {
    let rates = vec![
        (L1Words, 32.0),
        (L1ToL2Sectors, 32.0),
        (OccupiedNs, 0.1),
        (DramBusyNs, 0.2),
        (IssueBusyNs, 0.1),
    ];
    let remedies = |api| {
        let findings = Run { api, ..busy(&rates, 0).sampled() }.report().findings;
        ["low_occupancy", "poor_coalescing"]
            .map(|id| findings.iter().find(|it| it.id == id).unwrap().remedy.clone())
    };
    let [cuda, opencl] = [remedies("cuda"), remedies("opencl")];
    assert!(cuda[0].contains("each block") && opencl[0].contains("each work-group"));
    assert!(cuda.iter().all(|it| it.contains("threads") && it.contains("shared memory")));
    assert!(opencl.iter().all(|it| it.contains("work-items") && it.contains("local memory")));
}

#[test]
fn throttling() {
    let id = "throttling";
    let held = |mhz, reasons| {
        let state = |_| vec![(ClockMhz, mhz), (MaxClockMhz, 2000), (Throttling, reasons)];
        busy(&Vec::new(), 100 * MS).read_by(state)
    };
    expect_only_as_it_is(id, held(1500, 2), 50 * MS);
    let message = held(1500, 2).report().findings.remove(0).message;
    assert!(message.ends_with("held at 1500 of 2000 MHz by temperature."), "{message}");
    // The last has a reason that only a later release knows.
    for mended in [held(1500, 0), held(1990, 1), held(2100, 1), held(1500, 8)] {
        assert_eq!(saving(&mended.report(), id), None);
    }
}
