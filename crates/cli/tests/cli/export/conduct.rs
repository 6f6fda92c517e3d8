//! How an export of any format behaves: on a terminal, under signals, and when it cannot write.

use std::fs;
use std::io;

use crate::support::unix::{self, Terminal};
use crate::support::{Job, Scene, TRACE, argv, binary, wait_until};

const FORMATS: [&str; 4] = ["json", "csv", "perfetto", "parquet"];

fn export(scene: &Scene, format: &str, output: &str) -> Job {
    scene.kernelscope(&["export", TRACE, "--format", format, "-o", output])
}

fn storm(launches: u32) -> Scene {
    let scene = Scene::null();
    scene.record(&format!("clwork storm {launches}"));
    scene
}

/// Runs a job with its standard error on a terminal, and gives its status and what that showed.
fn on_terminal(job: Job, with_stdout: bool) -> (i32, String) {
    let terminal = Terminal::open();
    let job = job.set(|it| it.env("TERM", "xterm").stderr(terminal.stream()));
    let job = if with_stdout { job.set(|it| it.stdout(terminal.stream())) } else { job };
    let mut running = job.start();
    let screen = terminal.screen();
    (running.finish().status, screen)
}

#[test]
fn progress_shows_on_a_terminal_only_and_is_cleared() {
    let scene = storm(1000);
    for format in FORMATS {
        let (status, screen) = on_terminal(export(&scene, format, "shown"), false);
        let shown = ["reading", "  0%", "100%"].map(|part| screen.find(part));
        assert!(status == 0 && shown[0].is_some() && shown.is_sorted(), "{screen:?}");
        assert!(screen.ends_with("\r\x1b[2K") && !screen.contains('\n'), "{screen:?}");
        assert_eq!(export(&scene, format, "plain").run().expect_status(0).stderr, "");
        assert!(fs::read(scene.path("shown")).unwrap() == fs::read(scene.path("plain")).unwrap());
    }
}

#[test]
fn no_color_holds() {
    let scene = storm(10);
    let (status, screen) =
        on_terminal(export(&scene, "csv", "out").set(|it| it.env("NO_COLOR", "1")), false);
    let is_colour =
        |code: &str| code.trim_start_matches(|it| matches!(it, '0'..='9' | ';')).starts_with('m');
    assert!(status == 0 && !screen.split("\x1b[").skip(1).any(is_colour), "{screen:?}");
}

#[test]
fn a_terminal_gets_text_without_a_bar_and_never_binary() {
    let scene = storm(10);
    for output in ["-", "/dev/stdout"] {
        let (status, screen) = on_terminal(export(&scene, "csv", output), true);
        assert!(
            status == 0 && screen.starts_with("\"kind\"") && !screen.contains('\x1b'),
            "{screen:?}"
        );
        for format in ["perfetto", "parquet"] {
            let (status, screen) = on_terminal(export(&scene, format, output), true);
            assert!(
                status == 2 && screen.lines().count() == 1 && screen.contains("binary"),
                "{screen:?}"
            );
        }
    }
}

#[test]
fn standard_output_gets_the_files_bytes_even_with_no_second_thread() {
    let scene = storm(5000);
    for format in FORMATS {
        export(&scene, format, "usual").run().expect_status(0);
        let alone = fs::File::create(scene.path("alone")).unwrap();
        // No thread can have a stack of this size.
        let job =
            export(&scene, format, "-").set(|it| it.env("RUST_MIN_STACK", "1000000000000000000"));
        job.set(|it| it.stdout(alone)).run().expect_status(0);
        assert!(fs::read(scene.path("alone")).unwrap() == fs::read(scene.path("usual")).unwrap());
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_device_does_not() {
    let scene = storm(10);
    for format in FORMATS {
        let closed = export(&scene, format, "-").set(|it| it.stdout(io::pipe().unwrap().1));
        assert_eq!(closed.run().expect_status(0).stderr, "");
        let full = fs::File::options().write(true).open("/dev/full").unwrap();
        export(&scene, format, "-").set(|it| it.stdout(full)).run().expect_complaint(2, "No space");
    }
}

#[test]
fn a_file_that_cannot_grow_leaves_the_old_one() {
    let scene = storm(5000);
    fs::write(scene.path("kept"), "before").unwrap();
    for format in FORMATS {
        let job =
            export(&scene, format, "kept").set(|it| unix::limit(it, libc::RLIMIT_FSIZE, 4000));
        job.run().expect_complaint(2, "kept");
        assert_eq!(fs::read(scene.path("kept")).unwrap(), b"before");
        assert_eq!(scene.files(), ["kept", TRACE]);
    }
}

#[test]
fn a_full_disk_is_left_as_it_was_with_unshare() {
    let (scene, unshare) = (storm(20_000), argv(&["unshare", "--map-root-user", "--mount"]));
    fs::create_dir(scene.path("disk")).unwrap();
    let script =
        r#"mount -t tmpfs -o size=4k none disk && { "$@"; status=$?; ls -A disk; exit $status; }"#;
    for format in FORMATS {
        let export = argv(&["export", TRACE, "--format", format, "-o", "disk/out"]);
        let words =
            [unshare.clone(), argv(&["sh", "-c", script, "sh"]), vec![binary().into()], export];
        scene.bare(&words.concat()).run().expect_complaint(2, "No space");
    }
}

#[test]
fn an_interrupted_export_leaves_no_file() {
    let scene = storm(2_000_000);
    let signals = [libc::SIGHUP, libc::SIGTERM, libc::SIGINT, libc::SIGINT];
    for (format, signal) in FORMATS.into_iter().zip(signals) {
        let mut running = export(&scene, format, "out").start();
        wait_until("the temporary file", || scene.files().len() == 2);
        unix::signal(running.id(), signal);
        running.wait().expect_status(128 + signal);
        assert_eq!(scene.files(), [TRACE]);
    }
}

#[test]
fn an_ignored_signal_does_not_stop_an_export() {
    let (scene, ignored) = (storm(300_000), [libc::SIGINT, libc::SIGHUP]);
    let job = export(&scene, "json", "out").set(|it| ignored.into_iter().fold(it, unix::ignore));
    let mut running = job.start();
    wait_until("the temporary file", || scene.files().len() == 2);
    ignored.into_iter().for_each(|signal| unix::signal(running.id(), signal));
    running.wait().expect_status(0);
    assert_eq!(scene.files(), ["out", TRACE]);
}
