//! One test's scratch folder, driver and loader.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use kernelscope_testkit::{Driver, Loader, program};
use tempfile::TempDir;

use super::{Job, Outcome, Report};

/// Where [`Scene::profiled`] records, relative to the scene's folder.
pub(crate) const TRACE: &str = "test.kscope";

const RANKS: [&str; 5] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
const COLOUR_SETTINGS: [&str; 3] = ["NO_COLOR", "CLICOLOR", "CLICOLOR_FORCE"];

pub(crate) fn binary() -> PathBuf {
    let chosen = env::var_os("KERNELSCOPE_TEST_BINARY")
        .unwrap_or_else(|| env!("CARGO_BIN_EXE_kernelscope").into());
    std::path::absolute(chosen).unwrap()
}

pub(crate) fn argv(words: &[&str]) -> Vec<OsString> {
    words.iter().map(OsString::from).collect()
}

/// The words of `line`, the first replaced by the path of that workload.
pub(crate) fn workload(line: &str) -> Vec<OsString> {
    let mut words = line.split(' ');
    let name = words.next().unwrap();
    [program(name).into()].into_iter().chain(words.map(OsString::from)).collect()
}

pub(crate) struct Scene {
    folder: TempDir,
    driver: Driver,
    loader: Option<Loader>,
    variables: Vec<(&'static str, OsString)>,
}

macro_rules! scenes {
    ($($name:ident: $driver:ident, $loader:expr;)+) => {
        impl Scene {
            $(pub(crate) fn $name() -> Self {
                let folder = tempfile::tempdir().unwrap();
                Self { folder, driver: Driver::$driver, loader: $loader, variables: Vec::new() }
            })+
        }
    };
}

scenes! {
    pocl: Pocl, Some(Loader::Debian);
    pocl_toolkit: Pocl, Some(Loader::Toolkit);
    pocl_7: Pocl7, Some(Loader::Debian);
    pocl_7_toolkit: Pocl7, Some(Loader::Toolkit);
    pocl_7_wheel: Pocl7, Some(Loader::Wheel);
    null: Null, Some(Loader::Debian);
    null_toolkit: Null, Some(Loader::Toolkit);
    null_wheel: Null, Some(Loader::Wheel);
    both: Both, Some(Loader::Debian);
    both_toolkit: Both, Some(Loader::Toolkit);
    both_wheel: Both, Some(Loader::Wheel);
    read_only: NullReadOnly, Some(Loader::Debian);
    read_only_toolkit: NullReadOnly, Some(Loader::Toolkit);
    opencl_1_2: NullOpenCl12, Some(Loader::Debian);
    opencl_1_2_toolkit: NullOpenCl12, Some(Loader::Toolkit);
    no_driver: Absent, Some(Loader::Debian);
    no_driver_toolkit: Absent, Some(Loader::Toolkit);
    gpu: Gpu, None;
}

impl Scene {
    /// The same set-up in a new folder, with one more environment variable.
    pub(crate) fn with(&self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        let mut variables = self.variables.clone();
        variables.push((name, value.as_ref().to_owned()));
        Self { folder: tempfile::tempdir().unwrap(), variables, ..*self }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names in the folder, sorted.
    pub(crate) fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub(crate) fn bare(&self, argv: &[OsString]) -> Job {
        let mut command = Command::new(&argv[0]);
        command.args(&argv[1..]).current_dir(self.folder.path());
        for inherited in RANKS.iter().chain(&COLOUR_SETTINGS) {
            command.env_remove(inherited);
        }
        self.driver.select(&mut command);
        if let Some(loader) = self.loader {
            loader.select(&mut command);
        }
        command.envs(self.variables.iter().cloned());
        Job::new(command)
    }

    pub(crate) fn kernelscope(&self, arguments: &[&str]) -> Job {
        self.bare(&[vec![binary().into()], argv(arguments)].concat())
    }

    pub(crate) fn profiled_with(&self, options: &[&str], argv: &[OsString]) -> Job {
        self.kernelscope(&[&["run"], options, &["--"]].concat()).set(|command| command.args(argv))
    }

    pub(crate) fn profiled(&self, argv: &[OsString]) -> Job {
        self.profiled_with(&["-o", TRACE], argv)
    }

    /// Profiles a workload that must succeed.
    pub(crate) fn record(&self, line: &str) -> Outcome {
        self.profiled(&workload(line)).run().expect_status(0)
    }

    pub(crate) fn report(&self) -> Report {
        self.report_on(&[TRACE])
    }

    pub(crate) fn report_on(&self, arguments: &[&str]) -> Report {
        let job = self.kernelscope(&[&["report", "--format", "json"], arguments].concat());
        Report::parse(&job.run().expect_status(0).stdout)
    }
}
