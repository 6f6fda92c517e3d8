//! Decides which events are in a report's window, and notes what the window's edges hide.

use crate::base::WallNs;
use crate::report::{Note, Overhead, Report};
use crate::resolve::{ResolvedEvent, Source};
use crate::units::counted;
use crate::window::Window;
use kernelscope_trace::{Flags, Kind, Record};

#[derive(Debug)]
pub(crate) struct WindowEdges {
    window: Window,
    /// The commands of the whole run, those before the window's end, and those in the window.
    commands: [u64; 3],
    /// The events that began in a time of which other events were discarded.
    pub(crate) lost: u64,
    /// Whether memory was released between two of the window's intervals.
    frees_between: bool,
    /// Skipped commands that were counted together across one of the window's edges.
    across_edges: u64,
}

impl WindowEdges {
    pub(crate) fn new(window: Window) -> Self {
        Self { window, commands: [0; 3], lost: 0, frees_between: false, across_edges: 0 }
    }

    /// Sets each event's `is_in_window`.
    pub(super) fn select(
        &mut self,
        records: &[Record<'_>],
        events: &mut [ResolvedEvent],
        source: &Source,
    ) {
        let Window { calls, time, lost, .. } = &self.window;
        for (event, Record { event: stored, .. }) in events.iter_mut().zip(records) {
            let (at_ns, is_inside) = (event.at_ns, calls.contains(event.at_ns));
            event.is_in_window = is_inside;
            self.lost += u64::from(!is_inside && lost.contains(at_ns));
            if event.is_command {
                let counts = [true, at_ns < time.end(), is_inside];
                for (total, counts) in self.commands.iter_mut().zip(counts) {
                    *total = total.saturating_add(if counts { stored.count() } else { 0 });
                }
            } else if event.kind == Kind::Free && !is_inside {
                self.frees_between |=
                    at_ns < calls.end() && calls.clip(WallNs(0), at_ns).next().is_some();
            }
            if stored.flags().has(Flags::SKIPPED)
                && self.window.cuts(stored, source.to_wall_clock, source.end)
            {
                // The first command of a count is at the count's own time.
                self.across_edges = self.across_edges.saturating_add(stored.count() - 1);
            }
        }
    }

    /// The share of the profiler's cost for the commands up to the window's end. The findings discount
    /// this share. The report does not show it, since it was not measured.
    pub(crate) fn share_of(&self, cost: Overhead) -> Overhead {
        cost.share(self.commands[1] as f64 / self.commands[0].max(1) as f64)
    }

    /// Takes out what a window cannot tell, and adds the window's warnings.
    pub(crate) fn revise(&self, report: &mut Report) {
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
