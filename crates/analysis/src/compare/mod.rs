//! Compares two sets of runs, operation by operation and in total.
//!
//! Launches within a run share its clocks, its memory layout and its neighbours, so they say nothing
//! about how runs differ. Each run therefore gives one number for each operation: its total time.

mod circumstances;
mod fewer_launches;
mod model;
mod pairing;
mod ranks;
mod samples;
mod soundness;
mod statistics;
mod tally;
mod verdict;

pub use model::{Change, Comparison, Figures, Operation, RangeParts, Set, Verdict, Window};
pub use ranks::{Origin, UnevenRanks, group_into_runs};

use crate::report::{FORMAT_VERSION, Report};
use circumstances::Circumstances;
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
    sides: [Vec<Run>; 2],
    circumstances: Circumstances,
    /// By the whole names.
    short_names: FxHashMap<String, String>,
}

impl Runs {
    /// Adds one run. All reports must be for the same window, and split by name or by variant alike.
    pub fn add(&mut self, side: Side, report: &Report) {
        self.sides[side as usize].push(Run::of(report, side, &mut self.keys));
        self.circumstances.add(side, report);
        // One call makes copies in every direction, so its name alone has no short form.
        let rows = report.operations.iter().filter(|it| !it.kind.is_transfer());
        self.short_names.extend(
            rows.filter_map(|it| it.short_name.clone().map(|short| (it.name.clone(), short))),
        );
    }

    /// Judges the changes. One is a regression if it is significant and above `threshold_percent`.
    pub fn compare(self, threshold_percent: f64) -> Comparison {
        let Self { keys, sides, circumstances, mut short_names } = self;
        // A short name is unique only within its run.
        let mut uses = FxHashMap::<String, usize>::default();
        short_names.values().for_each(|short| *uses.entry(short.clone()).or_default() += 1);
        short_names.retain(|_, short| uses[short.as_str()] == 1);
        let pairing = pairing::pair(keys, circumstances.has_same_devices());
        let tallies = Tallies::of(&sides, &pairing);
        let rows = pairing.rows.into_iter().zip(&tallies.rows).enumerate();
        let operations = rows.map(|(position, (row, sides))| Operation {
            kind: row.key.kind,
            short_name: short_names.get(&row.key.name).cloned(),
            name: row.key.name,
            device: row.key.model,
            label: row.label,
            variant: row.key.variant,
            on_device: row.key.on_device,
            program_changed: row.program_changed,
            count_changed: tally::count_changed(sides),
            change: tally::change(sides),
            range: tallies.range_parts(position),
        });
        let [base, new] = circumstances.sets();
        let mut comparison = Comparison {
            format_version: FORMAT_VERSION,
            threshold_percent,
            regressions: None,
            obstacle: None,
            base,
            new,
            window: circumstances.window(),
            total: tally::change(&tallies.total),
            wall_time: tally::change(&tallies.wall),
            operations: operations.collect(),
            warnings: Vec::new(),
        };
        let mut rows = comparison.operations.iter().zip(&tallies.rows);
        let lack_of_times = || rows.find_map(|(row, sides)| soundness::lack_of_times(row, sides));
        match circumstances.obstacle().or_else(lack_of_times) {
            Some(reason) => comparison.obstacle = Some(format!("cannot judge: {reason}")),
            None => verdict::judge(
                &mut comparison,
                sides.each_ref().map(|runs| samples::mean_cost_ns(runs)),
            ),
        }
        comparison.operations.sort_by(verdict::most_notable_first);
        comparison.warnings = circumstances.warnings(&comparison);
        comparison.warnings.extend(fewer_launches::warning(&comparison));
        comparison
    }
}
