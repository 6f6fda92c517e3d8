//! Another user's processes are recorded, and no user can reach another's records.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use kernelscope_record::annex;
use kernelscope_record::region::Arena;
use kernelscope_record::spool::{Access, Spool};

use super::{AS_A_THIRD_USER, AS_NOBODY, REGIONS, control_of, expect_all, open_scene, script};
use crate::support::{Running, Scene, TRACE, argv, unix};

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
