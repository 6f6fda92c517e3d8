//! Each thread's open call and each queue's oldest unfinished command, as of the last poll.

use super::{Origin, Unfinished};
use crate::names::short_kernel;
use crate::rules::LOST_NAME;
use kernelscope_trace::{Device, Event, Flags, Kind, NameId, QueueId, State};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

#[derive(Debug, Default)]
pub(super) struct Outstanding {
    calls: Vec<Unfinished>,
    /// By source and queue.
    commands: FxHashMap<(u64, QueueId), Unfinished>,
}

impl Outstanding {
    /// Takes in an event that is open at the host time `now_ns`. `position` gives a device's.
    pub(super) fn add(
        &mut self,
        Origin { source, dictionary, .. }: Origin<'_>,
        event: &Event,
        now_ns: u64,
        position: impl FnOnce(Device) -> usize,
    ) {
        let age_ns = now_ns.saturating_sub(event.host_begin_ns());
        let describe = |name: Option<NameId>| {
            let device = event.device().and_then(|id| dictionary.device(id));
            let stream = device.as_ref().is_some_and(|it| it.streams);
            let name =
                name.and_then(|id| dictionary.name(id)).map_or(LOST_NAME.into(), |it| it.text);
            Unfinished {
                pid: dictionary.process().map(|it| it.pid),
                thread: event.thread(),
                device: device.map(position),
                queue: event.queue().map(QueueId::get),
                stream,
                name: short_kernel(&name, stream).unwrap_or(name),
                age_ns,
            }
        };
        if event.status().state() == Some(State::InCall) {
            self.calls.extend((event.kind() != Some(Kind::Range)).then(|| describe(event.call())));
        } else if let Some(queue) = event.queue().filter(|_| event.flags().has(Flags::COMMAND))
            && self.commands.get(&(source, queue)).is_none_or(|oldest| oldest.age_ns < age_ns)
        {
            self.commands.insert((source, queue), describe(event.name()));
        }
    }

    pub(super) fn calls(&self) -> Vec<Unfinished> {
        oldest_first(self.calls.clone())
    }

    pub(super) fn commands(&self) -> Vec<Unfinished> {
        oldest_first(self.commands.values().cloned().collect())
    }
}

fn oldest_first(mut list: Vec<Unfinished>) -> Vec<Unfinished> {
    list.sort_by_key(|it| (Reverse(it.age_ns), it.thread, it.queue));
    list
}
