//! `--otlp`, as OpenTelemetry's Python classes decode it.

use std::net::TcpListener;

use kernelscope_testkit::python;
use serde_json::Value;

use super::Served;
use super::samples::{Samples, count_in};
use crate::support::{Outcome, Running, Scene, TRACE, argv, wait_until, workload};

struct Collector {
    running: Running,
    host: String,
}

impl Collector {
    fn start(scene: &Scene, tls: &[&str]) -> Self {
        let script = argv(&[&["-c", include_str!("collector.py")], tls].concat());
        let running = scene.bare(&[vec![python().into()], script].concat());
        // The system's folder of libraries can have another Python's.
        let running = running.set(|command| command.env_remove("LD_LIBRARY_PATH")).start();
        running.await_lines(1);
        Self { host: format!("127.0.0.1:{}", running.stdout().trim()), running }
    }

    fn url(&self) -> String {
        format!("http://{}", self.host)
    }

    fn exports(&self) -> Vec<Value> {
        let printed = self.running.stdout();
        let whole = printed.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole.skip(1).map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn last(&self) -> Value {
        self.exports().pop().unwrap_or_else(|| panic!("no export: {}", self.running.stderr()))
    }
}

fn samples(export: &Value) -> Samples {
    Samples::from_json(&export["samples"])
}

fn send(scene: &Scene, url: &[&str]) -> Outcome {
    scene
        .profiled_with(&[&["-o", TRACE, "--otlp"], url].concat(), &workload("clwork storm 10"))
        .run()
}

cases! {
    a_run on pocl, gpu => ends_with_the_reports_totals();
}

fn ends_with_the_reports_totals(scene: &Scene) {
    let scene = scene.with("PMI_RANK", "3");
    let collector = Collector::start(&scene, &[]);
    let options = ["-o", TRACE, "--otlp", &collector.url()];
    scene.profiled_with(&options, &workload("enqueues buffers")).run().expect_status(0);
    let export = collector.last();
    samples(&export).expect_like(&scene.report());
    let (resource, units) = (&export["resource"], &export["units"]);
    assert_eq!([&export["path"], &resource["kernelscope.rank"]], ["/v1/metrics", "3"]);
    assert!(resource["service.name"].as_str().unwrap().starts_with("enqueues"), "{resource}");
    assert_eq!(units["kernelscope_operation_duration_seconds"], "s");
    assert_eq!(units["kernelscope_operation_bytes_total"], "By");
}

#[test]
fn every_point_and_bucket_is_the_one_that_prometheus_gets() {
    let scene = Scene::pocl().with("OTEL_METRIC_EXPORT_INTERVAL", "50");
    let collector = Collector::start(&scene, &[]);
    let (served, report) =
        Served::after(&scene, &["--otlp", &collector.url()], &workload("clwork threads 3000"));
    let scraped = served.scrape_when(|it| {
        it.count() >= count_in(&report) && it.sum("device_memory_bytes", &[]) == Some(0.0)
    });
    let so_far = collector.exports().len();
    wait_until("two more have come", || collector.exports().len() >= so_far + 2);
    let in_order = |Samples(mut all): Samples| {
        for sample in &mut all {
            sample.value = (sample.value * 1e9).round();
            let bound = sample.labels.get_mut("le");
            bound.into_iter().for_each(|it| *it = it.parse::<f64>().unwrap().to_string());
        }
        all.sort_by(|a, b| a.labels.cmp(&b.labels));
        all
    };
    assert_eq!(in_order(samples(&collector.last())), in_order(scraped));
}

#[test]
fn the_standard_variables_hold() {
    let scene = Scene::null();
    let collector = Collector::start(&scene, &[]);
    let scene = scene
        .with("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url() + "/base")
        .with("OTEL_EXPORTER_OTLP_HEADERS", "api-key=a%20b")
        .with("OTEL_EXPORTER_OTLP_METRICS_HEADERS", "")
        .with("OTEL_EXPORTER_OTLP_TIMEOUT", "0")
        .with("OTEL_METRICS_EXPORTER", "console, OTLP")
        .with("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        .with("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
        .with("OTEL_METRIC_EXPORT_INTERVAL", "20")
        .with("OTEL_SERVICE_NAME", "render")
        .with("OTEL_RESOURCE_ATTRIBUTES", "host.name=node7,team=gpu");
    let mut running = scene.profiled_with(&["--no-trace", "--otlp"], &workload("stepper")).start();
    let kernels = || collector.exports().iter().map(|it| samples(it).kernels()).sum::<u64>();
    running.step(10);
    wait_until("the first have come", || kernels() >= 10);
    running.step(5);
    let said = running.finish().expect_status(0).stderr;
    assert!(!said.contains("OTLP"), "{said}");
    let export = collector.last();
    assert_eq!((kernels(), &export["delta"]), (15, &true.into()));
    assert_eq!(export["path"], "/base/v1/metrics");
    assert_eq!(["api-key", "content-encoding"].map(|it| &export["headers"][it]), ["a b", "gzip"]);
    let given = ["service.name", "host.name", "team"].map(|it| &export["resource"][it]);
    assert_eq!(given, ["render", "node7", "gpu"]);

    let so_far = collector.exports().len();
    send(&scene.with("OTEL_SDK_DISABLED", "true"), &[]).expect_status(0);
    send(&scene.with("OTEL_METRICS_EXPORTER", "none"), &[]).expect_status(0);
    assert_eq!(collector.exports().len(), so_far);
}

#[test]
fn a_value_that_is_not_understood_is_ignored_with_a_warning() {
    let wrong = [
        ("OTEL_SDK_DISABLED", "yes"),
        ("OTEL_METRICS_EXPORTER", "carrier-pigeon"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "0"),
        ("OTEL_METRIC_EXPORT_TIMEOUT", "5s"),
        ("OTEL_EXPORTER_OTLP_METRICS_TIMEOUT", "-1"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_COMPRESSION", "zstd"),
        ("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "often"),
    ];
    let scene = Scene::null();
    let collector = Collector::start(&scene, &[]);
    let scene = wrong.iter().fold(scene, |scene, (name, value)| scene.with(name, value));
    let said = send(&scene, &[&collector.url()]).expect_status(0).stderr;
    for (name, value) in wrong {
        assert!(said.contains(&format!("{name} is {value:?}, which is ignored")), "{said}");
    }
    assert_eq!((collector.exports().len(), samples(&collector.last()).kernels()), (1, 10));
}

#[test]
fn no_proxy_is_used_for_this_machine() {
    let (scene, proxy) = (Scene::null(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (collector, url) =
        (Collector::start(&scene, &[]), format!("http://{}", proxy.local_addr().unwrap()));
    let scene = scene.with("no_proxy", "").with("NO_PROXY", "");
    let scene = ["https_proxy", "http_proxy", "ALL_PROXY"]
        .iter()
        .fold(scene, |scene, name| scene.with(name, &url));
    send(&scene, &[&collector.url()]).expect_status(0);
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err() && samples(&collector.last()).kernels() == 10);
}

#[test]
fn a_collectors_reason_is_shown_once_as_plain_text() {
    let scene = Scene::null().with("OTEL_METRIC_EXPORT_INTERVAL", "20");
    let collector = Collector::start(&scene, &[]);
    for (path, words) in [
        ("partial", "rejected 7 data points: too old \\u{1b}[31m\n"),
        ("status", "answered 400 Bad Request: bad label; it will be tried again"),
        ("text", "answered 400 Bad Request: no tenant xxx"),
    ] {
        let options = ["--no-trace", "--otlp", &format!("{}/{path}", collector.url())];
        let so_far = collector.exports().len();
        let mut running = scene.profiled_with(&options, &workload("stepper")).start();
        wait_until("three have come", || collector.exports().len() >= so_far + 3);
        let said = running.finish().expect_status(0).stderr;
        assert_eq!(
            said.matches(&format!("kernelscope: OTLP: {} {words}", collector.host)).count(),
            1,
            "{said}"
        );
        assert!(said.lines().all(|line| line.len() < 500), "{said}");
    }
}

#[test]
fn tls_trusts_what_it_is_told_to_and_shows_its_own_certificate() {
    let folder = Scene::null();
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE \
                   -keyout key.pem -out own.pem";
    folder.bare(&argv(&request.split(' ').collect::<Vec<_>>())).run().expect_status(0);
    let collector = Collector::start(&folder, &["own.pem", "key.pem"]);
    let url = format!("https://{}", collector.host);
    let scene = folder
        .with("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", folder.path("own.pem"))
        .with("OTEL_EXPORTER_OTLP_CLIENT_KEY", folder.path("key.pem"));
    let said = send(&scene, &[&url]).expect_status(0).stderr;
    assert!(said.contains("certificate") && collector.exports().is_empty(), "{said}");
    for variable in ["OTEL_EXPORTER_OTLP_CERTIFICATE", "SSL_CERT_FILE"] {
        let said = send(&scene.with(variable, folder.path("own.pem")), &[&url]).stderr;
        assert!(!said.contains("OTLP") && samples(&collector.last()).kernels() == 10, "{said}");
    }
}

#[test]
fn a_process_that_is_left_behind_goes_on_as_the_same_instance() {
    let scene = Scene::null();
    let collector = Collector::start(&scene, &[]);
    let script = r#"mkfifo line; echo 5 | "$0"; "$0" <>line &"#;
    let program = [argv(&["sh", "-c", script]), workload("stepper")].concat();
    scene
        .profiled_with(&["-o", TRACE, "--otlp", &collector.url()], &program)
        .run()
        .expect_status(0);
    std::fs::write(scene.path("line"), "7 end\n").unwrap();
    wait_until("both have come", || collector.exports().len() == 2);
    let [first, second] = <[Value; 2]>::try_from(collector.exports()).unwrap();
    assert_eq!([&first, &second].map(|it| samples(it).kernels()), [5, 7]);
    assert_eq!(first["resource"], second["resource"]);
}

#[test]
fn the_sdk_gives_way_and_the_program_keeps_its_priority() {
    let scene = Scene::null();
    let collector = Collector::start(&scene, &[]);
    let script = argv(&["sh", "-c", "nice; cut -d' ' -f19 /proc/$PPID/task/*/stat | sort -nu"]);
    let said =
        scene.profiled_with(&["--no-trace", "--otlp", &collector.url()], &script).run().stdout;
    let own: i32 = scene.bare(&argv(&["nice"])).run().stdout.trim().parse().unwrap();
    let found = Vec::from_iter(said.lines().map(|line| line.parse::<i32>().unwrap()));
    assert_eq!((found[0], found[1], found.last()), (own, own, Some(&(own + 10).min(19))));
}

#[test]
fn a_collector_that_is_silent_or_refuses_costs_a_warning() {
    let scene = Scene::null().with("OTEL_METRIC_EXPORT_INTERVAL", "20");
    let (collector, silent) =
        (Collector::start(&scene, &[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let (silent_url, refusing_url) =
        (format!("http://{}", silent.local_addr().unwrap()), collector.url() + "/refuse");
    for (url, why) in [(silent_url, "did not answer"), (refusing_url, "401 Unauthorized")] {
        let options = ["-o", TRACE, "--otlp", &url];
        let mut running = scene.profiled_with(&options, &workload("stepper")).start();
        (0..3).for_each(|_| running.step(300_000));
        let said = running.finish().expect_status(0).stderr;
        assert!(said.contains(why) && said.matches("OTLP").count() <= 2, "{said}");
        scene.report().expect_timed("tick", 900_000);
    }
}

#[test]
fn a_wrong_url_or_certificate_is_refused_before_anything_runs() {
    let scene = Scene::null();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    send(&scene, &["localhost:4318"]).expect_complaint(125, "such as http://");
    let name = "OTEL_EXPORTER_OTLP_CERTIFICATE";
    send(&scene.with(name, "none"), &[&url]).expect_complaint(125, name);
    assert_eq!(scene.files(), [""; 0]);
}
