//! The commands of an out-of-order queue that were found pending, and that later commands may have overtaken.
//!
//! Querying all these commands at every wait would take quadratic time. A wait queries its own command, the barriers,
//! and the oldest commands until a few have not ended, which finds everything that a marker waited for. Any other
//! command in a wait list is noted as a [`Dependency`]. Each new command adds a few queries to a budget.

use super::Polled;
use super::backlog::Pending;
use super::queue::{FEW_QUEUES, Queue};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::RangeInclusive;

/// How many of the oldest commands every poll queries.
const FEW_COMMANDS: usize = 16;
/// The queries that each command adds to the budget, for other commands that may not have ended.
const CREDIT_EACH: usize = 4;

/// When a command's call returned, and a number that breaks ties.
type Key = (u64, u64);

fn keys_at(enqueued_ns: u64) -> RangeInclusive<Key> {
    (enqueued_ns, 0)..=(enqueued_ns, u64::MAX)
}

#[derive(Default)]
pub(crate) struct Overtaken<B: Polled> {
    commands: BTreeMap<Key, Pending<B>>,
    /// The barriers among the commands. Later commands wait for a barrier without naming it.
    barriers: BTreeSet<Key>,
    inserted: u64,
    credit: usize,
}

impl<B: Polled> Overtaken<B> {
    pub(crate) fn len(&self) -> usize {
        self.commands.len()
    }

    pub(crate) fn newest(&self) -> Option<&Pending<B>> {
        self.commands.values().next_back()
    }

    pub(crate) fn has(&self, enqueued_ns: u64) -> bool {
        self.commands.range(keys_at(enqueued_ns)).next().is_some()
    }

    pub(crate) fn insert(&mut self, command: Pending<B>) {
        self.inserted += 1;
        let key = (command.end_ns, self.inserted);
        if B::is_barrier(command.slot.event().call()) {
            self.barriers.insert(key);
        }
        self.commands.insert(key, command);
    }

    pub(crate) fn earn(&mut self, commands: usize) {
        self.credit = self.credit.saturating_add(CREDIT_EACH * commands);
    }

    /// Queries the commands that are due, and passes each ended command to `ended`. Returns how many had not ended.
    /// `named_ns` is the return time of the call whose command is known to have ended.
    pub(crate) fn ask<T>(
        &mut self,
        is_exhaustive: bool,
        named_ns: Option<u64>,
        mut ask: impl FnMut(&Pending<B>) -> Option<T>,
        mut ended: impl FnMut(Pending<B>, T),
    ) -> usize {
        let is_paid_for = !is_exhaustive && self.credit >= self.len();
        let patience = if is_exhaustive || is_paid_for { usize::MAX } else { FEW_COMMANDS };
        let (mut answers, mut still_pending, mut reached) = (Vec::new(), 0, Key::default());
        let mut has_ended = |key: Key, command: &Pending<B>| {
            let answer = ask(command).map(|answer| answers.push((key, answer)));
            still_pending += usize::from(answer.is_none());
            answer.is_some()
        };
        let oldest = self.commands.iter().inspect(|&(&key, _)| reached = key);
        oldest.filter(|&(&key, command)| !has_ended(key, command)).take(patience).for_each(drop);
        // Barriers end in their order.
        let mut last_barrier = reached;
        for &key in self.barriers.range((Excluded(reached), Unbounded)) {
            last_barrier = key;
            if !has_ended(key, &self.commands[&key]) {
                break;
            }
        }
        for (&key, command) in named_ns.into_iter().flat_map(|ns| self.commands.range(keys_at(ns)))
        {
            if key > reached && !(key <= last_barrier && self.barriers.contains(&key)) {
                has_ended(key, command);
            }
        }
        for (key, answer) in answers {
            self.barriers.remove(&key);
            if let Some(command) = self.commands.remove(&key) {
                ended(command, answer);
            }
        }
        if is_paid_for {
            self.credit -= still_pending.min(self.credit);
        }
        still_pending
    }
}

/// A command in a wait list, which a poll for the waiting command's end might not otherwise reach.
#[derive(Clone, Copy)]
pub(crate) struct Dependency<B: Polled> {
    pub(crate) queue: &'static Queue<B>,
    pub(crate) enqueued_ns: u64,
}

impl<B: Polled> Dependency<B> {
    /// Whether a command on `waiter` must note that it waits for a command on `queue`.
    #[inline]
    pub(crate) fn is_needed(waiter: &Queue<B>, queue: &Queue<B>) -> bool {
        (!queue.is_in_order() && queue.backlog.held() > FEW_COMMANDS as u64)
            || (queue.position >= FEW_QUEUES && !std::ptr::eq(waiter, queue))
    }
}

/// A command's dependencies. Few commands have any, so the list is behind one pointer.
#[derive(Default)]
#[allow(clippy::box_collection, reason = "it keeps a pending command within a cache line")]
pub(crate) struct Dependencies<B: Polled>(Option<Box<Vec<Dependency<B>>>>);

impl<B: Polled> Dependencies<B> {
    pub(crate) fn push(&mut self, dependency: Dependency<B>) {
        self.0.get_or_insert_default().push(dependency);
    }

    #[inline]
    pub(crate) fn move_to(self, list: &mut Vec<Dependency<B>>) {
        if let Some(mut own) = self.0 {
            list.append(&mut own);
        }
    }
}
