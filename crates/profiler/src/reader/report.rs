//! The report of a run, in types that the library can keep stable.

use super::{Reader, plain_text};
use crate::{Error, Result, Site, Summary};
use kernelscope_analysis::report as analysis;
use kernelscope_analysis::timeline::Totals;
use kernelscope_export::table::{self, Length};
use kernelscope_export::{html, json};
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

/// How to split a report's rows beyond kind, name and device.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum By {
    /// Nothing: there is one row for each name on each device, or past 16 hosts, on each model of device.
    #[default]
    Name,
    /// A kernel's program, build options and work sizes.
    Variant,
    /// The queue or stream.
    Queue,
    /// The process.
    Process,
    /// The thread that made the call.
    Thread,
    /// The [`Site`].
    Site,
    /// The framework's operator.
    Operator,
    /// The framework's module.
    Module,
    /// The rank in a distributed job.
    Rank,
}

impl By {
    pub(super) fn internal(self) -> kernelscope_analysis::By {
        match self {
            Self::Name => kernelscope_analysis::By::Name,
            Self::Variant => kernelscope_analysis::By::Variant,
            Self::Queue => kernelscope_analysis::By::Queue,
            Self::Process => kernelscope_analysis::By::Process,
            Self::Thread => kernelscope_analysis::By::Thread,
            Self::Site => kernelscope_analysis::By::Site,
            Self::Operator => kernelscope_analysis::By::Operator,
            Self::Module => kernelscope_analysis::By::Module,
            Self::Rank => kernelscope_analysis::By::Rank,
        }
    }
}

/// Something to know about a measurement before trusting its figures.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Warning {
    /// The warning's id in `kernelscope report`, such as `invalid_timestamps` or `damaged`.
    pub id: String,
    /// A sentence or two for people.
    pub message: String,
}

impl Warning {
    pub(super) fn of(note: &analysis::Note) -> Self {
        Self { id: note.id.into(), message: note.message.clone() }
    }
}

/// A performance problem that the trace shows, with its remedy.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// The finding's id in `kernelscope report`, such as `small_transfers`.
    pub id: String,
    /// The evidence, for people.
    pub message: String,
    /// What to change.
    pub remedy: String,
    /// An upper bound on the time that the remedy saves, where there is one.
    pub saving_at_most: Option<Duration>,
    /// The site that accounts for most of the evidence.
    pub site: Option<Site>,
    /// The rank that the finding is about, in a distributed job.
    pub rank: Option<u64>,
}

/// What the calls from one site did. A figure that was not measured is `None`.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct SiteTotals {
    /// The site.
    pub site: Site,
    /// How many kernels it launched.
    pub launches: u64,
    /// How many transfers it made.
    pub copies: u64,
    /// The time of its commands on the device.
    pub device_time: Option<Duration>,
    /// The part of that time in backward passes, if the site has any.
    pub backward_time: Option<Duration>,
    /// Whether sampling made the times and the counts of commands estimates.
    pub estimated: bool,
    /// How many of its calls waited for the device.
    pub waits: u64,
    /// How long those calls took.
    pub wait_time: Option<Duration>,
    /// The bytes that it allocated, whether or not they were released.
    pub allocated_bytes: Option<u64>,
}

/// What a process was doing when it hung, crashed or was killed, or when its live trace was read.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The process's trace.
    pub path: PathBuf,
    /// The process's id.
    pub process: Option<u32>,
    /// Whether the process was still running when the trace was opened.
    pub live: bool,
    /// The cause's id in `kernelscope report`, such as `running` or `device_fault`.
    pub cause: String,
    /// The explanation, for people.
    pub message: String,
    /// How many commands had not finished.
    pub unfinished_commands: u64,
    /// The commands that could be the cause, in launch order.
    pub suspects: Vec<Suspect>,
    /// How many more suspects there are than the list holds.
    pub suspects_omitted: u64,
}

/// A command that could have caused a hang or a fault.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Suspect {
    /// The kernel's name, or the call's.
    pub name: String,
    /// The command's queue or stream.
    pub queue: Option<u32>,
    /// The thread that enqueued the command.
    pub thread: u32,
    /// Where the command was enqueued or captured.
    pub site: Option<Site>,
}

impl Diagnosis {
    fn of(diagnosis: &analysis::Diagnosis) -> Self {
        let suspects = diagnosis.suspects.iter().map(|suspect| Suspect {
            name: suspect.name.clone(),
            queue: suspect.queue,
            thread: suspect.thread,
            site: suspect.site.as_ref().map(Site::of),
        });
        Self {
            path: diagnosis.path.clone().into(),
            process: diagnosis.pid,
            live: diagnosis.live,
            cause: serde_json::json!(diagnosis.cause).as_str().unwrap_or_default().into(),
            message: diagnosis.message.clone(),
            unfinished_commands: diagnosis.unfinished_commands,
            suspects: suspects.collect(),
            suspects_omitted: diagnosis.suspects_omitted,
        }
    }
}

/// One trace of a run. The program, the host and the rank are absent if the trace's start is damaged.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct Recording {
    /// The path that the trace was opened by. A session's trace that is in memory has none.
    pub path: Option<PathBuf>,
    /// The program's name, or the session's.
    pub program: Option<String>,
    /// The machine's name.
    pub host: Option<String>,
    /// The MPI or Slurm rank.
    pub rank: Option<u64>,
    /// The program's exit status, if it ended by itself.
    pub exit_code: Option<i32>,
    /// The signal that killed the program.
    pub signal: Option<i32>,
}

/// One row of a report.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ReportRow {
    /// The device's name, or its model where the devices of a large job share their rows.
    pub device: Option<String>,
    /// What distinguishes the row from others of its name, where rows are [split](By).
    pub label: Option<String>,
    /// The row's site, where rows are split by site.
    pub site: Option<Site>,
    /// Whether the events are commands, timed by the device, rather than calls, timed by the host.
    pub on_device: bool,
    /// The row's kind, name and figures.
    pub summary: Summary,
}

/// What `kernelscope report` says about a run. It prints as that command's table.
///
/// [`to_json`](Self::to_json) has every figure, including those that have no method here.
#[derive(Clone, Debug)]
pub struct Report {
    report: analysis::Report,
    /// The HTML page reads the events again.
    reader: Reader,
    by: By,
}

impl Report {
    pub(super) fn new(report: analysis::Report, reader: Reader, by: By) -> Self {
        Self { report, reader, by }
    }

    /// Whether the traces hold the whole run: nothing was killed, dropped, cut short or damaged.
    pub fn is_complete(&self) -> bool {
        self.report.complete
    }

    /// The length of the run, or of the window.
    pub fn wall_time(&self) -> Option<Duration> {
        self.report.wall_ns.map(Duration::from_nanos)
    }

    /// The traces. An event's [`recording`](crate::ProfiledEvent::recording) is an index into this list.
    pub fn recordings(&self) -> Vec<Recording> {
        let convert = |recording: &analysis::Recording| Recording {
            path: (!recording.path.is_empty()).then(|| recording.path.clone().into()),
            program: recording.program.clone(),
            host: recording.host.clone(),
            rank: recording.rank,
            exit_code: recording.exit_code.map(i32::from),
            signal: recording.signal.map(i32::from),
        };
        self.report.recordings.iter().map(convert).collect()
    }

    /// The rows: device commands and then host calls, each with the largest total first.
    pub fn operations(&self) -> Vec<ReportRow> {
        let exact = self.report.percentiles_exact;
        let convert = |row: &analysis::Operation| ReportRow {
            device: row.device.clone(),
            label: row.label.clone(),
            site: row.site.as_ref().map(Site::of),
            on_device: row.on_device,
            summary: Summary::of(&Totals { row: row.clone(), exact }, true),
        };
        self.report.operations.iter().map(convert).collect()
    }

    /// The totals of each site, with the most device time first. A trace without stacks has none.
    pub fn sites(&self) -> Vec<SiteTotals> {
        let convert =
            |analysis::SiteWork { site, all, backward, .. }: &analysis::SiteWork| SiteTotals {
                site: Site::of(site),
                launches: all.launches,
                copies: all.copies,
                device_time: all.device_ns.map(Duration::from_nanos),
                backward_time: backward.and_then(|work| work.device_ns).map(Duration::from_nanos),
                estimated: all.estimated,
                waits: all.waits,
                wait_time: all.wait_ns.map(Duration::from_nanos),
                allocated_bytes: all.allocated_bytes,
            };
        self.report.sites.iter().map(convert).collect()
    }

    /// The performance problems that the traces show.
    pub fn findings(&self) -> Vec<Finding> {
        let convert = |finding: &analysis::Finding| Finding {
            id: finding.id.into(),
            message: finding.message.clone(),
            remedy: finding.remedy.to_string(),
            saving_at_most: finding.saving_at_most_ns.map(Duration::from_nanos),
            site: finding.site.as_ref().map(Site::of),
            rank: finding.rank,
        };
        self.report.findings.iter().map(convert).collect()
    }

    /// The diagnoses of processes that hung, crashed or were killed, or that are still running.
    pub fn diagnoses(&self) -> Vec<Diagnosis> {
        self.report.diagnoses.iter().map(Diagnosis::of).collect()
    }

    /// Warnings to read before trusting the figures.
    pub fn warnings(&self) -> Vec<Warning> {
        self.report.warnings.iter().map(Warning::of).collect()
    }

    /// What `kernelscope report --format json` prints.
    pub fn to_json(&self) -> String {
        plain_text(|out| json::write(out, &self.report))
    }

    /// Writes the page of `kernelscope report --format html`. This reads the events again.
    ///
    /// # Errors
    /// [`Error::Read`] or [`Error::Write`].
    pub fn write_html(&self, mut out: impl Write) -> Result<()> {
        let by = self.by.internal();
        let html_timeline =
            self.reader.inner.html_timeline(&self.report).map_err(Error::unreadable)?;
        let written =
            html::write(&mut out, &self.report, html_timeline, by).and_then(|()| out.flush());
        written.map_err(|reason| Error::Write { path: None, reason })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain_text(|out| table::write(out, &self.report, Length::Full)))
    }
}
