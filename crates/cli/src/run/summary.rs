//! The summary that `run` prints on standard error.

use kernelscope_analysis::By;
use kernelscope_analysis::live::Snapshot;
use kernelscope_analysis::reader::Reader;
use kernelscope_analysis::report::Report;
use kernelscope_analysis::units::duration;
use kernelscope_export::table::live::{self, View};
use kernelscope_export::table::{self, BOLD, Length};
use kernelscope_export::text::{printable, shell_word};
use kernelscope_trace::{Error, Exit};
use std::io::{self, Write};
use std::path::Path;

pub(super) fn read(path: &Path) -> Result<Report, Error> {
    let mut report = Reader::open(&[path])?.report_by(By::Name)?;
    crate::sources::add(&mut report);
    Ok(report)
}

/// Prints the summary, with `advice` on its last line.
pub(super) fn print(
    report: &Report,
    path: &Path,
    advice: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) {
    let write = |out: &mut dyn Write| {
        writeln!(out)?;
        table::write(out, report, Length::Brief)?;
        // The path is never wrapped, so that it can be copied.
        writeln!(out, "\n{BOLD}Trace{BOLD:#}    {}", printable(&path.to_string_lossy()))?;
        advice(out)
    };
    // Standard error may have no reader, and that must not change the exit status.
    drop(write(&mut io::BufWriter::new(anstream::stderr().lock())));
}

/// Prints the summary of a program that has ended.
pub(super) fn conclude(path: &Path) -> Result<(), Error> {
    let report = read(path)?;
    let next = match report.operations.is_empty() && report.errors.is_empty() {
        true => "devices".into(),
        false => format!("report {}", shell_word(&path.to_string_lossy())),
    };
    print(&report, path, |out| writeln!(out, "{BOLD}Next{BOLD:#}     kernelscope {next}"));
    Ok(())
}

/// Prints the totals of a program that has ended, and was not traced.
pub(super) fn conclude_without_trace(program: &str, wall_ns: u64, exit: Exit, totals: &Snapshot) {
    let title = format!("{program}, wall time {}, {exit}", duration(wall_ns as f64));
    let view = View { now: totals, earlier: None, span_ns: wall_ns };
    let mut out = io::BufWriter::new(anstream::stderr().lock());
    drop(writeln!(out).and_then(|()| live::write(&mut out, &title, view)));
}
