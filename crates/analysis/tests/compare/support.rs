//! Makes the reports of runs, and finds rows in their comparison.

use kernelscope_analysis::compare::{self, Comparison, Runs, Side};
use kernelscope_analysis::report::{Device, Operation, Recording, Report};
use kernelscope_trace::Kind;

pub(crate) const THRESHOLD_PERCENT: f64 = 5.0;

/// Ten timed launches that took `total_ns`.
pub(crate) fn kernel(name: &str, total_ns: u64) -> Operation {
    Operation {
        rank: None,
        communicates: false,
        rank_wait_ns: None,
        steady_ns: None,
        kind: Kind::Kernel,
        name: name.into(),
        device: Some("gpu".into()),
        short_name: None,
        role: None,
        launch: None,
        device_ns: None,
        host_ns: None,
        page_fault_ns: None,
        label: None,
        variant: None,
        queue: None,
        process: None,
        thread: None,
        site: None,
        operator: None,
        module: None,
        remainder: false,
        mixes_variants: false,
        on_device: true,
        count: 10,
        timed: 10,
        untimed: 0,
        failed: 0,
        unfinished: 0,
        invalid: 0,
        batches: 0,
        batched: 0,
        estimated: false,
        total_ns: Some(total_ns),
        total_low_ns: None,
        total_high_ns: None,
        min_ns: None,
        mean_ns: Some(total_ns as f64 / 10.0),
        max_ns: None,
        stddev_ns: None,
        p50_ns: None,
        p95_ns: None,
        p99_ns: None,
        p50_low_ns: None,
        p50_high_ns: None,
        p95_low_ns: None,
        p95_high_ns: None,
        p99_low_ns: None,
        p99_high_ns: None,
        bytes: None,
        gb_per_s: None,
        call_mean_ns: None,
        call_max_ns: None,
        latency_mean_ns: None,
        latency_max_ns: None,
        first_launches: None,
        counters: None,
        stacks: Vec::new(),
    }
}

pub(crate) fn untimed(name: &str) -> Operation {
    Operation { timed: 0, untimed: 10, total_ns: None, mean_ns: None, ..kernel(name, 0) }
}

/// A run on the devices that its operations name.
pub(crate) fn run(operations: impl IntoIterator<Item = Operation>) -> Report {
    let operations = Vec::from_iter(operations);
    let mut names = Vec::from_iter(operations.iter().filter_map(|it| it.device.clone()));
    names.sort();
    names.dedup();
    let device = |name: String| Device {
        model: name.split(" #").flat_map(|it| it.split(" on ")).next().unwrap().into(),
        name,
        api: "OpenCL".into(),
        abilities: Default::default(),
        vendor: None,
        driver: Some("1.0".into()),
        busy_ns: None,
        busy_estimated: false,
        peak_memory_bytes: None,
        clock_drift_ppm: None,
        clock_error_ns: None,
        sensors: None,
    };
    let recording = Recording {
        path: "app.kscope".into(),
        program: Some("app".into()),
        script: None,
        host: Some("node7".into()),
        rank: None,
        exit_code: Some(0),
        signal: None,
        processes: 1,
        sync: false,
        children: Default::default(),
        cost_ns: None,
    };
    let devices = names.into_iter().map(device).collect();
    Report { complete: true, operations, devices, recordings: vec![recording], ..Report::default() }
}

/// Five runs that are exactly alike.
pub(crate) fn five(operations: impl IntoIterator<Item = Operation>) -> Vec<Report> {
    vec![run(operations); 5]
}

/// A run of one kernel for each time.
pub(crate) fn runs_of(name: &str, times_ns: &[u64]) -> Vec<Report> {
    times_ns.iter().map(|&ns| run([kernel(name, ns)])).collect()
}

pub(crate) fn compare(base: &[Report], new: &[Report]) -> Comparison {
    let mut runs = Runs::default();
    base.iter().for_each(|report| runs.add(Side::Base, report));
    new.iter().for_each(|report| runs.add(Side::New, report));
    runs.compare(THRESHOLD_PERCENT)
}

#[track_caller]
pub(crate) fn row<'a>(comparison: &'a Comparison, name: &str) -> &'a compare::Operation {
    let rows = Vec::from_iter(comparison.operations.iter().filter(|it| it.name == name));
    assert_eq!(rows.len(), 1, "rows for {name} in {comparison:#?}");
    rows[0]
}

pub(crate) fn warnings(comparison: &Comparison) -> Vec<&str> {
    comparison.warnings.iter().map(|it| it.id).collect()
}
