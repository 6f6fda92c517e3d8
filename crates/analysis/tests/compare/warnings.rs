//! What a comparison says of runs that are unlike or unsound.

use crate::support::{compare, five, kernel, warnings};
use kernelscope_analysis::report::{Note, Operation, Report, Window};

type Flaw = fn(&mut Report);

#[test]
fn each_flaw_in_one_run_has_its_warning() {
    let flaws: [(&str, &str, Flaw); 6] = [
        ("drivers_differ", "Base: 1.0. New: 1.0, or 2.0.", |run| {
            run.devices[0].driver = Some("2.0".into())
        }),
        ("programs_differ", "app, or tool", |run| run.recordings[0].program = Some("tool".into())),
        ("sampling_differs", "Base: not sampled.", |run| run.operations[0].estimated = true),
        ("sync_differs", "Base: without --sync.", |run| run.recordings[0].sync = true),
        ("program_failed", "status 3", |run| run.recordings[0].exit_code = Some(3)),
        ("dropped", "In 1 new run, app.kscope: No room.", |run| {
            run.warnings =
                ["dropped", "over_budget"].map(|id| Note { id, message: "No room.".into() }).into();
        }),
    ];
    let base = five([kernel("a", 1000)]);
    assert!(compare(&base, &base).warnings.is_empty());
    for (id, words, flaw) in flaws {
        let mut new = base.clone();
        flaw(&mut new[2]);
        let comparison = compare(&base, &new);
        assert_eq!(warnings(&comparison), [id]);
        assert!(comparison.warnings[0].message.contains(words), "{:?}", comparison.warnings);
    }
}

#[test]
fn a_window_by_time_is_warned_of() {
    for (to, ids) in [("1.5s", vec!["time_window"]), ("a#10", vec![])] {
        let mut runs = five([kernel("a", 1000)]);
        let window = Window { to: Some(to.into()), ..Window::default() };
        runs.iter_mut().for_each(|run| run.window = Some(window.clone()));
        assert_eq!(warnings(&compare(&runs, &runs)), ids);
    }
}

#[test]
fn slower_launches_are_warned_of_if_their_smaller_number_hides_them() {
    let base = five([kernel("a", 1000), kernel("b", 1000)]);
    let launches = |name, count, ns| Operation { count, timed: count, ..kernel(name, ns) };
    let comparison = compare(&base, &five([launches("a", 2, 600), launches("b", 5, 1000)]));
    assert_eq!((comparison.regressions, warnings(&comparison)), (Some(0), vec!["fewer_launches"]));
    let message = &comparison.warnings[0].message;
    let figures = "a fell from 10 to 2 in a run, and the time of each rose from 100 ns to 300 ns.";
    assert!(message.contains(figures) && message.contains("1 other kernel."), "{message}");

    // Launches that are as fast, that are as many, and whose total is a regression by itself.
    for (count, total_ns) in [(2, 208), (10, 1040), (2, 2000)] {
        let comparison = compare(&base, &five([launches("a", count, total_ns), kernel("b", 1000)]));
        assert!(comparison.warnings.is_empty(), "{:?}", comparison.warnings);
    }
}
