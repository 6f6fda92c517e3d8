//! How traces are named, read while they grow, and merged.

use std::fs;

use crate::export::made::Made;
use crate::support::{Report, Scene, TRACE, argv, number, text, unix, workload};

#[test]
fn default_names_follow_the_program_and_overwrite_nothing() {
    let scene = Scene::null();
    let mut known = Vec::new();
    for launches in [10, 20, 30] {
        let run = scene
            .profiled_with(&[], &workload(&format!("clwork storm {launches}")))
            .run()
            .expect_status(0);
        let new: Vec<_> = scene.files().into_iter().filter(|name| !known.contains(name)).collect();
        assert!(
            matches!(&new[..], [name] if name.starts_with("clwork") && name.ends_with(".kscope")),
            "{new:?}"
        );
        assert!(run.stderr.contains(&new[0]), "{run:?}");
        known.extend(new);
    }
    for (name, launches) in known.iter().zip([10, 20, 30]) {
        scene.report_on(&[name]).expect_timed("tick", launches);
    }
}

#[test]
fn simultaneous_runs_get_different_default_names() {
    let scene = Scene::null();
    let runs: Vec<_> =
        (0..6).map(|_| scene.profiled_with(&[], &workload("clwork storm 100")).start()).collect();
    for mut running in runs {
        running.finish().expect_status(0);
    }
    let files = scene.files();
    scene
        .report_on(&files.iter().map(String::as_str).collect::<Vec<_>>())
        .expect_timed("tick", 600);
}

#[test]
fn a_new_recording_takes_nothing_from_a_killed_one_at_its_path() {
    let scene = Scene::null();
    let mut killed = scene.profiled(&workload("stepper")).start();
    killed.step(500);
    unix::signal(-killed.id(), libc::SIGKILL);
    killed.wait();
    scene.record("clwork storm 70");
    scene.report().expect_timed("tick", 70);
    assert_eq!(scene.files(), [TRACE]);
}

#[test]
fn a_path_may_hold_spaces_and_colons() {
    let scene = Scene::null_toolkit();
    fs::create_dir(scene.path("a b:c")).unwrap();
    scene
        .profiled_with(&["-o", "a b:c/d e.kscope"], &workload("clwork storm 70"))
        .run()
        .expect_status(0);
    scene.report_on(&["a b:c/d e.kscope"]).expect_timed("tick", 70);
}

#[test]
fn a_trace_does_not_go_to_standard_output() {
    let scene = Scene::null();
    scene.profiled_with(&["-o", "-"], &argv(&["true"])).run().expect_complaint(125, "-o a file");
    assert_eq!(scene.files(), [""; 0]);
}

#[test]
fn host_and_process_id_fill_the_name() {
    let scene = Scene::null();
    let mut running = scene.profiled_with(&["-o", "%h-%p.kscope"], &argv(&["true"])).start();
    running.finish().expect_status(0);
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let name = format!("{}-{}.kscope", host.trim(), running.id());
    assert_eq!(scene.files(), [name.as_str()]);
    assert_eq!(scene.report_on(&[&name]).list("recordings")[0]["host"], host.trim());
}

#[test]
fn ranks_get_their_own_traces_which_merge() {
    let scene = Scene::null();
    for (rank, variable) in
        ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"].into_iter().enumerate()
    {
        let job = scene.profiled_with(
            &["-o", "rank%r.kscope"],
            &workload(&format!("clwork storm {}00", rank + 1)),
        );
        job.set(|command| command.env(variable, rank.to_string())).run().expect_status(0);
    }
    let traces = ["rank0.kscope", "rank1.kscope", "rank2.kscope"];
    assert_eq!(scene.files(), traces);

    let merged = scene.report_on(&traces);
    merged.expect_timed("tick", 600);
    assert_eq!(number(merged.row("kernel", "tick"), "total_ns"), 6000);
    assert_eq!(merged.list("recordings").len(), 3);
    for (rank, recording) in merged.list("recordings").iter().enumerate() {
        assert_eq!(
            (text(recording, "path"), number(recording, "rank")),
            (traces[rank], rank as u64)
        );
    }
}

#[test]
fn merging_keeps_names_apart_and_incompleteness_visible() {
    let scene = Scene::null();
    scene
        .profiled_with(&["-o", "a.kscope"], &workload("names first second"))
        .run()
        .expect_status(0);
    scene.profiled_with(&["-o", "b.kscope"], &workload("clwork die kill")).run().expect_status(137);
    let merged = scene.report_on(&["a.kscope", "b.kscope"]);
    for (name, launches) in [("first", 30), ("second", 60), ("tick", 1000)] {
        merged.expect_timed(name, launches);
    }
    assert!(!merged.complete(), "{merged}");
}

#[test]
fn a_trace_can_be_read_while_it_is_recorded() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    for steps in 1..=5 {
        running.step(20_001);
        let report = scene.report();
        report.expect_timed("tick", steps * 20_001);
        assert!(!report.complete() && report.warnings() == ["in_progress"], "{report}");
    }
    running.finish().expect_status(0);
    assert!(scene.report().complete());
}

#[test]
fn report_writes_to_a_file() {
    let scene = Scene::null();
    scene.record("clwork storm 10");
    let run = scene
        .kernelscope(&["report", TRACE, "--format", "json", "-o", "out.json"])
        .run()
        .expect_status(0);
    assert_eq!(run.stdout, "");
    let written = Report::parse(&fs::read_to_string(scene.path("out.json")).unwrap());
    assert_eq!(written.json, scene.report().json);
}

#[test]
fn a_job_can_have_more_traces_than_the_hard_limit_on_open_files() {
    let (scene, mut made) = (Scene::no_driver(), Made::default());
    made.launch([10, 20], &[("tick", 1, [30, 130])]);
    let traces = Vec::from_iter((0..1100).map(|rank| format!("rank{rank}")));
    (0..).zip(&traces).for_each(|(rank, trace)| made.save(&scene, trace, rank));
    let output = |words: &[&str], traces: &[String]| {
        let job = scene.kernelscope(words);
        job.set(|it| unix::limit(it, libc::RLIMIT_NOFILE, 1024).args(traces)).run().expect_status(0)
    };
    let export = output(&["export", "--format", "csv", "-o", "-"], &traces).stdout;
    assert_eq!(export.lines().filter(|line| line.contains("tick")).count(), 1100);
    let launches = |traces: &[String]| {
        Report::parse(&output(&["report", "--format", "json", "--by", "process"], traces).stdout)
            .counts("tick")
    };
    assert_eq!(launches(&traces), [1; 1100]);

    scene.bare(&argv(&["gzip"])).set(|it| it.args(&traces)).run().expect_status(0);
    let gzipped = Vec::from_iter(traces.iter().map(|trace| format!("{trace}.gz")));
    assert_eq!(launches(&gzipped), [1; 1100]);
}
