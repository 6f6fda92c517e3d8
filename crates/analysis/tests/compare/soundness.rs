//! Nothing is judged beside a run that lacks work or times.

use crate::support::{compare, five, kernel, untimed};
use kernelscope_analysis::report::{Note, Operation, Refusal, Report};
use kernelscope_trace::Kind;

type Flaw = fn(&mut Report);

fn sound() -> Vec<Report> {
    five([kernel("a", 1000), kernel("b", 1000)])
}

/// One flawed run, on either side, stops every verdict on a change that would otherwise have two.
#[track_caller]
fn expect_obstacle(words: &str, flaw: impl Fn(&mut Report)) {
    for (side, noun) in [(0, "base"), (1, "new")] {
        let mut sides = [sound(), five([kernel("a", 100), kernel("b", 1000)])];
        assert_eq!(compare(&sides[0], &sides[1]).regressions, Some(0));
        flaw(&mut sides[side][3]);
        let comparison = compare(&sides[0], &sides[1]);
        let obstacle = comparison.obstacle.clone().unwrap_or_default();
        assert!(obstacle.contains(&words.replace("SIDE", noun)), "{words:?} in {obstacle:?}");
        let mut changes =
            comparison.operations.iter().map(|it| &it.change).chain([&comparison.total]);
        assert!(comparison.regressions.is_none() && changes.all(|it| it.verdict.is_none()));
    }
}

fn refusal() -> Refusal {
    Refusal {
        site: None,
        call: "launch".into(),
        code: "bad size".into(),
        count: 10,
        detail: String::new(),
    }
}

#[test]
fn a_warning_of_lost_work_or_times_is_the_reason() {
    for (id, words) in [
        ("killed", "ended by a signal"),
        ("dropped", "dropped events"),
        ("size_limit", "reached the trace's size limit"),
        ("clock_scale", "used a device whose clock"),
        ("unaccounted_time", "had slow launches"),
        ("unknown_events", "had events that only a newer"),
        ("empty_window", "enqueued no command"),
    ] {
        let warn = |run: &mut Report| run.warnings.push(Note { id, message: String::new() });
        expect_obstacle(&format!("1 SIDE run {words}"), warn);
    }
}

#[test]
fn so_is_what_no_warning_says() {
    let flaws: [(&str, Flaw); 8] = [
        ("1 SIDE run left an incomplete recording (app.kscope)", |run| run.complete = false),
        ("1 SIDE run exited with an error", |run| run.recordings[0].exit_code = Some(1)),
        ("1 SIDE run had commands that failed", |run| run.operations[0].failed = 1),
        ("1 SIDE run had no time for more than 1% of the commands named b", |run| {
            run.operations[1] = untimed("b")
        }),
        ("commands named b", |run| {
            (run.operations[1].timed, run.operations[1].unfinished) = (9, 1)
        }),
        ("1 SIDE run had more calls refused", |run| {
            run.operations.pop();
            run.errors.push(refusal());
        }),
        ("SIDE: 1 trace, or 2 traces", |run| run.recordings.push(run.recordings[0].clone())),
        ("SIDE: 1 trace, or 1 trace (rank 2)", |run| run.recordings[0].rank = Some(2)),
    ];
    for (words, flaw) in flaws {
        expect_obstacle(words, flaw);
    }
}

#[test]
fn a_kernel_that_no_run_timed_cannot_pass() {
    let runs = five([kernel("a", 1000), untimed("b")]);
    assert!(
        compare(&runs, &runs).obstacle.unwrap().contains("5 base runs and 5 new runs had no time")
    );
}

#[test]
fn what_hides_no_slowdown_is_still_judged() {
    let flaws: [Flaw; 5] = [
        |run| run.errors.push(refusal()),
        |run| drop(run.operations.pop()),
        |run| {
            run.operations[1] = Operation { count: 100, timed: 99, invalid: 1, ..kernel("b", 100) }
        },
        |run| {
            run.operations[1] =
                Operation { count: 99, untimed: 89, estimated: true, ..kernel("b", 100) }
        },
        |run| {
            run.operations.push(Operation {
                kind: Kind::Unmap,
                untimed: 0,
                unfinished: 10,
                ..untimed("u")
            })
        },
    ];
    for flaw in flaws {
        let mut new = sound();
        new.iter_mut().for_each(flaw);
        assert_eq!(compare(&sound(), &new).obstacle, None);
    }
    let runs = five([kernel("a", 1000), Operation { kind: Kind::Other, ..untimed("extension") }]);
    assert_eq!(compare(&runs, &runs).regressions, Some(0));
}

#[test]
fn a_child_whose_end_is_unknown_may_have_failed_as_in_the_other_runs() {
    let mut runs = sound();
    runs.iter_mut().for_each(|run| run.recordings[0].children.add_exit(3));
    let mut new = runs.clone();
    new[0].recordings[0].children = Default::default();
    assert!(
        compare(&runs, &new).obstacle.unwrap().contains("5 base runs and 4 new runs had a child")
    );
    new[0].recordings[0].children.cut_off = 1;
    assert_eq!(compare(&runs, &new).obstacle, None);
}
