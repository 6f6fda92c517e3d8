//! The trace survives what the program does to its path, and an earlier trace survives a run that fails.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use crate::support::{Outcome, Running, Scene, TRACE, argv, unix, wait_until, workload};

const LIMITS: [&[&str]; 3] =
    [&[], &["--max-size", "1MB"], &["--max-size", "100kB", "--keep", "last"]];

/// Records 1,500 kernels to `out/t.kscope`, and runs `upheaval` after the first 1,000 are in the file.
fn record_through(scene: &Scene, limit: &[&str], upheaval: &str) -> Outcome {
    fs::create_dir(scene.path("out")).unwrap();
    let options = [&["-o", "out/t.kscope"], limit].concat();
    let mut running = scene.profiled_with(&options, &workload("stepper")).start();
    running.step(1000);
    wait_until("the kernels are in the file", || {
        fs::copy(scene.path("out/t.kscope"), scene.path("copy")).unwrap();
        let report = scene.kernelscope(&["report", "copy", "--format", "json"]).run();
        report.stdout.contains("tick")
    });
    scene.bare(&argv(&["sh", "-c", upheaval])).run().expect_status(0);
    running.step(500);
    running.finish().expect_status(0)
}

#[track_caller]
fn expect_trace_at(upheaval: &str, place: &str) -> Vec<Scene> {
    let runs = LIMITS.map(|limit| {
        let upheaval = upheaval.to_owned();
        std::thread::spawn(move || {
            let scene = Scene::null();
            (record_through(&scene, limit, &upheaval), scene)
        })
    });
    let mut scenes = Vec::new();
    for run in runs {
        let (run, scene) = run.join().unwrap();
        let named = run.stderr.lines().find(|line| line.starts_with("Trace"));
        assert!(
            run.stderr.contains("tick") && named.is_some_and(|it| it.ends_with(place)),
            "{run:?}"
        );
        let report = scene.report_on(&[place]);
        report.expect_timed("tick", 1500);
        assert!(!report.warns("damaged") && !report.warns("cut_short"), "{report}");
        scenes.push(scene);
    }
    scenes
}

#[test]
fn a_deleted_trace_is_written_again() {
    expect_trace_at("rm out/t.kscope", "out/t.kscope");
}

#[test]
fn a_deleted_folder_is_made_again() {
    expect_trace_at("rm -r out", "out/t.kscope");
}

#[test]
fn a_trace_goes_with_its_renamed_folder() {
    let scenes = expect_trace_at("mv out moved", "moved/t.kscope");
    assert!(!scenes[0].path("out").exists());
}

#[test]
fn a_trace_returns_to_a_folder_that_was_made_anew() {
    expect_trace_at("mv out moved; mkdir out", "out/t.kscope");
}

#[test]
fn a_file_that_the_program_put_at_the_path_is_left_alone() {
    for upheaval in ["echo own >new; mv new out/t.kscope", "echo own >out/t.kscope"] {
        for scene in expect_trace_at(upheaval, "out/t-2.kscope") {
            assert_eq!(fs::read(scene.path("out/t.kscope")).unwrap(), b"own\n");
        }
    }
}

#[test]
fn a_deleted_trace_goes_on_for_a_process_that_was_left_running() {
    let scene = Scene::null();
    let script =
        r#"rm test.kscope; exec 3<&0; "$0" <&3 >out & until [ -s out ]; do sleep 0.05; done"#;
    let mut running =
        scene.profiled(&[argv(&["sh", "-c", script]), workload("stepper")].concat()).start();
    running.send("10");
    assert!(running.wait().expect_status(0).stderr.contains("tick"));
    fs::rename(scene.path(TRACE), scene.path("saved")).unwrap();
    running.send("20");
    running.finish();
    wait_until("the trace is finished", || scene.files() == ["out", "saved"]);
    scene.report_on(&["saved"]).expect_timed("tick", 30);
}

/// Has the trace grow to `bytes`, and gives the number of kernels.
fn grow_to(scene: &Scene, running: &mut Running, bytes: u64) -> u64 {
    let mut kernels = 0;
    while scene.path(TRACE).metadata().map_or(0, |it| it.len()) < bytes {
        running.step(100_000);
        kernels += 100_000;
    }
    kernels
}

#[test]
fn a_truncated_trace_that_was_large_loses_nothing() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    let kernels = grow_to(&scene, &mut running, 5 << 19);
    fs::write(scene.path(TRACE), "").unwrap();
    running.step(10);
    running.finish().expect_status(0);
    let report = scene.report_on(&["test-2.kscope"]);
    report.expect_timed("tick", kernels + 10);
    assert!(report.complete(), "{report}");
}

/// On a disk of 128 MiB, has the trace grow to 3 MB, at a pace that the launcher keeps up with, and
/// fills the disk until the backup has given way. Each line of `rounds` stands for 100,000 kernels.
const SQUEEZE_THE_BACKUP: &str = r#"bytes() { stat -c %s "test.kscope$1"; }
    await_regions_below() {
        until [ $(du -m test.kscope.regions/arena | cut -f1) -lt $1 ]; do sleep 0.05; done
    }
    until [ $(bytes) -gt 3000000 ]; do
        "$0" storm 100000 >/dev/null; echo >>rounds; await_regions_below 24
    done
    await_regions_below 4
    head -c 64M /dev/zero >filler
    until [ $(bytes .regions/backup) -le 2097152 ]; do sleep 0.05; done"#;

#[test]
fn the_backup_gives_way_to_the_job_and_then_holds_the_whole_trace_again_with_unshare() {
    let scene = Scene::null();
    let job = format!(
        "{SQUEEZE_THE_BACKUP}; rm filler
        until cmp -s test.kscope test.kscope.regions/backup; do sleep 0.05; done; : >test.kscope"
    );
    crate::pressure::on_a_disk(&scene, "128m", &[], &job);
    let report = scene.report_on(&["test-2.kscope"]);
    report.expect_timed("tick", 100_000 * scene.path("rounds").metadata().unwrap().len());
    assert!(report.complete(), "{report}");
}

#[test]
fn a_trace_that_is_truncated_on_a_nearly_full_disk_says_what_it_lost_with_unshare() {
    let scene = Scene::null();
    let job = format!("{SQUEEZE_THE_BACKUP}; : >test.kscope; rm filler");
    crate::pressure::on_a_disk(&scene, "128m", &[], &job);
    let report = scene.report_on(&["test-2.kscope"]);
    assert!(!report.complete() && report.warns("damaged"), "{report}");
    assert!(report.counts("tick")[0] > 100_000, "{report}");
}

#[test]
fn a_trace_that_the_job_has_destroyed_can_be_read_live_and_after_a_kill() {
    let upheavals =
        ["rm out/t.kscope", ": >out/t.kscope", "rm -r out", "rm -r out/*; mkdir out/new"];
    for (upheaval, limit) in upheavals.into_iter().zip(LIMITS.into_iter().cycle()) {
        let scene = Scene::null();
        fs::create_dir(scene.path("out")).unwrap();
        let (path, options) = ("out/t.kscope", [&["-o", "out/t.kscope"], limit].concat());
        let mut running = scene.profiled_with(&options, &workload("stepper")).start();
        running.step(3000);
        wait_until("the kernels are in the file", || {
            fs::copy(scene.path(path), scene.path("copy")).unwrap();
            scene.report_on(&["copy"]).counts("tick") == [3000]
        });
        scene.bare(&argv(&["sh", "-c", upheaval])).run().expect_status(0);
        let is_readable = || kernelscope_trace::Trace::open(scene.path(path)).is_ok();
        wait_until("the recording can be read", is_readable);
        let has_kernels = |count| scene.report_on(&[path]).counts("tick") == [count];
        wait_until("the backup has caught up", || has_kernels(3000));
        running.step(10);
        wait_until("no kernel is only in a deleted region", || has_kernels(3010));
        assert!(scene.report_on(&[path]).warns("in_progress"), "after {upheaval}");
        unix::signal(running.id(), libc::SIGKILL);
        running.step(23);
        running.finish().expect_status(128 + libc::SIGKILL);
        let report = scene.report_on(&[path]);
        report.expect_timed("tick", 3033);
        assert!(report.warns("cut_short") && !report.warns("damaged"), "{report}");
        assert!(report.to_string().contains("its backup"), "{report}");

        // Once a later run has taken the path, the path no longer leads to the killed run.
        let backup = kernelscope_trace::source_of(&scene.path(path));
        fs::create_dir_all(scene.path("out")).unwrap();
        scene.profiled_with(&["-o", path], &argv(&["false"])).run().expect_status(1);
        scene.report_on(&[path]).expect_timed("tick", 3033);
        scene.profiled_with(&["-o", path], &argv(&["true"])).run().expect_status(0);
        fs::remove_file(scene.path(path)).unwrap();
        scene.kernelscope(&["report", path]).run().expect_status(2);
        assert!(!backup.exists(), "after {upheaval}");
    }
}

#[test]
fn a_replaced_trace_gives_its_space_back_unless_it_is_being_read() {
    for is_read in [false, true] {
        let (scene, mut earlier) = with_earlier();
        earlier.resize(2 << 20, 0);
        fs::write(scene.path(TRACE), &earlier).unwrap();
        let _reader = is_read.then(|| fs::File::open(scene.path(TRACE)).unwrap());
        let mut running = scene.profiled(&workload("stepper")).start();
        running.step(33);
        let earlier_bytes = || scene.path("test.kscope.regions-next").metadata().unwrap().len();
        let kept_bytes = if is_read { 2 << 20 } else { 0 };
        wait_until("the traces have changed places", || earlier_bytes() == kept_bytes);
        unix::signal(-running.id(), libc::SIGKILL);
        running.wait();
        assert_eq!(earlier_bytes(), kept_bytes);
        scene.report().expect_timed("tick", 33);
        scene.record("clwork storm 5");
        assert_eq!(scene.files(), [TRACE]);
    }
}

/// A scene with a trace of 70 kernels, and that trace's bytes.
fn with_earlier() -> (Scene, Vec<u8>) {
    let scene = Scene::null();
    scene.record("clwork storm 70");
    let bytes = fs::read(scene.path(TRACE)).unwrap();
    (scene, bytes)
}

#[test]
fn a_run_that_fails_and_records_nothing_keeps_the_earlier_trace() {
    let (scene, earlier) = with_earlier();
    for (script, status) in [("exit 2", 2), ("kill -SEGV $$", 139), ("sleep 0.5 & exit 1", 1)] {
        let run = scene.profiled(&argv(&["sh", "-c", script])).run();
        run.expect_complaint(status, "the earlier test.kscope was kept");
        wait_until("nothing else is left", || scene.files() == [TRACE]);
        assert_eq!(fs::read(scene.path(TRACE)).unwrap(), earlier, "{script}");
    }
}

#[test]
fn a_run_that_succeeds_or_records_replaces_the_earlier_trace() {
    let (scene, _) = with_earlier();
    scene.profiled(&workload("clwork die _exit")).run().expect_status(3);
    scene.report().expect_timed("tick", 1000);
    scene.profiled(&argv(&["true"])).run().expect_status(0);
    assert_eq!(scene.report().warnings(), ["no_gpu_work"]);
    assert_eq!(scene.files(), [TRACE]);
}

#[test]
fn an_earlier_trace_keeps_its_regions() {
    let scene = Scene::null();
    let mut killed = scene.profiled(&workload("stepper")).start();
    killed.step(500);
    unix::signal(-killed.id(), libc::SIGKILL);
    killed.wait();
    scene.profiled(&argv(&["false"])).run().expect_status(1);
    scene.report().expect_timed("tick", 500);
}

/// Starts a program that uses no GPU until it has read a line.
fn start_slowly(scene: &Scene) -> Running {
    let script = argv(&["sh", "-c", "echo; read go; exec \"$0\""]);
    let running = scene.profiled(&[script, workload("stepper")].concat()).start();
    running.await_lines(1);
    running
}

#[test]
fn a_run_that_is_killed_at_its_start_keeps_the_earlier_trace() {
    let (scene, earlier) = with_earlier();
    let mut running = start_slowly(&scene);
    assert_eq!(scene.report().warnings(), ["in_progress"]);
    scene.profiled(&argv(&["true"])).run().expect_complaint(125, "another recording");
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    assert_eq!(fs::read(scene.path(TRACE)).unwrap(), earlier);
    scene.report().expect_timed("tick", 70);
    scene.record("clwork storm 5");
    assert_eq!(scene.files(), [TRACE]);
}

#[test]
fn what_a_program_records_after_its_launcher_was_killed_is_the_latest_trace() {
    let (scene, _) = with_earlier();
    let mut running = start_slowly(&scene);
    unix::signal(running.id(), libc::SIGKILL);
    running.wait();
    running.send("go");
    running.step(33);
    scene.report().expect_timed("tick", 33);
    scene.profiled(&argv(&["false"])).run().expect_status(1);
    scene.report().expect_timed("tick", 33);
}

#[test]
fn a_replaced_trace_keeps_its_mode_its_owner_and_its_links() {
    let (scene, _) = with_earlier();
    let access = || scene.path(TRACE).metadata().map(|it| (it.mode(), it.uid(), it.gid())).unwrap();
    symlink(TRACE, scene.path("latest")).unwrap();
    // Only root can give a file away.
    drop(chown(scene.path(TRACE), Some(1234), Some(5678)));
    for mode in [0o600, 0o664] {
        fs::set_permissions(scene.path(TRACE), Permissions::from_mode(mode)).unwrap();
        let before = access();
        scene.profiled_with(&["-o", "latest"], &workload("clwork storm 5")).run().expect_status(0);
        scene.report().expect_timed("tick", 5);
        assert!(access() == before && scene.path("latest").is_symlink(), "{:?}", access());
    }
    fs::remove_file(scene.path(TRACE)).unwrap();
    scene.profiled_with(&["-o", "latest"], &workload("clwork storm 6")).run().expect_status(0);
    scene.report().expect_timed("tick", 6);
}
