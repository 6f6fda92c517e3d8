//! `--no-trace`: totals at the end, and nothing left on the disk.

use std::fs;

use crate::support::{Scene, argv, workload};

#[test]
fn it_prints_the_totals_and_leaves_nothing() {
    let temporary = tempfile::tempdir().unwrap();
    let scene = Scene::null().with("TMPDIR", temporary.path()).with("NULLCL_KERNEL_NS", "2000");
    for (program, status, words) in [
        (workload("clwork storm 300000"), 0, &["300,000", "600 ms", "2.00 µs"][..]),
        (workload("clwork die kill"), 137, &["killed by signal 9", "1,000"]),
        (workload("ranges crash"), 137, &["unfinished", "doomed"]),
        (argv(&["true"]), 0, &["No GPU work"]),
        (argv(&["./absent"]), 127, &["cannot run"]),
    ] {
        let said =
            scene.profiled_with(&["--no-trace"], &program).run().expect_status(status).stderr;
        assert!(words.iter().all(|word| said.contains(word)), "{said}");
        assert!(said.lines().all(|line| line.chars().count() <= 100), "{said}");
        assert_eq!((scene.files().len(), fs::read_dir(&temporary).unwrap().count()), (0, 0));
    }
}

#[test]
fn it_warns_of_refused_calls() {
    let scene = Scene::pocl();
    let said = scene.profiled_with(&["--no-trace"], &workload("clwork observe")).run().stderr;
    assert!(said.contains("refused by the driver"), "{said}");
}

#[test]
fn it_refuses_what_needs_a_trace() {
    let scene = Scene::null();
    for option in ["-o=a.kscope", "--max-size=1MB", "--keep=last", "--counters"] {
        let job = scene.profiled_with(&["--no-trace", option], &argv(&["true"]));
        assert!(job.run().expect_status(125).stderr.contains("cannot be used with"), "{option}");
    }
    let job = Scene::null().with("TMPDIR", "/dev/null/absent");
    job.profiled_with(&["--no-trace"], &argv(&["true"])).run().expect_complaint(125, "TMPDIR");
}
