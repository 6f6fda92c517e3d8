//! The summary as data, for a format that lays it out in its own way. It is between a screen and the full report in length.

use super::Length::{Brief, Full};
use super::{
    Sink, counters, devices, diagnosis, explanation, memory, operations, ranks, sites, steps,
    window,
};
use super::{write_footnotes, write_overhead, write_rest};
use super::{write_refusals, write_run, write_warnings};
use anstyle::Style;
use kernelscope_analysis::report::{Operation, Report};
use kernelscope_trace::Kind;
use std::io::{self, Write};

/// Only the busiest devices have a table of their operations.
const MOST_DEVICE_TABLES: usize = 2;
const MOST_ROWS: usize = 8;
const MOST_MINOR_ROWS: usize = 5;

/// A labelled sentence with those that belong to it. The program's text in them is not yet printable.
pub(crate) struct Statement {
    pub(crate) label: String,
    pub(crate) text: String,
    pub(crate) details: Vec<Detail>,
}

pub(crate) enum Detail {
    /// The label is empty if the sentence has none.
    Sentence {
        label: String,
        text: String,
    },
    Verbatim(String),
}

/// One part of a summary.
#[derive(Default)]
pub(crate) struct Part {
    pub(crate) statements: Vec<Statement>,
    /// The tables, as a terminal gets them.
    styled: Vec<u8>,
}

impl Part {
    fn of(write: impl FnOnce(&mut dyn Sink) -> io::Result<()>) -> io::Result<Self> {
        let mut part = Self::default();
        write(&mut part)?;
        Ok(part)
    }

    /// The lines of each table, with the notes beneath it.
    pub(crate) fn tables(&self) -> Vec<Vec<String>> {
        let plain =
            anstream::adapter::strip_str(&String::from_utf8_lossy(&self.styled)).to_string();
        let lines = Vec::from_iter(plain.lines().map(String::from));
        lines.split(String::is_empty).filter(|it| !it.is_empty()).map(Vec::from).collect()
    }
}

impl Write for Part {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.styled.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Sink for Part {
    fn labelled(&mut self, _: Style, label: &str, text: &str) -> io::Result<()> {
        let is_detail = !label.starts_with(char::is_alphabetic);
        let (label, text) = (label.trim().to_owned(), text.to_owned());
        match self.statements.last_mut().filter(|_| is_detail) {
            _ if text.is_empty() => {}
            Some(last) => last.details.push(Detail::Sentence { label, text }),
            None => self.statements.push(Statement { label, text, details: Vec::new() }),
        }
        Ok(())
    }

    fn verbatim(&mut self, line: &str) -> io::Result<()> {
        if let Some(last) = self.statements.last_mut().filter(|_| !line.trim().is_empty()) {
            last.details.push(Detail::Verbatim(line.into()));
        }
        Ok(())
    }
}

pub(crate) struct Outline {
    /// Faults, crashes and hangs.
    pub(crate) diagnoses: Part,
    pub(crate) run: Part,
    pub(crate) refusals: Part,
    pub(crate) warnings: Part,
    pub(crate) findings: Part,
    pub(crate) tables: Part,
    /// The whole memory section.
    pub(crate) memory: Part,
}

impl Outline {
    pub(crate) fn of(report: &Report) -> io::Result<Self> {
        let warnings = Vec::from_iter(report.warnings.iter().map(|it| &it.message));
        Ok(Self {
            diagnoses: Part::of(|out| {
                diagnosis::write_faults(out, report, Brief)?;
                diagnosis::write(out, report, Brief)
            })?,
            run: Part::of(|out| write_whole_run(out, report))?,
            refusals: Part::of(|out| write_refusals(out, report, Brief))?,
            warnings: Part::of(|out| write_warnings(out, &warnings))?,
            findings: Part::of(|out| explanation::write_findings(out, report, Full))?,
            tables: Part::of(|out| write_tables(out, report))?,
            memory: Part::of(|out| memory::write_section(out, report))?,
        })
    }
}

fn write_whole_run(out: &mut dyn Sink, report: &Report) -> io::Result<()> {
    write_run(out, report)?;
    window::write(out, report)?;
    steps::write_steps(out, report, Brief)?;
    devices::write(out, report, Brief)?;
    // Start-up would hide the steady state in the whole run's split.
    if report.steps.is_none() {
        explanation::write_wall_time(out, report, Brief)?;
    }
    memory::write_totals(out, report)?;
    memory::write_largest_holders(out, report, false)?;
    write_overhead(out, report)
}

fn write_tables(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    ranks::write(out, report, Brief)?;
    sites::write(out, report, Brief, MOST_ROWS)?;
    steps::write_idle(out, report, Brief, MOST_ROWS)?;
    let (ranges, rows): (Vec<_>, Vec<_>) =
        report.operations.iter().partition(|it| it.kind == Kind::Range);
    let (commands, calls): (Vec<_>, Vec<_>) =
        rows.into_iter().partition(|it| it.is_device_command());
    write_commands(out, report, &commands)?;
    // The idle time says where the host's calls matter.
    if report.idle.is_none() || commands.is_empty() {
        operations::write(out, "On the host", &calls, Brief, MOST_MINOR_ROWS)?;
    }
    operations::write(out, "Ranges", &ranges, Brief, MOST_MINOR_ROWS)?;
    write_footnotes(out, report)
}

fn write_commands(out: &mut dyn Write, report: &Report, commands: &[&Operation]) -> io::Result<()> {
    let write = |out: &mut dyn Write, title: &str, rows: &[&Operation], most: usize| {
        operations::write(out, title, rows, Brief, most)?;
        counters::write(out, rows, Brief, 0)
    };
    if report.devices.len() <= 1 {
        return write(out, "On the device", commands, MOST_ROWS);
    }
    let places = devices::places(report);
    for &place in places.iter().take(MOST_DEVICE_TABLES) {
        let rows = Vec::from_iter(
            commands.iter().copied().filter(|row| row.device.as_deref() == Some(place)),
        );
        write(out, &format!("On {place}"), &rows, MOST_MINOR_ROWS)?;
    }
    write_rest(out, places.len().saturating_sub(MOST_DEVICE_TABLES), "more device")
}
