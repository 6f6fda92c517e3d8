//! Fewer and slower launches pass only with evidence that they were fused.

use crate::support::{compare, five, kernel, run, warnings};
use kernelscope_analysis::report::{FirstLaunches, Operation, Report, Variant};
use kernelscope_trace::Kind;

/// `count` launches of `items` work-items and `each_ns`, from the source `hash`.
fn launches(count: u64, items: u64, each_ns: u64, hash: &str) -> Operation {
    let variant = Variant {
        program_hash: Some(hash.repeat(16)),
        build_options: None,
        global_size: Some(vec![items]),
        local_size: None,
    };
    Operation { count, timed: count, variant: Some(variant), ..kernel("a", count * each_ns) }
}

fn other(kind: Kind, count: u64, each_ns: u64) -> Operation {
    let bytes = kind.is_transfer().then_some(count * 64);
    Operation { kind, count, timed: count, bytes, ..kernel("other", count * each_ns) }
}

fn steps(count: u64, device_ns: u64) -> Operation {
    Operation { on_device: false, device_ns: Some(device_ns), ..other(Kind::Range, count, 0) }
}

#[track_caller]
fn expect_doubt(base: &[Report], new: &[Report], words: &str) {
    let comparison = compare(base, new);
    let obstacle = comparison.obstacle.unwrap_or_default();
    assert!(obstacle.contains("stopped early") && obstacle.contains(words), "{obstacle:?}");
    assert!(comparison.regressions.is_none() && comparison.total.verdict.is_none());
}

#[track_caller]
fn expect_pass(base: &[Report], new: &[Report], ids: &[&str]) {
    let comparison = compare(base, new);
    assert_eq!((comparison.regressions, warnings(&comparison)), (Some(0), ids.into()));
}

#[test]
fn the_same_code_is_in_doubt_unless_larger_launches_explain_its_time() {
    let base = five([launches(100, 64, 100, "x")]);
    let words = "a ran 10 times instead of 100 and took 3.00 times as long";
    expect_doubt(&base, &five([launches(10, 64, 300, "x")]), words);
    expect_doubt(&base, &five([launches(10, 128, 600, "x")]), words);
    expect_doubt(&base, &five([launches(10, 32, 300, "x")]), words);
    expect_pass(&base, &five([launches(10, 640, 900, "x")]), &[]);
    expect_pass(&base, &five([launches(10, 64, 104, "x")]), &[]);
}

#[test]
fn runs_that_stop_at_different_points_are_in_doubt_too() {
    let new = [100, 2, 40, 1, 3].map(|count| run([launches(count, 64, 300, "x")]));
    expect_doubt(&five([launches(100, 64, 100, "x")]), &new, "3.00 times");
}

#[test]
fn a_regression_stands_whatever_was_left_out() {
    let [base, new] =
        [(100, 100), (50, 300)].map(|(count, ns)| five([launches(count, 64, ns, "x")]));
    assert_eq!(compare(&base, &new).regressions, Some(2));
}

#[test]
fn dropping_the_short_launches_is_no_slowdown() {
    let long = launches(10, 6400, 900, "x");
    expect_pass(&five([launches(90, 64, 10, "x"), long.clone()]), &five([long]), &[]);

    let first = FirstLaunches { count: 1, call_ns: None, latency_ns: None, total_ns: Some(1000) };
    let [base, new] = [100, 2].map(|count| {
        let total_ns = Some(1000 + (count - 1) * 100);
        five([Operation { first_launches: Some(first), total_ns, ..launches(count, 64, 0, "x") }])
    });
    expect_pass(&base, &new, &[]);
}

#[test]
fn an_edited_kernel_passes_unless_other_work_fell_too() {
    let (before, after) = (launches(100, 64, 100, "x"), launches(10, 64, 300, "y"));
    expect_pass(&five([before.clone()]), &five([after.clone()]), &["fewer_launches"]);
    let absorbed = five([before.clone(), other(Kind::Kernel, 100, 50)]);
    expect_pass(&absorbed, &five([after.clone()]), &["fewer_launches"]);
    for (kind, words) in [
        (Kind::Kernel, "another kernel lost launches"),
        (Kind::DeviceToHost, "fewer bytes were read back"),
        (Kind::Range, "a range ran fewer times"),
    ] {
        let base = five([before.clone(), other(kind, 100, 50)]);
        expect_doubt(&base, &five([after.clone(), other(kind, 10, 50)]), words);
    }
}

#[test]
fn only_a_repeated_range_around_the_work_shows_that_all_steps_ran() {
    let sides = |count, device_ns| {
        [launches(100, 64, 100, "x"), launches(10, 64, 300, "x")]
            .map(|it| five([it, steps(count, device_ns)]))
    };
    let [base, new] = sides(10, 10_000);
    expect_pass(&base, &new, &["fewer_launches"]);
    for [base, new] in [sides(1, 10_000), sides(10, 300)] {
        expect_doubt(&base, &new, "no change seen in its code");
    }
}

#[test]
fn transfers_are_compared_by_their_bytes() {
    let (base, slower) = (other(Kind::HostToDevice, 100, 100), other(Kind::HostToDevice, 10, 300));
    let merged = Operation { bytes: base.bytes, ..slower.clone() };
    expect_doubt(&five([base.clone()]), &five([slower]), "other ran 10 times");
    expect_pass(&five([base]), &five([merged]), &[]);
}
