//! What rules conclude from: the report, how far it can be trusted, and what the profiler added to it.

use super::tallies::SiteShares;
use crate::report::{Focus, Operation, Report, Steps};
use crate::sites::SiteNumber;
use kernelscope_trace::{Kind, Language};
use std::collections::{BTreeMap, BTreeSet};

/// A finding is shown only if this share of the judged time is at stake,
const LEAST_SHARE: f64 = 0.05;
/// and at least this much.
const LEAST_NS: u64 = 5_000_000;
/// Several kernels can add up to a finding, if each has this share of the judged time at stake.
const LEAST_KERNEL_SHARE: f64 = 0.01;
/// The share of an operation that may lack a duration.
const MOST_MISSING: f64 = 0.01;
/// Longer names are cut, so that the evidence stays a sentence.
const NAME_CHARACTERS: usize = 60;

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    /// All but its findings. An event's row is the position of its operation.
    pub(crate) report: &'a Report,
    /// The steps, if the rule is to judge the steady steps alone.
    pub(crate) steady: Option<&'a Steps>,
    /// Whether the steady steps have shown that the finding matters.
    pub(crate) is_known_to_matter: bool,
    /// Whether some calls or commands have no record of their own.
    pub(crate) has_gaps: bool,
    /// Whether every device's clock counts nanoseconds.
    pub(crate) clocks_hold: bool,
    /// The time in which page faults were served during kernels, counted once where kernels overlap.
    pub(crate) page_fault_ns: u64,
}

/// Whether the operation's total covers all its commands that ran, by measurement or by estimate.
fn is_covered(row: &Operation) -> bool {
    let covered = match row.total_ns.zip(row.mean_ns) {
        Some((total, mean)) if row.estimated && mean > 0.0 => total as f64 / mean,
        _ => row.timed as f64,
    };
    covered >= (1.0 - MOST_MISSING) * (row.timed as f64 + row.untimed as f64 + row.invalid as f64)
}

impl Context<'_> {
    /// The time that is judged.
    pub(super) fn span_ns(&self) -> Option<u64> {
        self.steady.map(|steps| steps.steady_ns).or(self.report.wall_ns)
    }

    /// Whether this much time is worth a finding. Imports can take most of a short run, so they do not count.
    pub(super) fn matters(&self, ns: u64) -> bool {
        let imports_ns = self
            .report
            .idle
            .as_ref()
            .filter(|_| self.steady.is_none())
            .and_then(|it| it.start_up.imports_ns);
        let is_large = |span_ns: u64| {
            ns as f64 >= LEAST_SHARE * span_ns.saturating_sub(imports_ns.unwrap_or(0)) as f64
        };
        self.is_known_to_matter || ns >= LEAST_NS && self.span_ns().is_some_and(is_large)
    }

    /// The judged part of an operation's time on the device.
    pub(super) fn time_of(&self, row: &Operation) -> Option<u64> {
        if self.steady.is_some() { row.steady_ns } else { row.exclusive_ns() }
    }

    /// How many devices work in the judged time, and at least 1.
    pub(super) fn devices(&self) -> u64 {
        let timed =
            || self.report.devices.iter().filter(|it| it.busy_ns.is_some()).count().max(1) as u64;
        self.steady.map_or_else(timed, |steps| steps.devices)
    }

    /// The most that some rows' savings come to on one device, and how many kernels those rows are.
    pub(super) fn on_one_device<'a>(
        &self,
        savings: impl Iterator<Item = (u64, &'a Operation)>,
    ) -> (Option<u64>, usize) {
        let (mut sums, mut kernels) = (BTreeMap::<_, u64>::new(), BTreeSet::new());
        for (ns, row) in savings {
            let sum = sums.entry(row.device.as_ref()).or_default();
            *sum = sum.saturating_add(ns);
            kernels.insert(&row.name);
        }
        (sums.into_values().max(), kernels.len())
    }

    /// A share of a kernel's judged time, unless that is too little to be worth changing the kernel.
    pub(super) fn saving_in(&self, row: &Operation, share: f64) -> Option<u64> {
        let ns = share * self.time_of(row)? as f64;
        let span_ns = self.report.steps.as_ref().map(|it| it.steady_ns).or(self.span_ns())?;
        let is_worthwhile = ns >= LEAST_KERNEL_SHARE * span_ns as f64;
        is_worthwhile.then_some(ns as u64)
    }

    /// Whether the only gaps are those of a budget, which skips nothing but commands.
    pub(super) fn has_all_calls(&self) -> bool {
        let has_budget = self.report.overhead.is_some_and(|it| it.budget_percent.is_some());
        let mut calls = self.report.operations.iter().filter(|row| !row.on_device);
        !self.has_gaps || has_budget && self.report.complete && calls.all(|row| row.untimed == 0)
    }

    /// Whether the commands' totals can be trusted, though some may be estimates.
    pub(super) fn has_totals(&self) -> bool {
        // A barrier or a migration with nothing to do has no times.
        let mut commands =
            self.commands().filter(|it| !matches!(it.kind, Kind::Queue | Kind::Migrate));
        self.clocks_hold && self.has_all_calls() && commands.all(is_covered)
    }

    /// Whether every command's start and end are known.
    pub(super) fn has_timeline(&self) -> bool {
        !self.has_gaps && self.has_totals()
    }

    /// Whether the host's timeline is known as well as the devices'.
    pub(super) fn has_both_timelines(&self) -> bool {
        self.report.wall_time.is_some() && self.has_timeline()
    }

    pub(super) fn has_python(&self) -> bool {
        self.report.stack_table.frames().any(|(_, frame)| frame.language == Language::Python)
    }

    pub(super) fn commands(&self) -> impl Iterator<Item = &Operation> {
        self.report.operations.iter().filter(|row| row.on_device)
    }

    /// An amount of the profiler's cost, shared among all commands.
    fn per_command(&self, ns: u64) -> f64 {
        ns as f64 / self.commands().map(|row| row.count as f64).sum::<f64>().max(1.0)
    }

    /// What the profiler is known to have cost `commands` commands.
    pub(super) fn known_cost_ns(&self, commands: u64) -> u64 {
        let all_ns = self.report.overhead.map_or(0, |it| it.low_ns);
        (self.per_command(all_ns) * commands as f64) as u64
    }

    /// What the profiler may also have cost each command inside the driver.
    pub(super) fn event_cost_ns(&self) -> u64 {
        let all_ns = self.report.overhead.map_or(0, |it| it.high_ns.saturating_sub(it.low_ns));
        self.per_command(all_ns) as u64
    }

    /// The part of `total_ns` that the profiler's timing events cannot explain. `total_ns` is a sum of waits
    /// for commands that usually take `each_ns`, and the recorder cannot measure an event's cost in a wait.
    pub(super) fn without_events(&self, total_ns: u64, each_ns: u64) -> u64 {
        let stated = self.report.devices.iter().filter_map(|it| it.abilities.event_cost_ns);
        let event_ns =
            self.report.overhead.map_or(0, |_| stated.fold(self.event_cost_ns(), u64::max));
        let share = each_ns.saturating_sub(event_ns) as f64 / each_ns.max(1) as f64;
        // Both figures are rough, so a small difference between them shows nothing.
        if share < 0.2 { 0 } else { (share * total_ns as f64) as u64 }
    }

    /// A remedy in the words of the program's framework. Without one, in those of its API, and then each API's hint.
    pub(super) fn remedy(&self, id: &str, template: &str) -> String {
        if let Some(remedy) = self.report.stack_table.framework().and_then(|it| it.remedy(id)) {
            return remedy.into();
        }
        let hints = BTreeSet::from_iter(self.report.apis().filter_map(|api| api.hint(id)));
        hints.into_iter().fold(self.report.words(None).fill(template), |all, it| all + " " + it)
    }

    /// The site with most of the device time of these operations.
    pub(super) fn site_of<'a>(
        &self,
        rows: impl IntoIterator<Item = &'a Operation>,
    ) -> Option<SiteNumber> {
        let mut shares = SiteShares::default();
        for part in rows.into_iter().flat_map(|row| &row.stacks) {
            shares.add(
                part.stack.and_then(|it| self.report.stack_table.stack(it).site),
                part.device_ns,
            );
        }
        shares.largest()
    }

    /// A focus on the operations that pass a test.
    pub(super) fn focus(&self, keep: impl Fn(&Operation) -> bool) -> Focus {
        Focus::on_rows((0..).zip(&self.report.operations).filter(|it| keep(it.1)).map(|it| it.0))
    }

    /// A focus on some of the report's operations.
    pub(super) fn focus_on<'a>(&self, rows: impl IntoIterator<Item = &'a Operation>) -> Focus {
        let rows = BTreeSet::from_iter(rows.into_iter().map(std::ptr::from_ref));
        self.focus(|it| rows.contains(&std::ptr::from_ref(it)))
    }

    /// Whether a row's kernels take as long as other ranks make them wait.
    pub(super) fn communicates(&self, row: u32) -> bool {
        self.report.operations.get(row as usize).is_some_and(|it| it.communicates)
    }

    /// The name of the operation in a row.
    pub(super) fn name(&self, row: u32) -> Option<String> {
        self.report.operations.get(row as usize).map(name)
    }
}

pub(super) fn name(operation: &Operation) -> String {
    let name = operation.shown_name();
    let cut = |text: &str| match text.char_indices().nth(NAME_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    };
    match &operation.label {
        Some(label) => format!("{} ({})", cut(name), cut(label)),
        None => cut(name),
    }
}
