//! Adds up the time of the commands that were queued in each named range, and its time on the host.
//!
//! A command belongs to the ranges that are open on its thread. If there are none, the command belongs
//! to all open ranges of the process, since a framework can launch from a helper thread while the
//! program's thread waits. The helper thread's waits for the device then belong to those ranges too.

use super::{Draft, Pass, Scope};
use crate::base::{Sum, WallNs};
use crate::resolve::ResolvedEvent;
use kernelscope_trace::{Error, Kind};
use rustc_hash::FxHashMap;

/// Past this many ranges at once, none is given a figure.
const MOST_OPEN: usize = 4096;
/// An enqueue blocks on a full queue, and a release on the commands that use the memory. Such a call
/// is taken to wait once it has lasted this long, which is a few times what a launch costs.
const WORKING_CALL_NS: u64 = 20_000;

struct Open {
    process: u32,
    thread: u32,
    row: Option<u32>,
    end_ns: WallNs,
    /// The last other thread to queue a command in the range.
    helper: Option<u32>,
    /// The end of the range's waits so far. Two threads' waits can overlap.
    waited_until_ns: WallNs,
}

#[derive(Default)]
pub(super) struct Ranges {
    open: Vec<Open>,
    is_overrun: bool,
    has_commands: bool,
    commands: u64,
    /// For each row that has commands, the time of the timed commands and the number of the latest command.
    /// The number keeps a command from counting twice where a name nests in itself.
    totals: FxHashMap<u32, (Option<u64>, u64)>,
    /// For each row, its time on the host, less its waits.
    host_ns: FxHashMap<u32, Sum>,
    /// The end of the report's time. Later waits are not seen.
    until_ns: WallNs,
}

impl Ranges {
    pub(super) fn new(scope: &Scope) -> Self {
        // Host time ends at a window's last call. What the host does while the last launch runs depends on
        // where the program waits.
        let last_call_ns = scope.window.as_ref().map(|window| window.calls.end());
        Self {
            until_ns: last_call_ns.into_iter().fold(scope.time.end(), WallNs::min),
            ..Self::default()
        }
    }

    fn open(&mut self, range: &ResolvedEvent) {
        self.open.retain(|it| it.end_ns > range.at_ns);
        self.is_overrun |= self.open.len() >= MOST_OPEN;
        if let Some(end_ns) = range.returned_ns.filter(|_| !self.is_overrun) {
            let ResolvedEvent { process, thread, row, at_ns, .. } = *range;
            self.open.push(Open {
                process,
                thread,
                row,
                end_ns,
                helper: None,
                waited_until_ns: at_ns,
            });
            if let Some(row) = row {
                *self.host_ns.entry(row).or_default() +=
                    end_ns.min(self.until_ns).saturating_sub(at_ns);
            }
        }
    }

    fn subtract_wait(&mut self, event: &ResolvedEvent) {
        let (Some(returned_ns), Some(wait_from_ns)) = (event.returned_ns, waits_from_ns(event))
        else {
            return;
        };
        let has_own =
            self.open.iter().any(|it| (it.process, it.thread) == (event.process, event.thread));
        for range in self.open.iter_mut().filter(|it| it.process == event.process) {
            if event.is_command && !has_own {
                range.helper = Some(event.thread);
            }
            let from_ns = wait_from_ns.max(range.waited_until_ns);
            let to_ns = returned_ns.min(range.end_ns).min(self.until_ns);
            if from_ns < to_ns
                && (range.thread == event.thread || !has_own && range.helper == Some(event.thread))
                && let Some(host_ns) = range.row.and_then(|row| self.host_ns.get_mut(&row))
            {
                *host_ns -= to_ns - from_ns;
                range.waited_until_ns = to_ns;
            }
        }
    }

    fn add_within(&mut self, event: &ResolvedEvent) {
        self.open.retain(|it| it.end_ns > event.at_ns);
        let ns = event.duration_ns();
        // A command that the driver refused is neither timed nor outstanding.
        if !event.is_device_work() || ns.is_none() && event.outstanding_until_ns.is_none() {
            return;
        }
        self.commands += 1;
        let around = || self.open.iter().filter(|it| it.process == event.process);
        let has_own = around().any(|it| it.thread == event.thread);
        for row in around().filter(|it| !has_own || it.thread == event.thread).flat_map(|it| it.row)
        {
            let (total_ns, last) = self.totals.entry(row).or_default();
            if std::mem::replace(last, self.commands) != self.commands
                && let Some(ns) = ns
            {
                *total_ns = Some(total_ns.unwrap_or(0).saturating_add(ns));
            }
        }
    }
}

impl Pass for Ranges {
    fn observe(&mut self, events: &[ResolvedEvent]) {
        for event in events {
            if event.kind == Kind::Range {
                self.open(event);
            } else if !event.setting.is_overlay {
                self.has_commands |= event.is_command;
                if !self.open.is_empty() {
                    self.add_within(event);
                    self.subtract_wait(event);
                }
            }
        }
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), Error> {
        // In an incomplete recording, a range with no recorded command may have had commands.
        let without_commands = draft.report.complete.then_some(0);
        let has_all_commands = self.has_commands && !draft.has_gaps;
        for (row, range) in (0..).zip(&mut draft.report.operations) {
            if range.kind == Kind::Range && !self.is_overrun {
                range.host_ns = range.total_ns.and(self.host_ns.get(&row).map(|ns| ns.0));
                let total_ns = self.totals.get(&row).map_or(without_commands, |&(ns, _)| ns);
                range.device_ns = total_ns.filter(|_| has_all_commands);
            }
        }
        Ok(())
    }
}

/// When a call begins to wait for the device, if the call lasts that long. `None` for a call that cannot wait.
fn waits_from_ns(call: &ResolvedEvent) -> Option<WallNs> {
    if call.is_blocking {
        return Some(call.at_ns);
    }
    (call.is_command || call.kind == Kind::Free).then(|| call.at_ns.plus(WORKING_CALL_NS))
}
