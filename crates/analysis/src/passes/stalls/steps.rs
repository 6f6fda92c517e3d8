//! Turns a process's events into what each means for its queue.

use super::Span;
use crate::base::{Ordered, WallNs};
use crate::outcome::Outcome;
use crate::resolve::ResolvedEvent;
use kernelscope_trace::{
    Detail, Event, Flags, Kind, NameId, QueueId, Record, WorkSize, attributes,
};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a healthy driver may leave between two commands, several times over.
const BETWEEN_NS: u64 = 20_000;
/// A skipped command may take this many times the recent duration of similar commands.
const LEEWAY: u64 = 2;
/// The shapes of launch that are remembered. Any further shape counts as new every time.
const MAX_SHAPES: usize = 1 << 16;
/// Work of which nothing is known, and which so accounts for any delay.
const UNKNOWN_NS: u64 = u64::MAX;

/// One call on a queue.
#[derive(Debug)]
pub(super) struct Step {
    pub(super) device: u32,
    /// The process's position, and its id for the queue.
    pub(super) queue: (u32, QueueId),
    /// For a count, from its first call to its last.
    pub(super) call: Span,
    pub(super) act: Act,
    /// The most device time that the step can account for, apart from a timed command's own run.
    pub(super) allowed_ns: u64,
    /// Whether the step may wait for something other than the earlier commands.
    pub(super) is_excused: bool,
    /// Whether the host waits in the call.
    pub(super) blocks: bool,
}

impl Ordered for Step {
    type Rank = ();

    fn time(&self) -> WallNs {
        self.call.from
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Act {
    /// Commands that sampling skipped.
    Skip,
    /// A timed command, which was with the device from `submitted`.
    Run { submitted: WallNs, run: Span },
    /// A call that returns once all before it on the queue has ended.
    Drain,
    /// Any other command or wait.
    Other,
}

/// What is usual for one process, from its events so far.
#[derive(Debug, Default)]
pub(super) struct Baselines {
    in_order: FxHashSet<QueueId>,
    shapes: FxHashSet<(Option<NameId>, WorkSize)>,
    /// A maximum that fades, for each name and power of two of the size, as the recorder samples.
    lately_ns: FxHashMap<(Kind, Option<NameId>, u32), u64>,
    /// What the next command may have to wait for, such as the filling of a new buffer.
    owed_ns: u64,
}

impl Baselines {
    /// The step for a command or for a wait on a queue.
    pub(super) fn step(
        &mut self,
        resolved: &ResolvedEvent,
        &Record { event, waits, attributes }: &Record<'_>,
    ) -> Option<Step> {
        let &ResolvedEvent { kind, outcome, process, device, is_command, at_ns, .. } = resolved;
        let flags = event.flags();
        if outcome == Outcome::Refused {
            return None;
        }
        let Some((queue, device)) =
            event.queue().zip(device).filter(|_| is_command || kind == Kind::Wait)
        else {
            self.note_other(event, attributes);
            return None;
        };
        let sort = (kind, crate::rules::own_name(event), event.detail().size().leading_zeros());
        let (act, allowed_ns) = match outcome {
            Outcome::Timed(_) if !is_command && waits.is_empty() => (Act::Drain, 0),
            _ if !is_command => (Act::Other, 0),
            Outcome::Timed(timing) => {
                let lately_ns = self.lately_ns.entry(sort).or_default();
                *lately_ns = timing.duration_ns.max(*lately_ns - *lately_ns / 4);
                let ((start, end), times) = (resolved.ran_ns?, event.times());
                let held_ns = times.start.zip(times.submitted.filter(|&ns| ns != 0));
                let held_ns =
                    held_ns.map_or(0, |(start, submitted)| start.saturating_sub(submitted));
                let run = Span { from: start, to: end };
                (Act::Run { submitted: start.minus(held_ns), run }, BETWEEN_NS)
            }
            _ if flags.has(Flags::SKIPPED) => {
                let each_ns = self
                    .lately_ns
                    .get(&sort)
                    .map_or(UNKNOWN_NS, |ns| ns.saturating_mul(LEEWAY).saturating_add(BETWEEN_NS));
                // A blocking write can return as soon as the driver has a copy of the data.
                let drains =
                    flags.has(Flags::BLOCKING) && matches!(kind, Kind::DeviceToHost | Kind::Map);
                (if drains { Act::Drain } else { Act::Skip }, each_ns.saturating_mul(event.count()))
            }
            _ if kind == Kind::Queue => (Act::Other, BETWEEN_NS),
            _ => (Act::Other, UNKNOWN_NS),
        };
        let owed_ns = if is_command { std::mem::take(&mut self.owed_ns) } else { 0 };
        let returned = event.host_end_ns().unwrap_or(event.host_last_ns());
        Some(Step {
            device,
            queue: (process, queue),
            call: Span {
                from: at_ns,
                to: WallNs(at_ns.0.wrapping_add(returned.wrapping_sub(event.host_begin_ns()))),
            },
            act,
            allowed_ns: allowed_ns.saturating_add(owed_ns),
            // The hand-over of an object that another API shares is of the kind `Queue`.
            is_excused: self.is_new_shape(event)
                || !self.in_order.contains(&queue)
                || is_command && (!waits.is_empty() || kind == Kind::Queue),
            blocks: flags.has(Flags::BLOCKING),
        })
    }

    /// Drivers compile or load a kernel at its first launch, and PoCL again for each work-group size.
    fn is_new_shape(&mut self, event: &Event) -> bool {
        let Detail::Launch(size) = event.detail() else { return false };
        match self.shapes.len() < MAX_SHAPES {
            true => self.shapes.insert((event.name(), size)),
            false => !self.shapes.contains(&(event.name(), size)),
        }
    }

    fn note_other(&mut self, event: &Event, attributes: &[u8]) {
        let owed_ns = match event.kind() {
            _ if event.flags().has(Flags::COMMAND) => UNKNOWN_NS,
            // Drivers put off the work until a command needs the memory. This allows 1 GB/s for it.
            Some(Kind::Allocate) => event.detail().bytes().unwrap_or(0),
            _ => 0,
        };
        self.owed_ns = self.owed_ns.saturating_add(owed_ns);
        if attributes::is_set(attributes, "in_order") {
            self.in_order.extend(event.queue());
        }
    }
}
