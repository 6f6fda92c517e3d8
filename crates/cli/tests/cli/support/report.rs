//! The output of `report --format json`, checked against the rules that every report obeys.

use std::fmt;

use serde_json::Value;

pub(super) const OUTCOMES: [&str; 5] = ["timed", "untimed", "failed", "unfinished", "invalid"];
const STATISTICS: [&str; 7] =
    ["total_ns", "min_ns", "mean_ns", "p50_ns", "p95_ns", "p99_ns", "max_ns"];

#[track_caller]
pub(crate) fn number(object: &Value, key: &str) -> u64 {
    object[key].as_u64().unwrap_or_else(|| panic!("no whole number under {key:?} in {object}"))
}

#[track_caller]
pub(crate) fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_else(|| panic!("no text under {key:?} in {object}"))
}

pub(crate) struct Report {
    pub(crate) json: Value,
}

impl Report {
    pub(crate) fn parse(output: &str) -> Self {
        let report = Self {
            json: serde_json::from_str(output).unwrap_or_else(|error| panic!("{error}: {output}")),
        };
        assert_eq!(report.json["format_version"], 1);
        report.list("operations").iter().for_each(check_row);
        assert_eq!(
            report.dropped() > 0,
            report.warns("dropped"),
            "a loss and its warning go together: {report}"
        );
        report
    }

    #[track_caller]
    pub(crate) fn list(&self, key: &str) -> &[Value] {
        self.json[key]
            .as_array()
            .unwrap_or_else(|| panic!("no list under {key:?} in {}", self.json))
    }

    pub(crate) fn complete(&self) -> bool {
        self.json["complete"].as_bool().unwrap()
    }

    pub(crate) fn dropped(&self) -> u64 {
        number(&self.json, "dropped")
    }

    pub(crate) fn warnings(&self) -> Vec<&str> {
        self.list("warnings").iter().map(|warning| text(warning, "id")).collect()
    }

    pub(crate) fn warns(&self, id: &str) -> bool {
        self.warnings().contains(&id)
    }

    pub(crate) fn of_kind(&self, kind: &str) -> Vec<&Value> {
        self.list("operations").iter().filter(|row| row["kind"] == kind).collect()
    }

    pub(crate) fn rows(&self, kind: &str, name: &str) -> Vec<&Value> {
        self.of_kind(kind).into_iter().filter(|row| row["name"] == name).collect()
    }

    #[track_caller]
    pub(crate) fn row(&self, kind: &str, name: &str) -> &Value {
        let rows = self.rows(kind, name);
        assert_eq!(rows.len(), 1, "rows for {kind} {name:?} in {self}");
        rows[0]
    }

    /// The counts in a kernel's rows, sorted.
    pub(crate) fn counts(&self, kernel: &str) -> Vec<u64> {
        let mut counts: Vec<_> =
            self.rows("kernel", kernel).iter().map(|row| number(row, "count")).collect();
        counts.sort_unstable();
        counts
    }

    /// Expects `count` launches of `kernel`, each with a duration.
    #[track_caller]
    pub(crate) fn expect_timed(&self, kernel: &str, count: u64) {
        let row = self.row("kernel", kernel);
        assert_eq!(
            (number(row, "count"), number(row, "timed")),
            (count, count),
            "count and timed in {self}"
        );
    }
}

fn check_row(row: &Value) {
    assert_eq!(
        number(row, "count"),
        OUTCOMES.iter().map(|key| number(row, key)).sum::<u64>(),
        "{row}"
    );
    if number(row, "timed") == 0 {
        let absent = STATISTICS.iter().all(|key| row.get(key) == Some(&Value::Null));
        assert!(absent, "statistics without a measurement: {row}");
        return;
    }
    let [total, min, mean, p50, p95, p99, max] = STATISTICS.map(|key| row[key].as_f64().unwrap());
    assert!([min, p50, p95, p99, max, total].is_sorted(), "{row}");
    let estimated = row["estimated"] == true;
    // A batch of copies has one duration.
    let timed = (number(row, "timed") - number(row, "batched") + number(row, "batches")) as f64;
    // An estimate covers the skipped launches too, but not those past a size limit or that never ran.
    let covered = timed + if estimated { number(row, "untimed") as f64 } else { 0.0 };
    assert!((total / covered - 0.1..=total / timed + 0.1).contains(&mean), "{row}");
    match [&row["total_low_ns"], &row["total_high_ns"]].map(Value::as_f64) {
        [Some(low), Some(high)] => assert!(estimated && [low, total, high].is_sorted(), "{row}"),
        interval => assert!(!estimated && interval == [None, None], "{row}"),
    }
}

/// The parts that explain a failure.
impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "\ncomplete {}, dropped {}", self.complete(), self.dropped())?;
        for row in self.list("operations") {
            write!(out, "\n{} {}:", row["kind"], row["name"])?;
            for key in OUTCOMES
                .iter()
                .chain(&["bytes"])
                .filter(|key| row[key].as_u64().is_some_and(|n| n > 0))
            {
                write!(out, " {key} {}", row[key])?;
            }
        }
        self.list("errors")
            .iter()
            .chain(self.list("warnings"))
            .try_for_each(|entry| write!(out, "\n{entry}"))
    }
}
