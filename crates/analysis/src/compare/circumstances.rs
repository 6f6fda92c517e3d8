//! What else differs between the runs, and what is wrong with them: the warnings of a comparison.

use super::Side;
use super::model::{Comparison, Set, Window};
use super::soundness::{Soundness, of_sides};
use crate::report::{Cause, Note, Report};
use crate::units::counted;
use std::collections::{BTreeMap, BTreeSet};

/// A report's warnings that do not bear on its times.
const HARMLESS: [&str; 4] = ["budget_ignored", "counters_missing", "over_budget", "regions_remain"];
/// The values of a condition that a warning names for each side.
const MOST_VALUES: usize = 4;

/// Something that all runs should share. A run that says nothing of it has no value.
struct Condition {
    id: &'static str,
    values: fn(&Report) -> Vec<String>,
    subject: &'static str,
    consequence: &'static str,
}

const PROGRAMS: usize = 0;
const DEVICES: usize = 1;
const DRIVERS: usize = 2;
const RANKS: usize = 3;
const CONDITIONS: [Condition; 6] = [
    Condition {
        id: "programs_differ",
        values: |report| distinct(report.recordings.iter().filter_map(|it| it.program.clone())),
        subject: "programs",
        consequence: "Operations are paired by name.",
    },
    Condition {
        id: "devices_differ",
        values: |report| {
            let mut models = Vec::from_iter(report.devices.iter().map(|it| it.model.as_str()));
            models.sort_unstable();
            let name = |alike: &[&str]| match alike.len() {
                1 => alike[0].into(),
                several => format!("{several} × {}", alike[0]),
            };
            models.chunk_by(|a, b| a == b).map(name).collect()
        },
        subject: "devices",
        consequence: "Each operation is added up over its devices, and a change may be the hardware's.",
    },
    Condition {
        id: "drivers_differ",
        values: |report| distinct(report.devices.iter().filter_map(|it| it.driver.clone())),
        subject: "drivers",
        consequence: "A change may be the driver's.",
    },
    Condition {
        id: "ranks_differ",
        values: |report| vec![ranks(report)],
        subject: "ranks",
        consequence: "A run's times are added up over its ranks.",
    },
    Condition {
        id: "sampling_differs",
        values: |report| {
            let is_sampled = report.operations.iter().any(|it| it.estimated);
            vec![if is_sampled { "sampled by --max-overhead" } else { "not sampled" }.into()]
        },
        subject: "ways of timing",
        consequence: "Timing a launch can change how long it takes, so record all runs alike.",
    },
    Condition {
        id: "sync_differs",
        values: |report| {
            vec![if report.has_sync() { "with --sync" } else { "without --sync" }.into()]
        },
        subject: "ways of launching",
        consequence: "A wait after each launch changes the times, so record all runs alike.",
    },
];

/// The number of traces, and their ranks unless those count from 0 with no gap.
fn ranks(report: &Report) -> String {
    let traces = counted(report.recordings.len() as u64, "trace");
    let ranks = BTreeSet::from_iter(report.recordings.iter().filter_map(|it| it.rank));
    if ranks.iter().copied().eq(0..ranks.len() as u64) {
        return traces;
    }
    let ranks = Vec::from_iter(ranks);
    let stretch = |ranks: &[u64]| match ranks {
        [first, .., last] => format!("{first}-{last}"),
        _ => ranks[0].to_string(),
    };
    let stretches = Vec::from_iter(ranks.chunk_by(|rank, next| next - rank == 1).map(stretch));
    format!("{traces} (rank {})", stretches.join(", "))
}

fn distinct(values: impl Iterator<Item = String>) -> Vec<String> {
    values.collect::<BTreeSet<_>>().into_iter().collect()
}

/// A warning that some runs have.
#[derive(Debug)]
struct Flaw {
    runs: [u64; 2],
    /// The path and the message of the first.
    example: String,
}

#[derive(Debug, Default)]
pub(super) struct Circumstances {
    runs: [usize; 2],
    /// For each condition and side, the values that its runs had.
    seen: [[BTreeSet<Vec<String>>; 2]; CONDITIONS.len()],
    flaws: BTreeMap<&'static str, Flaw>,
    soundness: Soundness,
    window: Option<Window>,
}

impl Circumstances {
    pub(super) fn add(&mut self, side: Side, report: &Report) {
        let side = side as usize;
        self.runs[side] += 1;
        for (condition, seen) in CONDITIONS.iter().zip(&mut self.seen) {
            seen[side].extend(Some((condition.values)(report)).filter(|it| !it.is_empty()));
        }
        let flaws = flaws(report);
        self.soundness.add(side, report, &flaws);
        for (id, example) in flaws {
            self.flaws.entry(id).or_insert(Flaw { runs: [0; 2], example }).runs[side] += 1;
        }
        self.window = report.window.clone().map(|it| Window {
            from: it.from,
            to: it.to,
            range: it.range,
            steps: it.steps,
            with_others: false,
        });
    }

    pub(super) fn window(&self) -> Option<Window> {
        self.window.clone()
    }

    /// Why some runs cannot be taken to have all of their work.
    pub(super) fn obstacle(&self) -> Option<String> {
        let ranks = differs(&self.seen[RANKS]).then(|| {
            let [base, new] = self.seen[RANKS].each_ref().map(listed);
            format!("the runs have different ranks (base: {base}; new: {new})")
        });
        self.soundness.obstacle().or(ranks)
    }

    pub(super) fn has_same_devices(&self) -> bool {
        !differs(&self.seen[DEVICES])
    }

    pub(super) fn sets(&self) -> [Set; 2] {
        [0, 1].map(|side| {
            let [programs, devices, drivers] = [PROGRAMS, DEVICES, DRIVERS]
                .map(|condition| distinct(self.seen[condition][side].iter().flatten().cloned()));
            Set { runs: self.runs[side], programs, devices, drivers }
        })
    }

    pub(super) fn warnings(&self, comparison: &Comparison) -> Vec<Note> {
        let differing = CONDITIONS.iter().zip(&self.seen).filter(|it| differs(it.1));
        let conditions = differing.map(|(Condition { id, subject, consequence, .. }, seen)| {
            let [base, new] = seen.each_ref().map(listed);
            let message = format!("The {subject} differ. Base: {base}. New: {new}. {consequence}");
            Note { id, message }
        });
        let flaws = self.flaws.iter().map(|(id, Flaw { runs, example })| {
            let link = if runs[0] + runs[1] == 1 { "," } else { ", such as" };
            Note { id, message: format!("In {}{link} {example}", of_sides(*runs)) }
        });
        conditions.chain(flaws).chain(time_window(comparison)).chain(untimed(comparison)).collect()
    }
}

fn differs([base, new]: &[BTreeSet<Vec<String>>; 2]) -> bool {
    base.union(new).count() > 1
}

fn listed(values: &BTreeSet<Vec<String>>) -> String {
    let shown = Vec::from_iter(values.iter().take(MOST_VALUES).map(|it| it.join(" and ")));
    match values.len() {
        0 => "not known".into(),
        1..=MOST_VALUES => shown.join(", or "),
        _ => format!("{}, or others", shown.join(", or ")),
    }
}

/// The first message of each id, behind the path of its trace.
fn flaws(report: &Report) -> BTreeMap<&'static str, String> {
    let mut flaws = BTreeMap::new();
    let paths = || report.recordings.iter().map(|it| format!("{}: ", it.path));
    for Note { id, message } in report.warnings.iter().filter(|it| !HARMLESS.contains(&it.id)) {
        let has_path = paths().any(|path| message.starts_with(&path));
        let path = paths().next().filter(|_| !has_path).unwrap_or_default();
        flaws.entry(*id).or_insert(format!("{path}{message}"));
    }
    let failed = report.recordings.iter().find_map(|it| {
        let (path, code) = (&it.path, it.exit_code.filter(|&code| code != 0)?);
        Some(format!("{path}: The program ended with status {code}, and may have done less work."))
    });
    flaws.extend(failed.map(|message| ("program_failed", message)));
    let fault = report.diagnoses.iter().find(|it| it.cause == Cause::DeviceFault);
    flaws.extend(fault.map(|it| ("device_fault", format!("{}: {}", it.path, it.message))));
    flaws
}

fn time_window(comparison: &Comparison) -> Option<Note> {
    let Window { from, to, .. } = comparison.window.as_ref()?;
    from.iter().chain(to).any(|edge| !edge.contains('#')).then(|| Note {
        id: "time_window",
        message:
            "A window that begins or ends at a time holds different work in a slower run, which \
                  can hide a change or feign one. Give launches, such as scale#10, or a range."
                .into(),
    })
}

fn untimed(comparison: &Comparison) -> Option<Note> {
    let work = comparison.operations.iter().filter(|it| it.is_device_work());
    let sides = work.map(|it| [it.change.base, it.change.new]);
    let rows = sides.filter(|sides| sides.iter().flatten().any(|it| it.untimed_runs != 0)).count();
    (rows != 0).then(|| Note {
        id: "total_partial",
        message: format!(
            "The total leaves out, on both sides, {} that some runs have no time for.",
            counted(rows as u64, "operation")
        ),
    })
}
