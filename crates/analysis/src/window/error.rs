//! Why a window cannot be had, and what to do about it.

use crate::units::{count, counted, duration};
use std::collections::BTreeSet;
use std::fmt;

/// The names that are offered in place of one that is not there.
pub(super) const MOST_NAMES: usize = 8;

/// Why a window cannot be had. Times count from the start of the earliest recording.
#[derive(Debug)]
#[allow(missing_docs, reason = "the messages explain them")]
pub enum Error {
    Read(kernelscope_trace::Error),
    NoStart,
    NoKernel { name: String, others: BTreeSet<String> },
    NoRange { name: String, others: BTreeSet<String> },
    TooFewLaunches { kernel: String, number: u64, launches: u64 },
    LaunchOnlyCounted { kernel: String, number: u64, known: u64 },
    LaunchesLost,
    LaunchesDiscarded,
    RangeDiscarded { name: String, others: BTreeSet<String> },
    Discarded { whole_from_ns: u64 },
    RangeOnlyCounted { name: String },
    OnlyCounted { from_ns: u64 },
    Reversed { from_ns: u64, to_ns: u64 },
    Empty { end_ns: u64 },
}

impl From<kernelscope_trace::Error> for Error {
    fn from(error: kernelscope_trace::Error) -> Self {
        Self::Read(error)
    }
}

fn offer(others: &BTreeSet<String>, if_none: &str) -> String {
    let names: Vec<_> = others.iter().take(MOST_NAMES).map(|name| format!("'{name}'")).collect();
    match others.len() {
        0 => if_none.into(),
        1..=MOST_NAMES => format!("the run has {}", names.join(", ")),
        _ => format!("the run has {} and more", names.join(", ")),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |ns: &u64| duration(*ns as f64);
        f.write_str(&match self {
            Self::Read(error) => error.to_string(),
            Self::NoStart => "a trace has lost the start or the end of its recording, so no window \
                              can be placed in it; leave the window out"
                .into(),
            Self::NoKernel { name, others } => {
                format!("no kernel is named '{name}'; {}", offer(others, "the run launched none"))
            }
            Self::NoRange { name, others } => {
                format!("no range is named '{name}'; {}", offer(others, "the program marked none"))
            }
            Self::TooFewLaunches { kernel, number, launches } => format!(
                "there is no {kernel}#{number}: that kernel was launched {}",
                counted(*launches, "time")
            ),
            Self::LaunchOnlyCounted { kernel, number, known } => format!(
                "{kernel}#{number} cannot be placed: after the first {}, some launches of that \
                 kernel were only counted (--max-overhead or --max-size); give an earlier launch, \
                 a time or a range",
                count(*known)
            ),
            Self::LaunchesLost => "launches cannot be numbered, because events were dropped or the \
                                   trace is damaged; give a time or a range"
                .into(),
            Self::LaunchesDiscarded => "launches cannot be numbered, because the start of the run \
                                        was discarded (--keep last); give a time or a range"
                .into(),
            Self::RangeDiscarded { name, others } => format!(
                "no range is named '{name}' in the part of the run that was kept (--keep last); {}",
                offer(others, "it has none")
            ),
            Self::Discarded { whole_from_ns } => format!(
                "the window is in the part of the run that was discarded (--keep last); the trace \
                 is whole from {} on",
                time(whole_from_ns)
            ),
            Self::RangeOnlyCounted { name } => format!(
                "some ranges named '{name}' may have been only counted, after the trace reached its \
                 size limit; give --from and --to, or record with a larger --max-size"
            ),
            Self::OnlyCounted { from_ns } => format!(
                "from {} on, the trace has reached its size limit and has only counts, which the \
                 window cannot divide; end the window before that, or record with a larger --max-size",
                time(from_ns)
            ),
            Self::Reversed { from_ns, to_ns } => format!(
                "the window is reversed: --from is at {}, and --to is earlier, at {}",
                time(from_ns),
                time(to_ns)
            ),
            Self::Empty { end_ns } => format!(
                "the window is empty: it covers no time of the run, which ends at {}",
                time(end_ns)
            ),
        })
    }
}

impl std::error::Error for Error {}
