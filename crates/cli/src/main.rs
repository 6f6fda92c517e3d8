//! The `kernelscope` command.

mod arguments;
mod devices;
mod diff;
mod export;
mod formats;
mod interruption;
mod manual;
mod output;
mod quantities;
mod reading;
mod report;
#[cfg(target_os = "linux")]
mod run;
mod sources;
mod spelling;
#[cfg(target_os = "linux")]
mod top;

use arguments::Command;
use std::process::ExitCode;

/// The status of a command that fails.
const FAILED: u8 = 2;
/// The status when `run` itself fails, as for `env` and `timeout`: lower statuses belong to the
/// program.
const RUN_FAILED: u8 = 125;

fn main() -> ExitCode {
    let words = spelling::normalized(std::env::args_os().collect());
    let failed = if words.get(1).is_some_and(|word| word == "run") { RUN_FAILED } else { FAILED };
    let command = match spelling::parse(&words) {
        Ok(arguments) => arguments.command,
        Err(usage) => {
            drop(usage.print());
            return ExitCode::from(if usage.use_stderr() { failed } else { 0 });
        }
    };
    ExitCode::from(execute(command).unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        failed
    }))
}

fn execute(command: Command) -> anyhow::Result<u8> {
    match command {
        #[cfg(target_os = "linux")]
        Command::Run(arguments) => {
            arguments.output.iter().for_each(|it| formats::warn_unless_named_as_trace(it.as_ref()));
            run::run(&arguments)
        }
        #[cfg(target_os = "linux")]
        Command::Top(arguments) => top::top(&arguments).map(|()| 0),
        #[cfg(not(target_os = "linux"))]
        Command::Run(_) | Command::Top(_) => {
            anyhow::bail!("`run` and `top` work on Linux only; the other commands work here")
        }
        #[cfg(target_os = "linux")]
        Command::SignalProbe => Ok(run::signal_probe::serve()),
        #[cfg(target_os = "linux")]
        Command::Sampler { interval_ns } => {
            run::counters::serve(std::time::Duration::from_nanos(interval_ns))?;
            Ok(0)
        }
        Command::Report(arguments) => report::report(&arguments).map(|()| 0),
        Command::Export(arguments) => export::export(&arguments).map(|()| 0),
        Command::Diff(arguments) => diff::diff(&arguments),
        Command::Devices(arguments) => devices::list(&arguments).map(|()| 0),
        Command::Completions { shell } => manual::completions::print(shell).map(|()| 0),
        Command::Man => manual::page::print().map(|()| 0),
    }
}
