//! Compares two sets of runs, operation by operation and in total.
//!
//! Launches within a run share its clocks, its memory layout and its neighbours, so they say nothing
//! about how runs differ. Each run therefore gives one number for each operation: its total time.

mod circumstances;
mod fewer_launches;
mod model;
mod pairing;
mod places;
mod ranks;
mod samples;
mod soundness;
mod statistics;
mod syncs;
mod tally;
mod verdict;

pub use model::{
    Change, Comparison, Figures, Group, NewSync, NewSyncs, Operation, RangeParts, Set, Verdict,
    Where, Window,
};
pub use ranks::{Origin, UnevenRanks, group_into_runs};

use crate::report::{FORMAT_VERSION, Note, Report};
use crate::units::counted;
use circumstances::Circumstances;
use fewer_launches::{HiddenSlowdown, Launches};
use places::Places;
use rustc_hash::FxHashMap;
use samples::{Keys, Run};
use tally::Tallies;

/// With fewer runs on a side, their spread is so uncertain that a pass would mean nothing.
const FEWEST_RUNS: usize = 3;

/// One of the two sets. Pairs of anything are in this order.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Side {
    /// Before the change.
    Base,
    /// After it.
    New,
}

/// The runs of both sides. Of each it keeps only a count and a time for each operation.
#[derive(Debug, Default)]
pub struct Runs {
    keys: Keys,
    places: Places,
    sides: [Vec<Run>; 2],
    circumstances: Circumstances,
    launches: Launches,
    /// The same runs split by variant, if they were [added](Self::add_variants).
    variants: Launches,
    /// By the whole names.
    short_names: FxHashMap<String, String>,
    syncs: Option<syncs::Syncs>,
    /// What the reader has to say about the runs.
    pub(crate) notes: Vec<Note>,
    /// Whether the reports have rows from outside their window.
    pub(crate) with_others: bool,
}

impl Runs {
    /// Adds one run. All reports must be for the same window, and split alike.
    pub fn add(&mut self, side: Side, report: &Report) {
        self.sides[side as usize].push(Run::of(report, side, &mut self.keys, &mut self.places));
        self.circumstances.add(side, report);
        self.launches.add(side, report);
        // One call makes copies in every direction, so its name alone has no short form.
        let rows = report.operations.iter().filter(|it| !it.kind.is_transfer());
        self.short_names.extend(
            rows.filter_map(|it| it.short_name.clone().map(|short| (it.name.clone(), short))),
        );
    }

    /// Whether a kernel ran fewer times in the new runs. Only the sizes and builds of its launches can
    /// then show that they were fused, so runs that were not added by variant need [`add_variants`](Self::add_variants).
    pub fn needs_variants(&self) -> bool {
        self.launches.has_fewer_launches()
    }

    /// Adds a run again, split by variant. This must be done for every run, or for none.
    pub fn add_variants(&mut self, side: Side, report: &Report) {
        self.variants.add(side, report);
    }

    /// Adds a run again, split by site, so that the comparison lists new waits. This must be done for every run, or for none.
    pub(crate) fn add_waits(&mut self, side: Side, report: &Report) {
        self.syncs.get_or_insert_default().add(side, report);
    }

    /// Judges the changes. One is a regression if it is significant and above `threshold_percent`.
    pub fn compare(self, threshold_percent: f64) -> Comparison {
        let Self {
            keys,
            mut places,
            sides,
            circumstances,
            launches,
            variants,
            mut short_names,
            syncs,
            notes,
            with_others,
        } = self;
        // A short name is unique only within its run.
        let mut uses = FxHashMap::<String, usize>::default();
        short_names.values().for_each(|short| *uses.entry(short.clone()).or_default() += 1);
        short_names.retain(|_, short| uses[short.as_str()] == 1);
        places.pair();
        let pairing = pairing::pair(keys, &places, circumstances.has_same_devices());
        let tallies = Tallies::of(&sides, &pairing);
        let rows = pairing.rows.into_iter().zip(&tallies.rows).enumerate();
        let operations = rows.map(|(position, (row, sides))| {
            let (label, place) = row.key.place.as_ref().map(|place| places.describe(place)).unzip();
            Operation {
                kind: row.key.kind,
                short_name: short_names.get(&row.key.name).cloned(),
                name: row.key.name,
                device: row.key.model,
                label: label.or(row.label),
                place: place.unwrap_or_default(),
                variant: row.key.variant,
                on_device: row.key.on_device,
                program_changed: row.program_changed,
                count_changed: tally::count_changed(sides),
                change: tally::change(sides),
                range: tallies.range_parts(position),
            }
        });
        let groups = tallies.groups.iter().map(|(place, sides)| {
            let (label, place) = places.describe(place);
            Group { label, place, change: tally::change(sides) }
        });
        let [base, new] = circumstances.sets();
        let mut comparison = Comparison {
            format_version: FORMAT_VERSION,
            threshold_percent,
            regressions: None,
            obstacle: None,
            base,
            new,
            window: circumstances.window().map(|it| Window { with_others, ..it }),
            total: tally::change(&tallies.total),
            wall_time: tally::change(&tallies.wall),
            groups: groups.collect(),
            operations: operations.collect(),
            new_syncs: syncs.map(|it| it.compare(circumstances.obstacle())),
            warnings: Vec::new(),
        };
        let mut rows = comparison.operations.iter().zip(&tallies.rows);
        let lack_of_times = || rows.find_map(|(row, sides)| soundness::lack_of_times(row, sides));
        let launches = if variants.is_empty() { launches } else { variants };
        let mut hidden = launches.hidden_slowdowns(threshold_percent);
        hidden.sort_by_key(|it| !it.is_unexplained());
        let mut reason = circumstances.obstacle().or_else(lack_of_times);
        if reason.is_none() {
            let mut judged = comparison.clone();
            verdict::judge(&mut judged, sides.each_ref().map(|runs| samples::mean_cost_ns(runs)));
            // A regression stands even if the new runs did less work. A pass does not.
            match hidden.first().filter(|it| it.is_unexplained() && judged.regressions == Some(0)) {
                Some(slowdown) => reason = Some(may_have_stopped(slowdown, &short_names)),
                None => comparison = judged,
            }
        }
        if let Some(reason) = reason {
            comparison.obstacle = Some(format!("cannot judge: {reason}"));
        }
        comparison.operations.sort_by(verdict::most_notable_first);
        comparison.groups.sort_by(|a, b| verdict::by_verdict_and_time(&a.change, &b.change));
        comparison.warnings = [circumstances.warnings(&comparison), notes].concat();
        if comparison.regressions == Some(0) {
            comparison.warnings.extend(taken_as_fused(&hidden, &short_names));
        }
        comparison
    }
}

fn may_have_stopped(slowdown: &HiddenSlowdown, short_names: &FxHashMap<String, String>) -> String {
    format!(
        "the new runs may have stopped early: {}. If each launch does more work now, mark each \
         step of the program with a range, or give the fused kernel a new name",
        slowdown.describe(short_names)
    )
}

fn taken_as_fused(
    hidden: &[HiddenSlowdown],
    short_names: &FxHashMap<String, String>,
) -> Option<Note> {
    let (first, others) = hidden.split_first()?;
    let others = match others.len() as u64 {
        0 => String::new(),
        others => format!(" The same is true of {}.", counted(others, "other operation")),
    };
    let message = format!(
        "{}.{others} That is taken to be fused work, and is judged by its total time.",
        first.describe(short_names)
    );
    Some(Note { id: "fewer_launches", message })
}
