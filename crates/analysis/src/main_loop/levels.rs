//! Picks the main loop among the nested loops in a sequence of calls.
//!
//! The calls that a loop's body makes once occur equally often, and take turns. Such calls are the loop's *level*. The main
//! loop is the level with the most distinct calls, so neither an inner loop nor something extra in every nth step misleads.

use kernelscope_trace::NameId;
use rustc_hash::{FxHashMap, FxHashSet};

const LEAST_STEPS: u64 = 5;
/// The main loop spans at least this share of the kernels, or of the time.
const LEAST_COVERAGE: f64 = 0.3;
/// A member of a level occurs exactly once in at least this share of the steps.
const LEAST_REGULARITY: f64 = 0.8;
/// A level with fewer steps counts for less, since rare extras such as a compilation make many distinct calls.
const FEW_STEPS: f64 = 16.0;
/// How many levels are checked against the sequence.
const MOST_CANDIDATES: usize = 6;
/// A loop around the level is the main loop if its own level has at least this share of the inner one's size.
const LEAST_OUTER_SIZE: f64 = 0.1;
/// Of two loops that run apart, one that takes this many times as long wins, even with this many times fewer calls.
const RIVAL_FACTOR: u64 = 3;

/// What makes two calls the same. A call's name has another id for each stack.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Token {
    pub(super) call: Option<NameId>,
    pub(super) name: Option<NameId>,
    pub(super) thread: u32,
}

impl Token {
    #[inline]
    pub(super) fn with_name(self, has_name: bool) -> Self {
        Self { name: self.name.filter(|_| has_name), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Call {
    pub(super) token: Token,
    pub(super) at_ns: u64,
    pub(super) is_work: bool,
    pub(super) is_kernel: bool,
    pub(super) is_wait: bool,
}

pub(super) struct Level {
    /// Whether the tokens have the names of their kernels.
    pub(super) has_names: bool,
    pub(super) steps: u64,
    /// The calls that each step makes once, and all calls that recur within the loop.
    pub(super) once: FxHashSet<Token>,
    pub(super) all: FxHashSet<Token>,
}

/// A token's occurrences.
struct Tally {
    call: Call,
    count: u64,
    /// The first and the last position in the sequence.
    first: usize,
    last: usize,
}

struct Candidate {
    steps: u64,
    /// Positions among the tallies.
    members: Vec<usize>,
    coverage: f64,
    first: usize,
}

struct Sequence {
    tallies: Vec<Tally>,
    /// For each call, its tally's position, its time, and the number of kernels before it.
    calls: Vec<(u32, u64, u32)>,
}

impl Sequence {
    fn new(calls: &[Call], has_names: bool) -> Self {
        let (mut this, mut positions) =
            (Self { tallies: Vec::new(), calls: Vec::new() }, FxHashMap::default());
        let mut kernels = 0;
        for call in calls {
            let call = &Call { token: call.token.with_name(has_names), ..*call };
            let next = this.calls.len();
            let position = *positions.entry(call.token).or_insert_with(|| {
                this.tallies.push(Tally { call: *call, count: 0, first: next, last: next });
                this.tallies.len() - 1
            });
            let tally = &mut this.tallies[position];
            // The nodes of a graph have one call.
            if tally.count == 0 || this.calls[tally.last].1 != call.at_ns {
                (tally.count, tally.last) = (tally.count + 1, next);
                this.calls.push((position as u32, call.at_ns, kernels));
                kernels += u32::from(call.is_kernel);
            }
        }
        this
    }

    fn coverage(&self, tally: &Tally) -> f64 {
        let [first, last, start, end] =
            [tally.first, tally.last, 0, self.calls.len() - 1].map(|at| self.calls[at]);
        let of_time = (last.1 - first.1) as f64 / (end.1 - start.1).max(1) as f64;
        of_time.max(f64::from(last.2 - first.2) / f64::from(end.2.max(1)))
    }

    fn candidate(&self, steps: u64, members: Vec<usize>) -> Option<Candidate> {
        let tallies = || members.iter().map(|&at| &self.tallies[at]);
        let first = tallies().map(|it| it.first).min()?;
        let coverage = self.coverage(tallies().find(|it| it.call.is_work)?);
        Some(Candidate { steps, members, coverage, first })
    }

    /// For each count, the tokens that have about that count over about the same stretch.
    fn candidates(&self) -> Vec<Candidate> {
        let mut order = Vec::from_iter(
            (0..self.tallies.len()).filter(|&at| self.tallies[at].count >= LEAST_STEPS),
        );
        let (count, length) = (
            |at: usize| self.tallies[at].count,
            |at: usize| self.tallies[at].last - self.tallies[at].first,
        );
        order.sort_by_key(|&at| (count(at), length(at)));
        let candidates = order.chunk_by(|&a, &b| count(a) == count(b)).filter_map(|equals| {
            let typical = &self.tallies[equals[equals.len() / 2]];
            let near = order.partition_point(|&at| count(at) + 1 < typical.count)
                ..order.partition_point(|&at| count(at) <= typical.count + 1);
            let overlaps = |&at: &usize| {
                let shared = self.tallies[at]
                    .last
                    .min(typical.last)
                    .saturating_sub(self.tallies[at].first.max(typical.first));
                2 * shared > typical.last - typical.first
            };
            let mut members = Vec::from_iter(order[near].iter().copied().filter(overlaps));
            members.sort_by_key(|&at| (count(at) != typical.count, self.tallies[at].first));
            self.candidate(typical.count, members)
        });
        candidates.filter(|it| it.coverage >= LEAST_COVERAGE).collect()
    }

    /// Keeps the members that occur exactly once between two occurrences of the first member.
    fn verify(&self, Candidate { steps, members, .. }: Candidate) -> Option<Candidate> {
        // For each tally: the step in which it was last seen, how often it was seen there, and its regular steps.
        let (mut seen, mut step) = (vec![(0_u64, 0_u32, 0_u64); self.tallies.len()], 0);
        for &(position, ..) in &self.calls {
            step += u64::from(position as usize == members[0]);
            let (latest, times, regular) = &mut seen[position as usize];
            *times = if std::mem::replace(latest, step) == step { *times + 1 } else { 1 };
            *regular = (*regular + u64::from(*times == 1)).saturating_sub(u64::from(*times == 2));
        }
        let is_regular = |&at: &usize| seen[at].2 as f64 >= LEAST_REGULARITY * steps as f64;
        self.candidate(steps, members.into_iter().filter(is_regular).collect())
    }

    /// The tokens that recur while the level's loop runs.
    fn within<'a>(&'a self, level: &Candidate) -> impl Iterator<Item = &'a Tally> + use<'a> {
        let Tally { first, last, .. } = self.tallies[level.members[0]];
        self.tallies.iter().filter(move |it| it.count > 1 && it.first < last && it.last > first)
    }

    /// Whether `inner` is only a part of each step of `outer`, as a model's layers are: `outer` begins first, and the host
    /// waits for each of its steps and for none of `inner`'s.
    fn encloses(&self, outer: &Candidate, inner: &Candidate) -> bool {
        let waits =
            |level: &Candidate| level.members.iter().any(|&at| self.tallies[at].call.is_wait);
        2 * outer.steps <= inner.steps
            && outer.members.len() as f64 >= LEAST_OUTER_SIZE * inner.members.len() as f64
            && waits(outer)
            && !waits(inner)
            && (outer.first < inner.first || self.has_kernel(outer) && outer.members.len() > 2)
    }

    /// For each of a level's steps, its time and whether the other level has a step within it.
    fn steps_beside(&self, level: &Candidate, other: &Candidate) -> Vec<(u64, bool)> {
        let (mut steps, mut began_ns, mut has_other) = (Vec::new(), None, false);
        for &(position, at_ns, _) in &self.calls {
            has_other |= position as usize == other.members[0];
            if position as usize == level.members[0] {
                steps.extend(began_ns.replace(at_ns).map(|began_ns| (at_ns - began_ns, has_other)));
                has_other = false;
            }
        }
        steps
    }

    /// Whether `rival` runs apart from `level` and takes far longer, as training does beside evaluation.
    fn outweighs(&self, rival: &Candidate, level: &Candidate) -> bool {
        let own_ns = |one, other| {
            let steps = self.steps_beside(one, other);
            let own = || steps.iter().filter(|it| !it.1);
            (2 * own().count() > steps.len()).then(|| own().map(|it| it.0).sum::<u64>())
        };
        // A loop of the set-up, such as one that converts a model's weights, makes few distinct calls.
        RIVAL_FACTOR * rival.members.len() as u64 >= level.members.len() as u64
            && own_ns(rival, level)
                .zip(own_ns(level, rival))
                .is_some_and(|(rival_ns, ns)| rival_ns / RIVAL_FACTOR > ns)
    }

    fn has_kernel(&self, level: &Candidate) -> bool {
        level.members.iter().any(|&at| self.tallies[at].call.is_kernel)
    }
}

/// The kernel of one line can change with the size of its input, so calls go by their stacks alone. But a framework can
/// launch all its kernels from one stack, and then only their names show the loop.
pub(super) fn main_level(calls: &[Call], has_stacks: bool) -> Option<Level> {
    let by_stack = has_stacks.then(|| level_among(calls, false)).flatten();
    if by_stack.as_ref().is_some_and(|level| level.once.len() > 1) {
        by_stack
    } else {
        level_among(calls, true).or(by_stack)
    }
}

fn level_among(calls: &[Call], has_names: bool) -> Option<Level> {
    let sequence = Sequence::new(calls, has_names);
    let has_kernels = calls.iter().any(|call| call.is_kernel);
    // Where the scores are equal, the outer loop comes first.
    let by_score = |a: &Candidate, b: &Candidate| {
        let score = |it: &Candidate| {
            (it.members.len() as f64
                * (0.25 + it.coverage).min(1.0)
                * (it.steps as f64 / FEW_STEPS).min(1.0)
                * 1e6)
                .round()
        };
        score(b).total_cmp(&score(a)).then(a.steps.cmp(&b.steps))
    };
    let mut candidates = sequence.candidates();
    // A loop that only copies, as when a model is uploaded, is no main loop in a program that launches kernels.
    candidates.retain(|it| !has_kernels || sequence.within(it).any(|tally| tally.call.is_kernel));
    candidates.sort_by(by_score);
    let mut levels = Vec::from_iter(
        candidates.into_iter().take(MOST_CANDIDATES).filter_map(|it| sequence.verify(it)),
    );
    levels.sort_by(by_score);
    let best = levels.first()?;
    let inner = levels[1..].iter().find(|rival| sequence.outweighs(rival, best)).unwrap_or(best);
    let level = levels.iter().find(|outer| sequence.encloses(outer, inner)).unwrap_or(inner);
    let once = level.members.iter().map(|&at| sequence.tallies[at].call.token).collect();
    Some(Level {
        has_names,
        steps: level.steps,
        once,
        all: sequence.within(level).map(|it| it.call.token).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A small letter is a launch, a digit a copy, a capital a wait, and a dot some time without a call.
    fn steps(text: &str) -> Option<u64> {
        let call = |(at_ns, letter): (u64, char)| Call {
            token: Token { call: NameId::new(letter.into()), name: None, thread: 1 },
            at_ns,
            is_work: !letter.is_uppercase(),
            is_kernel: letter.is_lowercase(),
            is_wait: letter.is_uppercase(),
        };
        main_level(
            &Vec::from_iter((0..).zip(text.chars()).filter(|it| it.1 != '.').map(call)),
            true,
        )
        .map(|level| level.steps)
    }

    #[test]
    fn the_main_loop_is_told_from_inner_loops_and_extras() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut repeat = |count, step: &dyn Fn(usize, usize) -> String| {
            String::from_iter((0..count).map(|number| step(number, random.usize(1..9))))
        };
        let cases = [
            ("set-up first", "1W".repeat(60) + &"abcX".repeat(30), 30),
            ("an inner loop", repeat(30, &|_, _| "abcde".to_owned() + &"n1W".repeat(20)), 30),
            (
                "steps of any length",
                repeat(30, &|_, length| "a".to_owned() + &"b".repeat(length) + "W"),
                30,
            ),
            (
                "an extra every tenth step",
                repeat(100, &|number, _| if number % 10 == 9 { "abc1W" } else { "abc" }.into()),
                100,
            ),
            ("training, then evaluation", "..........aW".repeat(100) + &"1b2X".repeat(60), 100),
            (
                "evaluation in each epoch",
                ("..........aW".repeat(20) + &"1b2X".repeat(5)).repeat(6),
                120,
            ),
            ("a slow set-up", "..........1z".repeat(100) + &"abcdefghW".repeat(30), 30),
            ("epochs", repeat(6, &|_, _| "abcdW".repeat(10) + "xy1X"), 60),
            ("layers", repeat(20, &|_, _| "e".to_owned() + &"ghijklmn".repeat(12) + "1W"), 20),
            (
                "a random branch",
                repeat(50, &|_, length| if length < 3 { "abxyzcW" } else { "abcW" }.into()),
                50,
            ),
        ];
        for (name, text, count) in cases {
            assert_eq!(steps(&text), Some(count), "{name}");
        }
    }

    #[test]
    fn a_program_without_a_loop_has_no_steps() {
        for text in [
            "",
            "abcW",
            "abcWabcWabcW",
            &("1W".repeat(40) + "abcdefX"),
            "iiiiiabcdefghjklmnopqrstuvwxyzW",
        ] {
            assert_eq!(steps(text), None, "{text}");
        }
    }
}
