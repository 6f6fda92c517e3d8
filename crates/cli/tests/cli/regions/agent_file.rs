//! The agent's file is in a safe folder, and survives a job that changes or deletes it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use kernelscope_record::control::Field;

use super::{AS_A_THIRD_USER, AS_NOBODY, control_of, expect_all, open_scene, script};
use crate::support::{Scene, TRACE, argv, binary, wait_until};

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
