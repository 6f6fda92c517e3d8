//! What a comparison says of runs that are unlike or unsound.

use crate::support::{compare, five, kernel, warnings};
use kernelscope_analysis::report::{Note, Report, Window};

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
