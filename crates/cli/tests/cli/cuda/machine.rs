//! A machine with stand-ins for NVIDIA's driver and for CUPTI.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use kernelscope_testkit::{StandIn, replay};
use tempfile::TempDir;

use crate::support::{Outcome, Report, Scene, argv};

pub(super) struct Machine {
    pub(super) scene: Scene,
    folder: TempDir,
}

/// A file of `collector.c`'s. Those of `transformer` lack most records of modules' variables.
fn capture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/captured/{name}.cupti"))
}

/// A record of CUPTI's, and the name that it points to or of its call.
pub(super) type Saved = (Vec<u8>, String);

/// The version in such a file, and its records without the ends of buffers.
pub(super) fn saved(name: &str) -> ([u8; 4], Vec<Saved>) {
    let (file, mut records) = (fs::read(capture(name)).unwrap(), Vec::new());
    let (version, mut rest) = file.split_first_chunk().unwrap();
    let mut block = || {
        let (length, after) = rest.split_first_chunk()?;
        rest = after;
        rest.split_off(..u32::from_le_bytes(*length) as usize)
    };
    while let Some(record) = block() {
        let name = record.first().and_then(|_| block());
        records.extend(name.map(|name| (record.into(), String::from_utf8_lossy(name).into())));
    }
    (*version, records)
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

    /// One whose CUPTI gives the saved records as `edit` leaves them.
    pub(super) fn edited(name: &str, edit: impl FnOnce(&mut Vec<Saved>)) -> Self {
        let (this, (version, mut records)) = (Self::new(name), saved(name));
        edit(&mut records);
        let (path, mut file) = (this.path("edited.cupti"), version.to_vec());
        for block in records.iter().flat_map(|(record, name)| [record, name.as_bytes()]) {
            file.extend((block.len() as u32).to_le_bytes().iter().chain(block));
        }
        fs::write(&path, file).unwrap();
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
