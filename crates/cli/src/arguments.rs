//! The command line. The comments here are its help text.

use clap::{Args, Parser, Subcommand, ValueEnum};
use kernelscope_analysis::window::{Edge, Request};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// Shows where a GPU program's time goes
#[derive(Debug, Parser)]
#[command(name = "kernelscope", version, max_term_width = 100)]
#[command(after_help = "Start with: kernelscope run -- PROGRAM [ARG]...")]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a program, record its GPU work in a trace, and print a summary
    Run(Run),
    /// Summarise one or more traces
    Report(Report),
    /// Write every event of one or more traces, or their time by call stack, to a file
    Export(Export),
    /// Compare two sets of runs, and find the regressions
    Diff(Diff),
    /// Watch a recording that is in progress
    Top(Top),
    /// List the devices, and what can be measured on each
    Devices(Devices),
    /// Print a script that has a shell complete kernelscope's commands and options
    Completions {
        /// The shell that the script is for
        shell: clap_complete::Shell,
    },
    /// Print the manual page, as roff
    Man,
    #[cfg(target_os = "linux")]
    #[command(name = crate::run::signal_probe::COMMAND, hide = true)]
    SignalProbe,
    #[cfg(target_os = "linux")]
    #[command(name = crate::run::counters::COMMAND, hide = true)]
    Sampler { interval_ns: u64 },
}

#[derive(Debug, Args)]
pub(crate) struct Run {
    /// Where to write the trace; %h, %p and %r become the host, the process id and the MPI, torchrun or Slurm
    /// rank [default: a new file named after the program]
    #[arg(short, long, value_name = "TRACE")]
    pub(crate) output: Option<OsString>,

    /// Keep no trace: only live metrics, and totals at the end
    #[arg(long, conflicts_with_all = ["output", "max_size", "keep", "counters"])]
    pub(crate) no_trace: bool,

    /// Keep the trace within this size, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = crate::quantities::size_bytes)]
    pub(crate) max_size: Option<u64>,

    /// Which part of the run to keep at that size [default: first]
    #[arg(long, value_enum, requires = "max_size")]
    pub(crate) keep: Option<Keep>,

    /// Keep the slowdown within this many percent, by timing only some launches; counts stay exact
    #[arg(long, value_name = "PERCENT", value_parser = crate::quantities::percent_as_ppm)]
    pub(crate) max_overhead: Option<u64>,

    /// Which frames to record of the call stack of each launch, copy, wait and allocation
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub(crate) stacks: Stacks,

    /// Wait after each launch, so that a fault or a crash has one suspect; this changes the timing
    #[arg(long, conflicts_with = "max_overhead")]
    pub(crate) sync: bool,

    /// Sample an NVIDIA GPU's hardware counters, power and clocks, and give them for each kernel
    #[arg(long, conflicts_with = "max_overhead")]
    pub(crate) counters: bool,

    /// The time between samples of the counters, from 50us to 10ms [default: 500us]
    #[arg(long, value_name = "TIME", requires = "counters", value_parser = crate::quantities::interval)]
    pub(crate) counter_interval: Option<Duration>,

    /// Serve live metrics at /metrics, on a port of the loopback interface or at HOST:PORT
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) prometheus: Option<String>,

    /// Send live metrics to an OpenTelemetry collector, such as http://localhost:4318; the standard
    /// OTEL_* variables hold, and can give the URL
    #[arg(long, value_name = "URL")]
    pub(crate) otlp: Option<Option<String>>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    pub(crate) command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Json,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq, ValueEnum)]
pub(crate) enum Keep {
    /// The start; later commands are only counted
    First,
    /// The most recent part; the oldest events make way
    Last,
}

#[derive(Debug, Args)]
pub(crate) struct Report {
    /// The traces, of kernelscope or of PyTorch's profiler; several are reported as one run
    #[arg(required = true, value_name = "TRACE")]
    pub(crate) traces: Vec<PathBuf>,

    /// How to show the report [default: by the extension of -o, or else table]
    #[arg(long, value_enum)]
    pub(crate) format: Option<crate::report::Format>,

    /// The file to write, or - for standard output, which is the default
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,

    /// What to split the rows by
    #[arg(long, value_enum, default_value_t)]
    pub(crate) by: By,

    /// Add transfers by size, queue depth, access patterns and allocations to the table or the Markdown
    #[arg(long)]
    pub(crate) memory: bool,

    /// Include the text of the source lines; without this, only a table on standard output has it
    #[arg(long)]
    pub(crate) embed_source: bool,

    #[command(flatten)]
    pub(crate) window: Window,
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq, ValueEnum)]
pub(crate) enum By {
    /// One row for each name on each device
    #[default]
    Name,
    /// A kernel's program, build options and work sizes
    Variant,
    /// The queue, or in CUDA the stream; `stream` is accepted too
    #[value(alias = "stream")]
    Queue,
    /// The process
    Process,
    /// The rank in a distributed job
    Rank,
    /// The thread that made the call
    Thread,
    /// The line of your code that made the call
    #[value(alias = "line")]
    Site,
    /// PyTorch's operator, or XLA's operation
    Operator,
    /// The path of PyTorch's nn.Module
    Module,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Window")]
pub(crate) struct Window {
    /// Start at a time into the run, such as 1.5s, or at a kernel's nth launch, such as scale#10
    #[arg(long, value_name = "WHEN", value_parser = crate::quantities::edge)]
    pub(crate) from: Option<Edge>,

    /// Stop at a time, or after a kernel's nth launch
    #[arg(long, value_name = "WHEN", value_parser = crate::quantities::edge)]
    pub(crate) to: Option<Edge>,

    /// Cover every occurrence of a range that the program marked, or with NAME#3 the third
    #[arg(long, value_name = "NAME", conflicts_with_all = ["from", "to"])]
    pub(crate) range: Option<String>,

    /// Cover some steps of the main loop: steady, a step such as 120, or steps such as 10..20; with all, diff
    /// compares whole runs
    #[arg(long, value_name = "STEPS", conflicts_with_all = ["from", "to", "range"], value_parser = crate::quantities::steps)]
    pub(crate) steps: Option<Request>,
}

#[derive(Debug, Args)]
pub(crate) struct Export {
    /// The traces, of kernelscope or of PyTorch's profiler; several are exported as one run
    #[arg(required = true, value_name = "TRACE")]
    pub(crate) traces: Vec<PathBuf>,

    /// What to write [default: by the extension of -o]
    #[arg(long, value_enum)]
    pub(crate) format: Option<crate::export::Format>,

    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: PathBuf,

    #[command(flatten)]
    pub(crate) window: Window,
}

#[derive(Debug, Args)]
pub(crate) struct Diff {
    /// The traces from before the change, one for each run; 5 is a good number
    #[arg(long, required = true, num_args = 1.., value_name = "TRACE")]
    pub(crate) base: Vec<PathBuf>,

    /// The traces from after it
    #[arg(long, required = true, num_args = 1.., value_name = "TRACE")]
    pub(crate) new: Vec<PathBuf>,

    /// Exit with 1 on a significant slowdown of more than this many percent, and with 2 if there are
    /// too few runs to judge, or a run crashed or lacks events or times
    #[arg(long, value_name = "PERCENT", value_parser = crate::quantities::threshold_percent)]
    #[arg(allow_negative_numbers = true)]
    pub(crate) fail_above: Option<f64>,

    /// Exit with 1 if a line waits for the device in every step of the new runs, and did not in the base runs
    #[arg(long)]
    pub(crate) fail_on_new_sync: bool,

    /// How to show the comparison [default: by the extension of -o, or else table]
    #[arg(long, value_enum)]
    pub(crate) format: Option<crate::diff::Format>,

    /// The file to write, or - for standard output, which is the default
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,

    /// What to split the rows by
    #[arg(long, value_enum, default_value_t)]
    pub(crate) by: crate::diff::By,

    #[command(flatten)]
    pub(crate) window: Window,
}

#[derive(Debug, Args)]
pub(crate) struct Top {
    /// The trace that `kernelscope run` is writing
    #[arg(value_name = "TRACE")]
    pub(crate) trace: PathBuf,
}

#[derive(Debug, Args)]
pub(crate) struct Devices {
    /// How to show the list
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub(crate) enum Stacks {
    /// Python and native frames
    #[default]
    All,
    /// Python frames only
    Python,
    /// No stacks
    None,
}

impl From<Stacks> for kernelscope_trace::StackMode {
    fn from(stacks: Stacks) -> Self {
        match stacks {
            Stacks::All => Self::All,
            Stacks::Python => Self::Python,
            Stacks::None => Self::None,
        }
    }
}
