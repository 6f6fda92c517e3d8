//! Each finding comes for a program with its habit (`habits.c`), and not for the mended one.

use serde_json::Value;

use crate::support::{Report, Scene, TRACE, number, text, workload};

const MS: u64 = 1_000_000;

fn finding<'a>(report: &'a Report, id: &str) -> Option<&'a Value> {
    report.list("findings").iter().find(|finding| finding["id"] == id)
}

fn ids(report: &Report) -> Vec<&str> {
    report.list("findings").iter().map(|finding| text(finding, "id")).collect()
}

/// Other tests compete for the processors, which is a finding too.
pub(crate) fn is_of_other_tests(finding: &Value) -> bool {
    text(finding, "message").contains("has no processor")
}

fn own_ids(report: &Report) -> Vec<&str> {
    let own = report.list("findings").iter().filter(|it| !is_of_other_tests(it));
    own.map(|finding| text(finding, "id")).collect()
}

/// The null driver, on which a step of `work` takes 1 µs.
fn null(settings: &[(&'static str, u64)]) -> Scene {
    let scene = Scene::null().with("NULLCL_STEP_NS", "1000");
    settings.iter().fold(scene, |scene, (name, ns)| scene.with(name, ns.to_string()))
}

fn profile(scene: &Scene, options: &[&str], line: &str) -> Report {
    let job = scene.profiled_with(&[&["-o", TRACE], options].concat(), &workload(line));
    job.run().expect_status(0);
    scene.report()
}

/// Expects the finding, with these words, only until the scenario is mended. Gives its saving.
#[track_caller]
fn is_found_until_mended(scene: &Scene, scenario: &str, id: &str, words: &[&str]) -> Option<u64> {
    let mended = profile(scene, &[], &format!("habits {scenario} mended"));
    assert_eq!(finding(&mended, id), None, "{mended}");
    let report = profile(scene, &[], &format!("habits {scenario}"));
    let found = finding(&report, id).unwrap_or_else(|| panic!("no {id} in {}", report.json));
    assert!(words.iter().all(|word| text(found, "message").contains(word)), "{found}");
    let saving_ns = found["saving_at_most_ns"].as_u64();
    assert!(saving_ns <= Some(number(&report.json, "wall_ns")), "{found}");
    saving_ns
}

/// The launches that a finding counts, which must be `all`. But a call that loses its processor is long enough to be
/// recorded, and then parts the launches around it.
#[track_caller]
fn launches_of(scene: &Scene, id: &str, all: u64) -> u64 {
    let report = scene.report();
    let long_calls: u64 =
        report.rows("other", "clSetKernelArg").iter().map(|it| number(it, "count")).sum();
    let (before, _) =
        text(finding(&report, id).unwrap(), "message").split_once(" launches of").unwrap();
    let launches = before.rsplit(' ').next().unwrap().replace(',', "").parse().unwrap();
    assert!((all - long_calls..=all).contains(&launches), "{launches}: {report}");
    launches
}

#[test]
fn tiny_kernels() {
    let scene = null(&[("NULLCL_LAUNCH_NS", 5500), ("NULLCL_EVENT_NS", 8500)]);
    let words = ["launches of work", "profiler's"];
    let saving_ns = is_found_until_mended(&scene, "tiny-kernels", "launch_bound", &words);
    let launches = launches_of(&scene, "launch_bound", 19_999);
    assert!(saving_ns >= Some(launches * 5500), "{saving_ns:?}");
}

#[test]
fn tiny_kernels_under_a_budget() {
    let scene = null(&[("NULLCL_LAUNCH_NS", 20_000), ("NULLCL_EVENT_NS", 8500)]);
    let report = profile(&scene, &["--max-overhead", "5"], "habits tiny-kernels");
    assert_eq!(report.row("kernel", "work")["estimated"], true, "{report}");
    assert_eq!(own_ids(&report), ["launch_bound"], "{}", report.json);
    assert_eq!(report.json["wall_time"], Value::Null);
}

#[test]
fn the_cost_of_the_profilers_events_is_not_the_programs() {
    let scene = null(&[("NULLCL_KERNEL_NS", 10_000), ("NULLCL_EVENT_NS", 30_000)]);
    for (options, line) in [
        (&[][..], "habits tiny-kernels"),
        (&["--max-overhead", "5"], "habits tiny-kernels"),
        (&[], "habits waits"),
        (&[], "habits piecemeal"),
    ] {
        let report = profile(&scene, options, line);
        assert_eq!(own_ids(&report), [""; 0], "{line}: {}", report.json["findings"]);
    }
}

#[test]
fn transfers_that_outweigh_kernels() {
    let words = ["Transfers took 105 ms and kernels 10.0 ms", "clEnqueueWriteBuffer", "16.0 GB/s"];
    let saving_ns = is_found_until_mended(&null(&[]), "round-trips", "transfer_bound", &words);
    assert_eq!(saving_ns, Some(100 << 20));
}

#[test]
fn many_small_transfers() {
    let scene = null(&[("NULLCL_COPY_NS", 40_000)]);
    let words = ["4,000 transfers by clEnqueueWriteBuffer moved 64 B"];
    assert!(
        is_found_until_mended(&scene, "piecemeal", "small_transfers", &words) >= Some(160 * MS)
    );
}

#[test]
fn a_wait_after_every_launch() {
    let scene = null(&[("NULLCL_WAIT_NS", 600_000)]);
    let saving_ns =
        is_found_until_mended(&scene, "waits", "wait_per_launch", &["launches of work"]);
    // The saving leaves out the profiler's own cost, which is allowed a twentieth.
    assert!(
        saving_ns >= Some(launches_of(&scene, "wait_per_launch", 299) * 570_000),
        "{saving_ns:?}"
    );
}

#[test]
fn host_work_on_a_mapped_buffer() {
    let (scene, words) = (Scene::pocl(), ["8 times", "clEnqueueMapBuffer"]);
    assert!(is_found_until_mended(&scene, "mapped", "mapped_host_work", &words) >= Some(790 * MS));
    let time = &scene.report().json["wall_time"];
    assert!(number(time, "host_ns") - number(time, "before_first_call_ns") >= 800 * MS, "{time}");
}

#[test]
fn copies_that_never_overlap_kernels() {
    let scene = null(&[("NULLCL_COPY_NS", 19 * MS)]);
    let words = ["clEnqueueWriteBuffer (160 ms)", "kernels (320 ms)", "8 times"];
    let saving_ns = is_found_until_mended(&scene, "turns", "no_overlap", &words);
    assert_eq!(saving_ns, Some(8 * (19 * MS + (1 << 20))));
}

#[test]
fn the_same_source_compiled_again() {
    // The set-up's build has no options, and so is not the same.
    let (scene, words) =
        (null(&[("NULLCL_BUILD_NS", 30 * MS)]), ["clBuildProgram", "5 builds of 1 source"]);
    assert!(
        is_found_until_mended(&scene, "rebuilds", "repeated_compilation", &words) >= Some(150 * MS)
    );
}

#[test]
fn deferred_compilation() {
    let (scene, words) = (null(&[("NULLCL_COMPILE_NS", 20 * MS)]), ["6 first launches of work"]);
    assert!(
        is_found_until_mended(&scene, "sweep", "deferred_compilation", &words) >= Some(119 * MS)
    );
}

#[test]
fn pocl_compiles_in_first_launches() {
    let report = profile(&Scene::pocl().with("POCL_KERNEL_CACHE", "0"), &[], "habits sweep");
    let (row, time) = (report.row("kernel", "work"), &report.json["wall_time"]);
    let (first, deferred_ns) = (&row["first_launches"], number(time, "deferred_compilation_ns"));
    assert_eq!(number(first, "count"), 6, "{row}");
    let starting_ns = number(first, "call_ns") + number(first, "latency_ns");
    assert!((starting_ns / 2..=starting_ns + 6 * MS).contains(&deferred_ns), "{row} {time}");
    assert!(row["latency_mean_ns"].as_f64().unwrap() < deferred_ns as f64 / 6.0, "{row}");
    let built_ns = number(report.row("compile", "clBuildProgram"), "total_ns");
    assert_eq!(number(time, "compilation_ns"), built_ns + deferred_ns);
    assert_eq!(finding(&report, "deferred_compilation").unwrap()["saving_at_most_ns"], deferred_ns);
}

#[test]
fn allocation_churn() {
    // The null driver runs a kernel within its launch, so the kernel's length is also the error of the aligned clock.
    let scene = null(&[("NULLCL_ALLOCATE_NS", MS), ("NULLCL_STEP_NS", 10)]);
    let words = ["99 allocations by clCreateBuffer"];
    assert!(is_found_until_mended(&scene, "churn", "allocation_churn", &words) >= Some(98 * MS));
    assert_eq!(finding(&scene.report(), "memory_leak"), None);
}

#[test]
fn a_leak() {
    let words = ["clCreateBuffer", "99 times", "104 MB"];
    assert_eq!(is_found_until_mended(&null(&[]), "leak", "memory_leak", &words), None);
}

#[test]
fn what_is_released_after_the_window_is_no_leak() {
    for (line, leaks) in [("habits hoard", false), ("habits leak", true)] {
        let scene = null(&[]);
        scene.record(line);
        let report = scene.report_on(&[TRACE, "--from", "work#10", "--to", "work#90"]);
        assert_eq!(ids(&report).contains(&"memory_leak"), leaks, "{line}");
    }
}

#[test]
fn outliers() {
    let words = ["4 of 200 same-size launches of work", "40.0 ms"];
    let saving_ns = is_found_until_mended(&null(&[]), "spikes", "outliers", &words).unwrap();
    assert!(saving_ns.abs_diff(4 * 39_800_000) < MS, "{saving_ns}");
}

#[test]
fn slowing_over_the_run() {
    let saving_ns =
        is_found_until_mended(&null(&[]), "growth", "slowing", &["work slowed down over 200"]);
    assert_eq!(saving_ns, Some(104 * 990_000));
}

#[test]
fn findings_are_about_the_window() {
    let scene = null(&[]);
    scene.record("habits spikes");
    let message = |window: &[&str]| {
        let report = scene.report_on(&[&[TRACE], window].concat());
        finding(&report, "outliers").map(|it| text(it, "message").to_owned())
    };
    assert!(message(&["--from", "work#101"]).unwrap().starts_with("2 of 100 "));
    assert_eq!(message(&["--from", "work#30", "--to", "work#70"]), None);
}

#[test]
fn nothing_is_found_from_times_that_are_wrong_or_missing() {
    for fault in ["scaled", "backwards", "unavailable"] {
        for line in ["habits round-trips", "habits spikes", "habits growth"] {
            let report = profile(&null(&[]).with("NULLCL_FAULT", fault), &[], line);
            assert_eq!(own_ids(&report), [""; 0], "{fault}, {line}: {}", report.json["findings"]);
        }
    }
}

#[test]
fn nothing_is_found_from_part_of_a_run() {
    let scene = null(&[("NULLCL_LAUNCH_NS", 5500)]);
    let report = profile(&scene, &["--max-size", "16000"], "habits tiny-kernels");
    assert!(report.warns("size_limit") && own_ids(&report).is_empty(), "{}", report.json);
    assert_eq!(report.json["wall_time"], Value::Null);
}

#[test]
fn healthy_programs_get_no_finding() {
    let scene = null(&[("NULLCL_KERNEL_NS", 200_000)]);
    for line in
        ["clwork storm 500", "clwork threads 50", "clwork patterns 65536 5", "habits churn mended"]
    {
        let report = profile(&scene, &[], line);
        assert_eq!(own_ids(&report), [""; 0], "{line}: {}", report.json["findings"]);
    }
}

#[test]
fn the_summary_ranks_findings_and_fits_a_screen() {
    let scene = null(&[
        ("NULLCL_BUILD_NS", 10 * MS),
        ("NULLCL_COPY_NS", 20_000),
        ("NULLCL_WAIT_NS", 40_000),
    ]);
    let summary = scene.record("smoothing 0").stderr;
    let report = scene.report();
    // The cost of launching counts a third in the ranking.
    let ranked = report.list("findings").iter().filter(|it| it["id"] != "launch_bound");
    let savings = Vec::from_iter(ranked.filter_map(|it| it["saving_per_step_ns"].as_u64()));
    assert!(savings.len() > 2 && savings.iter().rev().is_sorted(), "{}", report.json["findings"]);
    assert!(summary.lines().count() <= 40, "{summary}");
    assert!(summary.lines().all(|line| line.chars().count() <= 100), "{summary}");
    let shown = |text: &str| text.matches("\nFinding  ").count();
    assert!(shown(&summary) == 2 && summary.contains(ids(&report)[2]), "{summary}");
    let table = scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout;
    assert_eq!(shown(&table), ids(&report).len(), "{table}");
}

#[test]
fn many_kernels_leave_room_for_a_finding() {
    let summary = null(&[("NULLCL_LAUNCH_NS", 20_000)]).record("catalogue 50 200").stderr;
    assert!(summary.contains("and 49 others") && summary.lines().count() <= 36, "{summary}");
}

#[test]
fn a_name_in_a_finding_is_text_and_is_cut() {
    let name = format!("\x1b[2J{}", "k".repeat(500));
    let scene = null(&[("NULLCL_LAUNCH_NS", 200_000)]);
    let summary = scene.record(&format!("names{}", format!(" {name}").repeat(6))).stderr;
    let (_, finding) = summary.split_once("Finding").expect(&summary);
    assert!(finding.contains(r"\u{1b}[2Jkkk") && !summary.contains('\x1b'), "{summary}");
    let (finding, _) = finding.split_once("Fix").expect(&summary);
    assert!(finding.matches('k').count() < 100, "{summary}");
}

#[test]
fn each_fix_of_a_wasteful_program_removes_its_finding_and_keeps_the_result() {
    let costs =
        [("NULLCL_BUILD_NS", 20 * MS), ("NULLCL_COPY_NS", 10_000), ("NULLCL_WAIT_NS", 40_000)];
    let (scene, pocl) = (null(&costs), Scene::pocl());
    let steps = ["small_transfers", "repeated_compilation", "wait_per_launch"];
    let result =
        |fixes| pocl.bare(&workload(&format!("smoothing {fixes}"))).run().expect_status(0).stdout;
    for (fixes, id) in steps.into_iter().enumerate() {
        let [before, after] =
            [fixes, fixes + 1].map(|it| profile(&scene, &[], &format!("smoothing {it}")));
        assert!(
            finding(&before, id).is_some() && finding(&after, id).is_none(),
            "{id}: {}",
            before.json
        );
    }
    assert_eq!(result(0), result(3));
}
