//! Why a window cannot be had, and what to do about it.

use crate::units::{count, counted, duration};
use std::collections::BTreeSet;

/// The names that are offered in place of one that is not there.
pub(super) const MOST_NAMES: usize = 8;

/// Why a window cannot be had. Times count from the start of the earliest recording.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages explain them")]
pub enum Error {
    #[error(transparent)]
    Read(#[from] kernelscope_trace::Error),
    #[error(
        "a trace has lost the start or the end of its recording, so no window can be placed in it; \
         leave the window out"
    )]
    NoStart,
    #[error("no kernel is named '{name}'; {}", offer(.others, "the run launched none"))]
    NoKernel { name: String, others: BTreeSet<String> },
    #[error("no range is named '{name}'; {}", offer(.others, "the program marked none"))]
    NoRange { name: String, others: BTreeSet<String> },
    #[error("there is no {kernel}#{number}: that kernel was launched {}", counted(*.launches, "time"))]
    TooFewLaunches { kernel: String, number: u64, launches: u64 },
    #[error("{kernel}#{number} cannot be placed: after the first {}, some launches of that kernel were \
         only counted (--max-overhead or --max-size); give an earlier launch, a time or a range", count(*.known))]
    LaunchOnlyCounted { kernel: String, number: u64, known: u64 },
    #[error(
        "launches cannot be numbered, because events were dropped or the trace is damaged; give a \
         time or a range"
    )]
    LaunchesLost,
    #[error(
        "launches cannot be numbered, because the start of the run was discarded (--keep last); give \
         a time or a range"
    )]
    LaunchesDiscarded,
    #[error("no range is named '{name}' in the part of the run that was kept (--keep last); {}", offer(.others, "it has none"))]
    RangeDiscarded { name: String, others: BTreeSet<String> },
    #[error("the window is in the part of the run that was discarded (--keep last); the trace is whole \
         from {} on", time(.whole_from_ns))]
    Discarded { whole_from_ns: u64 },
    #[error(
        "some ranges named '{name}' may have been only counted, after the trace reached its size \
         limit; give --from and --to, or record with a larger --max-size"
    )]
    RangeOnlyCounted { name: String },
    #[error("from {} on, the trace has reached its size limit and has only counts, which the window \
         cannot divide; end the window before that, or record with a larger --max-size", time(.from_ns))]
    OnlyCounted { from_ns: u64 },
    #[error("there is no {name}#{number}: occurrences count from 1, and that range occurred {}", counted(*.occurrences, "time"))]
    NoOccurrence { name: String, number: usize, occurrences: u64 },
    #[error(
        "the run has no steps: the program has no main loop, or some of its commands were not timed; give a time, a \
         launch or a range"
    )]
    NoSteps,
    #[error("there is no step {number}: the run has steps 1 to {count}")]
    NoStep { number: u64, count: u64 },
    #[error("the window is reversed: --from is at {}, and --to is earlier, at {}", time(.from_ns), time(.to_ns))]
    Reversed { from_ns: u64, to_ns: u64 },
    #[error("the window is empty: it covers no time of the run, which ends at {}", time(.end_ns))]
    Empty { end_ns: u64 },
}

fn time(ns: &u64) -> String {
    duration(*ns as f64)
}

fn offer(others: &BTreeSet<String>, if_none: &str) -> String {
    let names: Vec<_> = others.iter().take(MOST_NAMES).map(|name| format!("'{name}'")).collect();
    match others.len() {
        0 => if_none.into(),
        1..=MOST_NAMES => format!("the run has {}", names.join(", ")),
        _ => format!("the run has {} and more", names.join(", ")),
    }
}
