//! Finds the runs that lack work or times. Such a run looks fast, so nothing is judged beside it.

use super::model::Operation;
use super::tally::Tally;
use crate::base::Sum;
use crate::report::Report;
use crate::rules::is_device_work;
use crate::units::counted;
use kernelscope_trace::Kind;
use kernelscope_trace::api::table::{UNFLUSHED, UNFLUSHED_ID};
use std::collections::BTreeMap;

/// The warnings that make a run unsound, each with what the run did.
const UNSOUND: [(&str, &str); 16] = [
    ("device_fault", "hit a device fault"),
    ("killed", "ended by a signal"),
    ("program_failed", "exited with an error status"),
    ("in_progress", "had not ended"),
    ("cut_short", "left a trace that is cut short"),
    ("damaged", "left a damaged trace"),
    ("dropped", "dropped events"),
    ("recorder_failed", "had a part that was not recorded"),
    (UNFLUSHED_ID, UNFLUSHED),
    ("size_limit", "reached the trace's size limit"),
    ("unknown_events", "had events that only a newer kernelscope knows"),
    ("clock_scale", "used a device whose clock cannot be trusted"),
    ("failed_commands", "had commands that failed"),
    ("unaccounted_time", "had slow launches that sampling missed"),
    ("no_gpu_work", "used no GPU"),
    ("empty_window", "enqueued no command in the window"),
];
const SIDES: [&str; 2] = ["base run", "new run"];

#[derive(Debug)]
struct Run {
    /// Of its first trace.
    path: String,
    /// The first thing that makes it unsound.
    defect: Option<&'static str>,
    commands: u64,
    refused_calls: u64,
    /// How many of the program's GPU processes exited with each error status.
    failed_children: BTreeMap<u8, Sum>,
    /// How many ended in an unknown way, and so can have had any status.
    unknown_endings: u64,
}

impl Run {
    /// An error status that more of this run's children had than `other`'s can have had.
    fn status_beyond(&self, other: &Self) -> Option<u8> {
        let most = |status| {
            other
                .failed_children
                .get(status)
                .map_or(0, |it| it.0)
                .saturating_add(other.unknown_endings)
        };
        self.failed_children.iter().find(|&(status, &count)| count.0 > most(status)).map(|it| *it.0)
    }
}

#[derive(Debug, Default)]
pub(super) struct Soundness([Vec<Run>; 2]);

impl Soundness {
    /// `flaws` are the run's warnings, by id.
    pub(super) fn add(&mut self, side: usize, report: &Report, flaws: &BTreeMap<&str, String>) {
        let work = || report.operations.iter().filter(|it| is_device_work(it.kind, it.on_device));
        let warned = UNSOUND.iter().find(|(id, _)| flaws.contains_key(id)).map(|it| it.1);
        let others = [
            (!report.complete, "left an incomplete recording"),
            (work().any(|it| it.failed != 0), "had commands that failed"),
            (work().all(|it| it.total_ns.unwrap_or(0) == 0), "timed no command"),
        ];
        let children = || report.recordings.iter().map(|it| &it.children);
        let mut failed_children = BTreeMap::<u8, Sum>::new();
        for (&status, &count) in children().flat_map(|it| &it.failed) {
            *failed_children.entry(status).or_default() += count;
        }
        self.0[side].push(Run {
            failed_children,
            unknown_endings: children().map(|it| it.cut_off).fold(0, u64::saturating_add),
            path: report.recordings.first().map(|it| it.path.clone()).unwrap_or_default(),
            defect: warned.or(others.iter().find(|it| it.0).map(|it| it.1)),
            commands: work().map(|it| it.count).fold(0, u64::saturating_add),
            refused_calls: report.errors.iter().map(|it| it.count).fold(0, u64::saturating_add),
        });
    }

    /// Which runs are unsound, and why.
    pub(super) fn obstacle(&self) -> Option<String> {
        let mut found = BTreeMap::<String, ([u64; 2], &str)>::new();
        for (side, runs) in self.0.iter().enumerate() {
            let others = &self.0[1 - side];
            let most_refused = others.iter().map(|it| it.refused_calls).max().unwrap_or(u64::MAX);
            let fewest_commands = others.iter().map(|it| it.commands).min().unwrap_or(0);
            for run in runs {
                // A refusal alone may be a harmless probe, and fewer commands alone an optimisation.
                let refused = (run.refused_calls > most_refused && run.commands < fewest_commands)
                    .then_some("had more calls refused and ran fewer commands than the other side");
                // A child that fails in every run, such as a test for a feature, is part of the program.
                let failed_child = || {
                    let status = self.0.iter().flatten().find_map(|it| run.status_beyond(it))?;
                    Some(format!(
                        "had a child process that used the GPU and exited with status {status}"
                    ))
                };
                if let Some(defect) = run.defect.or(refused).map(String::from).or_else(failed_child)
                {
                    found.entry(defect).or_insert(([0; 2], &run.path)).0[side] += 1;
                }
            }
        }
        let reasons = Vec::from_iter(found.iter().map(|(defect, (runs, path))| {
            let example = if runs[0] + runs[1] == 1 { "" } else { "such as " };
            format!("{} {defect} ({example}{path})", of_sides(*runs))
        }));
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }
}

/// Such as "1 base run and 2 new runs".
pub(super) fn of_sides(runs: [u64; 2]) -> String {
    let sides = runs.into_iter().zip(SIDES).filter(|it| it.0 != 0);
    Vec::from_iter(sides.map(|(runs, noun)| counted(runs, noun))).join(" and ")
}

/// Says so if too many of an operation's commands have no time.
pub(super) fn lack_of_times(operation: &Operation, tallies: &[Tally; 2]) -> Option<String> {
    let runs = tallies.map(|it| it.runs_lacking_times);
    let is_never_timed = [operation.change.base, operation.change.new]
        .iter()
        .all(|side| side.is_some_and(|it| it.total_ns.is_none()));
    // A driver can have commands that it never times, and a program cannot do without them.
    let is_excused = is_never_timed && !operation.count_changed && operation.kind != Kind::Kernel;
    (operation.is_device_work() && runs != [0; 2] && !is_excused).then(|| {
        let name = operation.short_name.as_ref().unwrap_or(&operation.name);
        format!("{} had no time for more than 1% of the commands named {name}", of_sides(runs))
    })
}
