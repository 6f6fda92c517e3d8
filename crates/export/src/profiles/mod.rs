//! Exports the device's time by call stack, for flame graphs. docs/export.md has the formats.

mod folded;
#[cfg(feature = "pprof")]
mod pprof;

pub use folded::write_folded;
#[cfg(feature = "pprof")]
pub use pprof::write_pprof;

use kernelscope_analysis::report::{Operation, Report, StackTime};

/// The root of the commands that have no stack, in a run where others have one.
const NO_STACK: &str = "(no stack)";

/// The time of each operation from each stack. The times add up to those of the report.
fn samples(report: &Report) -> impl Iterator<Item = (&Operation, StackTime)> {
    report.operations.iter().flat_map(|row| samples_of(row).map(move |part| (row, part)))
}

/// The device time of one operation from each stack.
pub(crate) fn samples_of(row: &Operation) -> impl Iterator<Item = StackTime> {
    let whole =
        StackTime { stack: None, count: row.count, device_ns: row.exclusive_ns().unwrap_or(0) };
    let parts = row.stacks.iter().copied().chain(row.stacks.is_empty().then_some(whole));
    parts.filter(|part| row.is_device_work() && part.device_ns != 0)
}
