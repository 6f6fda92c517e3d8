//! Makes and runs the benchmark's commands.

use kernelscope_testkit::{Driver, program};
use serde_json::Value;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;
use tempfile::TempDir;

pub(crate) const TRACE: &str = "bench.kscope";

pub(crate) struct Bench {
    pub(crate) gpu: bool,
    pub(crate) rounds: usize,
    folder: TempDir,
}

impl Bench {
    pub(crate) fn new(gpu: bool, rounds: usize) -> Self {
        Self { gpu, rounds, folder: tempfile::tempdir().unwrap() }
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        if self.gpu { Driver::Gpu } else { Driver::Null }.select(&mut command);
        command.current_dir(self.folder.path()).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    }

    pub(crate) fn kernelscope(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var_os("KERNELSCOPE_TEST_BINARY");
        let binary = binary.unwrap_or_else(|| env!("CARGO_BIN_EXE_kernelscope").into());
        let mut command = self.command(std::path::absolute(binary).unwrap());
        command.args(arguments);
        command
    }

    pub(crate) fn bare(&self, line: &str) -> Command {
        let words = workload(line);
        let mut command = self.command(&words[0]);
        command.args(&words[1..]);
        command
    }

    pub(crate) fn profiled(&self, options: &[&str], line: &str) -> Command {
        let mut command = self.kernelscope(&["run", "-o", TRACE]);
        command.args(options).arg("--").args(workload(line));
        command
    }

    /// The last trace's report, which must have lost nothing.
    pub(crate) fn report(&self) -> Value {
        let report = json(&mut self.kernelscope(&["report", "--format", "json", TRACE]));
        assert_eq!(report["complete"], true, "{}", report["warnings"]);
        report
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn trace_bytes(&self) -> f64 {
        self.path(TRACE).metadata().unwrap().len() as f64
    }
}

/// The words of `line`, the first replaced by the path of that workload.
pub(crate) fn workload(line: &str) -> Vec<OsString> {
    let (name, arguments) = line.split_once(' ').unwrap();
    [program(name).into()].into_iter().chain(arguments.split(' ').map(OsString::from)).collect()
}

/// Runs a command, and returns the milliseconds that it took.
pub(crate) fn run_ms(command: &mut Command) -> f64 {
    let began = Instant::now();
    assert!(command.output().unwrap().status.success());
    began.elapsed().as_secs_f64() * 1e3
}

/// What a command that must succeed prints.
pub(crate) fn json(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", output.status);
    serde_json::from_slice(&output.stdout).unwrap()
}

/// One figure of a kernel's row in a report.
pub(crate) fn figure(report: &Value, kernel: &str, key: &str) -> Option<f64> {
    report["operations"].as_array()?.iter().find(|row| row["name"] == kernel)?[key].as_f64()
}

/// The value that `fraction` of the others are below.
pub(crate) fn quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[(fraction * (values.len() - 1) as f64).round() as usize]
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}
