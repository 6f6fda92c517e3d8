//! A range is judged by its device time, and by its host time less waiting.

use crate::support::{compare, five, kernel, row};
use kernelscope_analysis::compare::Verdict::{self, *};
use kernelscope_analysis::report::Operation;
use kernelscope_trace::Kind;

/// The verdicts on the range, on its device time and on its host time. A side is its device time,
/// its host time and its waiting.
fn verdicts(base: [u64; 3], new: [u64; 3]) -> [Option<Verdict>; 3] {
    verdicts_at_cost(base, new, 0)
}

/// The same, if the profiler took `cost_ns` of each run.
fn verdicts_at_cost(base: [u64; 3], new: [u64; 3], cost_ns: u64) -> [Option<Verdict>; 3] {
    let [base, new] = [base, new].map(|[device_ns, host_ns, wait_ns]| {
        let range = Operation {
            kind: Kind::Range,
            on_device: false,
            device_ns: Some(device_ns),
            host_ns: Some(host_ns),
            ..kernel("step", host_ns + wait_ns)
        };
        let mut runs = five([range, kernel("a", 1000)]);
        runs.iter_mut().for_each(|run| run.recordings[0].cost_ns = Some(cost_ns));
        runs
    });
    let comparison = compare(&base, &new);
    let step = row(&comparison, "step");
    let parts = step.range.as_ref().unwrap();
    assert_eq!(comparison.regressions, Some((step.change.verdict == Some(Regression)).into()));
    [&step.change, &parts.device_time, &parts.host_time].map(|it| it.verdict)
}

#[test]
fn a_wait_that_comes_or_goes_changes_nothing() {
    let (without, with) = ([500, 1000, 0], [500, 1000, 1050]);
    assert_eq!(verdicts(without, with), [Some(WithinThreshold); 3]);
    assert_eq!(verdicts(with, without), [Some(WithinThreshold); 3]);
}

#[test]
fn either_part_regresses_even_if_the_whole_takes_as_long() {
    let base = [500, 1000, 1000];
    assert_eq!(
        verdicts(base, [600, 1000, 1000]),
        [Regression, Regression, WithinThreshold].map(Some)
    );
    assert_eq!(
        verdicts(base, [500, 1500, 500]),
        [Regression, WithinThreshold, Regression].map(Some)
    );
    assert_eq!(verdicts(base, [100, 1500, 500]), [Regression, Improvement, Regression].map(Some));
    assert_eq!(
        verdicts(base, [100, 1000, 600]),
        [Improvement, Improvement, WithinThreshold].map(Some)
    );
}

#[test]
fn host_time_is_weighed_against_the_range_with_its_waits() {
    let base = [0, 10, 0];
    assert_eq!(verdicts(base, [0, 60, 990]), [Some(WithinThreshold), None, Some(WithinThreshold)]);
    assert_eq!(verdicts(base, [0, 61, 990]), [Some(Regression), None, Some(Regression)]);
}

#[test]
fn the_profilers_work_after_a_wait_moves_with_the_wait() {
    let host = |base, new| verdicts_at_cost(base, new, 300)[2];
    let (without, with) = ([0, 10, 0], [0, 210, 50]);
    assert_eq!([host(without, with), host(with, without)], [Some(WithinThreshold); 2]);
    // More than the profiler took, with no wait, and with a wait on both sides.
    assert_eq!(host(without, [0, 400, 50]), Some(Regression));
    assert_eq!(host(without, [0, 210, 0]), Some(Regression));
    assert_eq!(host([0, 10, 40], with), Some(Regression));
}
