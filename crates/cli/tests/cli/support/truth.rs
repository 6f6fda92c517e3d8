//! Holds a profiled run against a bare one, and its report against the workload's own account (`truth.h`).

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde_json::Value;

use super::report::OUTCOMES;
use super::{Report, Scene, TRACE, text, workload};

/// Kinds of which a workload notes every operation, so that any further row is an invention.
const FULLY_NOTED: [&str; 10] = [
    "kernel",
    "host_to_device",
    "device_to_host",
    "device_to_device",
    "host_to_host",
    "fill",
    "map",
    "unmap",
    "migrate",
    "other",
];

/// Calls that every workload makes, or that are recorded at times only.
const NEVER_NOTED: [&str; 4] =
    ["clCreateContext", "clCreateContextFromType", "clReleaseContext", "clFlush"];

/// Whether a row is of host calls that are recorded because they took long, as any can on a busy machine.
fn is_of_long_calls(row: &Value) -> bool {
    row["kind"] == "other" && row["on_device"] == false && row["min_ns"].as_u64() >= Some(100_000)
}

/// The lines that a workload's processes printed.
pub(crate) struct Truth(Vec<Value>);

impl Truth {
    pub(crate) fn parse(output: &str) -> Self {
        let parse =
            |line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"));
        Self(output.lines().map(parse).collect())
    }

    #[track_caller]
    pub(crate) fn saw(&self, what: &str) -> i64 {
        self.0
            .iter()
            .find_map(|line| line["saw"][what].as_i64())
            .unwrap_or_else(|| panic!("never saw {what}"))
    }

    #[track_caller]
    pub(crate) fn expect_in(&self, report: &Report) {
        let mut noted = BTreeMap::<_, Vec<&Value>>::new();
        for row in self.0.iter().filter_map(|line| line["operations"].as_array()).flatten() {
            noted.entry((text(row, "kind"), text(row, "name"))).or_default().push(row);
        }
        assert!(!noted.is_empty(), "the workload noted nothing");

        let sum = |rows: &[&Value], key: &str| {
            rows.iter().filter_map(|row| row[key].as_u64()).sum::<u64>()
        };
        for ((kind, name), rows) in &noted {
            let bytes = rows[0]["bytes"].is_u64().then_some("bytes");
            for key in OUTCOMES.into_iter().chain(bytes) {
                assert_eq!(
                    sum(&report.rows(kind, name), key),
                    sum(rows, key),
                    "{key} of {kind} {name:?} in {report}"
                );
            }
        }
        for row in FULLY_NOTED.iter().flat_map(|kind| report.of_kind(kind)) {
            assert!(
                noted.contains_key(&(text(row, "kind"), text(row, "name")))
                    || NEVER_NOTED.contains(&text(row, "name"))
                    || is_of_long_calls(row),
                "the program never did {row}"
            );
        }
    }
}

pub(crate) struct Checked {
    pub(crate) truth: Truth,
    pub(crate) report: Report,
}

/// Processes of one run print in any order.
fn sorted_lines(output: &str) -> Vec<&str> {
    let mut lines: Vec<_> = output.lines().collect();
    lines.sort_unstable();
    lines
}

/// Runs a workload that ends with `status` bare and profiled. It must not notice, and the report must be its truth.
#[track_caller]
pub(crate) fn check_ending(scene: &Scene, argv: &[OsString], status: i32) -> Checked {
    let bare = scene.bare(argv).run().expect_status(status);
    let profiled = scene.profiled(argv).run().expect_status(status);
    assert_eq!(
        sorted_lines(&profiled.stdout),
        sorted_lines(&bare.stdout),
        "profiled (left) and bare (right)"
    );
    assert!(profiled.stderr.starts_with(&bare.stderr), "{profiled:?}\n{bare:?}");
    assert_eq!(scene.files(), [TRACE]);

    let (truth, report) = (Truth::parse(&profiled.stdout), scene.report());
    truth.expect_in(&report);
    assert_eq!(report.complete(), status < 128, "{report}");
    assert_eq!(report.dropped(), 0, "{report}");
    for id in ["damaged", "cut_short", "in_progress", "invalid_timestamps"] {
        assert!(!report.warns(id), "{report}");
    }
    Checked { truth, report }
}

#[track_caller]
pub(crate) fn check(scene: &Scene, line: &str) -> Checked {
    check_ending(scene, &workload(line), 0)
}

/// [`check`], for a workload in which nothing goes wrong.
#[track_caller]
pub(crate) fn matches_truth(scene: &Scene, line: &str) -> Checked {
    let checked = check(scene, line);
    let report = &checked.report;
    assert!(report.list("errors").is_empty() && report.warnings().is_empty(), "{report}");
    checked
}
