//! The table that `run` and `report` print.

use std::io;

use crate::support::unix::Terminal;
use crate::support::{Scene, TRACE, argv, number, text, workload};

fn table(scene: &Scene) -> String {
    scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout
}

#[track_caller]
fn line_with<'a>(table: &'a str, word: &str) -> (usize, &'a str) {
    let found = table
        .lines()
        .enumerate()
        .find(|(_, line)| line.split_whitespace().any(|each| each == word));
    found.unwrap_or_else(|| panic!("no {word} in:\n{table}"))
}

#[test]
fn the_summary_has_every_part() {
    let scene = Scene::pocl();
    let summary = scene.record("clwork pipeline 3").stderr;
    let report = scene.report();
    assert!(summary.contains(text(&report.list("devices")[0], "name")), "{summary}");
    for part in ["wall", "busy", "count", "share", "mean", "p50", "p95", "max", "bytes", "gb/s"] {
        assert!(summary.to_lowercase().contains(part), "no {part} in:\n{summary}");
    }
    let ending = summary.lines().rev().take(3).collect::<String>();
    assert!(ending.contains(TRACE) && ending.contains("kernelscope report"), "{summary}");
}

#[test]
fn report_repeats_the_rows_of_the_summary_longest_first() {
    let scene = Scene::pocl();
    let summary = scene.record("clwork patterns 65536 2").stderr;
    let (table, report) = (table(&scene), scene.report());
    let mut kernels = report.of_kind("kernel");
    kernels.sort_by_key(|row| std::cmp::Reverse(number(row, "total_ns")));
    // A finding above the rows can name a kernel too.
    let (_, all_rows) = table.split_once("On the device").expect(&table);
    let lines: Vec<_> = kernels.iter().map(|row| line_with(all_rows, text(row, "name"))).collect();
    assert!(lines.len() == 4 && lines.is_sorted(), "{table}");
    // Findings, which a cold cache or a busy machine brings, leave room for fewer rows.
    let (_, rows) = summary.split_once("On the device").expect(&summary);
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let rows = Vec::from_iter(rows.lines().skip(1).take_while(|it| !it.is_empty()).map(words));
    let shown = rows.iter().zip(&lines).take_while(|(row, (_, line))| **row == words(line)).count();
    let is_rest_summed =
        rows.get(shown).is_some_and(|it| it.contains(&format!("… {} more", 4 - shown)));
    assert!(shown == 4 || shown != 0 && is_rest_summed, "{summary}\n{table}");
}

#[test]
fn figures_are_in_human_units() {
    // The null driver writes 16 bytes a nanosecond: 16 MiB, or 16.8 MB, in 1.05 ms.
    let scene = Scene::null().with("NULLCL_KERNEL_NS", "25000");
    let summary = scene.record("clwork pipeline 1").stderr;
    let (_, kernel) = line_with(&summary, "scale");
    assert!(kernel.contains("25.0 µs"), "{summary}");
    let (_, write) = line_with(&summary, "clEnqueueWriteBuffer");
    assert!(
        ["1.05 ms", "16.8 MB", "16.0"].iter().all(|figure| write.contains(figure)),
        "{summary}"
    );
}

#[test]
fn tables_fit_100_columns() {
    let scene = Scene::pocl();
    for line in [
        "clwork pipeline 2",
        "enqueues images",
        "refusals",
        "command_buffer replays",
        "clwork die kill",
    ] {
        let summary = scene.profiled(&workload(line)).run().stderr;
        let devices = scene.kernelscope(&["devices"]).run().expect_status(0).stdout;
        for output in [summary, table(&scene), devices] {
            assert!(
                !output.is_empty() && output.lines().all(|line| line.chars().count() <= 100),
                "{output}"
            );
        }
    }
}

#[test]
fn a_program_without_gpu_work_is_told_so() {
    let scene = Scene::pocl();
    let summary = scene.profiled(&argv(&["true"])).run().expect_status(0).stderr;
    assert!(
        summary.to_lowercase().contains("no gpu") && summary.contains("kernelscope devices"),
        "{summary}"
    );
    // A short-lived child without the agent leaves the same trace.
    assert!(summary.contains("inherit"), "{summary}");
    let report = scene.report();
    assert!(report.list("operations").is_empty() && report.complete(), "{report}");
    assert_eq!(report.warnings(), ["no_gpu_work"]);
}

#[test]
fn colour_needs_a_terminal_and_obeys_no_color() {
    let scene = Scene::null().with("TERM", "xterm-256color");
    assert!(!scene.record("clwork storm 10").stderr.contains('\x1b'));
    assert!(!table(&scene).contains('\x1b'));
    for (no_color, coloured) in [("", true), ("1", false)] {
        let terminal = Terminal::open();
        let job = scene.kernelscope(&["report", TRACE]);
        let mut running =
            job.set(|report| report.stdout(terminal.stream()).env("NO_COLOR", no_color)).start();
        let screen = terminal.screen();
        running.finish().expect_status(0);
        assert!(screen.contains("tick") && screen.contains('\x1b') == coloured, "{screen:?}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scene = Scene::null();
    scene.record("clwork storm 10");
    for arguments in [&["report", TRACE][..], &["report", TRACE, "--format", "json"], &["devices"]]
    {
        let (_, unread) = io::pipe().unwrap();
        let outcome = scene.kernelscope(arguments).set(|command| command.stdout(unread)).run();
        assert!(
            outcome.stderr.is_empty() && [0, 128 + libc::SIGPIPE].contains(&outcome.status),
            "{outcome:?}"
        );
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let scene = Scene::null();
    scene.record("clwork storm 10");
    let full = std::fs::File::create("/dev/full").unwrap();
    scene
        .kernelscope(&["report", TRACE])
        .set(|command| command.stdout(full))
        .run()
        .expect_complaint(2, "space");
}
