//! Finds the slowdowns that a total hides: each launch is slower, and there are fewer launches.
//!
//! A run that stops early with status 0 looks like that, and so does work that was fused into longer
//! launches. Each launch is therefore compared with base launches of the same size, and the rest of the
//! run is searched for evidence that all of the work was done.

use super::statistics::Welch;
use super::{FEWEST_RUNS, Side};
use crate::Moments;
use crate::report::{Operation, Report};
use crate::rules::is_device_work;
use crate::units::count;
use kernelscope_trace::Kind;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;

/// [`Moments`] holds integers, so a ratio is given in parts of this.
const RATIO_SCALE: f64 = 1e6;

/// One run's launches of one size.
#[derive(Clone, Copy, Debug)]
struct Group {
    run: usize,
    /// The work-items of a launch, or the bytes of a transfer. It is 1 if that is not known.
    size: u64,
    /// A first launch is often slow, and is a larger share of a shorter run.
    is_first: bool,
    count: f64,
    ns: f64,
}

/// One operation in all runs of one side.
#[derive(Debug, Default)]
struct History {
    groups: Vec<Group>,
    count: u64,
    bytes: u64,
    /// The operation's own time, or for a range the time of its commands.
    device_ns: u64,
    /// A hash for each build of a kernel.
    builds: BTreeSet<u64>,
}

impl History {
    fn add(&mut self, run: usize, row: &Operation) {
        let ns = if row.kind == Kind::Range { row.device_ns } else { row.total_ns };
        self.count = self.count.saturating_add(row.count);
        self.bytes = self.bytes.saturating_add(row.bytes.unwrap_or(0));
        self.device_ns = self.device_ns.saturating_add(ns.unwrap_or(0));
        if let Some(variant) = &row.variant {
            let registers = row.launch.and_then(|it| it.registers);
            let build = (&variant.program_hash, &variant.build_options, registers);
            self.builds.insert(FxBuildHasher.hash_one(build));
        }
        let Some(total_ns) = row.total_ns.filter(|_| row.kind != Kind::Range) else { return };
        let all = if row.estimated { row.count } else { row.timed };
        let (firsts, first_ns) = match row.kind {
            Kind::Kernel => row.first_launches.and_then(|it| Some((it.count, it.total_ns?))),
            // A first transfer is not marked, and is taken to be the slowest.
            _ => row.max_ns.map(|ns| (1, ns)),
        }
        .unwrap_or((0, 0));
        let rest = (false, all.saturating_sub(firsts), total_ns.saturating_sub(first_ns));
        let parts = [(true, firsts, first_ns), rest].into_iter().filter(|it| it.1 != 0);
        self.groups.extend(parts.map(|(is_first, count, ns)| Group {
            run,
            size: size_of_one(row),
            is_first,
            count: count as f64,
            ns: ns as f64,
        }));
    }
}

fn size_of_one(row: &Operation) -> u64 {
    let global_size = row.variant.as_ref().and_then(|it| it.global_size.as_ref());
    let items = global_size.map(|sizes| sizes.iter().copied().fold(1, u64::saturating_mul));
    items.or(row.bytes.and_then(|bytes| bytes.checked_div(row.count))).unwrap_or(1).max(1)
}

/// How long the base runs took for a launch, by whether it was a first launch and by its size.
struct Baseline(BTreeMap<(bool, u64), (f64, f64)>);

impl Baseline {
    fn of(base: &History) -> Self {
        let mut sums = BTreeMap::<_, (f64, f64)>::new();
        for group in &base.groups {
            let (count, ns) = sums.entry((group.is_first, group.size)).or_default();
            (*count, *ns) = (*count + group.count, *ns + group.ns);
        }
        Self(sums)
    }

    /// The longest that a group would have taken in the base. A size that the base lacks may take as long
    /// as the next larger size, or the next smaller size's time for each work-item.
    fn expected_ns(&self, group: &Group) -> Option<f64> {
        let Group { is_first, size, .. } = *group;
        let smaller = self.0.range((is_first, 0)..=(is_first, size)).next_back();
        let larger = self.0.range((is_first, size)..=(is_first, u64::MAX)).next();
        let scaled = |(&(_, known), &(count, ns)): (&(bool, u64), &(f64, f64))| {
            group.count * ns / count * (size as f64 / known as f64).max(1.0)
        };
        smaller.into_iter().chain(larger).map(scaled).reduce(f64::max)
    }

    /// Each run's time, as a multiple of what its launches would have taken in the base.
    fn ratios(&self, history: &History) -> Moments {
        let mut ratios = Moments::default();
        for run in history.groups.chunk_by(|a, b| a.run == b.run) {
            let times = run.iter().filter_map(|it| Some((it.ns, self.expected_ns(it)?)));
            let (ns, expected_ns) = times.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
            if expected_ns > 0.0 {
                ratios.add((RATIO_SCALE * ns / expected_ns) as u64, 1);
            }
        }
        ratios
    }
}

/// An operation that ran fewer times in the new runs, and slower each time.
#[derive(Debug)]
pub(super) struct HiddenSlowdown {
    name: String,
    /// In a run of each side.
    counts: [f64; 2],
    ratio: f64,
    /// Why the new runs are taken to have done all of their work, or else why that is in doubt.
    evidence: Result<&'static str, &'static str>,
}

impl HiddenSlowdown {
    /// Whether the new runs may have stopped early.
    pub(super) fn is_unexplained(&self) -> bool {
        self.evidence.is_err()
    }

    /// A clause with the figures and the evidence.
    pub(super) fn describe(&self, short_names: &FxHashMap<String, String>) -> String {
        let [base, new] = self.counts.map(|it| count(it.round() as u64));
        let (Ok(evidence) | Err(evidence)) = self.evidence;
        format!(
            "{} ran {new} times instead of {base} and took {:.2} times as long for the same size, {evidence}",
            short_names.get(&self.name).unwrap_or(&self.name),
            self.ratio,
        )
    }
}

/// The launches, transfers and ranges of all runs.
#[derive(Debug, Default)]
pub(super) struct Launches {
    runs: [usize; 2],
    operations: BTreeMap<(Kind, String), [History; 2]>,
}

impl Launches {
    pub(super) fn add(&mut self, side: Side, report: &Report) {
        let side = side as usize;
        let is_wanted = |row: &&Operation| match row.kind {
            Kind::Range | Kind::Kernel => true,
            kind => kind.is_transfer() && is_device_work(kind, row.on_device),
        };
        for row in report.operations.iter().filter(is_wanted) {
            let sides = self.operations.entry((row.kind, row.name.clone())).or_default();
            sides[side].add(self.runs[side], row);
        }
        self.runs[side] += 1;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.runs == [0; 2]
    }

    /// A figure's mean in a run of each side.
    fn means(&self, sides: &[History; 2], figure: fn(&History) -> u64) -> [f64; 2] {
        [0, 1].map(|side| figure(&sides[side]) as f64 / self.runs[side].max(1) as f64)
    }

    /// Whether the new runs have an operation, and fewer times than the base runs.
    fn is_fewer(&self, sides: &[History; 2]) -> bool {
        let [base, new] = self.means(sides, |it| it.count);
        0.0 < new && new < base
    }

    fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &[History; 2]> {
        self.operations.iter().filter(move |it| it.0.0 == kind).map(|it| it.1)
    }

    /// Whether any kernel ran fewer times in the new runs.
    pub(super) fn has_fewer_launches(&self) -> bool {
        self.of_kind(Kind::Kernel).any(|sides| self.is_fewer(sides))
    }

    /// How many times as long a new launch takes, if even the low end of the interval is above `limit`.
    fn slowdown([base, new]: &[History; 2], limit: f64) -> Option<f64> {
        let baseline = Baseline::of(base);
        let [base, new] = [base, new].map(|it| baseline.ratios(it));
        let [lowest, _] = Welch::of(&base, &new)?.ratio_interval()?;
        let is_enough = base.weight().min(new.weight()) >= FEWEST_RUNS as u64;
        Some(new.mean_ns()? / base.mean_ns()?).filter(|_| is_enough && lowest > limit)
    }

    /// Whether a range that repeats, and has most of the device's time, ran as often on both sides.
    fn has_same_steps(&self) -> bool {
        let commands = self.operations.iter().filter(|it| it.0.0 != Kind::Range);
        let total_ns = commands.map(|it| it.1[0].device_ns).fold(0, u64::saturating_add);
        self.of_kind(Kind::Range).any(|sides| {
            let [base, new] = self.means(sides, |it| it.count);
            base > 1.0 && new >= base && sides[0].device_ns > total_ns / 2
        })
    }

    /// What else the new runs did less of, which fusing launches would not explain.
    fn other_loss(&self, limit: f64) -> Option<&'static str> {
        let fell = |[base, new]: [f64; 2]| new * limit < base;
        let read_back = self.of_kind(Kind::DeviceToHost).map(|it| self.means(it, |it| it.bytes));
        let read_back = read_back.fold([0.0; 2], |sum, it| [sum[0] + it[0], sum[1] + it[1]]);
        // A kernel that has taken over work has longer launches, and one that gave all of it away is gone.
        let lost_launches = |sides: &[History; 2]| {
            let [base, new] = sides.each_ref().map(|it| it.device_ns as f64 / it.count as f64);
            self.is_fewer(sides) && fell(self.means(sides, |it| it.count)) && new <= base * limit
        };
        if self.of_kind(Kind::Range).any(|sides| fell(self.means(sides, |it| it.count))) {
            Some("and a range ran fewer times too")
        } else if fell(read_back) {
            Some("and fewer bytes were read back")
        } else {
            let has_lost = self.of_kind(Kind::Kernel).any(lost_launches);
            has_lost.then_some("and another kernel lost launches without getting longer")
        }
    }

    /// The operations whose total is within the threshold only because they ran fewer times.
    pub(super) fn hidden_slowdowns(&self, threshold_percent: f64) -> Vec<HiddenSlowdown> {
        let limit = 1.0 + threshold_percent / 100.0;
        let (has_same_steps, other_loss) = (self.has_same_steps(), self.other_loss(limit));
        let find = |((_, name), sides): (&(Kind, String), &[History; 2])| {
            let ratio = self.is_fewer(sides).then(|| Self::slowdown(sides, limit))??;
            let evidence = match other_loss {
                _ if has_same_steps => Ok("in as many steps as before"),
                _ if sides[1].builds.is_subset(&sides[0].builds) => {
                    Err("with no change seen in its code")
                }
                Some(loss) => Err(loss),
                None => Ok("after a change to its code"),
            };
            let counts = self.means(sides, |it| it.count);
            Some(HiddenSlowdown { name: name.clone(), counts, ratio, evidence })
        };
        self.operations.iter().filter_map(find).collect()
    }
}
