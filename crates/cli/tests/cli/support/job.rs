//! Runs a process in a session of its own, with captured output and a deadline.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::unix;

/// Turns a hang into a failure. It says nothing about speed.
const DEADLINE: Duration = Duration::from_secs(180);

#[track_caller]
pub(crate) fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < DEADLINE, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

/// A file rather than a pipe, which a descendant that outlives the process would hold open.
struct Capture(File);

impl Capture {
    fn new() -> Self {
        Self(tempfile::tempfile().unwrap())
    }

    fn stream(&self) -> File {
        self.0.try_clone().unwrap()
    }

    fn text(&self) -> String {
        let mut bytes = vec![0; self.0.metadata().unwrap().len() as usize];
        self.0.read_exact_at(&mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

pub(crate) struct Job {
    command: Command,
    stdout: Capture,
    stderr: Capture,
}

impl Job {
    pub(super) fn new(mut command: Command) -> Self {
        let (stdout, stderr) = (Capture::new(), Capture::new());
        command.stdin(Stdio::piped()).stdout(stdout.stream()).stderr(stderr.stream());
        unix::isolate(&mut command);
        Self { command, stdout, stderr }
    }

    pub(crate) fn set(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    pub(crate) fn start(mut self) -> Running {
        let child = self
            .command
            .spawn()
            .unwrap_or_else(|error| panic!("{:?}: {error}", self.command.get_program()));
        Running { child, stdout: self.stdout, stderr: self.stderr }
    }

    pub(crate) fn run(self) -> Outcome {
        self.start().finish()
    }
}

pub(crate) struct Running {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    /// Also the id of its process group.
    pub(crate) fn id(&self) -> i32 {
        self.child.id().try_into().unwrap()
    }

    pub(crate) fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub(crate) fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub(crate) fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub(crate) fn await_lines(&self, count: usize) {
        wait_until("the program has printed", || self.stdout().matches('\n').count() >= count);
    }

    /// Has the `stepper` workload run `kernels` more, and waits until it has seen them finish.
    pub(crate) fn step(&mut self, kernels: u64) {
        let printed = self.stdout().lines().count();
        self.send(&kernels.to_string());
        self.await_lines(printed + 1);
    }

    /// Waits for the process to end, leaving its input open.
    pub(crate) fn wait(&mut self) -> Outcome {
        wait_until("the process has ended", || self.child.try_wait().unwrap().is_some());
        let status = self.child.try_wait().unwrap().unwrap();
        Outcome {
            status: status.code().unwrap_or_else(|| 128 + status.signal().unwrap()),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }

    /// Closes the process's input, and waits for it to end.
    pub(crate) fn finish(&mut self) -> Outcome {
        self.child.stdin = None;
        self.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // The group's id is known to be ours only until its leader is reaped.
        if let Ok(None) = self.child.try_wait() {
            eprintln!(
                "killing a process that printed:\n{}{}",
                self.stdout.text(),
                self.stderr.text()
            );
            unix::signal(-self.id(), libc::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

#[derive(Debug)]
pub(crate) struct Outcome {
    /// As a shell gives it: 128 + N after signal N.
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Outcome {
    #[track_caller]
    pub(crate) fn expect_status(self, status: i32) -> Self {
        assert_eq!(self.status, status, "exit status, after:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Expects a failure that is explained in one line, which names `subject`.
    #[track_caller]
    pub(crate) fn expect_complaint(self, status: i32, subject: &str) -> Self {
        let one_line = self.stdout.is_empty() && self.stderr.lines().count() == 1;
        assert!(
            one_line && self.stderr.contains(subject),
            "not one line about {subject}: {self:?}"
        );
        self.expect_status(status)
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
