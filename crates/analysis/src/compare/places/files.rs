//! Recognises a file in other runs, whose checkouts may be in other folders.

use super::signature::best_pairs;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// The path that each file had in the first run that used it.
#[derive(Debug, Default)]
pub(super) struct Files(Vec<String>);

/// How many last components two paths share.
fn shared_ending(a: &str, b: &str) -> usize {
    a.rsplit('/').zip(b.rsplit('/')).take_while(|(a, b)| a == b).count()
}

impl Files {
    /// The number of each of one run's paths. A path is the known file with which it shares the longest ending.
    pub(super) fn add<'a>(&mut self, paths: BTreeSet<&'a str>) -> FxHashMap<&'a str, usize> {
        let known: FxHashMap<_, _> = self.0.iter().map(String::as_str).zip(0..).collect();
        let mut numbers: FxHashMap<_, _> =
            paths.iter().filter_map(|&path| Some((path, *known.get(path)?))).collect();
        let taken: FxHashSet<usize> = numbers.values().copied().collect();
        let rest = Vec::from_iter(paths.into_iter().filter(|path| !numbers.contains_key(path)));
        let free = Vec::from_iter((0..self.0.len()).filter(|file| !taken.contains(file)));
        let score = |path: usize, file: usize| {
            Some(shared_ending(rest[path], &self.0[file]) as f64).filter(|&it| it > 0.0)
        };
        let pairs = best_pairs([&Vec::from_iter(0..rest.len()), &free], score);
        numbers.extend(pairs.into_iter().map(|[path, file]| (rest[path], file)));
        for path in rest {
            numbers.entry(path).or_insert_with(|| {
                self.0.push(path.into());
                self.0.len() - 1
            });
        }
        numbers
    }
}
