//! A machine with the stand-ins installed, and what a report from it must say.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::time::Duration;

use kernelscope_testkit::StandIn;
use kernelscope_trace::Trace;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::{
    Job, Outcome, Report, Running, Scene, TRACE, argv, binary, number, text, wait_until, workload,
};

const KERNEL_NS: u64 = 50_000_000;

/// The stand-ins, and the null driver as the first of their GPUs.
pub(super) struct Machine {
    pub(super) scene: Scene,
    pub(super) folder: TempDir,
    /// The command that `kernelscope` runs under, if any.
    wrapper: Vec<OsString>,
}

impl Machine {
    pub(super) fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let (libraries, log, kernels) = (path("loaded"), path("log"), path("kernels"));
        let mut this = Self { scene: Scene::null(), folder, wrapper: Vec::new() }
            .with("LD_LIBRARY_PATH", libraries)
            .with("STANDIN_LOG", log)
            .with("NULLCL_KERNEL_LOG", kernels)
            .with("NULLCL_KERNEL_NS", KERNEL_NS.to_string())
            .with("STEPPER_MARKERS", "1")
            .with("NULLCL_UUID", "1");
        for name in ["KERNELSCOPE_CUPTI", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"] {
            this = this.with(name, "");
        }
        for it in [StandIn::Cuda, StandIn::Cupti, StandIn::Nvml] {
            this.install(it, &format!("loaded/{}", it.name()));
        }
        this
    }

    pub(super) fn with(self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        Self { scene: self.scene.with(name, value), ..self }
    }

    pub(super) fn with_folder(self, name: &'static str, within: &str) -> Self {
        let path = self.folder.path().join(within);
        self.with(name, path)
    }

    pub(super) fn failing(what: &str, nth: u32, calls: &str) -> Self {
        Self::new().with("STANDIN_FAULT", format!("{what} {nth} {calls}"))
    }

    pub(super) fn install(&self, library: StandIn, within: &str) {
        let path = self.folder.path().join(within);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(library.library(), path).unwrap();
    }

    /// An empty file cannot be loaded, and hides a real library of that name.
    pub(super) fn without(self, name: &str) -> Self {
        fs::write(self.folder.path().join("loaded").join(name), "").unwrap();
        self
    }

    /// Hides the CUDA toolkits that are installed in the usual places, in a mount namespace.
    pub(super) fn without_toolkits(self) -> Self {
        let hide = r#"for it in /usr/local/cuda* /opt/cuda; do
            [ ! -d "$it" ] || /bin/mount -t tmpfs none "$it"; done; exec "$@""#;
        let unshare =
            ["/usr/bin/unshare", "--map-root-user", "--mount", "/bin/sh", "-ec", hide, "sh"];
        Self { wrapper: argv(&unshare), ..self }
    }

    /// At the default interval, a busy machine would fall behind.
    pub(super) fn job(&self, options: &[&str], program: &[OsString]) -> Job {
        let usual = ["run", "-o", TRACE, "--counters", "--counter-interval", "4ms"];
        let arguments = argv(&[&usual, options, &["--"]].concat());
        self.scene.bare(&[&self.wrapper, &[binary().into()][..], &arguments, program].concat())
    }

    pub(super) fn start(&self) -> Running {
        self.job(&[], &workload("stepper")).start()
    }

    /// The process, the GPU and the detail of each time that the stand-ins did `what`.
    pub(super) fn log(&self, what: &str) -> Vec<(u32, u32, String)> {
        let log = fs::read_to_string(self.folder.path().join("log")).unwrap_or_default();
        let lines = log.lines().map(|line| line.splitn(4, ' ').collect::<Vec<_>>());
        let lines = lines.filter(|words| words.len() == 4 && words[1] == what);
        lines.map(|it| (it[0].parse().unwrap(), it[2].parse().unwrap(), it[3].into())).collect()
    }

    pub(super) fn await_log(&self, what: &str, times: usize) {
        wait_until(&format!("the log has {what}"), || self.log(what).len() >= times);
    }

    /// Waits until the trace has samples of all that has run.
    pub(super) fn await_samples(&self) {
        let tables = || Trace::open(self.scene.path(TRACE)).unwrap().counters().count();
        let before = tables();
        wait_until("samples are stored", || tables() >= before + 4);
    }

    /// Ends a `stepper`, whose `kernels` must be reported as they are without counters.
    #[track_caller]
    pub(super) fn finish(&self, mut running: Running, kernels: u64) -> (Report, Outcome) {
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
    pub(super) fn run(&self, kernels: u64) -> (Report, Outcome) {
        let mut running = self.start();
        // The sampler's first sample is lost, and must not be the kernel's.
        running.step(0);
        std::thread::sleep(Duration::from_millis(10));
        running.step(kernels);
        self.finish(running, kernels)
    }

    #[track_caller]
    pub(super) fn expect_no_counters(&self, cause: &str, remedy: &str) -> Report {
        let (report, outcome) = self.run(1);
        expect_warning(&report, cause, remedy);
        assert!(counters(&report).is_null() && !outcome.stderr.contains("DRAM"), "{outcome:?}");
        assert_eq!(outcome.stderr.matches("Warning").count(), 1, "{outcome:?}");
        assert_eq!(self.log("enable").len(), self.log("disable").len());
        report
    }

    pub(super) fn await_no_sampler(&self) {
        let status = format!("/proc/{}/status", self.log("load")[0].0);
        // An orphan stays a zombie where nothing reaps it.
        let is_gone = || fs::read_to_string(&status).map_or(true, |it| it.contains("State:\tZ"));
        wait_until("the sampler has ended", is_gone);
    }
}

pub(super) fn counters(report: &Report) -> &Value {
    &report.row("kernel", "tick")["counters"]
}

/// On a busy machine, a few launches align the clock only to milliseconds.
pub(super) fn has_loose_clock(report: &Report) -> bool {
    counters(report)["limited_by"].as_array().unwrap().contains(&"loose_clock".into())
}

pub(super) fn sensors(report: &Report) -> &Value {
    &report.list("devices")[0]["sensors"]
}

#[track_caller]
pub(super) fn expect_warning(report: &Report, cause: &str, remedy: &str) {
    assert_eq!(report.warnings(), ["counters_missing"], "{report}");
    let message = text(&report.list("warnings")[0], "message");
    assert!(message.matches(cause).count() == 1 && message.contains(remedy), "{message}");
}

#[track_caller]
pub(super) fn expect_near(object: &Value, key: &str, truth: f64, tolerance: f64) {
    let is_near = |it: f64| (it / truth - 1.0).abs() <= tolerance;
    assert!(object[key].as_f64().is_some_and(is_near), "{key} is not {truth} in {object}");
}

/// The figures that follow from the rates in the stand-in's `METRICS`.
#[track_caller]
pub(super) fn expect_the_true_figures(report: &Report) {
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
