//! Pairs the sites of two versions of a program. A trace has no source text, so a site is known by its file,
//! its function, its place among that function's sites, and what it launched.

use super::files::Files;
use super::signature::{MOST_PAIRS, Signature, best_pairs};
use crate::compare::Side;
use crate::compare::model::Where;
use crate::report::{Operation, Report};
use crate::sites::Site;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The least likeness at which a file or a site is taken to have been renamed or moved.
const LEAST_LIKENESS: f64 = 0.5;

/// A site in all runs of one side.
#[derive(Debug)]
struct Seen {
    side: usize,
    file: usize,
    site: Site,
    signature: Signature,
    /// The calls and the device time in all runs.
    count: f64,
    ns: f64,
    counterpart: Option<usize>,
}

impl Seen {
    /// The line, or else the address.
    fn position(&self) -> Option<u64> {
        self.site.line.map(u64::from).or(self.site.address)
    }
}

#[derive(Debug, Default)]
pub(super) struct Sites {
    files: Files,
    seen: Vec<Seen>,
    /// By side, file, function, line and address.
    numbers: FxHashMap<(usize, usize, Site), usize>,
    runs: [f64; 2],
    /// The labels of the new side, once the sides are paired.
    new_labels: FxHashSet<String>,
}

fn path_of(site: &Site) -> &str {
    site.file.as_deref().or(site.library.as_deref()).unwrap_or_default()
}

impl Sites {
    /// Adds a run, and gives the number of each row's site.
    pub(super) fn add(&mut self, side: Side, report: &Report) -> Vec<Option<usize>> {
        let (side, rows) = (side as usize, report.operations.iter());
        let files = self.files.add(rows.clone().flat_map(|row| &row.site).map(path_of).collect());
        self.runs[side] += 1.0;
        let number = |row: &Operation| {
            let site = row.site.as_ref()?;
            let (file, function) = (files[path_of(site)], site.function.clone());
            let within_file =
                Site { function, line: site.line, address: site.address, ..Site::default() };
            let number = *self.numbers.entry((side, file, within_file)).or_insert_with(|| {
                let (site, signature) = (site.clone(), Signature::default());
                self.seen.push(Seen {
                    side,
                    file,
                    site,
                    signature,
                    count: 0.0,
                    ns: 0.0,
                    counterpart: None,
                });
                self.seen.len() - 1
            });
            let seen = &mut self.seen[number];
            seen.signature.add(row, report);
            seen.count += row.count as f64;
            seen.ns += row.total_ns.filter(|_| row.is_device_work()).unwrap_or(0) as f64;
            Some(number)
        };
        rows.map(number).collect()
    }

    /// The unpaired sites of each side, in groups, and each group in the order of its lines.
    fn unpaired<K: Ord>(&self, key: impl Fn(&Seen) -> K) -> BTreeMap<K, [Vec<usize>; 2]> {
        let mut groups = BTreeMap::<K, [Vec<usize>; 2]>::new();
        for (number, seen) in self.seen.iter().enumerate().filter(|it| it.1.counterpart.is_none()) {
            groups.entry(key(seen)).or_default()[seen.side].push(number);
        }
        groups
            .values_mut()
            .flatten()
            .for_each(|list| list.sort_by_key(|&it| self.seen[it].position()));
        groups
    }

    fn join(&mut self, pairs: Vec<[usize; 2]>) {
        for [base, new] in pairs {
            (self.seen[base].counterpart, self.seen[new].counterpart) = (Some(new), Some(base));
        }
    }

    pub(super) fn pair(&mut self) {
        self.follow_renamed_files();
        for [base, new] in self.unpaired(|it| (it.file, it.site.function.clone())).into_values() {
            self.join(self.align([&base, &new]));
        }
        // What is left has changed its order or its function, or is really new.
        for [base, new] in self.unpaired(|it| it.file).into_values() {
            let score = |a: usize, b: usize| {
                let likeness = self.seen[a].signature.likeness(&self.seen[b].signature);
                (likeness > LEAST_LIKENESS && !self.is_unchanged(a, b)).then(|| self.score(a, b))
            };
            self.join(best_pairs([&base, &new], score));
        }
        self.new_labels =
            self.seen.iter().filter(|it| it.side == 1).map(|it| it.site.label.clone()).collect();
    }

    /// Takes a file that only the new runs have for a file that only the base runs have, if the two did the same.
    fn follow_renamed_files(&mut self) {
        let mut files = BTreeMap::<usize, (Signature, [bool; 2])>::new();
        for seen in &self.seen {
            let (signature, sides) = files.entry(seen.file).or_default();
            signature.include(&seen.signature);
            sides[seen.side] = true;
        }
        let only =
            |sides| Vec::from_iter(files.iter().filter(|it| it.1.1 == sides).map(|it| *it.0));
        let score =
            |a, b| Some(files[&a].0.likeness(&files[&b].0)).filter(|&it| it >= LEAST_LIKENESS);
        let renamed = best_pairs([&only([true, false]), &only([false, true])], score);
        let renamed: FxHashMap<_, _> = renamed.into_iter().map(|[base, new]| (new, base)).collect();
        self.seen
            .iter_mut()
            .for_each(|seen| seen.file = renamed.get(&seen.file).copied().unwrap_or(seen.file));
    }

    /// Whether two sites are in files with the same text, where no line can have moved.
    fn is_unchanged(&self, a: usize, b: usize) -> bool {
        let [a, b] = [a, b].map(|it| self.seen[it].site.source_hash);
        a.is_some() && a == b
    }

    /// How alike two sites are. Their times only break ties, since a change in time is what a comparison looks for.
    fn score(&self, a: usize, b: usize) -> f64 {
        let (a, b) = (&self.seen[a], &self.seen[b]);
        let ratio = |figure: fn(&Seen) -> f64| {
            let (a, b) = (figure(a) / self.runs[0], figure(b) / self.runs[1]);
            if a == b { 1.0 } else { a.min(b) / a.max(b) }
        };
        100.0 * a.signature.likeness(&b.signature) + 10.0 * ratio(|it| it.count) + ratio(|it| it.ns)
    }

    /// The pairs with the highest total score that keep the order of one function's sites.
    fn align(&self, [base, new]: [&[usize]; 2]) -> Vec<[usize; 2]> {
        let Some((&first_base, &first_new)) = base.first().zip(new.first()) else {
            return Vec::new();
        };
        let position = |number: usize| self.seen[number].position();
        if self.is_unchanged(first_base, first_new)
            || base.len().saturating_mul(new.len()) > MOST_PAIRS
        {
            let lines: FxHashMap<_, _> = new.iter().map(|&it| (position(it), it)).collect();
            return base.iter().filter_map(|&it| Some([it, *lines.get(&position(it))?])).collect();
        }
        // Lines that moved together are still as far from each other.
        let distance = |list: &[usize], at: usize| {
            position(*list.get(at)?)?.checked_sub(position(list[at.checked_sub(1)?])?)
        };
        let score = |i: usize, j: usize| {
            let (a, b) = (base[i], new[j]);
            let is_in_place = position(a) == position(b);
            let kept = [0, 1].map(|next| {
                distance(base, i + next).is_some_and(|it| Some(it) == distance(new, j + next))
            });
            let is_alike = self.seen[a].signature.likeness(&self.seen[b].signature) > 0.0;
            let hints = kept.into_iter().chain([is_in_place]).filter(|&hint| hint).count();
            // Where nothing else is alike, only a line that stayed among unmoved neighbours is the same line.
            let is_same = is_alike || is_in_place && (hints > 1 || base.len() + new.len() == 2);
            if is_same { self.score(a, b) + 2.0 * hints as f64 } else { f64::NEG_INFINITY }
        };
        let mut best = vec![vec![0.0f64; new.len() + 1]; base.len() + 1];
        for i in (0..base.len()).rev() {
            for j in (0..new.len()).rev() {
                best[i][j] =
                    (score(i, j) + best[i + 1][j + 1]).max(best[i + 1][j]).max(best[i][j + 1]);
            }
        }
        let (mut i, mut j, mut pairs) = (0, 0, Vec::new());
        while i < base.len() && j < new.len() {
            if best[i][j] == score(i, j) + best[i + 1][j + 1] {
                pairs.push([base[i], new[j]]);
                (i, j) = (i + 1, j + 1);
            } else if best[i][j] == best[i + 1][j] {
                i += 1;
            } else {
                j += 1;
            }
        }
        pairs
    }

    /// The number of a site's version in the new runs, if there is one, and else its own number.
    pub(super) fn shared(&self, number: usize) -> usize {
        self.seen[number].counterpart.filter(|_| self.seen[number].side == 0).unwrap_or(number)
    }

    pub(super) fn describe(&self, number: usize) -> (String, Where) {
        let Seen { side, site, counterpart, .. } = &self.seen[number];
        let base = if *side == 0 { Some(number) } else { *counterpart };
        let label = match *side == 0 && self.new_labels.contains(&site.label) {
            true => format!("{} of the base", site.label),
            false => site.label.clone(),
        };
        let base_site = base.map(|base| self.seen[base].site.clone());
        (label, Where { site: Some(site.clone()), base_site, ..Where::default() })
    }
}
