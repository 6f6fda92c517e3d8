//! The ranks of a job (`collectives.c`): who is late and where, and who never came to a collective.

use std::ffi::OsString;

use kernelscope_testkit::{nvtx_program, script};
use serde_json::{Value, json};

use crate::export::readers::ask;
use crate::support::{Report, Scene, TRACE, argv, binary, number, text, unix, wait_until};

cases! {
    one_trace on pocl => a_late_rank_is_named_with_its_line("RANK", false);
    a_trace_each on pocl => a_late_rank_is_named_with_its_line("RANK", true);
    without_a_launcher on pocl => a_late_rank_is_named_with_its_line("MEMBER", false);
    healthy on pocl => a_healthy_job_has_no_straggler();
    skipping on pocl => a_skipped_collective_is_diagnosed_live_and_after_a_kill();
    groups on pocl => a_kernel_has_the_details_of_its_own_calls();
    pytorch on gpu => pytorch_jobs_over_nccl();
}

/// A shell that starts the ranks, the last first, and waits for them.
fn job(variable: &str, ranks: u32, rank: &[OsString]) -> Vec<OsString> {
    let start = format!(
        "for it in $(seq {} -1 0); do env {variable}=$it LOCAL_RANK=$it \"$@\" & done; wait",
        ranks - 1
    );
    [&argv(&["sh", "-c", &start, "sh"]), rank].concat()
}

fn rank(scenario: &str, ranks: u32) -> Vec<OsString> {
    vec![nvtx_program("collectives").into(), scenario.into(), ranks.to_string().into()]
}

fn straggler(report: &Report) -> Option<&Value> {
    report.list("findings").iter().find(|it| it["id"] == "straggler")
}

fn a_late_rank_is_named_with_its_line(scene: &Scene, variable: &str, is_apart: bool) {
    let mut traces = vec![TRACE];
    if is_apart {
        let each = [vec![binary().into()], argv(&["run", "-o", "job-%r.kscope"]), rank("late", 3)]
            .concat();
        scene.bare(&job(variable, 3, &each)).run().expect_status(0);
        traces = vec!["job-2.kscope", "job-0.kscope", "job-1.kscope"];
    } else {
        let summary =
            scene.profiled(&job(variable, 3, &rank("late", 3))).run().expect_status(0).stderr;
        let summary = summary.rsplit_once("Program").unwrap().1;
        assert!(
            summary.contains("Finding  Rank 1 is late for ") && summary.lines().count() <= 40,
            "{summary}"
        );
    }
    let report = scene.report_on(&[&traces[..], &["--by", "rank"]].concat());
    let found = &report.list("findings")[0];
    assert_eq!(
        json!([found["id"], found["rank"], found["site"]["function"]]),
        json!(["straggler", 1, "dawdle"]),
        "{report}"
    );
    assert!(text(found, "message").contains("on sleeping, at collectives.c:"), "{found}");
    assert!((50_000_000..75_000_000).contains(&number(found, "saving_per_step_ns")), "{found}");
    let ranks = Vec::from_iter(
        report.list("ranks").iter().map(|it| json!([it["rank"], it["rank_inferred"]])),
    );
    assert_eq!(json!(ranks), json!([[0, false], [1, false], [2, false]]));
    let all = &report.list("collectives")[0];
    let facts =
        ["operation", "communicator", "ranks", "launches", "matched", "bytes"].map(|key| &all[key]);
    assert_eq!(json!(facts), json!(["all_reduce", "fedcba9876543210", 3, 60, 60, 240_000_000]));
    assert_eq!(number(all, "wait_ns") + number(all, "transfer_ns"), number(all, "total_ns"));
    let kernels =
        report.of_kind("kernel").into_iter().map(|it| (number(it, "rank"), number(it, "count")));
    assert_eq!(std::collections::BTreeMap::from_iter(kernels), [(0, 40), (1, 40), (2, 40)].into());

    if is_apart {
        for trace in traces {
            scene
                .kernelscope(&["export", trace, "-o", &trace.replace("kscope", "parquet")])
                .run()
                .expect_status(0);
        }
        let query = include_str!("../../../../docs/ranks.md")
            .split("```sql\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let query = format!("create view events as from 'job-*.parquet'; {query}");
        let rows = ask(scene, include_str!("parquet/query.py"), &[&query]).remove(0);
        let late_ms = number(&report.list("ranks")[1], "late_ns") as f64 / 1e6;
        assert!(
            rows[0]["rank"] == 1
                && (rows[0]["late_ms"].as_f64().unwrap() / late_ms - 1.0).abs() < 0.2,
            "{rows:?}"
        );
    }
}

fn a_healthy_job_has_no_straggler(scene: &Scene) {
    scene.profiled(&job("RANK", 2, &rank("healthy", 2))).run().expect_status(0);
    let report = scene.report();
    assert!(straggler(&report).is_none_or(crate::findings::is_of_other_tests), "{report}");
    assert_eq!((report.list("ranks").len(), report.list("diagnoses").len()), (2, 0));
}

fn missing_rank(report: &Report) -> Option<Value> {
    let stall =
        &report.list("diagnoses").first().filter(|it| it["cause"] == "missing_rank")?["collective"];
    let missing = &stall["missing"][0];
    Some(json!([
        stall["operation"],
        stall["waiting_ranks"],
        missing["rank"],
        missing["site"]["function"]
    ]))
}

fn a_skipped_collective_is_diagnosed_live_and_after_a_kill(scene: &Scene) {
    let mut running = scene.profiled(&job("RANK", 3, &rank("skipping", 3))).start();
    let expected = Some(json!(["all_reduce", [0, 2], 1, "dawdle"]));
    wait_until("the ranks start", || scene.path("meeting").exists());
    wait_until("the hang shows", || missing_rank(&scene.report()) == expected);
    // A killed recording knows the time only from its last check of the kernels.
    std::thread::sleep(std::time::Duration::from_millis(1500));
    unix::signal(-running.id(), libc::SIGKILL);
    running.wait();
    let report = scene.report();
    assert_eq!(missing_rank(&report), expected, "{report}");
    let message = text(&report.list("diagnoses")[0], "message");
    let parts = [
        "Ranks 0 and 2 have waited",
        "collective 20 of",
        "in all_reduce",
        "Rank 1 never arrived, and was last seen sleeping at",
    ];
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn a_kernel_has_the_details_of_its_own_calls(scene: &Scene) {
    scene.profiled(&job("RANK", 1, &rank("groups", 1))).run().expect_status(0);
    let export = scene.kernelscope(&["export", TRACE, "--format", "json", "-o", "-"]).run().json();
    let kernels = export["events"].as_array().unwrap().iter().filter(|it| it["kind"] == "kernel");
    let found = Vec::from_iter(
        kernels.map(|it| json!([it["collective"], it["sequence"], it["message_bytes"]])),
    );
    let plain = json!([null, null, null]);
    let expected = json!([
        plain,
        ["all_gather", 1, 120],
        plain,
        ["other", 3, null],
        plain,
        plain,
        plain,
        ["all_reduce", 7, 4_000_000],
        ["all_reduce", 2, 8]
    ]);
    assert_eq!(json!(found), expected);
    let sizes =
        export["events"].as_array().unwrap().iter().filter(|it| it["collective"] == "all_reduce");
    assert_eq!(
        json!(Vec::from_iter(sizes.map(|it| &it["communicator_ranks"]))),
        json!([1, null]),
        "a split gives its parent's size"
    );
}

fn pytorch_jobs_over_nccl(scene: &Scene) {
    let source = std::fs::read_to_string(script("ranks")).unwrap();
    let line = source.lines().position(|it| it.ends_with("  # late")).unwrap() + 1;
    for ranks in [2, 4] {
        let start = |scenario: &str| {
            let launcher =
                argv(&["torchrun", "--standalone", "--nproc-per-node", &ranks.to_string()]);
            scene.profiled(&[launcher, vec![script("ranks").into(), scenario.into()]].concat())
        };
        println!("{}", start("late").run().expect_status(0).stderr);
        let report = scene.report();
        let (found, all) = (&report.list("findings")[0], &report.list("collectives")[0]);
        assert_eq!(
            json!([found["id"], found["rank"], found["site"]["line"]]),
            json!(["straggler", 1, line])
        );
        assert!(
            all["ranks"] == ranks
                && all["matched"] == all["launches"]
                && all["bus_gb_per_s"].is_f64(),
            "{all}"
        );

        println!("{}", start("healthy").run().expect_status(0).stderr);
        assert_eq!(scene.report().json["findings"], json!([]));

        println!("{}", start("skipping").run().stderr);
        let waiting = Vec::from_iter((0..ranks).filter(|&it| it != 1));
        assert_eq!(missing_rank(&scene.report()), Some(json!(["all_reduce", waiting, 1, "skip"])));
    }
}
