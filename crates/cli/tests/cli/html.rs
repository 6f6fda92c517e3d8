//! `report --format html` in a real browser. The checks are in `tests/browser/`, and each page's figures
//! are held against the JSON report.

mod large;
mod recorded;

use std::fs;
use std::os::unix::fs::symlink;

use kernelscope_testkit::TrainingJob;

use crate::stored::stored;
use crate::support::unix::{self, Terminal};
use crate::support::{Scene, TRACE, argv, wait_until, workload};

const RUNNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/run.mjs");

/// Makes `NAME.html`, `NAME.json` and `NAME.txt` with one command and the same arguments.
fn make_with(scene: &Scene, command: &str, name: &str, arguments: &[&str]) {
    for extension in ["html", "json", "txt"] {
        let output = [command, "-o", &format!("{name}.{extension}")];
        scene.kernelscope(&[&output, arguments].concat()).run().expect_status(0);
    }
    let size = fs::metadata(scene.path(&format!("{name}.html"))).unwrap().len();
    assert!(size < 10_000_000, "{name}.html has {size} bytes");
}

pub(crate) fn make(scene: &Scene, name: &str, arguments: &[&str]) {
    make_with(scene, "report", name, arguments);
}

pub(crate) fn make_comparison(scene: &Scene, name: &str, arguments: &[&str]) {
    make_with(scene, "diff", name, arguments);
}

/// Each of `pages` is `NAME[:CHECK,...]`.
pub(crate) fn browse(scene: &Scene, pages: &[&str]) {
    let run = scene.bare(&argv(&[&["node", RUNNER], pages].concat())).run().expect_status(0);
    assert_eq!(run.stdout.lines().count(), pages.len());
}

fn record_as(scene: &Scene, trace: &str, line: &str) {
    scene.profiled_with(&["-o", trace], &workload(line)).run().expect_status(0);
}

#[test]
fn a_real_run_can_be_explored_by_keyboard_and_mouse() {
    let scene = Scene::pocl();
    scene.record("clwork pipeline 6");
    make(&scene, "pipeline", &[TRACE]);
    record_as(&scene, "smoothing.kscope", "smoothing 0");
    make(&scene, "smoothing", &["smoothing.kscope"]);
    record_as(&scene, "memory.kscope", "memory images-and-svm");
    make(&scene, "memory", &["memory.kscope"]);
    browse(&scene, &["pipeline:keyboard,mouse,themes,phone", "smoothing:everyRow", "memory"]);
}

#[test]
fn counters_estimates_and_losses_are_shown_as_the_report_has_them() {
    let scene = Scene::null();
    for name in ["counters", "sampled", "killed", "pipeline"] {
        make(&scene, name, &[&stored(&format!("v1-{name}.kscope"))]);
    }
    scene.profiled(&argv(&["true"])).run().expect_status(0);
    make(&scene, "empty", &[TRACE]);
    browse(
        &scene,
        &["counters:counters,coinciding,phone", "sampled:everyRow", "killed", "pipeline", "empty"],
    );
}

#[test]
fn windows_and_splits_hold() {
    let scene = Scene::null();
    for name in ["frames", "threads", "variants", "sizes", "fork"] {
        record_as(&scene, name, &format!("ranges {name}"));
    }
    make(&scene, "range", &["frames", "--range", "frame"]);
    make(&scene, "launches", &["frames", "--from", "tick#12", "--to", "tock#7"]);
    make(&scene, "queue", &["threads", "--by", "queue"]);
    make(&scene, "variant", &["variants", "--by", "variant"]);
    make(&scene, "rest", &["sizes", "--by", "variant"]);
    make(&scene, "process", &["fork", "frames", "--by", "process"]);
    let splits = ["queue:labels", "variant:labels", "rest", "process:labels"];
    browse(&scene, &[&["range:windowed", "launches:windowed"], &splits[..]].concat());
}

#[test]
fn a_range_has_its_time_on_the_device() {
    let scene = Scene::null();
    scene.record("ranges frames");
    make(&scene, "frames", &[TRACE]);
    browse(&scene, &["frames:rangesOnDevice"]);
}

#[test]
fn a_step_is_that_of_the_mean_gpu() {
    let scene = Scene::no_driver();
    let slow = TrainingJob { steps: 6, loading_ns: 200_000_000, ..TrainingJob::SMALL };
    let jobs = [
        ("slow0", slow),
        ("slow1", TrainingJob { rank: 1, ..slow }),
        ("fast0", TrainingJob { loading_ns: 0, ..slow }),
        ("fast1", TrainingJob { loading_ns: 0, rank: 1, ..slow }),
        ("stackless", TrainingJob { has_stacks: false, ..slow }),
    ];
    jobs.iter().for_each(|(name, job)| fs::write(scene.path(name), job.text()).unwrap());
    make(&scene, "job", &["slow0", "slow1"]);
    make(&scene, "operators", &["stackless"]);
    make_comparison(&scene, "diff", &["--base", "slow0", "slow1", "--new", "fast0", "fast1"]);
    browse(
        &scene,
        &["job:meanOfDevices", "operators:operatorsAlone", "diff:meanOfComparedDevices"],
    );
}

#[test]
fn a_hang_is_explained() {
    let scene = Scene::pocl();
    let mut running = scene.profiled(&workload("hangs chain")).start();
    running.await_lines(1);
    wait_until("the hang shows", || {
        scene.report().json["diagnoses"][0]["open_calls"][0]["call"] == "clEnqueueReadBuffer"
    });
    unix::signal(running.stdout().trim().parse().unwrap(), libc::SIGKILL);
    running.wait().expect_status(128 + libc::SIGKILL);
    make(&scene, "hang", &[TRACE]);
    browse(&scene, &["hang:hang"]);
}

#[test]
fn names_stay_text() {
    let names = [
        "</script><img src=x onerror=alert(1)>",
        "<!--<script>",
        "\"><iframe>&amp;",
        "__proto__",
        "reversed\u{202e}txet",
        "line\nbreak",
        "核函数🚀",
        "void at::native::elementwise_kernel<4, at::native::AddFunctor<float>, \
         at::detail::Array<at::Of<char*>, 3, a_parameter_with_a_long_name>>(int, float (*)(int))",
    ];
    let (scene, trace) = (Scene::null(), "<img src=y>.kscope");
    let program = scene.path("<img src=x>");
    symlink(&workload("names")[0], &program).unwrap();
    let command = [vec![program.into()], argv(&names)].concat();
    scene.profiled_with(&["-o", trace], &command).run().expect_status(0);
    make(&scene, "names", &[trace]);
    browse(&scene, &["names:everyRow,hostile"]);
}

#[test]
fn a_terminal_gets_a_hint_and_a_pipe_gets_the_page() {
    let (scene, trace, terminal) = (Scene::null(), stored("v1-pipeline.kscope"), Terminal::open());
    let job = || scene.kernelscope(&["report", "--format", "html", &trace]);
    job().set(|it| it.stdout(terminal.stream())).run().expect_complaint(2, "-o report.html");
    let diff =
        ["diff", "--format", "html", "--base", &trace, "--new", &stored("v1-counters.kscope")];
    scene
        .kernelscope(&diff)
        .set(|it| it.stdout(terminal.stream()))
        .run()
        .expect_complaint(2, "-o diff.html");
    make(&scene, "file", &[&trace]);
    let file = fs::read_to_string(scene.path("file.html")).unwrap();
    assert!(job().run().expect_status(0).stdout == file, "the same trace gave another page");
}
