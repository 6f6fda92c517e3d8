//! What a site, a file or a thread did, to recognise it by.

use crate::report::{Operation, Report};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::collections::BTreeSet;
use std::hash::BuildHasher;

/// The most pairs that are scored in one search. A larger search pairs only what is equal.
pub(super) const MOST_PAIRS: usize = 1 << 20;

/// The hashes of the operations and the operators.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(super) struct Signature(BTreeSet<u64>);

impl Signature {
    pub(super) fn add(&mut self, row: &Operation, report: &Report) {
        let table = &report.stack_table;
        let operators =
            row.stacks.iter().filter_map(|part| table.label(table.stack(part.stack?).operator));
        self.0.extend(operators.map(|operator| FxBuildHasher.hash_one(operator)));
        self.0.insert(FxBuildHasher.hash_one((row.kind, &row.name)));
    }

    pub(super) fn include(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    /// The share of all their hashes that both have, from 0 to 1.
    pub(super) fn likeness(&self, other: &Self) -> f64 {
        let shared = self.0.intersection(&other.0).count();
        shared as f64 / (self.0.len() + other.0.len() - shared).max(1) as f64
    }
}

/// Pairs items of two lists, the highest score first, and each item at most once. `score` is `None` for
/// items that cannot be a pair. Among equal scores, earlier items go first.
pub(super) fn best_pairs(
    [left, right]: [&[usize]; 2],
    score: impl Fn(usize, usize) -> Option<f64>,
) -> Vec<[usize; 2]> {
    if left.len().saturating_mul(right.len()) > MOST_PAIRS {
        return Vec::new();
    }
    let all = left.iter().flat_map(|&a| right.iter().map(move |&b| [a, b]));
    let mut scored = Vec::from_iter(all.filter_map(|[a, b]| Some((score(a, b)?, [a, b]))));
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut taken = [FxHashSet::default(), FxHashSet::default()];
    let is_free = |&[a, b]: &[usize; 2]| {
        !taken[0].contains(&a) && !taken[1].contains(&b) && taken[0].insert(a) && taken[1].insert(b)
    };
    scored.into_iter().map(|it| it.1).filter(is_free).collect()
}
