//! What a report on a window must keep of the events that are outside it.

use super::row::{Key, Row};
use crate::Outcome;
use crate::report::{Note, Overhead, Report};
use crate::units::counted;
use crate::window::Window;
use kernelscope_trace::{Event, Flags, Kind, NameId};
use rustc_hash::FxHashMap;

#[derive(Debug)]
pub(super) struct Narrowing {
    pub(super) window: Window,
    /// The commands of the whole run, those before the window's end, and those in the window.
    commands: [u64; 3],
    /// The events that began in a time of which others were discarded.
    pub(super) lost: u64,
    /// Whether memory was released between two of the window's intervals.
    frees_between: bool,
    /// Skipped commands that were counted together across one of the window's edges.
    across_edges: u64,
    /// By process, device, kind and name. Stalls are sought in the whole run, and need these too.
    sampled_outside: FxHashMap<(usize, usize, Kind, Option<NameId>), Row>,
}

impl Narrowing {
    pub(super) fn new(window: Window) -> Self {
        Self {
            window,
            commands: [0; 3],
            lost: 0,
            frees_between: false,
            across_edges: 0,
            sampled_outside: FxHashMap::default(),
        }
    }

    /// Whether an event is in the window. `end_ns` is the host time at which its recording ends.
    #[inline]
    pub(super) fn admits(&mut self, event: &Event, to_wall_clock: u64, end_ns: u64) -> bool {
        let (begin, calls) =
            (event.host_begin_ns().wrapping_add(to_wall_clock), &self.window.calls);
        let (is_inside, is_reached) = (calls.contains(begin), begin < self.window.time.end());
        self.lost += u64::from(!is_inside && self.window.lost.contains(begin));
        if event.flags().has(Flags::COMMAND) {
            for (total, counts) in self.commands.iter_mut().zip([true, is_reached, is_inside]) {
                *total = total.saturating_add(if counts { event.count() } else { 0 });
            }
        } else if event.kind() == Some(Kind::Free) && !is_inside {
            self.frees_between |= begin < calls.end() && calls.clip(0, begin).next().is_some();
        }
        if event.flags().has(Flags::SKIPPED) && self.window.cuts(event, to_wall_clock, end_ns) {
            // The first of them is at the count's own time.
            self.across_edges = self.across_edges.saturating_add(event.count() - 1);
        }
        is_inside
    }

    pub(super) fn add_sampled_outside(
        &mut self,
        (event, kind): (&Event, Kind),
        outcome: Outcome,
        (process, device): (usize, usize),
    ) {
        let row = self.sampled_outside.entry((process, device, kind, event.name())).or_default();
        row.add(event, outcome, None);
        row.bound_memory(u64::MAX);
    }

    /// Adds what the estimates outside the window would allow for, on each device.
    pub(super) fn add_room(&self, room_ns: &mut [u64]) {
        for (&(_, device, kind, _), row) in &self.sampled_outside {
            let (operation, _) =
                row.finish(Key { kind, name: String::new(), device: None, role: None }, &[]);
            room_ns[device] = room_ns[device].saturating_add(row.room_ns(&operation));
        }
    }

    /// The share of the profiler's cost that is for the commands which the explainer saw. It is for
    /// the rules to discount, and is not shown, since it was not measured.
    pub(super) fn share_of(&self, cost: Overhead) -> Overhead {
        let share = self.commands[1] as f64 / self.commands[0].max(1) as f64;
        let [low_ns, high_ns] = [cost.low_ns, cost.high_ns].map(|ns| (ns as f64 * share) as u64);
        Overhead { low_ns, high_ns, ..cost }
    }

    /// Takes out what a window cannot tell, and adds its own warnings.
    pub(super) fn finish(&self, report: &mut Report) {
        report.overhead = None;
        if self.frees_between {
            report.findings.retain(|finding| finding.id != "memory_leak");
        }
        if self.commands[0] != 0 {
            report.warnings.retain(|warning| warning.id != "no_gpu_work");
        }
        let whole = if report.discarded.is_some() { "trace" } else { "run" };
        let mut warn = |id, message| report.warnings.push(Note { id, message });
        if self.commands[0] != 0 && self.commands[2] == 0 {
            let all = counted(self.commands[0], "command");
            warn(
                "empty_window",
                format!("No command was enqueued in the window; the {whole} has {all}."),
            );
        }
        if self.window.unended != 0 {
            let message = format!(
                "No end was recorded for {} of that name. The window takes such a range to last as \
                 long as its thread, or else the recording; one nested over 64 deep covers nothing.",
                counted(self.window.unended, "range")
            );
            warn("open_range", message);
        }
        if self.across_edges != 0 {
            let message = format!(
                "Commands that --max-overhead skipped were counted in groups, and some groups reach \
                 across the window's edges. Counts can be off by up to {}, and bytes and estimates \
                 with them. A range that the enqueuing thread marks has exact counts.",
                counted(self.across_edges, "command")
            );
            warn("window_edges", message);
        }
    }
}
