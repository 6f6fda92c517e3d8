//! `--counters` against stand-ins for NVIDIA's libraries: whatever becomes of the sampler, the program is
//! timed as usual, a warning names the cause and the remedy, and no figure is made up.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use kernelscope_testkit::StandIn;
use kernelscope_trace::Trace;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    Job, Outcome, Report, Running, Scene, TRACE, argv, number, text, unix, wait_until, workload,
};

const KERNEL_NS: u64 = 50_000_000;
const DECODE: &str = "cuptiPmSamplingDecodeData";

/// The stand-ins, and the null driver as the first of their GPUs.
struct Machine {
    scene: Scene,
    folder: TempDir,
}

impl Machine {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let (libraries, log, kernels) = (path("loaded"), path("log"), path("kernels"));
        let mut this = Self { scene: Scene::null(), folder }
            .with("LD_LIBRARY_PATH", libraries)
            .with("STANDIN_LOG", log)
            .with("NULLCL_KERNEL_LOG", kernels)
            .with("NULLCL_KERNEL_NS", KERNEL_NS.to_string())
            .with("NULLCL_UUID", "1");
        for name in ["KERNELSCOPE_CUPTI", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"] {
            this = this.with(name, "");
        }
        for it in [StandIn::Cuda, StandIn::Cupti, StandIn::Nvml] {
            this.install(it, &format!("loaded/{}", it.name()));
        }
        this
    }

    fn with(self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        Self { scene: self.scene.with(name, value), ..self }
    }

    fn with_folder(self, name: &'static str, within: &str) -> Self {
        let path = self.folder.path().join(within);
        self.with(name, path)
    }

    fn failing(what: &str, nth: u32, calls: &str) -> Self {
        Self::new().with("STANDIN_FAULT", format!("{what} {nth} {calls}"))
    }

    fn install(&self, library: StandIn, within: &str) {
        let path = self.folder.path().join(within);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(library.library(), path).unwrap();
    }

    /// An empty file cannot be loaded, and hides a real library of that name.
    fn without(self, name: &str) -> Self {
        fs::write(self.folder.path().join("loaded").join(name), "").unwrap();
        self
    }

    /// At the default interval, a busy machine would fall behind.
    fn job(&self, options: &[&str], program: &[std::ffi::OsString]) -> Job {
        let usual = ["-o", TRACE, "--counters", "--counter-interval", "4ms"];
        self.scene.profiled_with(&[&usual, options].concat(), program)
    }

    fn start(&self) -> Running {
        self.job(&[], &workload("stepper")).start()
    }

    /// The process, the GPU and the detail of each time that the stand-ins did `what`.
    fn log(&self, what: &str) -> Vec<(u32, u32, String)> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let lines = log.lines().map(|line| line.splitn(4, ' ').collect::<Vec<_>>());
        let lines = lines.filter(|words| words.len() == 4 && words[1] == what);
        lines.map(|it| (it[0].parse().unwrap(), it[2].parse().unwrap(), it[3].into())).collect()
    }

    fn await_log(&self, what: &str, times: usize) {
        wait_until(&format!("the log has {what}"), || self.log(what).len() >= times);
    }

    /// Waits until the trace has samples of all that has run.
    fn await_samples(&self) {
        let tables = || Trace::open(self.scene.path(TRACE)).unwrap().counters().count();
        let before = tables();
        wait_until("samples are stored", || tables() >= before + 3);
    }

    /// Ends a `stepper`, whose `kernels` must be reported as they are without counters.
    #[track_caller]
    fn finish(&self, mut running: Running, kernels: u64) -> (Report, Outcome) {
        let outcome = running.finish().expect_status(0);
        let report = self.scene.report();
        assert_eq!(self.log("broken"), []);
        assert!(outcome.stdout.lines().all(|line| line.starts_with('{')), "{outcome:?}");
        assert!(report.complete() && self.scene.files() == [TRACE], "{report}");
        report.expect_timed("tick", kernels);
        assert_eq!(number(report.row("kernel", "tick"), "total_ns"), kernels * KERNEL_NS);
        (report, outcome)
    }

    #[track_caller]
    fn run(&self, kernels: u64) -> (Report, Outcome) {
        let mut running = self.start();
        // The sampler's first sample is lost, and must not be the kernel's.
        running.step(0);
        std::thread::sleep(Duration::from_millis(10));
        running.step(kernels);
        self.finish(running, kernels)
    }

    #[track_caller]
    fn expect_no_counters(&self, cause: &str, remedy: &str) -> Report {
        let (report, outcome) = self.run(1);
        expect_warning(&report, cause, remedy);
        assert!(counters(&report).is_null() && !outcome.stderr.contains("DRAM"), "{outcome:?}");
        assert_eq!(outcome.stderr.matches("Warning").count(), 1, "{outcome:?}");
        assert_eq!(self.log("enable").len(), self.log("disable").len());
        report
    }

    fn await_no_sampler(&self) {
        let status = format!("/proc/{}/status", self.log("load")[0].0);
        // An orphan stays a zombie where nothing reaps it.
        let is_gone = || fs::read_to_string(&status).map_or(true, |it| it.contains("State:\tZ"));
        wait_until("the sampler has ended", is_gone);
    }
}

fn counters(report: &Report) -> &Value {
    &report.row("kernel", "tick")["counters"]
}

fn sensors(report: &Report) -> &Value {
    &report.list("devices")[0]["sensors"]
}

#[track_caller]
fn expect_warning(report: &Report, cause: &str, remedy: &str) {
    assert_eq!(report.warnings(), ["counters_missing"], "{report}");
    let message = text(&report.list("warnings")[0], "message");
    assert!(message.matches(cause).count() == 1 && message.contains(remedy), "{message}");
}

#[track_caller]
fn expect_near(object: &Value, key: &str, truth: f64, tolerance: f64) {
    let is_near = |it: f64| (it / truth - 1.0).abs() <= tolerance;
    assert!(object[key].as_f64().is_some_and(is_near), "{key} is not {truth} in {object}");
}

/// The figures that follow from the rates in the stand-in's `METRICS`.
#[track_caller]
fn expect_the_true_figures(report: &Report) {
    let ns = number(report.row("kernel", "tick"), "total_ns") as f64;
    for (key, truth) in [
        ("dram_read_bytes", 960.0 * ns),
        ("dram_write_bytes", 240.0 * ns),
        ("dram_gb_per_s", 1200.0),
        ("dram_share_of_peak", 0.75),
        ("cache_hit_rate", 0.25),
        ("coalescing_efficiency", 0.9),
        ("occupancy", 0.5),
        ("instructions", 50.0 * ns),
        ("compute_share_of_peak", 0.25),
    ] {
        expect_near(counters(report), key, truth, 0.01);
    }
    assert_eq!(counters(report)["bound_by"], "memory");
}

#[test]
fn counters_and_sensors_reach_the_report_and_the_export() {
    let machine = Machine::new();
    let (report, outcome) = machine.run(8);
    assert!(report.warnings().is_empty(), "{report}");
    expect_the_true_figures(&report);
    assert_eq!(counters(&report)["interval_ns"], 4_000_000);
    assert_eq!(counters(&report)["estimated"], false);
    let read = sensors(&report);
    expect_near(read, "energy_j", 200e-9 * number(read, "read_ns") as f64, 0.2);
    for (key, truth) in [
        ("power_mean_w", json!(200.0)),
        ("clock_mean_mhz", json!(1500.0)),
        ("clock_limit_mhz", json!(2000)),
        ("memory_clock_mean_mhz", json!(2600.0)),
        ("temperature_max_c", json!(61)),
        ("memory_used_max_bytes", json!(3_000_000_000u64)),
        ("throttled_by", json!(["power"])),
    ] {
        assert_eq!(read[key], truth, "{key}");
    }
    for part in ["200 W", "384 GB", "96.0 GB", "memory", "held at 1500 of 2000 MHz by power"] {
        assert!(outcome.stderr.contains(part), "no {part} in {}", outcome.stderr);
    }
    assert_eq!((machine.log("enable").len(), machine.log("disable").len()), (1, 1));

    let export = ["export", TRACE, "--format", "json", "-o", "out.json"];
    machine.scene.kernelscope(&export).run().expect_status(0);
    let export: Value =
        serde_json::from_slice(&fs::read(machine.scene.path("out.json")).unwrap()).unwrap();
    let readings = export["readings"].as_array().unwrap();
    assert!(readings.len() >= 2 && readings.iter().all(|it| it["power_mw"] == 200_000));
    assert!(readings.iter().map(|it| it["time_ns"].as_i64().unwrap()).is_sorted());
}

#[test]
fn the_first_sample_is_left_out_however_short_the_set_up_was() {
    let machine = Machine::new();
    machine.run(1);
    let tables = Trace::open(machine.scene.path(TRACE)).unwrap().counters().map(Result::unwrap);
    let greatest = tables.filter_map(|it| it.rows().flat_map(|row| row.values).max().copied());
    assert_eq!(greatest.max(), Some(960 * 4_000_000));
}

#[test]
fn no_driver() {
    let machine = Machine::new().without("libcuda.so.1");
    let report = machine.expect_no_counters("libcuda.so.1", "use its own profiler");
    assert!(sensors(&report).is_null());
}

#[test]
fn no_gpu() {
    Machine::new().with("STANDIN_GPUS", "0").expect_no_counters("finds no GPU", "nvidia-smi");
}

#[test]
fn a_driver_too_old_for_any_cupti() {
    Machine::new().with("STANDIN_CUDA", "11080").expect_no_counters("CUDA 11", "update");
}

#[test]
fn another_vendors_device() {
    for uuid in ["0", "9"] {
        let machine = Machine::new().with("NULLCL_UUID", uuid);
        let report = machine.expect_no_counters("none of the NVIDIA GPUs", "its own profiler");
        assert!(sensors(&report).is_null());
    }
}

#[test]
fn no_cupti() {
    if ["/usr/local/cuda", "/opt/cuda"].iter().any(|it| Path::new(it).exists()) {
        return eprintln!("skipped: the installed toolkit's CUPTI would be found");
    }
    for (version, package) in [("13000", "nvidia-cuda-cupti`"), ("12080", "cupti-cu12`")] {
        let machine = Machine::new().without("libcupti.so.13").without("libcupti.so.12");
        let machine = machine.with_folder("PATH", "bin").with_folder("HOME", "");
        machine.with("STANDIN_CUDA", version).expect_no_counters("was not found", package);
    }
}

#[test]
fn a_bad_kernelscope_cupti_is_not_passed_over() {
    for (path, cause) in
        [("absent.so", "No such file"), ("loaded/libcuda.so.1", "undefined symbol")]
    {
        let machine = Machine::new().with_folder("KERNELSCOPE_CUPTI", path);
        machine.expect_no_counters(cause, "correct or unset it");
    }
}

#[test]
fn cupti_is_found_where_it_is_installed_and_is_no_newer_than_the_driver() {
    let wheel = "it/lib/python3.12/site-packages/nvidia";
    for (variable, value, version, path) in [
        ("KERNELSCOPE_CUPTI", "it/mine.so", "13000", "it/mine.so"),
        ("CUDA_HOME", "it", "13000", "it/extras/CUPTI/lib64/libcupti.so.13"),
        ("CUDA_HOME", "[it]", "13010", "[it]/lib64/libcupti.so.13"),
        ("VIRTUAL_ENV", "it", "13000", &format!("{wheel}/cu13/lib/libcupti.so.13")),
        ("VIRTUAL_ENV", "it", "12080", &format!("{wheel}/cuda_cupti/lib/libcupti.so.12")),
    ] {
        let machine = Machine::new().without("libcupti.so.13").without("libcupti.so.12");
        let machine = machine.with_folder(variable, value).with("STANDIN_CUDA", version);
        let too_new = if version < "13" { 13 } else { 14 };
        machine.install(StandIn::Cupti, &format!("it/lib/libcupti.so.{too_new}"));
        machine.install(StandIn::Cupti, path);
        assert!(machine.run(1).0.warnings().is_empty());
        assert_eq!(Path::new(&machine.log("load")[0].2), machine.folder.path().join(path));
    }
}

#[test]
fn each_refusal_names_its_cause_and_remedy() {
    for (code, call, cause, remedy) in [
        ("35", "cuptiPmSamplingGetCounterAvailability", "denies", "NVreg_RestrictProfiling"),
        ("35", "cuptiPmSamplingEnable", "denies", "CAP_SYS_ADMIN"),
        ("46", "cuptiProfilerHostInitialize", "this chip", "Turing"),
        ("27", "cuptiPmSamplingSetConfig", "this chip", "Turing"),
        ("43", "cuptiPmSamplingEnable", "MIG", "a whole GPU"),
        ("26", "cuptiPmSamplingGetCounterAvailability", "another sampler", "dcgmi"),
        ("999", "cuptiPmSamplingStart", "cuptiPmSamplingStart gave error 999", "matches the"),
    ] {
        Machine::failing(code, 0, call).expect_no_counters(cause, remedy);
    }
}

#[test]
fn sensors_are_read_without_counters() {
    let (report, _) = Machine::failing("35", 0, "cuptiPmSamplingEnable").run(4);
    assert_eq!(sensors(&report)["power_mean_w"], 200.0);
}

#[test]
fn counters_are_sampled_without_sensors() {
    let all = "nvmlDeviceGetPowerUsage nvmlDeviceGetTotalEnergyConsumption nvmlDeviceGetClockInfo \
               nvmlDeviceGetMaxClockInfo nvmlDeviceGetTemperature nvmlDeviceGetMemoryInfo_v2 \
               nvmlDeviceGetCurrentClocksThrottleReasons";
    for machine in [
        Machine::new().without("libnvidia-ml.so.1"),
        Machine::failing("9", 0, "nvmlInit_v2"),
        Machine::failing("3", 0, all),
    ] {
        let (report, _) = machine.run(2);
        expect_warning(&report, "were not read", "nvidia-smi");
        expect_the_true_figures(&report);
        assert!(sensors(&report).is_null());
    }
}

#[test]
fn a_sensor_that_does_not_answer_is_absent() {
    let (report, _) = Machine::failing("3", 0, "nvmlDeviceGetPowerUsage").run(4);
    let read = sensors(&report);
    assert!(read["power_mean_w"].is_null() && read["temperature_max_c"] == 61, "{read}");
    // One that misses a turn does not count as zero.
    let (report, _) = Machine::failing("999", 3, "nvmlDeviceGetPowerUsage").run(8);
    assert_eq!(sensors(&report)["power_mean_w"], 200.0);
}

#[test]
fn a_sensor_that_hangs_holds_nothing_up_and_is_not_blamed_on_cupti() {
    let machine = Machine::failing("hang", 1, "nvmlDeviceGetPowerUsage");
    let (began, (report, _)) = (Instant::now(), machine.run(2));
    expect_warning(&report, "NVML", "nvidia-smi");
    expect_the_true_figures(&report);
    assert!(began.elapsed() < Duration::from_secs(10) && sensors(&report).is_null());
    machine.await_no_sampler();
}

#[test]
fn a_sampler_that_crashes_as_it_starts() {
    for call in ["cuInit", "cuptiPmSamplingEnable"] {
        Machine::failing("crash", 1, call).expect_no_counters("crashed", "nvidia-smi");
    }
}

#[test]
fn a_sampler_that_crashes_or_fails_midway_leaves_an_estimate() {
    for (what, cause, remedy) in
        [("crash", "crashed", "nvidia-smi"), ("999", "stop early", "CUPTI")]
    {
        let machine = Machine::failing(what, 12, DECODE);
        let mut running = machine.start();
        running.step(2);
        machine.await_log("fault", 1);
        running.step(2);
        let (report, _) = machine.finish(running, 4);
        expect_warning(&report, cause, remedy);
        expect_the_true_figures(&report);
        assert_eq!(counters(&report)["limited_by"], json!(["not_sampled"]));
        expect_near(&counters(&report)["coverage"], "dram_read_bytes", 0.5, 0.1);
    }
}

#[test]
fn a_sampler_that_hangs_at_the_end_is_killed() {
    let machine = Machine::failing("hang", 1, "cuptiPmSamplingDisable");
    let (report, _) = machine.run(2);
    expect_warning(&report, "hung", "nvidia-smi");
    expect_the_true_figures(&report);
    machine.await_no_sampler();
}

#[test]
fn sampling_goes_on_after_an_overflow_at_twice_the_interval() {
    let machine = Machine::failing("8", 2, DECODE);
    let mut running = machine.start();
    machine.await_log("start", 2);
    running.step(4);
    let (report, _) = machine.finish(running, 4);
    expect_warning(&report, "were lost", "longer");
    expect_the_true_figures(&report);
    assert_eq!(counters(&report)["interval_ns"], 8_000_000);
    assert_eq!((machine.log("enable").len(), machine.log("disable").len()), (2, 2));
}

#[test]
fn passes_take_turns() {
    let (report, _) = Machine::new().with("STANDIN_PER_PASS", "9").run(40);
    assert!(report.warnings().is_empty(), "{report}");
    expect_the_true_figures(&report);
    assert_eq!(counters(&report)["estimated"], true);
    expect_near(&counters(&report)["coverage"], "dram_read_bytes", 0.5, 0.4);
}

#[test]
fn of_several_gpus_only_the_programs_is_sampled() {
    let machine = Machine::new().with("STANDIN_GPUS", "3").with("NULLCL_UUID", "2");
    let mut running = machine.start();
    running.step(1);
    machine.await_log("start", 1);
    running.step(6);
    let (report, _) = machine.finish(running, 7);
    assert!(report.warnings().is_empty(), "{report}");
    expect_the_true_figures(&report);
    assert_eq!(machine.log("enable").iter().map(|it| it.1).collect::<Vec<_>>(), [1]);
    assert_eq!(sensors(&report)["power_mean_w"], 201.0);
}

#[test]
fn ctrl_c_ends_the_program_and_keeps_its_counters() {
    let machine = Machine::new();
    let mut running = machine.start();
    running.step(2);
    unix::signal(-running.id(), libc::SIGINT);
    running.wait().expect_status(130);
    let report = machine.scene.report();
    assert_eq!(report.warnings(), ["killed"]);
    expect_the_true_figures(&report);
    assert_eq!(machine.log("disable").len(), 1);
}

#[test]
fn a_killed_launcher_leaves_its_samples_and_no_sampler() {
    for (machine, given_back) in
        [(Machine::new(), 1), (Machine::failing("hang", 1, "cuptiPmSamplingStop"), 0)]
    {
        let mut running = machine.start();
        running.step(2);
        machine.await_samples();
        unix::signal(-running.id(), libc::SIGKILL);
        running.wait();
        machine.await_no_sampler();
        assert_eq!(machine.log("disable").len(), given_back);
        expect_the_true_figures(&machine.scene.report());
    }
}

#[test]
fn the_programs_output_and_status_are_its_own() {
    let machine = Machine::new();
    let outcome = machine.job(&[], &argv(&["sh", "-c", "echo out; exit 7"])).run().expect_status(7);
    assert_eq!(outcome.stdout, "out\n");
    machine.job(&[], &argv(&["./absent"])).run().expect_complaint(127, "absent");
    machine.await_no_sampler();
}

#[test]
fn the_size_limit_holds_and_does_not_hide_a_warning() {
    let machine = Machine::failing("crash", 1, "cuptiPmSamplingStop")
        .with("NULLCL_KERNEL_NS", "1000")
        .with("NULLCL_KERNEL_LOG", "");
    let mut running = machine.job(&["--max-size", "16kB"], &workload("stepper")).start();
    running.step(100_000);
    running.finish().expect_status(0);
    assert!(machine.scene.path(TRACE).metadata().unwrap().len() <= 16_000);
    let report = machine.scene.report();
    assert_eq!(report.counts("tick"), [100_000]);
    assert_eq!(report.warnings(), ["counters_missing", "size_limit"]);
    assert!(text(&report.list("warnings")[0], "message").contains("crashed"), "{report}");
}

#[test]
fn samples_that_near_the_size_limit_end_say_so_and_leave_room_for_times() {
    let machine = Machine::new();
    let options = ["-o", TRACE, "--counters", "--max-size", "16kB"];
    let mut running = machine.scene.profiled_with(&options, &workload("stepper")).start();
    running.step(8);
    running.finish().expect_status(0);
    assert!(machine.scene.path(TRACE).metadata().unwrap().len() <= 16_000);
    let report = machine.scene.report();
    report.expect_timed("tick", 8);
    assert!(report.json["warnings"].to_string().contains("raise --max-size"), "{report}");
}

#[test]
fn wrong_options_are_refused_before_the_program_runs() {
    for (options, hint) in [
        ("--counters --counter-interval 49us", "from 50us to 10ms"),
        ("--counters --counter-interval 11ms", "from 50us to 10ms"),
        ("--counters --counter-interval 250", "from 50us to 10ms"),
        ("--counters --counter-interval NaNms", "from 50us to 10ms"),
        ("--counter-interval 1ms", "--counters"),
        ("--counters --max-overhead 5", "cannot be used with"),
    ] {
        let (scene, options) = (Scene::null(), options.split(' ').collect::<Vec<_>>());
        let outcome = scene.profiled_with(&options, &argv(&["echo"])).run().expect_status(125);
        assert!(outcome.stderr.contains(hint) && outcome.stdout.is_empty(), "{outcome:?}");
        assert!(scene.files().is_empty());
    }
}

#[test]
fn the_summary_of_many_kernels_with_counters_fits_a_screen() {
    let machine =
        Machine::new().with("NULLCL_KERNEL_NS", "100000").with("NULLCL_LAUNCH_NS", "20000");
    let summary = machine.job(&[], &workload("catalogue 50 20")).run().expect_status(0).stderr;
    assert!(summary.contains("DRAM read") && summary.lines().count() <= 40, "{summary}");
    assert!(summary.lines().all(|line| line.chars().count() <= 100), "{summary}");
    assert!(summary.contains("… 46 more kernels"), "{summary}");
    // The two options do not go together.
    assert!(!summary.contains("--max-overhead"), "{summary}");
}
