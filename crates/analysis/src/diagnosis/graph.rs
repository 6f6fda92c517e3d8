//! Follows each unfinished call and command to the item that blocks it.
//!
//! Whatever an item waits for was made before it, so one pass in the order of the calls finds every
//! root, and there can be no cycle.

use super::outstanding::{Item, Outstanding};
use crate::report::{Cause, Chain, Step, Via};
use kernelscope_trace::{DeviceId, Flags, Kind, QueueId, State};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// A state is evidence of a hang only if the command's queue had stalled for this long.
const STALL_NS: u64 = 90_000_000;
/// A state that was read longer ago than this, and before any open wait, may since have changed.
const FRESH_NS: u64 = 1_000_000_000;
/// A call that is not meant to block is evidence of a hang once the call has lasted this long.
const LONG_CALL_NS: u64 = 100_000_000;
const MOST_STEPS: usize = 6;

#[derive(Clone, Copy)]
struct Link {
    next: Option<(usize, Via)>,
    root: usize,
    cause: Cause,
}

/// The highest-ranked items so far on one queue.
#[derive(Default)]
struct Ahead {
    any: Option<usize>,
    barrier: Option<usize>,
}

pub(super) struct Graph<'a> {
    pub(super) work: &'a Outstanding,
    /// The host time up to which the recording goes.
    pub(super) until_ns: u64,
    first_wait_ns: u64,
    /// One for each item, except a barrier without an event that has nothing to wait for.
    links: Vec<Option<Link>>,
    /// The gates that have nothing to wait for, and so may be closed or passed.
    gates: Vec<usize>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(work: &'a Outstanding, until_ns: u64) -> Self {
        let items = &work.items;
        let (links, gates) = Default::default();
        let mut graph = Self { work, until_ns, first_wait_ns: u64::MAX, links, gates };
        let first_wait = items.iter().find(|it| graph.may_block(it));
        graph.first_wait_ns = first_wait.map_or(u64::MAX, |it| it.begin_ns);
        // For each device that has streams, the command to blame.
        let mut devices = FxHashMap::<Option<DeviceId>, usize>::default();
        let mut by_id = FxHashMap::default();
        let mut queues = FxHashMap::<Option<QueueId>, Ahead>::default();
        for (index, item) in items.iter().enumerate() {
            let ahead = queues.entry(item.queue).or_default();
            let listed = item.waits.iter().filter_map(|id| by_id.get(id));
            let blockers = listed.map(|&it| (it, Via::WaitList)).chain(graph.ordered(item, ahead));
            // What runs waits for nothing, and nor does a call that is not meant to block.
            let is_free =
                item.is_in(State::Running) || item.is_in(State::InCall) && !graph.may_block(item);
            let next = blockers.filter(|_| !is_free).max_by_key(|it| graph.rank(it.0));
            let next = next.or_else(|| graph.on_device(item, &devices));
            let link = match next {
                Some((blocker, _)) => graph.links[blocker].map(|link| Link { next, ..link }),
                None if item.is_in(State::Untimed) => None,
                None => Some(Link { next, root: index, cause: graph.own_cause(item) }),
            };
            graph.links.push(link);
            if link.is_none() {
                graph.gates.extend(item.is_gate().then_some(index));
                continue;
            }
            let worst = |old: Option<usize>| {
                old.filter(|&old| graph.rank(old) > graph.rank(index)).unwrap_or(index)
            };
            // The nodes of a graph share their launch's id.
            if let Some(id) = item.id {
                by_id.insert(id.get(), worst(by_id.get(&id.get()).copied()));
            }
            if item.flags.has(Flags::COMMAND) && item.queue.is_some() {
                ahead.any = Some(worst(ahead.any));
                if work.is_barrier(item) {
                    ahead.barrier = Some(worst(ahead.barrier));
                }
                if item.on_streams {
                    devices.insert(item.device, worst(devices.get(&item.device).copied()));
                }
            }
        }
        graph
    }

    /// Whether an open call has lasted long enough to say something of a hang, or is a wait.
    pub(super) fn may_show_hang(&self, item: &Item) -> bool {
        is_open_wait(item) || item.is_in(State::InCall) && self.age_ns(item) >= LONG_CALL_NS
    }

    /// Whether an item is an open call that commands can hold up. With streams, that is any call.
    fn may_block(&self, item: &Item) -> bool {
        is_open_wait(item) || item.on_streams && self.may_show_hang(item)
    }

    /// What an open call waits for on its device, where its stream and its wait list hold nothing.
    fn on_device(
        &self,
        item: &Item,
        devices: &FxHashMap<Option<DeviceId>, usize>,
    ) -> Option<(usize, Via)> {
        if !item.on_streams || !self.may_block(item) {
            return None;
        }
        let own = devices.iter().filter(|it| item.device.is_none() || *it.0 == item.device);
        let worst = own.map(|it| *it.1).max_by_key(|&it| self.rank(it))?;
        match item.kind {
            Kind::Wait if is_device_wait(item) && item.device.is_some() => {
                Some((worst, Via::Device))
            }
            Kind::Wait if !is_device_wait(item) => None,
            // The guess needs a command that the driver said was unfinished.
            _ => (self.root(worst).1 >= Cause::Progressing).then_some((worst, Via::SameDevice)),
        }
    }

    /// The gates that may hold up an item which waits for nothing else.
    pub(super) fn gates_before(&self, item: &'a Item) -> impl Iterator<Item = usize> {
        self.gates.iter().copied().filter(move |&index| {
            let gate = &self.work.items[index];
            gate.begin_ns <= item.begin_ns
                && (gate.queue == item.queue
                    || gate.id.is_some_and(|id| item.waits.contains(&id.get()))
                    || is_device_wait(item) && gate.device == item.device)
        })
    }

    /// The items that wait for nothing and have this cause, in the order of their calls.
    pub(super) fn roots(&self, cause: Cause) -> impl Iterator<Item = usize> {
        let links = self.links.iter().flatten();
        links.filter(move |it| it.next.is_none() && it.cause == cause).map(|it| it.root)
    }

    /// What an item waits for by its place in its queue.
    fn ordered(&self, item: &Item, ahead: &Ahead) -> Option<(usize, Via)> {
        let is_command = item.flags.has(Flags::COMMAND);
        let in_order = self.work.queue_of(item)?.in_order;
        let waits_for_all = matches!(item.kind, Kind::Wait | Kind::Queue) && item.waits.is_empty();
        match item.on_streams || waits_for_all || is_command && in_order {
            true => Some((ahead.any?, Via::Queue)),
            false => Some((ahead.barrier.filter(|_| is_command)?, Via::Barrier)),
        }
    }

    /// Ranks items by how much they explain: by their cause, and then by their age.
    pub(super) fn rank(&self, index: usize) -> impl Ord + use<> {
        (self.links[index].map(|link| link.cause), Reverse(index))
    }

    /// The cause, for an item that waits for nothing that is recorded.
    fn own_cause(&self, item: &Item) -> Cause {
        let is_fresh =
            |&ns: &u64| ns >= self.first_wait_ns || self.until_ns.saturating_sub(ns) <= FRESH_NS;
        let checked_ns = item.checked_ns().filter(is_fresh);
        let has_lasted = checked_ns.is_some_and(|ns| ns - item.begin_ns >= STALL_NS);
        match item.kind {
            Kind::Compile => Cause::Building,
            _ if item.is_user_event() => Cause::UserEvent,
            _ if item.is_in(State::InCall) => Cause::InDriver,
            // A driver may start a command without a flush, so only a fresh state shows that the command has not started.
            _ if !has_lasted => Cause::Unseen,
            _ if self.stall_ns(item) < Some(STALL_NS) => Cause::Progressing,
            // A stream does not report that a command has started, but nothing is ahead of this command.
            _ if item.is_in(State::Running) || item.on_streams => Cause::Running,
            _ if self.is_unflushed(item) => Cause::Unflushed,
            _ => Cause::NotStarted,
        }
    }

    /// Whether no flush of its queue, and no call that implies one, has followed a command.
    pub(super) fn is_unflushed(&self, item: &Item) -> bool {
        item.is_in(State::Queued)
            && !item.on_streams
            && item.status.is_unflushed()
            && self.work.queue_of(item).is_some_and(|it| it.flushed_ns < item.begin_ns)
    }

    /// For how long, when a command was last checked, nothing on its queue had been seen to end.
    pub(super) fn stall_ns(&self, item: &Item) -> Option<u64> {
        let progress_ns = self.work.queue_of(item).map_or(0, |it| it.progress_ns);
        Some(item.checked_ns()?.saturating_sub(progress_ns.max(item.begin_ns)))
    }

    /// The item at the end of an item's chain, and its cause.
    pub(super) fn root(&self, index: usize) -> (&'a Item, Cause) {
        let (root, cause) =
            self.links[index].map_or((index, Cause::Unseen), |it| (it.root, it.cause));
        (&self.work.items[root], cause)
    }

    pub(super) fn age_ns(&self, item: &Item) -> u64 {
        self.until_ns.saturating_sub(item.begin_ns)
    }

    /// What an item waits for, after the item itself if `with_first`.
    pub(super) fn chain(&self, index: usize, with_first: bool) -> Chain {
        let next = |&(index, _): &(usize, Option<Via>)| {
            self.links[index]?.next.map(|(index, via)| (index, Some(via)))
        };
        let mut path =
            std::iter::successors(Some((index, None)), next).skip(usize::from(!with_first));
        let mut shown: Vec<_> = path.by_ref().take(MOST_STEPS - 1).collect();
        let last = path.enumerate().last();
        shown.extend(last.map(|(_, root)| root));
        Chain {
            cause: self.root(index).1,
            steps: shown
                .into_iter()
                .map(|(index, via)| self.step(&self.work.items[index], via))
                .collect(),
            steps_omitted: last.map_or(0, |(omitted, _)| omitted as u64),
        }
    }

    fn step(&self, item: &Item, via: Option<Via>) -> Step {
        Step {
            via,
            kind: item.kind.name(),
            name: self.work.name(item.name).into(),
            short_name: self.work.short_name(item).map(Into::into),
            thread: item.thread,
            queue: item.queue.map(QueueId::get),
            stream: item.on_streams,
            state: match item.status.state() {
                Some(State::InCall) => "in_call",
                Some(State::Queued) => "queued",
                Some(State::Submitted) => "submitted",
                Some(State::Running) => "running",
                _ if item.is_user_event() => "not_completed",
                _ => "not_followed",
            },
            age_ns: self.age_ns(item),
            checked_ago_ns: item.checked_ns().map(|ns| self.until_ns.saturating_sub(ns)),
            site: self.work.site(item),
        }
    }
}

fn is_device_wait(item: &Item) -> bool {
    item.kind == Kind::Wait && item.queue.is_none() && item.waits.is_empty()
}

pub(super) fn is_open_wait(item: &Item) -> bool {
    item.is_in(State::InCall) && item.flags.has(Flags::BLOCKING)
}
