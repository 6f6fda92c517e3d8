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
    let rows = report.operations.iter().filter(|row| row.is_device_work());
    let samples = rows.flat_map(|row| {
        let whole =
            StackTime { stack: None, count: row.count, device_ns: row.exclusive_ns().unwrap_or(0) };
        let parts = row.stacks.iter().copied().chain(row.stacks.is_empty().then_some(whole));
        parts.map(move |part| (row, part))
    });
    samples.filter(|(_, part)| part.device_ns != 0)
}
