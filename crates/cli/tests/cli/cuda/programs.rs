//! Programs that a test runs twice: on a GPU, and as a replay of what CUPTI told of them there.

use std::ffi::OsString;

use kernelscope_testkit::{cuda_program, script};

use super::machine::{Machine, program};
use crate::support::{Outcome, Report, Scene, TRACE, argv};

fn nvcc_program(name: &str, line: &str) -> Vec<OsString> {
    [vec![cuda_program(name).into()], argv(&line.split(' ').collect::<Vec<_>>())].concat()
}

pub(super) fn cuwork(line: &str) -> Vec<OsString> {
    nvcc_program("cuwork", line)
}

pub(super) fn python(scenario: &str) -> Vec<OsString> {
    vec!["python3".into(), script("frameworks").into(), scenario.into()]
}

/// A program and its arguments, such as `cuwork pool 1` or `python hang`.
pub(super) fn command_line(line: &str) -> Vec<OsString> {
    match line.split_once(' ').unwrap() {
        ("python", scenario) => python(scenario),
        (name, arguments) => nvcc_program(name, arguments),
    }
}

/// A run that has ended.
pub(super) struct Run {
    pub(super) outcome: Outcome,
    pub(super) report: Report,
}

impl Run {
    pub(super) fn of(scene: &Scene, options: &[&str], words: &[OsString]) -> Self {
        let outcome = scene.profiled_with(&[options, &["-o", TRACE]].concat(), words).run();
        println!("{}", outcome.stderr);
        Self { outcome, report: scene.report() }
    }

    pub(super) fn on_gpu(options: &[&str], line: &str) -> Self {
        Self::of(&Scene::gpu(), options, &command_line(line))
    }

    pub(super) fn replayed(options: &[&str], capture: &str, steps: &str) -> Self {
        Self::of(&Machine::new(capture).scene, options, &program(false, steps))
    }

    /// The summary, with its lines unwrapped.
    pub(super) fn summary(&self) -> String {
        self.outcome.stderr.split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// Turns `name: "capture" of "program" => check;` into the tests `name::replayed` and `name::gpu`, which give
/// `check` the [`Run`]. Options of `run` go in brackets after the name.
macro_rules! twice {
    ($($name:ident $([$($option:literal),*])?: $capture:literal of $line:literal => $check:expr;)+) => {
        $(mod $name {
            use super::*;

            const OPTIONS: &[&str] = &[$($($option),*)?];

            #[test]
            fn replayed() {
                $check(&Run::replayed(OPTIONS, $capture, "init work"));
            }

            #[test]
            #[ignore = "needs a GPU: run scripts/test-gpu"]
            fn gpu() {
                $check(&Run::on_gpu(OPTIONS, $line));
            }
        })+
    };
}
pub(super) use twice;
