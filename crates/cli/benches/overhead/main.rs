//! Measures what kernelscope costs, beside the bare program, the self-timed one and a peer.
//!
//! `cargo bench -p kernelscope-cli -- --help` has the options; docs/performance.md has the results.

mod baseline;
mod bench;
mod control;
mod exports;
mod import;
mod launches;
mod memory;
mod monitor;
mod ranks;
mod sampling;
mod scale;
mod soak;

use bench::Bench;
use clap::{Parser, ValueEnum};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
enum Part {
    /// Time for each launch
    Launches,
    /// Time added to a program that exits at once
    Startup,
    /// Memory in the program and in the launcher
    Memory,
    /// The report's time and memory, as traces grow to 100 million launches
    Scale,
    /// Each export's time and memory for 10 million launches, against its target
    Exports,
    /// The report's time and memory for 1,000 ranks with a straggler
    Ranks,
    /// The report's time and memory for 1 GB of PyTorch's JSON, against its target
    Import,
    /// The accuracy of totals under --max-overhead
    Sampling,
    /// Memory and disk over a long, steady run; only if it is named
    Soak,
    /// Reading and start-up, in turns with the binary that --baseline names
    Baseline,
}

#[derive(Debug, Parser)]
struct Options {
    /// What to measure [default: all that suit the driver]
    parts: Vec<Part>,
    /// Use the machine's GPU, and not the null driver
    #[arg(long)]
    gpu: bool,
    /// The Intercept Layer's launcher, to compare with
    #[arg(long, value_name = "PATH")]
    cliloader: Option<PathBuf>,
    /// Another build of kernelscope, to compare with
    #[arg(long, value_name = "PATH", required_if_eq("parts", "baseline"))]
    baseline: Option<PathBuf>,
    /// Of the contenders for `launches`, keep only the bare program and those with this in their names
    #[arg(long, value_name = "TEXT", default_value = "")]
    only: String,
    /// How often each contender runs
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    /// How long the soak runs
    #[arg(long, default_value_t = 600)]
    seconds: u64,
    /// The options of `run` for the soak, in one word with spaces between them
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true, default_value = soak::OPTIONS)]
    run_options: String,
    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let options = Options::parse();
    let all: &[Part] =
        if options.gpu { &[Part::Launches, Part::Sampling] } else { Part::value_variants() };
    let bench = Bench::new(options.gpu, options.rounds);
    for part in if options.parts.is_empty() { all } else { &options.parts } {
        match part {
            Part::Launches => {
                launches::per_launch(&bench, options.cliloader.as_deref(), &options.only)
            }
            Part::Startup => launches::startup(&bench),
            Part::Memory => memory::while_recording(&bench),
            Part::Scale => scale::report(&bench),
            Part::Exports => exports::against_target(&bench),
            Part::Ranks => ranks::report(&bench),
            Part::Import => import::against_target(&bench),
            Part::Sampling => sampling::accuracy(&bench),
            Part::Baseline => options.baseline.iter().for_each(|it| baseline::compare(&bench, it)),
            Part::Soak if options.parts.is_empty() => continue,
            Part::Soak => soak::over_time(&bench, options.seconds, &options.run_options),
        }
        println!();
    }
}
