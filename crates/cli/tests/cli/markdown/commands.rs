//! The commands for going deeper run when they are pasted into a shell.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::{Rendered, markdown, training};
use crate::support::{Outcome, Report, Scene, TRACE, argv, binary};

fn paste(scene: &Scene, shell: &str, command: &str) -> Outcome {
    let path = format!("{}:/usr/bin:/bin", binary().parent().unwrap().display());
    scene.bare(&argv(&[shell, "-c", command])).set(|it| it.env("PATH", path)).run().expect_status(0)
}

/// Returns what the command for JSON gives.
pub(super) fn expect_to_run(scene: &Scene, rendered: &Rendered) -> Report {
    for command in &rendered.commands {
        assert_eq!(paste(scene, "bash", command).stderr, "", "{command}");
    }
    let for_json = rendered.commands.iter().find(|it| it.ends_with("--format json"));
    Report::parse(&paste(scene, "zsh", for_json.expect("a command for JSON")).stdout)
}

#[test]
fn any_path_is_quoted() {
    let scene = Scene::null();
    let names: [&[u8]; 6] =
        [b"it's $x `y`  *.json", b"-a", b"line\nbreak'\\", b"\xff\xfe", b"=~a!", "痕跡".as_bytes()];
    for name in names.map(OsStr::from_bytes) {
        fs::write(scene.path("").join(name), training(0)).unwrap();
        let job = scene.kernelscope(&["report", "--format", "md", "--"]).set(|it| it.arg(name));
        expect_to_run(&scene, &Rendered::of(&job.run().expect_status(0).stdout));
    }
}

#[test]
fn they_keep_the_window() {
    let scene = Scene::null();
    scene.record("ranges frames");
    fs::write(scene.path("job.json"), training(0)).unwrap();
    for arguments in [
        &[TRACE, "--range", "frame#2"][..],
        &[TRACE, "--from", "tick#2", "--to", "1h"],
        &[TRACE, "--from", "1234567ns"],
        &["job.json", "--steps", "2..3"],
        &["job.json", "--steps", "steady"],
    ] {
        let pasted = expect_to_run(&scene, &Rendered::of(&markdown(&scene, arguments)));
        assert_eq!(pasted.json["window"], scene.report_on(arguments).json["window"]);
    }
}

#[test]
fn many_traces_become_a_pattern_only_if_it_matches_no_others() {
    let scene = Scene::null();
    fs::create_dir(scene.path("my job")).unwrap();
    let paths = Vec::from_iter((0..41).map(|rank| format!("my job/worker-{rank}.pt.trace.json")));
    (0..).zip(&paths).for_each(|(rank, path)| fs::write(scene.path(path), training(rank)).unwrap());
    let of = |count| {
        Rendered::of(&markdown(
            &scene,
            &Vec::from_iter(paths.iter().take(count).map(String::as_str)),
        ))
    };
    assert_eq!(of(41).commands[0], "kernelscope report 'my job/worker-'*.pt.trace.json");
    for count in [41, 5] {
        assert_eq!(expect_to_run(&scene, &of(count)).list("recordings").len(), count);
    }
    let too_many = of(40);
    assert!(too_many.section("Going deeper")[0].starts_with("The first trace alone: "));
    paste(&scene, "bash", &too_many.commands[0]);
}

#[test]
fn standard_input_gets_no_command() {
    let scene = Scene::null();
    scene.record("clwork storm 3");
    let piped =
        paste(&scene, "bash", &format!("kernelscope report --format md /dev/stdin <{TRACE}"));
    let rendered = Rendered::of(&piped.stdout);
    assert!(rendered.tables.contains("tick") && rendered.commands.is_empty());
}
