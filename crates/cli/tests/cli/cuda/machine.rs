//! A machine with stand-ins for NVIDIA's driver and for CUPTI.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernelscope_testkit::{StandIn, replay};
use tempfile::TempDir;

use crate::support::{Outcome, Report, Running, Scene, argv};

pub(super) struct Machine {
    pub(super) scene: Scene,
    folder: TempDir,
}

/// A file of `collector.c`'s. That of `transformer` has the first two steps.
fn capture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/captured/{name}.txt.gz"))
}

/// A line of such a file, which `capture.h` describes.
pub(super) struct Line(Vec<String>);

impl Line {
    pub(super) fn is_kernel(&self) -> bool {
        self.0[0] == "record" && self.0[4] == "10"
    }

    /// A call's or a kernel's.
    pub(super) fn name(&self) -> &str {
        &self.0[13]
    }

    pub(super) fn correlation(&self) -> &str {
        &self.0[5]
    }

    /// A record's eight bytes from this offset.
    pub(super) fn word(&self, offset: usize) -> u64 {
        u64::from_str_radix(&self.0[9][2 * offset..][..16], 16).unwrap().swap_bytes()
    }
}

pub(super) fn saved(name: &str) -> Vec<Line> {
    let text = Command::new("gzip").arg("-dc").arg(capture(name)).output().unwrap().stdout;
    let fields = |line: &str| Line(line.splitn(14, ' ').map(String::from).collect());
    String::from_utf8(text).unwrap().lines().map(fields).collect()
}

/// The correlation id of a saved program's `nth` call of this name, from 0.
pub(super) fn correlation_of(name: &str, call: &str, nth: usize) -> String {
    saved(name).iter().filter(|it| it.name() == call).nth(2 * nth).unwrap().correlation().into()
}

pub(super) fn program(is_linked: bool, steps: &str) -> Vec<OsString> {
    [vec![replay(is_linked).into()], argv(&steps.split(' ').collect::<Vec<_>>())].concat()
}

impl Machine {
    /// One with a driver, and no CUPTI.
    pub(super) fn bare(saved: &str) -> Self {
        let this = Self { scene: Scene::null(), folder: tempfile::tempdir().unwrap() };
        let [loaded, log] = ["loaded", "log"].map(|name| this.path(name));
        let mut this = this.with("LD_LIBRARY_PATH", loaded).with("STANDIN_LOG", log);
        for name in ["KERNELSCOPE_CUPTI", "CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"] {
            this = this.with(name, "");
        }
        this.install(StandIn::Cuda, "loaded/libcuda.so.1");
        this.with("STANDIN_CAPTURE", capture(saved))
    }

    pub(super) fn new(saved: &str) -> Self {
        let this = Self::bare(saved);
        this.install(StandIn::Activity, "loaded/libcupti.so.13");
        this
    }

    /// One whose CUPTI gives only the saved lines that `is_kept` picks.
    pub(super) fn edited(name: &str, is_kept: impl Fn(&Line) -> bool) -> Self {
        let (this, kept) = (Self::new(name), saved(name).into_iter().filter(is_kept));
        let path = this.path("edited.txt");
        fs::write(&path, kept.map(|line| line.0.join(" ") + "\n").collect::<String>()).unwrap();
        this.with("STANDIN_CAPTURE", path)
    }

    pub(super) fn with(self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        Self { scene: self.scene.with(name, value), ..self }
    }

    pub(super) fn path(&self, within: &str) -> PathBuf {
        self.folder.path().join(within)
    }

    pub(super) fn install(&self, library: StandIn, within: &str) -> String {
        let path = self.path(within);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::copy(library.library(), &path).unwrap();
        path.to_str().unwrap().into()
    }

    pub(super) fn run(&self, is_linked: bool, steps: &str) -> Outcome {
        self.scene.profiled(&program(is_linked, steps)).run().expect_status(0)
    }

    pub(super) fn record(&self, steps: &str) -> Report {
        self.run(false, steps);
        self.scene.report()
    }

    /// Starts the program, and gives its process id too.
    pub(super) fn start(&self, steps: &str) -> (Running, i32) {
        let script = argv(&["sh", "-c", r#"echo $$; exec "$@""#, "sh"]);
        let running = self.scene.profiled(&[script, program(false, steps)].concat()).start();
        running.await_lines(1);
        let id = running.stdout().trim().parse().unwrap();
        (running, id)
    }

    /// The copies of CUPTI that have attached to the driver.
    pub(super) fn attached(&self) -> Vec<PathBuf> {
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        let paths = log.lines().filter_map(|line| Some(line.split_once(" attached 0 ")?.1));
        paths.map(|path| fs::canonicalize(path).unwrap()).collect()
    }
}

/// Expects the one warning to say that part of the program was not recorded, and why.
#[track_caller]
pub(super) fn expect_missed(report: &Report, words: &[&str]) {
    assert!(report.warnings() == ["recorder_failed"] && !report.complete(), "{report}");
    let message = crate::support::text(&report.list("warnings")[0], "message");
    assert!(words.iter().all(|it| message.contains(it)), "{words:?} in {message}");
}
