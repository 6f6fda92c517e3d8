//! Real models, whose kernels are shorter than a sample of the counters, against Nsight Compute.

use std::collections::BTreeMap;

use kernelscope_testkit::script;
use serde_json::{Value, json};

use crate::stored::stored;
use crate::support::{Report, Scene, TRACE, argv, number, text};

/// Each figure's key in the report, and Nsight Compute's metric.
const METRICS: [(&str, &str); 3] = [
    ("instructions", "sm__inst_executed.sum"),
    ("dram_read_bytes", "dram__bytes_read.sum"),
    ("dram_write_bytes", "dram__bytes_write.sum"),
];

cases! {
    transformer on gpu => a_model_agrees("transformer");
    mobilenet on gpu => a_model_agrees("mobilenet");
}

/// By kernel, how many launches one step has, and Nsight Compute's sums for them.
type Reference = BTreeMap<String, Value>;

/// The share of the kernels' time in which the sum of some figures agrees, and the share of those sums that agree within
/// their errors.
fn agreement(report: &Report, reference: &Reference, keys: &[&str], within: f64) -> [f64; 2] {
    let (mut agreeing_ns, mut all_ns, mut covered) = (0.0, 0.0, Vec::new());
    for (kernel, theirs) in reference {
        let row = report.row("kernel", kernel);
        let sum = |of: &Value| keys.iter().map(|&key| of[key].as_f64()).sum::<Option<f64>>();
        let truth =
            sum(theirs).unwrap() * number(row, "count") as f64 / number(theirs, "launches") as f64;
        let (miss, ns) = (
            sum(&row["counters"]).map(|ours| (ours - truth).abs()),
            number(row, "total_ns") as f64,
        );
        all_ns += ns;
        agreeing_ns += if miss.is_some_and(|it| it <= within * truth) { ns } else { 0.0 };
        let errors = keys.iter().map(|&key| row["counters"]["errors"][key].as_f64().unwrap_or(0.0));
        covered.extend(miss.map(|miss| miss <= errors.fold(0.0, f64::hypot)));
        assert_ne!(row["counters"]["instructions"], 0, "{kernel}");
    }
    [agreeing_ns / all_ns, covered.iter().filter(|&&it| it).count() as f64 / covered.len() as f64]
}

#[track_caller]
fn expect_agreement(report: &Report, reference: &Reference) {
    assert_eq!(report.warnings(), [""; 0]);
    let instructions = agreement(report, reference, &["instructions"], 0.1);
    let bytes = agreement(report, reference, &["dram_read_bytes", "dram_write_bytes"], 0.25);
    println!("instructions: {instructions:?}, bytes: {bytes:?}");
    assert!(
        instructions[0] >= 0.8 && bytes[0] >= 0.85 && instructions[1] >= 0.9 && bytes[1] >= 0.9
    );
}

/// The two tools spell a kernel's name differently, so Nsight Compute's launches get their names by their order.
fn reference(csv: &str, kernels: &[&str]) -> Reference {
    let mut all = Reference::new();
    for (key, metric) in METRICS {
        let lines = csv.lines().filter(|line| line.contains(&format!("\"{metric}\"")));
        let values =
            Vec::from_iter(lines.map(|line| line.rsplit('"').nth(1).unwrap().replace(',', "")));
        assert_eq!(values.len(), kernels.len());
        for (&kernel, value) in kernels.iter().zip(values) {
            let launches = kernels.iter().filter(|&&it| it == kernel).count();
            let sum = &mut all.entry(kernel.into()).or_insert(json!({"launches": launches}))[key];
            *sum = json!(sum.as_f64().unwrap_or(0.0) + value.parse::<f64>().unwrap());
        }
    }
    all
}

fn a_model_agrees(scene: &Scene, model: &str) {
    let job = |steps: &str| {
        [argv(&["python3"]), vec![script("models").into(), model.into(), steps.into()]].concat()
    };
    println!(
        "{}",
        scene
            .profiled_with(&["--counters", "-o", TRACE], &job("500"))
            .run()
            .expect_status(0)
            .stderr
    );
    let export = ["export", TRACE, "--range", "compared", "--format", "json", "-o", "-"];
    let export = scene.kernelscope(&export).run().expect_status(0).json();
    let launches = export["events"].as_array().unwrap().iter().filter(|it| it["kind"] == "kernel");
    let ncu = argv(&[
        "ncu",
        "--profile-from-start",
        "off",
        "--clock-control",
        "none",
        "--cache-control",
        "none",
    ]);
    let options =
        argv(&["--csv", "--print-units", "base", "--metrics", &METRICS.map(|it| it.1).join(",")]);
    let csv = scene.bare(&[ncu, options, job("3")].concat()).run().expect_status(0).stdout;
    expect_agreement(
        &scene.report(),
        &reference(&csv, &Vec::from_iter(launches.map(|it| text(it, "name")))),
    );
}

/// 800 steps of ResNet-18 training on an H200.
#[test]
fn a_stored_model_agrees() {
    let reference = std::fs::read_to_string(stored("v1-resnet-nsight.json")).unwrap();
    expect_agreement(
        &Scene::null().report_on(&[&stored("v1-resnet.kscope")]),
        &serde_json::from_str(&reference).unwrap(),
    );
}

/// The start of such a run in which half of the multiprocessors counted nothing.
#[test]
fn faulty_counters_are_withheld_and_the_memorys_are_kept() {
    let report = Scene::null().report_on(&[&stored("v1-resnet-faulty.kscope")]);
    assert!(report.warns("counters_faulty"), "{:?}", report.warnings());
    let kernels = report.of_kind("kernel");
    assert!(kernels.iter().any(|row| row["counters"]["dram_read_bytes"].is_number()));
    for key in ["instructions", "occupancy", "compute_share_of_peak", "bound_by"] {
        assert!(kernels.iter().all(|row| row["counters"][key].is_null()), "{key}");
    }
}
