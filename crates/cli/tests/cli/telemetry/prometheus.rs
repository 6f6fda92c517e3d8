//! Prometheus's own server and linter.

use std::fs::{self, File};

use serde_json::Value;

use super::Served;
use super::samples::{Samples, count_in, get};
use crate::support::{Running, Scene, argv, number, wait_until, workload};

pub(super) struct Prometheus {
    _running: Running,
    address: String,
}

impl Prometheus {
    pub(super) fn scraping(scene: &Scene, targets: &[&str]) -> Self {
        let settings = serde_json::json!({
            "global": {"scrape_interval": "1s"},
            "scrape_configs": [{"job_name": "gpu", "static_configs": [{"targets": targets}]}],
        });
        fs::write(scene.path("prometheus.yml"), settings.to_string()).unwrap();
        let running = scene.bare(&argv(&["prometheus", "--web.listen-address=127.0.0.1:0"]));
        let flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"];
        let running = running.set(|command| command.args(flags)).start();
        let address = || {
            let log = running.stderr();
            let line = log.lines().find(|line| line.contains("Listening on"))?;
            Some(line.split("address=").nth(1)?.split(' ').next()?.to_owned())
        };
        wait_until("Prometheus listens", || address().is_some());
        Self { address: address().unwrap(), _running: running }
    }

    pub(super) fn query(&self, promql: &str) -> Samples {
        let escaped: String = promql.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = get(&self.address, &format!("/api/v1/query?query={escaped}"));
        let answer = answer.map(|it| serde_json::from_str::<Value>(&it).unwrap());
        answer.map(|it| Samples::from_json(&it["data"]["result"])).unwrap_or_default()
    }

    pub(super) fn number(&self, promql: &str) -> Option<f64> {
        self.query(promql).0.first().map(|it| it.value)
    }
}

fn expect_promtool_to_pass(scene: &Scene, page: &str) {
    fs::write(scene.path("page"), page).unwrap();
    let page = File::open(scene.path("page")).unwrap();
    let linter = scene.bare(&argv(&["promtool", "check", "metrics"]));
    assert_eq!(linter.set(|command| command.stdin(page)).run().expect_status(0).stderr, "");
}

cases! {
    a_scraped_run on pocl, gpu => promql_gives_the_reports_totals();
}

fn promql_gives_the_reports_totals(scene: &Scene) {
    let names = ["quote\"and\\backslash", "line\nforged 1", "\x1b[2J核函数", "a=\"b\",c} 1"];
    let script = r#""$0" pipeline 3; "$0" observe"#;
    let program = [argv(&["sh", "-c", script]), workload("clwork")].concat();
    let (served, report) = Served::after(scene, &[], &program);
    let hostile = Scene::null();
    let (other, named) = Served::after(&hostile, &[], &[workload("names"), argv(&names)].concat());
    let prometheus = Prometheus::scraping(scene, &[&served.address, &other.address]);
    let all = (count_in(&report) + count_in(&named)) as f64;
    wait_until("both are scraped", || {
        prometheus.number("sum(kernelscope_operations_total)") >= Some(all)
    });
    for (served, report) in [(&served, &report), (&other, &named)] {
        prometheus.query(&format!(r#"{{instance="{}"}}"#, served.address)).expect_like(report);
        expect_promtool_to_pass(scene, &served.page());
    }
    let median =
        r#"histogram_quantile(0.5, kernelscope_operation_duration_seconds_bucket{name="scale"})"#;
    let row = report.row("kernel", "scale");
    let median_ns = 1e9 * prometheus.number(median).unwrap();
    let [least, most] = ["min_ns", "max_ns"].map(|key| number(row, key) as f64);
    assert!((least / 2.5..most * 2.5).contains(&median_ns), "{median_ns}: {row}");

    let page = include_str!("../../../../../docs/fleets.md");
    let queries =
        page.split("```promql\n").skip(1).flat_map(|it| it.split("```").next().unwrap().lines());
    let queries: Vec<_> = queries.filter(|it| !it.is_empty() && !it.starts_with('#')).collect();
    assert!(queries.len() > 2);
    for query in queries {
        wait_until(query, || !prometheus.query(query).0.is_empty());
    }
}
