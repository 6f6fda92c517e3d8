//! Real samples of the hardware counters, against what each kernel must do and what Nsight Compute measures.

use std::collections::{BTreeMap, BTreeSet};

use kernelscope_testkit::cuda_program;
use serde_json::{Value, json};

use crate::stored::stored;
use crate::support::{Report, Scene, TRACE, argv, number, text, workload};

const ITEMS: &str = "67108864";
const METRICS: &str = "dram__bytes_read.sum,dram__bytes_write.sum,lts__t_sector_hit_rate.pct,\
    sm__warps_active.avg.pct_of_peak_sustained_active,memory_l2_theoretical_sectors_global,\
    memory_l2_theoretical_sectors_global_ideal,sm__throughput.avg.pct_of_peak_sustained_elapsed,\
    gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";

/// The figures that are known to disagree with Nsight Compute's, by kernel. None of them is right, and a
/// comparison fails if one comes to agree, as it does if another disagrees.
const KNOWN_DISAGREEMENTS: [(&str, &str); 7] = [
    // The pass counts neither bank conflicts nor L2's link to L1, which are what limits these kernels.
    ("conflicts", "bound_by"),
    ("conflicts", "memory_share_of_peak"),
    ("in_l2", "memory_share_of_peak"),
    // L2 counts a write to part of a sector as a hit, and then reads the rest from DRAM.
    ("stride8_written", "cache_hit_rate"),
    // 98% against 81%, perhaps because the kernel finds in L2 what its last launch left.
    ("few_items", "cache_hit_rate"),
    // The report has no figure for a kernel that mostly uses local memory.
    ("tiles", "coalescing_efficiency"),
    ("conflicts", "coalescing_efficiency"),
];

/// Which figures have been held against Nsight Compute's, and which of them disagreed.
#[derive(Default)]
struct Verdicts<'a> {
    compared: BTreeSet<(&'a str, &'a str)>,
    disagreeing: BTreeSet<(&'a str, &'a str)>,
}

impl<'a> Verdicts<'a> {
    fn add(&mut self, figure: (&'a str, &'a str), agrees: bool, ours: &Value, truth: Value) {
        self.compared.insert(figure);
        if !agrees {
            println!("{figure:?} is {ours}, against {truth}");
            self.disagreeing.insert(figure);
        }
    }

    #[track_caller]
    fn expect_only_the_known_disagreements(&self) {
        let known = KNOWN_DISAGREEMENTS.into_iter().filter(|it| self.compared.contains(it));
        assert_eq!(self.disagreeing, known.collect());
    }
}

cases! {
    patterns on gpu => patterns_are_told_apart();
    accesses on gpu => agrees_with_nsight_compute();
    two_minutes on gpu => holds_for_a_long_run();
    a_second_program on gpu => another_process_leaves_no_false_figure();
    findings on gpu => findings_come_and_go();
}

fn record(scene: &Scene, line: &str) -> (Value, Report) {
    let job = scene.profiled_with(&["--counters", "-o", TRACE], &workload(line));
    let outcome = job.run().expect_status(0);
    println!("{}", outcome.stderr);
    (outcome.json(), scene.report())
}

#[track_caller]
fn figure(report: &Report, kernel: &str, key: &str) -> f64 {
    let counters = &report.row("kernel", kernel)["counters"];
    counters[key].as_f64().unwrap_or_else(|| panic!("no {key} for {kernel}: {counters}"))
}

#[track_caller]
fn assert_near(what: &str, found: f64, truth: f64, within: f64) {
    assert!((found - truth).abs() <= within, "{what}: {found}, against {truth}");
}

fn patterns_are_told_apart(scene: &Scene) {
    let line = format!("clwork patterns {ITEMS} 500");
    let bare = scene.bare(&workload(&line)).run().expect_status(0).json();
    let (own, report) = record(scene, &line);
    assert_eq!(report.warnings(), [""; 0], "{report}");
    // One word for each work-item cannot keep an H200's memory busy: `vectors` moves half as much again.
    let is_h200 = text(&report.list("devices")[0], "name").contains("H200");
    for (kernel, pattern, bound) in [
        ("sequential", "sequential", Some(if is_h200 { "latency" } else { "memory" })),
        ("strided", "scattered", Some("memory")),
        ("scattered", "scattered", None),
        ("arithmetic", "sequential", Some("compute")),
    ] {
        let counters = &report.row("kernel", kernel)["counters"];
        let slowdown = [&own, &bare].map(|it| number(it, &format!("{kernel}_ns")) as f64);
        println!("{kernel}: {:.4} times as long, {counters}", slowdown[0] / slowdown[1]);
        assert_near(kernel, slowdown[0] / slowdown[1], 1.0, 0.02);
        assert!(counters["access_pattern"] == pattern && counters["estimated"] == false);
        assert!(bound.is_none_or(|it| counters["bound_by"] == it));
        let coalescing = figure(&report, kernel, "coalescing_efficiency");
        assert!(if pattern == "sequential" { coalescing > 0.95 } else { coalescing < 0.3 });
        for key in
            ["dram_read_bytes", "dram_write_bytes"].iter().filter(|_| pattern == "sequential")
        {
            assert_near(key, figure(&report, kernel, key) / (500.0 * 4.0 * 67108864.0), 1.0, 0.03);
        }
    }
}

/// Each kernel's metrics, from the output of `ncu --csv`.
fn parse_nsight(csv: &str) -> BTreeMap<&str, BTreeMap<&str, f64>> {
    let rows = csv.lines().filter(|line| line.starts_with('"'));
    let mut rows =
        rows.map(|line| line.trim_end_matches([',', '"'])[1..].split("\",\"").collect::<Vec<_>>());
    let heading = rows.next().unwrap();
    let [kernel, metric, value] = ["Kernel Name", "Metric Name", "Metric Value"]
        .map(|name| heading.iter().position(|&it| it == name).unwrap());
    let mut all = BTreeMap::<_, BTreeMap<_, _>>::new();
    for row in rows {
        let number = row[value].replace(',', "").parse().unwrap();
        all.entry(row[kernel]).or_default().insert(row[metric], number);
    }
    all
}

/// Nsight Compute's shares of the peaks of compute and of memory.
fn shares(metrics: &BTreeMap<&str, f64>) -> [f64; 2] {
    ["sm__throughput", "gpu__compute_memory_throughput"]
        .map(|it| metrics[&*format!("{it}.avg.pct_of_peak_sustained_elapsed")] / 100.0)
}

/// Nsight Compute takes the busiest of many more units, and of another compiler's code. So only the share
/// that limits a kernel must agree, and the other can be lower.
fn compare_shares(report: &Report, csv: &str) {
    let mut verdicts = Verdicts::default();
    for (kernel, theirs) in parse_nsight(csv) {
        let shares @ [compute, memory] = shares(&theirs);
        for (key, truth) in
            ["compute_share_of_peak", "memory_share_of_peak"].into_iter().zip(shares)
        {
            let ours = figure(report, kernel, key);
            assert!((0.0..truth + 0.1).contains(&ours), "{kernel}, {key}: {ours}, against {truth}");
            if truth >= compute.max(memory).max(0.6) {
                verdicts.add((kernel, key), ours >= truth - 0.1, &json!(ours), json!(truth));
            }
        }
    }
    verdicts.expect_only_the_known_disagreements();
}

fn compare_with_nsight(report: &Report, csv: &str) {
    let (kernels, mut verdicts) = (parse_nsight(csv), Verdicts::default());
    assert_eq!(kernels.len(), report.of_kind("kernel").len());
    for (kernel, theirs) in kernels {
        let row = report.row("kernel", kernel);
        let mut check = |key: &'static str, truth: f64, within: f64| {
            let ours = &row["counters"][key];
            let agrees = ours.as_f64().is_some_and(|ours| (ours - truth).abs() <= within);
            verdicts.add((kernel, key), agrees, ours, json!(truth));
        };
        let launches = number(row, "count") as f64;
        for (key, metric) in [
            ("dram_read_bytes", "dram__bytes_read.sum"),
            ("dram_write_bytes", "dram__bytes_write.sum"),
        ] {
            // What the kernel before left in L2 can be most of its 50 MB.
            check(key, launches * theirs[metric], launches * (0.03 * theirs[metric]).max(20e6));
        }
        check(
            "occupancy",
            theirs["sm__warps_active.avg.pct_of_peak_sustained_active"] / 100.0,
            0.1,
        );
        check("cache_hit_rate", theirs["lts__t_sector_hit_rate.pct"] / 100.0, 0.05);
        let sectors = "memory_l2_theoretical_sectors_global";
        check(
            "coalescing_efficiency",
            theirs[&*format!("{sectors}_ideal")] / theirs[sectors],
            0.02,
        );
        let [compute, memory] = shares(&theirs);
        // The two compilers' code differs, so a close call can go either way.
        let bound = match compute.max(memory) {
            ..0.5 => "latency",
            0.7.. if compute > memory + 0.1 => "compute",
            0.7.. if memory > compute + 0.1 => "memory",
            _ => continue,
        };
        let ours = &row["counters"]["bound_by"];
        verdicts.add((kernel, "bound_by"), ours == bound, ours, json!(bound));
    }
    verdicts.expect_only_the_known_disagreements();
}

fn agrees_with_nsight_compute(scene: &Scene) {
    let (_, report) = record(scene, &format!("accesses {ITEMS} 2 100"));
    let ncu = argv(&["ncu", "--clock-control", "none", "--cache-control", "none", "--csv"]);
    let options = argv(&["--print-units", "base", "--metrics", METRICS]);
    let words = [ncu, options, vec![cuda_program("accesses").into(), ITEMS.into()]].concat();
    let csv = scene.bare(&words).run().expect_status(0).stdout;
    compare_with_nsight(&report, &csv);
    compare_shares(&report, &csv);
}

/// A stored trace's report, and Nsight Compute's figures from the same card.
fn stored_pair(name: &str) -> (Report, String) {
    let report = Scene::null().report_on(&[&stored(&format!("{name}.kscope"))]);
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    (report, std::fs::read_to_string(stored(&format!("{name}.csv"))).unwrap())
}

/// Sixteen kernels of `accesses 67108864 1 40` on an H100, with only some units counted.
#[test]
fn stored_samples_agree_with_nsight_compute() {
    let (report, csv) = stored_pair("v1-counters");
    compare_with_nsight(&report, &csv);
}

/// The kernels of `accesses 67108864 1 20` that each keep another unit busy, on an H200.
#[test]
fn stored_samples_find_the_busiest_unit_as_nsight_compute_does() {
    let (report, csv) = stored_pair("v1-units");
    compare_with_nsight(&report, &csv);
    compare_shares(&report, &csv);
}

/// The GPU had no other user, but each of these windows has a sample that is active for longer than it lasts.
#[test]
fn an_impossible_sample_is_not_blamed_on_another_process() {
    let trace = stored("v1-counters.kscope");
    for (kernel, first, last) in [("stride1", 11, 20), ("broadcast", 34, 40)] {
        let [from, to] = [first, last].map(|launch| format!("{kernel}#{launch}"));
        let report = Scene::null().report_on(&[&trace, "--from", &from, "--to", &to]);
        let limits = &report.row("kernel", kernel)["counters"]["limited_by"];
        assert_eq!(*limits, json!(["short_kernels", "not_sampled"]), "{kernel}");
    }
}

#[test]
fn stored_readings_are_summed_up_and_exported() {
    let (scene, trace) = (Scene::null(), stored("v1-counters.kscope"));
    let report = scene.report_on(&[&trace]);
    let export = scene.kernelscope(&["export", &trace, "--format", "json", "-o", "-"]).run().json();
    let (sensors, readings) =
        (&report.list("devices")[0]["sensors"], export["readings"].as_array().unwrap());
    let column = |key| readings.iter().map(move |it| number(it, key));
    assert!(column("time_ns").is_sorted() && readings.len() > 10);
    assert_eq!(Some(number(sensors, "temperature_max_c")), column("temperature_c").max());
    // The workload's two buffers.
    assert!(number(sensors, "memory_used_max_bytes") > 48 << 26);
    let joules =
        (column("energy_mj").max().unwrap() - column("energy_mj").min().unwrap()) as f64 / 1e3;
    assert_near("energy", sensors["energy_j"].as_f64().unwrap() / joules, 1.0, 0.15);
    // The kernels run for the last quarter second, too briefly for the driver's average to show.
    let burst = scene.report_on(&[&trace, "--from", "2.87s"]);
    let watts = burst.list("devices")[0]["sensors"]["power_mean_w"].as_f64().unwrap();
    assert!(watts > 400.0 && column("power_mw").max() < Some(250_000), "{watts}");
}

/// Kernels that take turns every few milliseconds would be mixed up if the two clocks drifted apart.
fn holds_for_a_long_run(scene: &Scene) {
    let (_, whole) =
        record(scene, &format!("accesses {ITEMS} 120s 12 stride8 few_items three_arrays"));
    assert!(
        whole.warnings().is_empty() && number(&whole.json, "wall_ns") > 120e9 as u64,
        "{whole}"
    );
    for report in [whole, scene.report_on(&[TRACE, "--from", "115s"])] {
        let row = report.row("kernel", "three_arrays");
        let read = figure(&report, "three_arrays", "dram_read_bytes") / number(row, "count") as f64;
        println!("{}", row["counters"]);
        assert_near("bytes read", read / (12.0 * 67108864.0), 1.0, 0.03);
        assert!(row["counters"]["coverage"]["dram_read_bytes"].as_f64() > Some(0.8));
        assert!(figure(&report, "few_items", "dram_share_of_peak") < 0.005);
    }
}

fn another_process_leaves_no_false_figure(scene: &Scene) {
    let rival = format!("accesses {ITEMS} 60 200 floats_at_work");
    let mut rival = scene.profiled_with(&["-o", "rival.kscope"], &workload(&rival)).start();
    let (_, report) = record(scene, &format!("accesses {ITEMS} 10 100 stride8"));
    rival.finish().expect_status(0);
    let counters = &report.row("kernel", "stride8")["counters"];
    assert_eq!(counters["limited_by"][0], "shared_device", "{counters}");
    assert!(counters["coverage"].as_object().unwrap().is_empty(), "{counters}");
}

fn findings_come_and_go(scene: &Scene) {
    for (kernel, expected) in
        [("stride8", &["poor_coalescing"][..]), ("few_items", &["low_occupancy"]), ("vectors", &[])]
    {
        let (_, report) = record(scene, &format!("accesses {ITEMS} 8 200 {kernel}"));
        let ids = report.list("findings").iter().map(|it| text(it, "id"));
        let from_counters = ids.filter(|id| ["poor_coalescing", "low_occupancy"].contains(id));
        assert_eq!(from_counters.collect::<Vec<_>>(), expected, "{kernel}");
    }
}
