//! What the tests of exports that an outside program reads have in common.

use std::collections::BTreeMap;

use kernelscope_testkit::python;
use serde_json::{Value, json};

use crate::support::{Report, Scene, argv, number, text, workload};

pub(crate) const HOSTILE_NAMES: [&str; 7] = [
    "</script><img src=x onerror=alert(1)>",
    "quote\"comma,and\\backslash",
    "line\nbreak\r\t",
    "\x1b[2J\u{202e}",
    "核函数🚀",
    "=1+1",
    "'); drop table slice; --",
];

/// Exports to a file in the scene. `arguments` are the traces and the window.
pub(crate) fn export_to(scene: &Scene, file: &str, format: &str, arguments: &[&str]) {
    let words = [&["export", "--format", format, "-o", file], arguments].concat();
    scene.kernelscope(&words).run().expect_status(0);
}

/// Records `line` in the trace `rankN`, as that rank of a job.
pub(crate) fn record_rank(scene: &Scene, rank: u32, line: &str) {
    let job = scene.profiled_with(&["-o", "rank%r"], &workload(line));
    job.set(|it| it.env("PMI_RANK", rank.to_string())).run().expect_status(0);
}

/// The rows of each query, from a script that takes `arguments` and then the queries.
pub(crate) fn ask(scene: &Scene, script: &str, arguments: &[&str]) -> Vec<Vec<Value>> {
    let words = [vec![python().into()], argv(&["-c", script]), argv(arguments)].concat();
    serde_json::from_value(scene.bare(&words).run().expect_status(0).json()).unwrap()
}

/// Expects `rows` to add up to each of the report's operations, and to its errors.
///
/// Each has a `kind`, `name`, `device`, `outcome` and `count`, and can have a `duration_ns` and `bytes`.
pub(crate) fn expect_sums(rows: &[Value], report: &Report) {
    let (refused, accepted): (Vec<_>, Vec<_>) =
        rows.iter().partition(|it| it["outcome"] == "refused");
    let mut sums = BTreeMap::<_, u64>::new();
    let row_of = |it: &Value| json!([it["kind"], it["name"], it["device"]]).to_string();
    for row in accepted {
        let mut add = |key: &str, by| *sums.entry((row_of(row), key.to_owned())).or_default() += by;
        add(text(row, "outcome"), number(row, "count"));
        add("total_ns", row["duration_ns"].as_u64().unwrap_or(0));
        add("bytes", row["bytes"].as_u64().unwrap_or(0));
    }
    for row in report.list("operations") {
        for key in ["timed", "untimed", "failed", "unfinished", "invalid", "bytes", "total_ns"] {
            let sum = sums.remove(&(row_of(row), key.into())).unwrap_or(0);
            if key != "total_ns" || row["estimated"] == false {
                assert_eq!(sum, row[key].as_u64().unwrap_or(0), "{key} of {row}");
            }
        }
    }
    assert_eq!(sums, BTreeMap::new());
    assert_eq!(
        refused.iter().map(|it| number(it, "count")).sum::<u64>(),
        report.list("errors").iter().map(|it| number(it, "count")).sum::<u64>()
    );
}
