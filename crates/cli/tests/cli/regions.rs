//! Regions take room only for work in flight, and a job cannot cut its processes off from them.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;

use kernelscope_record::annex;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::region::{Arena, RegionReader};
use kernelscope_record::spool::{Access, Spool};
use kernelscope_testkit::Driver;

use crate::support::{Running, Scene, TRACE, argv, binary, unix, wait_until, workload};
use crate::telemetry::Tmux;

const REGIONS: &str = "test.kscope.regions";
const AS_NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";
const AS_A_THIRD_USER: &str = "setpriv --reuid 65533 --regid 65533 --clear-groups";

/// A script in which `$0` is the workload.
fn script(text: &str, program: &str) -> Vec<OsString> {
    [argv(&["sh", "-ec", text]), workload(program)].concat()
}

/// The sizes of the regions that exist.
fn region_bytes(scene: &Scene) -> u64 {
    let in_arena = |path: std::path::PathBuf| {
        let arena = Arc::new(Arena::open(&path, Access::Read).unwrap());
        let offsets = arena.offsets().unwrap().into_iter();
        let regions = offsets.filter_map(|offset| RegionReader::in_arena(&arena, offset).ok());
        regions.map(|region| region.bytes() as u64).sum::<u64>()
    };
    Spool::at(scene.path(REGIONS)).arenas().map(in_arena).iter().sum()
}

/// The disk space that the folder of regions takes, apart from the trace's backup.
pub(crate) fn disk_bytes(scene: &Scene) -> u64 {
    let entries = fs::read_dir(scene.path(REGIONS)).unwrap();
    let entries = entries.map(Result::unwrap).filter(|entry| entry.file_name() != "backup");
    entries.map(|entry| 512 * entry.metadata().unwrap().blocks()).sum()
}

#[track_caller]
fn expect_all(scene: &Scene, trace: &str, ticks: u64) {
    let report = scene.report_on(&[trace]);
    report.expect_timed("tick", ticks);
    assert!(report.complete(), "{report}");
}

#[test]
fn a_short_process_takes_little_room_and_gives_it_back() {
    let scene = Scene::null();
    let job = r#"kill -STOP $PPID; seq 500 | xargs -P4 -I{} "$0" storm 3 >/dev/null; echo; cat"#;
    let mut running = scene.profiled(&script(job, "clwork")).start();
    running.await_lines(1);
    let each = disk_bytes(&scene) / 500;
    assert!((1..=40 << 10).contains(&each), "{each} bytes a process");
    unix::signal(running.id(), libc::SIGCONT);
    wait_until("the regions are gone", || region_bytes(&scene) == 0);
    wait_until("the disk has its space back", || disk_bytes(&scene) < 2_500_000);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 1500);
}

#[test]
fn a_command_that_stays_pending_holds_a_small_region() {
    let scene = Scene::null().with("STEPPER_STRAGGLERS", "1");
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(600_000);
    // Regions of the full size would take 77 MB.
    wait_until("the other regions are gone", || region_bytes(&scene) < 30_000_000);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 600_000);
}

#[test]
fn thousands_of_live_threads_are_all_recorded() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("crowd 5000")).start();
    running.await_lines(1);
    assert!(disk_bytes(&scene) < 32_000_000, "{} bytes", disk_bytes(&scene));
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 5000);
}

#[test]
fn exec_gives_the_regions_back() {
    let scene = Scene::null().with("STEPPER_EXEC", "1");
    let mut running = scene.profiled(&workload("stepper")).start();
    (0..50).for_each(|_| running.step(10));
    wait_until("only the last image has regions", || region_bytes(&scene) < 100_000);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 500);
}

#[test]
fn children_in_pid_namespaces_give_their_regions_back_with_unshare() {
    let (scene, unshare) = (Scene::null(), "unshare --map-root-user --pid --fork");
    let job =
        format!(r#"for i in $(seq 20); do {unshare} "$0" storm 3 >/dev/null; done; echo; cat"#);
    let mut running = scene.profiled(&script(&job, "clwork")).start();
    running.await_lines(1);
    wait_until("the regions are gone", || region_bytes(&scene) == 0);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 60);
}

#[test]
fn children_in_time_namespaces_have_the_launchers_time_with_unshare() {
    let in_namespace =
        |days: u32| format!("unshare --map-root-user --fork --time --monotonic {}", days * 86_400);
    for (launcher, child) in [("env".into(), in_namespace(1)), (in_namespace(2), in_namespace(1))] {
        let scene = Scene::null();
        let job = format!(
            r#"{launcher} "$1" run -o {TRACE} -- sh -ec '"$0" storm 5; {child} "$0" storm 5' "$0""#
        );
        scene
            .bare(&[script(&job, "clwork"), vec![binary().into()]].concat())
            .run()
            .expect_status(0);
        expect_all(&scene, TRACE, 10);
        let mut trace = kernelscope_trace::Trace::open(scene.path(TRACE)).unwrap();
        let run = trace.recording().unwrap().start_ns..trace.ending().end_ns.unwrap();
        let mut batch = kernelscope_trace::Batch::default();
        while trace.read(&mut batch).unwrap() {
            assert!(batch.events().iter().all(|event| run.contains(&event.host_begin_ns())));
        }
    }
}

/// A scene with copies of the null driver and `programs` that any user can run.
fn open_scene(programs: &[&str]) -> Scene {
    let scene = Scene::null().with("OCL_ICD_VENDORS", "vendors/");
    fs::create_dir(scene.path("vendors")).unwrap();
    fs::write(scene.path("vendors/null.icd"), format!("{}\n", scene.path("null.so").display()))
        .unwrap();
    fs::copy(&Driver::Null.libraries()[0], scene.path("null.so")).unwrap();
    for program in programs {
        fs::copy(&workload(program)[0], scene.path(program)).unwrap();
    }
    for name in [&["", "vendors", "vendors/null.icd", "null.so"], programs].concat() {
        fs::set_permissions(scene.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    scene
}

#[test]
fn a_program_may_change_its_user_or_root_as_root() {
    for change in ["change-user first", "change-user", "change-root"] {
        let scene = open_scene(&[]);
        scene.record(&format!("upheaval {change}"));
        expect_all(&scene, TRACE, 150_000);
    }
}

#[test]
fn a_child_of_another_user_is_recorded_in_private_as_root() {
    let scene = open_scene(&["stepper"]);
    let mut running =
        scene.profiled(&argv(&["sh", "-c", &format!("{AS_NOBODY} ./stepper")])).start();
    running.step(5000);
    let owner = scene.path(TRACE).metadata().unwrap().uid();
    let entries = fs::read_dir(scene.path(REGIONS)).unwrap().flatten();
    let files = entries.filter_map(|entry| entry.metadata().ok()).filter(|it| it.is_file());
    for metadata in files.chain([scene.path(REGIONS).metadata().unwrap()]) {
        assert_eq!((metadata.uid(), metadata.mode() & 0o077), (owner, 0));
    }
    for user in [AS_NOBODY, AS_A_THIRD_USER] {
        let read = format!("{user} cat {REGIONS}/control");
        scene.bare(&argv(&["sh", "-c", &read])).run().expect_status(1);
    }
    // The other user's process gets only this file, which has none of the launcher's user's regions.
    let [direct, brokered, ..] = Spool::at(scene.path(REGIONS)).arenas();
    let regions = |path| Arena::open(path, Access::Read).unwrap().offsets().unwrap().len();
    assert!(regions(&direct) == 0 && regions(&brokered) > 0);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 5000);
    assert!(
        scene
            .report()
            .list("sites")
            .iter()
            .any(|it| it["launches"] == 5000 && !it["site"].is_null())
    );
}

/// Starts two processes for each of more users than the folder has arenas. Each process runs 3,000
/// kernels, and leaves its user's number in `pids/PID`.
fn start_five_users(scene: &Scene) -> Running {
    let job = r#"exec 3<&0; for user in 1 2 3 4 5 1 2 3 4 5; do
            (echo 3000; cat <&3) | setpriv --reuid 6550$user --regid 65534 --clear-groups \
                sh -c 'echo $0 >pids/$$; exec ./stepper' $user &
        done; wait"#;
    fs::create_dir(scene.path("pids")).unwrap();
    fs::set_permissions(scene.path("pids"), Permissions::from_mode(0o777)).unwrap();
    let running = scene.profiled(&argv(&["sh", "-c", job])).start();
    running.await_lines(10);
    running
}

/// The lines for the files that a process shares with others.
fn shared_mappings(pid: impl std::fmt::Display) -> Vec<String> {
    let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
    maps.lines().filter(|line| line.contains(" rw-s ")).map(Into::into).collect()
}

fn control_of(scene: &Scene) -> Control {
    Control::open(&Spool::at(scene.path(REGIONS)), Access::Read).unwrap()
}

#[test]
fn no_two_users_share_a_file_as_root() {
    let scene = open_scene(&["stepper"]);
    let mut running = start_five_users(&scene);
    let mut user_by_inode = HashMap::new();
    for entry in fs::read_dir(scene.path("pids")).unwrap().flatten() {
        let user = fs::read_to_string(entry.path()).unwrap();
        for line in shared_mappings(entry.file_name().display()) {
            let inode = line.split_whitespace().nth(4).unwrap().to_owned();
            assert_eq!(*user_by_inode.entry(inode).or_insert(user.clone()), user, "{line}");
        }
    }
    assert_eq!(user_by_inode.len(), 5);
    let annexed = annex::files(&control_of(&scene));
    let annex = annexed[0].path().parent().unwrap().to_owned();
    assert_eq!((annexed.len(), annex.metadata().unwrap().mode() & 0o077), (2, 0));
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 30_000);
    assert!(!annex.exists());
    let trace = kernelscope_trace::Trace::open(scene.path(TRACE)).unwrap();
    assert_eq!(trace.ending().drivers_hooked, Some(10));
}

#[test]
fn any_number_of_users_survive_a_kill_as_root() {
    let scene = open_scene(&["stepper"]);
    let mut running = start_five_users(&scene);
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    let report = scene.report();
    report.expect_timed("tick", 30_000);
    assert!(!report.warns("damaged"), "{report}");
    // This is how the trace reads on another machine.
    annex::remove(&control_of(&scene));
    assert!(scene.report().warns("damaged"));
}

#[test]
fn another_users_losses_are_counted_without_the_launcher_as_root() {
    for signal in [libc::SIGCONT, libc::SIGKILL] {
        let scene = open_scene(&["stepper"]);
        let job = argv(&["sh", "-c", &format!("exec {AS_NOBODY} ./stepper")]);
        let mut running = scene.profiled(&job).start();
        running.step(10);
        unix::signal(running.id(), if signal == libc::SIGKILL { signal } else { libc::SIGSTOP });
        running.step(100_000);
        unix::signal(running.id(), signal);
        running.finish();
        let report = scene.report();
        let accounted_for = report.counts("tick").iter().sum::<u64>() + report.dropped();
        assert!((100_010..101_000).contains(&accounted_for), "{report}");
        assert!(report.dropped() > 0 && report.to_string().contains("answer"), "{report}");
    }
}

#[test]
fn a_process_that_changes_user_gives_up_the_control_page_as_root() {
    let scene = Scene::null().with("STEPPER_USER", "65534");
    let mut running = scene.profiled(&script(r#"echo $$; exec "$0""#, "stepper")).start();
    running.await_lines(1);
    running.step(3000);
    let mappings = shared_mappings(running.stdout().lines().next().unwrap());
    assert!(mappings.iter().all(|line| !line.ends_with("/control")), "{mappings:?}");
    assert!(mappings.iter().any(|line| line.ends_with("/arena-1")), "{mappings:?}");
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 3000);
}

#[test]
fn a_low_limit_on_file_sizes_loses_nothing() {
    // In blocks of 512 bytes. The first limit is below a full-sized region, and each is below the sum of the regions.
    for (blocks, threads) in [(256, 200), (2048, 3000)] {
        let scene = Scene::null();
        // The agent is larger than the limit, so it must be unpacked already.
        scene.record("clwork storm 1");
        let job = format!(
            r#"ulimit -f {blocks}; exec "$1" run -o {TRACE} -- \
                sh -ec '"$0" {threads} </dev/null; "$1" storm 3000' "$0" "$2""#
        );
        let words = [script(&job, "crowd"), vec![binary().into()], workload("clwork")];
        scene.bare(&words.concat()).run().expect_status(0);
        expect_all(&scene, TRACE, threads + 3000);
    }
}

#[test]
fn a_limit_on_file_sizes_loses_nothing_without_the_launcher() {
    // The limit is 1 MiB, and these launches fill 12 MiB of regions.
    let limited = |job: &str| format!("ulimit -f 2048; exec {job}");
    let run = format!(r#""$1" run -o {TRACE} --"#);
    let (both, child) = (limited(&format!(r#"{run} "$0""#)), limited(r#""$0""#));
    for job in [both, format!(r#"exec {run} sh -c '{child}' "$0""#)] {
        for signal in [libc::SIGCONT, libc::SIGKILL] {
            let scene = Scene::null();
            scene.record("clwork storm 1");
            let mut running =
                scene.bare(&[script(&job, "stepper"), vec![binary().into()]].concat()).start();
            running.step(10);
            unix::signal(running.id(), libc::SIGSTOP);
            running.step(100_000);
            let control = control_of(&scene);
            assert!(control.get(Field::AnnexArenas) > 0);
            unix::signal(running.id(), signal);
            running.finish();
            let report = scene.report();
            report.expect_timed("tick", 100_010);
            assert_eq!(
                (report.dropped(), report.complete()),
                (0, signal == libc::SIGCONT),
                "{report}"
            );
            scene.record("clwork storm 1");
            assert!(annex::files(&control).is_empty());
        }
    }
}

#[test]
fn a_limit_on_file_sizes_that_allows_no_region_lets_the_program_run() {
    let scene = Scene::null();
    scene.record("clwork storm 1");
    let job = format!(r#"ulimit -f 64; exec "$1" run -o {TRACE} -- "$0" storm 100"#);
    let outcome = scene.bare(&[script(&job, "clwork"), vec![binary().into()]].concat()).run();
    assert!(outcome.expect_status(0).stderr.contains("ulimit"));
    assert!(scene.report().dropped() >= 100);
}

#[test]
fn a_child_made_without_the_handlers_of_fork_keeps_its_regions() {
    let scene = Scene::null().with("STEPPER_CLONE", "1");
    let mut running = scene.profiled(&script(r#""$0" | cat"#, "stepper")).start();
    let trace_bytes = || scene.path(TRACE).metadata().unwrap().len();
    (0..2).for_each(|_| running.step(10));
    let before = trace_bytes();
    running.step(10);
    wait_until("the launcher has seen that the parent ended", || trace_bytes() > before);
    running.step(10);
    running.finish().expect_status(0);
    scene.report().expect_timed("tick", 40);
}

#[test]
fn a_job_may_rename_the_regions_while_the_launcher_is_stopped() {
    let scene = Scene::null();
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(10);
    unix::signal(running.id(), libc::SIGSTOP);
    fs::rename(scene.path(REGIONS), scene.path("moved")).unwrap();
    running.step(100_000);
    unix::signal(running.id(), libc::SIGCONT);
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 100_010);
}

#[test]
fn a_process_that_reaches_neither_the_regions_nor_the_launcher_is_reported() {
    let scene = Scene::null();
    let job =
        format!(r#"kill -STOP $PPID; trap "kill -CONT $PPID" EXIT; rm -r {REGIONS}; "$0" storm 3"#);
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    let report = scene.report();
    assert!(!report.complete() && report.to_string().contains("was stopped"), "{report}");
}

#[test]
fn a_job_may_delete_or_rename_the_regions() {
    let emptying = format!("find {REGIONS} -type f -delete");
    for upset in [format!("rm -r {REGIONS}"), emptying, format!("mv {REGIONS} moved")] {
        let scene = Scene::null();
        let job = format!(r#""$0" storm 1000; {upset}; "$0" storm 20000; "$0" storm 3"#);
        scene.profiled(&script(&job, "clwork")).run().expect_status(0);
        expect_all(&scene, TRACE, 21_003);
        assert_eq!(scene.files(), [TRACE], "after {upset}");
    }
}

#[test]
fn a_job_may_put_a_copy_in_the_place_of_the_regions() {
    let scene = Scene::null();
    let job = format!(
        r#""$0" storm 10; cp -a {REGIONS} copy; rm -r {REGIONS}; mv copy {REGIONS}; "$0" storm 20000"#
    );
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    expect_all(&scene, TRACE, 20_010);
}

/// A deletion fails only if its folder changes, so this covers every moment at which a job could delete.
#[test]
fn no_folder_gains_or_loses_an_entry_while_the_job_runs() {
    let scene = Scene::null();
    // An earlier trace with its regions is there to be replaced.
    let mut killed = scene.profiled(&workload("stepper")).start();
    killed.step(10);
    unix::signal(-killed.id(), libc::SIGKILL);
    killed.wait();
    let job = script(
        r#"echo; read go; for i in $(seq 20); do "$0" storm 20000; done >/dev/null; echo; cat"#,
        "clwork",
    );
    let mut running = scene.profiled_with(&["-o", TRACE, "--max-size", "100kB"], &job).start();
    running.await_lines(1);
    let changed = || scene.path(REGIONS).metadata().unwrap().modified().unwrap();
    let names = || Vec::from_iter(scene.files().into_iter().filter(|name| name != "tmux"));
    let before = (names(), changed());
    running.send("go");
    running.await_lines(2);
    wait_until("the regions are gone", || region_bytes(&scene) == 0);
    Tmux::top(&scene).await_text("400,000");
    assert_eq!(scene.report().counts("tick").iter().sum::<u64>(), 400_000);
    assert_eq!((names(), changed()), before);
    running.finish().expect_status(0);
    assert_eq!(names(), [TRACE]);
}

#[test]
fn a_job_may_delete_its_folder_while_other_processes_record() {
    for round in 0..10 {
        let scene = Scene::null();
        fs::create_dir(scene.path("job")).unwrap();
        let job = format!(
            r#"seq 20 | xargs -P2 -I{{}} "$0" storm 3000 & sleep 0.0{round}; rm -r job; wait $!"#
        );
        scene
            .profiled_with(&["-o", "job/t.kscope"], &script(&job, "clwork"))
            .run()
            .expect_status(0);
        expect_all(&scene, "job/t.kscope", 60_000);
    }
}

#[test]
fn a_folder_that_the_job_has_emptied_stays_empty() {
    let scene = Scene::null();
    fs::create_dir(scene.path("job")).unwrap();
    // The second run has an earlier trace to replace.
    for _ in 0..2 {
        let job = r#""$0" storm 2; rm -r job/*; "$0" storm 20000; rmdir job; "$0" storm 3"#;
        scene.profiled_with(&["-o", "job/t.kscope"], &script(job, "clwork")).run().expect_status(0);
        expect_all(&scene, "job/t.kscope", 20_005);
    }
}

#[test]
fn a_folder_that_is_half_deleted_gets_no_new_file() {
    let scene = Scene::null();
    let job = format!(
        r#"rm {REGIONS}/arena* {REGIONS}/backup {REGIONS}/counts {REGIONS}/totals; "$0" storm 20000; rm -r {REGIONS}/control {REGIONS}/recording-*; rmdir {REGIONS}"#
    );
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    expect_all(&scene, TRACE, 20_000);
}

#[test]
fn regions_that_are_deleted_before_the_launcher_looks_are_recorded() {
    let scene = Scene::null();
    let job = format!(
        r#"kill -STOP $PPID; trap "kill -CONT $PPID" EXIT
        for i in $(seq 8); do "$0" storm 3; done; rm -r {REGIONS}"#
    );
    scene.profiled(&script(&job, "clwork")).run().expect_status(0);
    expect_all(&scene, TRACE, 24);
}

#[test]
fn a_job_may_rename_the_traces_folder() {
    let scene = Scene::null();
    fs::create_dir(scene.path("job")).unwrap();
    let job = script(r#""$0" storm 1000; mv job done; "$0" storm 20000"#, "clwork");
    scene.profiled_with(&["-o", "job/t.kscope"], &job).run().expect_status(0);
    expect_all(&scene, "done/t.kscope", 21_000);
    assert!(!scene.path("done/t.kscope.regions").exists());
}

/// Has `stepper` run 20,123 kernels, with the regions deleted early on.
fn step_past_a_deletion(scene: &Scene) -> Running {
    let mut running = scene.profiled(&workload("stepper")).start();
    running.step(100);
    wait_until("the folder is deleted", || fs::remove_dir_all(scene.path(REGIONS)).is_ok());
    running.step(20_000);
    wait_until("the deleted regions are stored", || scene.report().counts("tick") == [20_100]);
    running.step(23);
    running
}

#[test]
fn a_recording_can_be_watched_after_its_regions_were_deleted() {
    let scene = Scene::null();
    let mut running = step_past_a_deletion(&scene);
    scene.report().expect_timed("tick", 20_123);
    Tmux::top(&scene).await_text("20,123");
    running.finish().expect_status(0);
    expect_all(&scene, TRACE, 20_123);
}

#[test]
fn a_recording_survives_a_kill_after_its_regions_were_deleted() {
    let scene = Scene::null();
    let mut running = step_past_a_deletion(&scene);
    unix::signal(running.id(), libc::SIGKILL);
    running.step(10_000);
    running.finish().expect_status(128 + libc::SIGKILL);
    scene.report().expect_timed("tick", 30_123);
    let trace = File::open(scene.path(TRACE)).unwrap();
    kernelscope_trace::spool_of(&trace, &scene.path(TRACE)).remove().unwrap();
    // A later run removes the link to the substitute.
    scene.record("clwork storm 1");
}

#[test]
fn a_job_may_empty_the_cache() {
    let scene = Scene::null();
    let job = script(r#"rm -rf "$HOME/.cache"; "$0" storm 100"#, "clwork");
    let job = scene.profiled(&job).set(|run| {
        run.env("HOME", scene.path("")).env_remove("XDG_CACHE_HOME").env_remove("XDG_STATE_HOME")
    });
    job.run().expect_status(0);
    expect_all(&scene, TRACE, 100);
}

#[test]
fn a_job_may_delete_its_home_as_root() {
    let scene = open_scene(&["clwork"]);
    fs::copy(binary(), scene.path("kernelscope")).unwrap();
    fs::create_dir_all(scene.path("own/home")).unwrap();
    for name in ["own", "own/home"] {
        std::os::unix::fs::chown(scene.path(name), Some(65534), None).unwrap();
    }
    let run = format!(
        r#"{AS_NOBODY} env -u XDG_STATE_HOME HOME="$PWD/own/home" ./kernelscope run -o own/t.kscope -- \
            sh -ec 'rm -r "$HOME"; ./clwork storm 100; rm "$KERNELSCOPE_RANGES"'"#
    );
    scene.bare(&argv(&["sh", "-c", &run])).run().expect_status(0);
    expect_all(&scene, "own/t.kscope", 100);
}

#[test]
fn the_agent_is_in_a_lasting_home_and_not_in_a_shared_folder_as_root() {
    let scene = open_scene(&[]);
    fs::copy(binary(), scene.path("kernelscope")).unwrap();
    fs::create_dir(scene.path("own")).unwrap();
    std::os::unix::fs::chown(scene.path("own"), Some(65534), None).unwrap();
    let run = format!(
        r#"cd own; {AS_NOBODY} env -u XDG_STATE_HOME HOME="$PWD" ../kernelscope run -- printenv KERNELSCOPE_RANGES"#
    );
    let agent = scene.bare(&argv(&["sh", "-c", &run])).run().expect_status(0).stdout;
    assert!(agent.contains("/own/.local/state/kernelscope/agent-"), "{agent}");
}

#[test]
fn the_agent_avoids_a_folder_that_is_not_safe_as_root_with_unshare() {
    let taken = "/var/tmp/kernelscope-65534";
    for setup in [
        format!("{AS_A_THIRD_USER} mkdir -m 777 {taken}"),
        format!("{AS_A_THIRD_USER} ln -s $PWD/own/private {taken}"),
        "mount -o remount,noexec /var/tmp".into(),
    ] {
        let scene = open_scene(&["clwork"]);
        fs::copy(binary(), scene.path("kernelscope")).unwrap();
        let job = format!(
            r#"mount -t tmpfs none /var/tmp; install -d -o 65534 -m 700 own own/private; {setup}
            {AS_NOBODY} env -u XDG_STATE_HOME HOME="$PWD/own" ./kernelscope run -o own/t.kscope -- \
                sh -ec './clwork storm 100 >/dev/null; echo "$KERNELSCOPE_RANGES"'"#
        );
        let outcome = scene.bare(&argv(&["unshare", "--mount", "sh", "-ec", &job])).run();
        let agent = outcome.expect_status(0).stdout;
        assert!(agent.contains("own/.local/state/kernelscope/"), "after {setup}: {agent}");
        assert_eq!(scene.path("own/private").metadata().unwrap().mode() & 0o777, 0o700);
        expect_all(&scene, "own/t.kscope", 100);
    }
}

#[test]
fn an_agent_that_was_changed_is_replaced() {
    let scene = Scene::null();
    fs::set_permissions(scene.path(""), Permissions::from_mode(0o755)).unwrap();
    let scene = scene.with("XDG_STATE_HOME", scene.path(""));
    let spoil = r#"echo spoilt | dd of="$KERNELSCOPE_RANGES" conv=notrunc"#;
    scene.profiled(&argv(&["sh", "-c", spoil])).run().expect_status(0);
    scene.record("clwork storm 100");
    expect_all(&scene, TRACE, 100);
}

#[test]
fn a_deleted_agent_is_put_back() {
    let scene = Scene::null();
    fs::set_permissions(scene.path(""), Permissions::from_mode(0o755)).unwrap();
    let job = r#"rm -r kernelscope; until [ -e "$KERNELSCOPE_RANGES" ]; do sleep 0.05; done; "$0" storm 100"#;
    let job = scene.profiled(&script(job, "clwork"));
    job.set(|run| run.env("XDG_STATE_HOME", scene.path(""))).run().expect_status(0);
    expect_all(&scene, TRACE, 100);
}

#[test]
fn a_process_that_starts_while_the_agent_is_deleted_is_named_with_that_cause() {
    let scene = Scene::null();
    fs::create_dir(scene.path("state")).unwrap();
    for name in ["", "state"] {
        fs::set_permissions(scene.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    let job = scene.profiled(&script(r#"rm -r state; echo $PPID; exec "$0""#, "stepper"));
    let mut running = job.set(|run| run.env("XDG_STATE_HOME", scene.path("state"))).start();
    running.await_lines(1);
    running.step(10);
    let (control, passes) = (control_of(&scene), control_of(&scene).get(Field::Passes));
    wait_until("the launcher has polled", || control.get(Field::Passes) > passes + 20);
    running.finish().expect_status(0);
    let report = scene.report();
    assert!(!report.complete() && report.to_string().contains("had been deleted"), "{report}");
}

#[test]
fn a_deleted_state_folder_stays_deleted() {
    let scene = Scene::null();
    fs::create_dir(scene.path("state")).unwrap();
    for name in ["", "state"] {
        fs::set_permissions(scene.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    let job = scene.profiled(&argv(&[
        "sh",
        "-ec",
        "mv state gone; rm -r gone/kernelscope; rmdir gone; sleep 0.3",
    ]));
    job.set(|run| run.env("XDG_STATE_HOME", scene.path("state"))).run().expect_status(0);
    assert_eq!(scene.files(), [TRACE]);
}
