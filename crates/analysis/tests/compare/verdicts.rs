//! What counts as a regression, and what does not.

use crate::support::{compare, five, kernel, row, run, runs_of, untimed, warnings};
use kernelscope_analysis::compare::Verdict::{self, *};
use kernelscope_analysis::report::Operation;
use kernelscope_trace::Kind;

fn verdict(base_ns: &[u64], new_ns: &[u64]) -> Option<Verdict> {
    row(&compare(&runs_of("a", base_ns), &runs_of("a", new_ns)), "a").change.verdict
}

#[test]
fn a_regression_is_both_significant_and_above_the_threshold() {
    let base = [999, 1000, 1001, 1000, 1000];
    assert_eq!(verdict(&base, &base.map(|ns| ns + 51)), Some(Regression));
    assert_eq!(verdict(&base, &base.map(|ns| ns + 50)), Some(WithinThreshold));
    assert_eq!(verdict(&base, &base.map(|ns| ns - 51)), Some(Improvement));
    assert_eq!(verdict(&base, &[1000, 1000, 1000, 1000, 2000]), Some(Uncertain));
}

#[test]
fn the_more_rows_the_more_evidence_it_takes() {
    let with_others = |others: usize| {
        let [base, new] = [0, 80].map(|more| {
            let others = || (0..others).map(|it| kernel(&format!("other{it}"), 1000));
            [960, 980, 1000, 1020, 1040].map(|ns| run(others().chain([kernel("a", ns + more)])))
        });
        row(&compare(&base, &new), "a").change.verdict
    };
    assert_eq!([1, 30].map(with_others), [Some(Regression), Some(Uncertain)]);
}

#[test]
fn without_any_spread_the_interval_is_a_point() {
    for (new_ns, percent, p_value) in [(1000, 0.0, 1.0), (1500, 50.0, 0.0)] {
        let total = compare(&runs_of("a", &[1000; 3]), &runs_of("a", &[new_ns; 3])).total;
        let figures = [total.change_low_percent, total.change_percent, total.change_high_percent];
        assert_eq!((figures, total.adjusted_p_value), ([Some(percent); 3], Some(p_value)));
    }
}

#[test]
fn a_base_of_no_time_has_no_percentage() {
    let comparison = compare(&five([kernel("a", 0)]), &five([kernel("a", 10)]));
    assert_eq!((comparison.total.change_percent, comparison.regressions), (None, None));
}

#[test]
fn two_runs_give_a_change_and_no_verdict() {
    let comparison = compare(&five([kernel("a", 1000)]), &runs_of("a", &[1999, 2001]));
    assert_eq!((comparison.total.change_percent, comparison.total.verdict), (Some(100.0), None));
    assert!(comparison.obstacle.unwrap().contains("5 base runs and 2 new runs"));
}

#[test]
fn twice_the_launches_regress_unless_each_takes_half_the_time() {
    for (total_ns, verdict) in [(2000, Regression), (1000, WithinThreshold)] {
        let new = five([Operation { count: 20, timed: 20, ..kernel("a", total_ns) }]);
        let comparison = compare(&five([kernel("a", 1000)]), &new);
        let row = row(&comparison, "a");
        assert_eq!((row.count_changed, row.change.verdict), (true, Some(verdict)));
    }
}

#[test]
fn a_count_that_varies_on_both_sides_has_not_changed() {
    let runs = |counts: [u64; 3]| {
        counts.map(|count| run([Operation { count, timed: count, ..kernel("a", 1000) }]))
    };
    assert!(!row(&compare(&runs([9, 10, 12]), &runs([12, 13, 11])), "a").count_changed);
}

#[test]
fn new_work_is_judged_by_what_it_adds_to_the_total() {
    let base = five([kernel("a", 1000), kernel("b", 1000)]);
    for (added_ns, regressions) in [(1000, 0), (1200, 1)] {
        let comparison = compare(&base, &five([kernel("a", 1000), kernel("c", added_ns)]));
        let verdicts = ["b", "c"].map(|name| row(&comparison, name).change.verdict);
        assert_eq!(verdicts, [Some(Removed), Some(Added)]);
        assert_eq!(comparison.regressions, Some(regressions));
    }
}

#[test]
fn a_run_without_an_operation_spent_no_time_on_it() {
    let mut new = five([kernel("a", 1000), kernel("b", 100)]);
    let base = new.clone();
    new[0].operations.pop();
    let comparison = compare(&base, &new);
    let change = &row(&comparison, "b").change;
    let new = change.new.unwrap();
    assert_eq!((new.runs, new.count, new.total_ns), (4, Some(8.0), Some(80.0)));
    assert_eq!(change.verdict, Some(Uncertain));
}

#[test]
fn a_run_that_has_no_time_for_an_operation_is_not_a_fast_one() {
    let new = five([kernel("a", 1000), kernel("b", 5000)]);
    let mut base = new.clone();
    base[0].operations[1] = untimed("b");
    let comparison = compare(&base, &new);
    assert_eq!(row(&comparison, "b").change.change_percent, Some(0.0));
    let totals = [comparison.total.base, comparison.total.new].map(|it| it.unwrap().total_ns);
    assert_eq!((totals, warnings(&comparison)), ([Some(1000.0); 2], vec!["total_partial"]));
}

#[test]
fn lost_timestamps_do_not_make_a_side_faster() {
    let base = five([Operation { timed: 8, invalid: 2, total_ns: Some(800), ..kernel("a", 1000) }]);
    let total = compare(&base, &five([kernel("a", 1000)])).total;
    assert_eq!((total.change_percent, total.base.unwrap().estimated), (Some(0.0), true));
}

#[test]
fn a_side_with_no_timed_work_cannot_be_judged() {
    for new in [five([untimed("a")]), five([]), five([kernel("a", 0)])] {
        let comparison = compare(&five([kernel("a", 1000)]), &new);
        assert!(comparison.obstacle.unwrap().contains("5 new runs timed no command"));
    }
}

#[test]
fn off_the_device_only_ranges_are_judged() {
    let kinds =
        [(Kind::Wait, false), (Kind::Compile, false), (Kind::Queue, true), (Kind::Range, false)];
    let [base, new] = [1000, 2000].map(|ns| {
        let others =
            kinds.map(|(kind, on_device)| Operation { kind, on_device, ..kernel(kind.name(), ns) });
        five(others.into_iter().chain([kernel("a", 1000)]))
    });
    let comparison = compare(&base, &new);
    for (kind, _) in kinds {
        let change = &row(&comparison, kind.name()).change;
        let verdict = (kind == Kind::Range).then_some(Regression);
        assert_eq!((change.change_percent, change.verdict), (Some(100.0), verdict), "{kind}");
    }
    assert_eq!((comparison.total.change_percent, comparison.regressions), (Some(0.0), Some(1)));
}

#[test]
fn migrations_that_only_serve_page_faults_have_no_time_and_a_prefetch_joins_the_total() {
    let migration =
        |page_fault_ns| Operation { kind: Kind::Migrate, page_fault_ns, ..kernel("m", 400) };
    let idle = Operation { kind: Kind::Migrate, ..untimed("idle") };
    let base = five([kernel("a", 1000), migration(Some(400)), idle.clone()]);
    let comparison = compare(&base, &five([kernel("a", 600), migration(None), idle]));
    let times = |name| {
        let change = &row(&comparison, name).change;
        [change.base, change.new].map(|side| side.unwrap().total_ns)
    };
    assert_eq!([times("m"), times("idle")], [[None, Some(400.0)], [None, None]]);
    assert_eq!((comparison.total.change_percent, comparison.regressions), (Some(0.0), Some(0)));
    assert_eq!(warnings(&comparison), [""; 0]);
}
