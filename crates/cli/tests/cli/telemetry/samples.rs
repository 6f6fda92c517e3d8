//! Starts a run that serves its metrics, reads them, and holds them against a report.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;

use crate::support::{Report, Running, Scene, TRACE, argv, number, text, wait_until};

const OUTCOMES: [&str; 5] = ["timed", "untimed", "failed", "unfinished", "invalid"];

/// The whole answer to some bytes, or none if nobody listens.
pub(super) fn exchange(address: &str, request: &str) -> Option<String> {
    let (mut stream, mut answer) = (TcpStream::connect(address).ok()?, String::new());
    stream.write_all(request.as_bytes()).ok()?;
    stream.read_to_string(&mut answer).ok().map(|_| answer)
}

/// The body of a page that is there.
pub(super) fn get(address: &str, path: &str) -> Option<String> {
    let answer = exchange(address, &format!("GET {path} HTTP/1.0\r\n\r\n"))?;
    let (head, body) = answer.split_once("\r\n\r\n")?;
    head.contains(" 200 ").then(|| body.into())
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sample {
    /// The metric's name is under `__name__`.
    pub(super) labels: BTreeMap<String, String>,
    pub(super) value: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Samples(pub(super) Vec<Sample>);

impl Samples {
    /// Reads the text format, whose strings are like JSON's where they have no control character.
    pub(super) fn parse(page: &str) -> Self {
        let sample = |line: &str| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
            let mut labels = BTreeMap::from([("__name__".to_owned(), name.to_owned())]);
            while let Some((key, quoted)) = rest.split_once('=') {
                let mut strings = serde_json::Deserializer::from_str(quoted).into_iter();
                labels.insert(key.into(), strings.next().unwrap().unwrap());
                rest = &quoted[strings.byte_offset() + 1..];
            }
            Sample { labels, value: value.parse().unwrap() }
        };
        Self(page.lines().filter(|line| !line.starts_with('#')).map(sample).collect())
    }

    /// Reads a list in the form of Prometheus's API.
    pub(super) fn from_json(list: &Value) -> Self {
        let sample = |it: &Value| Sample {
            labels: serde_json::from_value(it["metric"].clone()).unwrap(),
            value: it["value"][1].as_str().unwrap().parse().unwrap(),
        };
        Self(list.as_array().unwrap().iter().map(sample).collect())
    }

    pub(super) fn of(&self, metric: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let name = format!("kernelscope_{metric}");
        let wanted = [labels, &[("__name__", &name)]].concat();
        let fits = |it: &&Sample| {
            wanted.iter().all(|(key, value)| it.labels.get(*key).is_some_and(|it| it == value))
        };
        self.0.iter().filter(fits).collect()
    }

    pub(super) fn sum(&self, metric: &str, labels: &[(&str, &str)]) -> Option<f64> {
        self.of(metric, labels).iter().map(|it| it.value).reduce(|a, b| a + b)
    }

    pub(super) fn kernels(&self) -> u64 {
        self.sum("operations_total", &[("kind", "kernel")]).unwrap_or(0.0) as u64
    }

    /// All that the driver accepted.
    pub(super) fn count(&self) -> u64 {
        self.sum("operations_total", &[]).unwrap_or(0.0) as u64
    }

    #[track_caller]
    pub(super) fn expect_like(&self, report: &Report) {
        let rows = report.list("operations");
        assert!(!rows.is_empty() && self.count() == count_in(report), "{self:#?}\n{report}");
        // Long names are shortened, and so are checked only in the sum of their kind.
        for row in rows {
            let (kind, name) = (text(row, "kind"), text(row, "name"));
            let is_long = name.chars().count() > 120;
            let labels = [("kind", kind), ("name", name)];
            let labels = &labels[..if is_long { 1 } else { 2 }];
            let alike =
                rows.iter().filter(|it| labels.iter().all(|(key, value)| it[key] == *value));
            let sum =
                |key: &str| alike.clone().filter_map(|it| it[key].as_f64()).reduce(|a, b| a + b);
            for outcome in OUTCOMES {
                let found =
                    self.sum("operations_total", &[labels, &[("outcome", outcome)]].concat());
                assert_eq!(found, sum(outcome), "{outcome} of {row}");
            }
            assert_eq!(self.sum("operation_bytes_total", labels), sum("bytes"), "{row}");
            if row["estimated"] == false {
                let timed = self.sum("operation_duration_seconds_count", labels);
                assert_eq!(timed.unwrap_or(0.0), sum("timed").unwrap(), "{row}");
                let seconds = self.sum("operation_duration_seconds_sum", labels);
                assert_eq!(seconds.map(|it| (it * 1e9).round()), sum("total_ns"), "{row}");
            }
        }
        let refused: u64 = report.list("errors").iter().map(|it| number(it, "count")).sum();
        let failed: u64 = rows.iter().map(|it| number(it, "failed")).sum();
        assert_eq!(self.sum("refused_calls_total", &[]), Some(refused as f64));
        let errors = ["refused", "failed"].map(|it| self.sum("errors_total", &[("error", it)]));
        assert_eq!(errors, [refused, failed].map(|count| Some(count as f64)));
        assert_eq!(self.sum("dropped_events_total", &[]), Some(report.dropped() as f64));
    }
}

pub(super) fn count_in(report: &Report) -> u64 {
    report.list("operations").iter().map(|row| number(row, "count")).sum()
}

/// A run that serves its metrics.
pub(super) struct Served {
    pub(super) running: Running,
    pub(super) address: String,
}

impl Served {
    pub(super) fn start(scene: &Scene, options: &[&str], program: &[OsString]) -> Self {
        let running =
            scene.profiled_with(&[options, &["--prometheus", "0"]].concat(), program).start();
        wait_until("it says where it serves", || running.stderr().contains("/metrics\n"));
        let said = running.stderr();
        let address = said.split("//").nth(1).and_then(|it| it.split('/').next()).unwrap().into();
        Self { running, address }
    }

    /// Runs `program` to its end in a shell that then waits, and gives the report of it.
    pub(super) fn after(scene: &Scene, options: &[&str], program: &[OsString]) -> (Self, Report) {
        let script = argv(&["sh", "-c", r#""$@"; echo ended; read -r _; true"#, "sh"]);
        let options = [&["-o", TRACE], options].concat();
        let this = Self::start(scene, &options, &[&script, program].concat());
        wait_until("the program has ended", || this.running.stdout().ends_with("ended\n"));
        (this, scene.report())
    }

    pub(super) fn page(&self) -> String {
        get(&self.address, "/metrics").unwrap()
    }

    pub(super) fn scrape_when(&self, is_ready: impl Fn(&Samples) -> bool) -> Samples {
        let mut samples = Samples::default();
        wait_until("the metrics have caught up", || {
            samples = Samples::parse(&self.page());
            is_ready(&samples)
        });
        samples
    }
}

pub(crate) fn expect_served_like_the_report(scene: &Scene, program: &[OsString]) {
    let (served, report) = Served::after(scene, &[], program);
    served.scrape_when(|it| it.count() >= count_in(&report)).expect_like(&report);
}
