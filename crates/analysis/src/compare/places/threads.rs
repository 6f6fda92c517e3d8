//! Recognises a thread in other runs, by its rank, by what it did, and by the order in which threads began.

use super::signature::{Signature, best_pairs};
use crate::report::{Operation, Report};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, VecDeque};

#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
struct Thread {
    rank: Option<u64>,
    is_main: bool,
    signature: Signature,
}

/// Each thread, as the first run that had it saw it.
#[derive(Debug, Default)]
pub(super) struct Threads(Vec<Thread>);

impl Threads {
    /// Adds a run, and gives the number of each row's thread.
    pub(super) fn add(&mut self, report: &Report) -> Vec<Option<usize>> {
        // Ids rise in the order in which processes and threads began.
        let id_of = |row: &Operation| {
            let process = row
                .process
                .as_ref()
                .map(|it| (report.recordings[it.recording].rank, it.recording, it.pid));
            Some((process, row.thread?))
        };
        let mut own = BTreeMap::<_, Thread>::new();
        for (id @ (process, thread), row) in
            report.operations.iter().filter_map(|row| Some((id_of(row)?, row)))
        {
            let (rank, is_main) =
                process.map(|(rank, _, pid)| (rank, pid == thread)).unwrap_or_default();
            own.entry(id)
                .or_insert(Thread { rank, is_main, ..Thread::default() })
                .signature
                .add(row, report);
        }
        let numbers = self.recognise(&Vec::from_iter(own.values()));
        let numbers: BTreeMap<_, _> = own.keys().zip(numbers).collect();
        report.operations.iter().map(|row| Some(numbers[&id_of(row)?])).collect()
    }

    fn recognise(&mut self, own: &[&Thread]) -> Vec<usize> {
        let mut equal = FxHashMap::<&Thread, VecDeque<usize>>::default();
        self.0
            .iter()
            .enumerate()
            .for_each(|(number, thread)| equal.entry(thread).or_default().push_back(number));
        let mut numbers =
            Vec::from_iter(own.iter().map(|&thread| equal.get_mut(thread)?.pop_front()));
        let taken: FxHashSet<usize> = numbers.iter().flatten().copied().collect();
        let rest = Vec::from_iter((0..own.len()).filter(|&at| numbers[at].is_none()));
        let free = Vec::from_iter((0..self.0.len()).filter(|number| !taken.contains(number)));
        let score = |at: usize, number: usize| {
            let (a, b) = (own[at], &self.0[number]);
            let likeness = a.signature.likeness(&b.signature);
            ((a.rank, a.is_main) == (b.rank, b.is_main) && (a.is_main || likeness > 0.0))
                .then_some(likeness)
        };
        best_pairs([&rest, &free], score)
            .into_iter()
            .for_each(|[at, number]| numbers[at] = Some(number));
        let or_new = |(number, &thread): (Option<usize>, &&Thread)| {
            number.unwrap_or_else(|| {
                self.0.push(thread.clone());
                self.0.len() - 1
            })
        };
        numbers.into_iter().zip(own).map(or_new).collect()
    }

    pub(super) fn label(&self, number: usize) -> String {
        let Thread { rank, is_main, .. } = self.0[number];
        let rank = rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
        format!("{}thread #{}{rank}", if is_main { "main " } else { "" }, number + 1)
    }
}
