//! Measures what recording costs the program, one thread at a time.

use kernelscope_record::control::Field;
use std::cell::Cell;

/// The agent times its own work around one command in this many. A prime rarely matches the period
/// of a program's loop.
const PROBE_EVERY: u32 = 61;

/// Tracks the median of a series in one word, so that a blocked or preempted call barely moves it.
pub(super) struct Typical(Cell<u32>);

impl Typical {
    const fn new() -> Self {
        Self(Cell::new(0))
    }

    #[inline]
    fn observe(&self, ns: u64) {
        let (ns, typical) = (ns.clamp(1, u32::MAX.into()) as u32, self.0.get());
        let step = typical / 32 + 1;
        // First calls are slow, so the estimate falls faster than it rises.
        self.0.set(match typical {
            0 => ns,
            _ => ns
                .clamp(typical.saturating_sub(step), typical.saturating_add(step))
                .min(ns.saturating_mul(2)),
        });
    }

    pub(super) fn get(&self) -> Option<u64> {
        Some(self.0.get().into()).filter(|&ns| ns != 0)
    }
}

/// Who asked for a command's event.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Timing {
    /// The program asked for the event, or the command cannot have one. The driver's work does not
    /// count as the agent's cost.
    Given,
    /// The agent added the event, because the command must be timed.
    Required,
    /// The agent added the event, because the command was sampled.
    Drawn,
    /// No event, because the command was not sampled.
    Skipped,
    /// No event, and the command is only counted, with no record of its own.
    Tallied,
}

/// A thread's recording costs since it last reported them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Account {
    /// The agent's own work, on all commands, and on reading the times of those that had to be
    /// timed.
    pub(super) own_ns: f64,
    /// The part of `own_ns` that went to commands that were only counted.
    pub(super) tallied_ns: f64,
    /// The driver's work on events that the agent had to add.
    pub(super) required_ns: f64,
    /// All the work on sampled commands.
    pub(super) drawn_ns: f64,
    /// What timing one more command would cost.
    pub(super) each_ns: f64,
}

pub(super) struct Meter {
    until_probe: Cell<u32>,
    commands: [Cell<u32>; 5],
    /// Time spent on ended commands and on regions, all of which is measured directly.
    bookkeeping_ns: Cell<u64>,
    own: Typical,
    own_tallying: Typical,
    reading: Typical,
    with_event: Typical,
    without_event: Typical,
}

impl Meter {
    pub(super) const fn new() -> Self {
        Self {
            // The first command finds every cache cold.
            until_probe: Cell::new(1),
            commands: [const { Cell::new(0) }; 5],
            bookkeeping_ns: Cell::new(0),
            own: Typical::new(),
            own_tallying: Typical::new(),
            reading: Typical::new(),
            with_event: Typical::new(),
            without_event: Typical::new(),
        }
    }

    /// Whether to time the agent's own work around the next command.
    #[inline]
    pub(super) fn is_probe_due(&self) -> bool {
        let left = self.until_probe.get();
        self.until_probe.set(left.checked_sub(1).unwrap_or(PROBE_EVERY - 1));
        left == 0
    }

    pub(super) fn probed(&self, own_ns: u64) {
        self.own.observe(own_ns);
    }

    pub(super) fn probed_tally(&self, own_ns: u64, call_ns: u64) {
        self.own_tallying.observe(own_ns);
        self.without_event.observe(call_ns);
    }

    /// Counts a command. `call_ns` is the length of its call, unless that waited for the device.
    #[inline]
    pub(super) fn count(&self, timing: Timing, call_ns: Option<u64>) {
        self.commands[timing as usize].update(|count| count.saturating_add(1));
        match (timing, call_ns) {
            (Timing::Required | Timing::Drawn, Some(ns)) => self.with_event.observe(ns),
            (Timing::Skipped, Some(ns)) => self.without_event.observe(ns),
            _ => {}
        }
    }

    pub(super) fn add_bookkeeping(&self, ns: u64, commands_read: u64) {
        self.bookkeeping_ns.update(|total| total + ns);
        if let Some(each) = ns.checked_div(commands_read) {
            self.reading.observe(each);
        }
    }

    /// Clears the costs in the child of a fork, since the parent will report them.
    pub(super) fn forget_costs(&self) {
        self.commands.iter().for_each(|count| count.set(0));
        self.bookkeeping_ns.set(0);
    }

    /// Reports the cost since the last report to the launcher.
    ///
    /// The driver's cost of an event is the difference between calls with an event and calls
    /// without. If every call has an event, that difference is unknown, and the whole call is an
    /// upper bound.
    pub(super) fn account(&self) -> Account {
        let [given, required, drawn, skipped, tallied] =
            self.commands.each_ref().map(|it| f64::from(it.take()));
        let ns = |typical: &Typical| typical.get().unwrap_or(0) as f64;
        let event_ns = (ns(&self.with_event) - ns(&self.without_event)).max(0.0);
        let tallied_ns = tallied * ns(&self.own_tallying);
        let own_ns = (given + required + drawn + skipped) * ns(&self.own)
            + tallied_ns
            + self.bookkeeping_ns.take() as f64;
        let (required_ns, each_ns) = (required * event_ns, event_ns + ns(&self.reading));
        let events_ns = (required + drawn) * event_ns;
        let is_known = self.without_event.get().is_some();
        super::add(Field::CostLowNs, (own_ns + if is_known { events_ns } else { 0.0 }) as u64);
        super::add(Field::CostHighNs, (own_ns + events_ns) as u64);
        if drawn > 0.0 {
            super::add(Field::CostOptionalNs, (drawn * each_ns) as u64);
        }
        Account {
            own_ns: own_ns - drawn * ns(&self.reading),
            tallied_ns,
            required_ns,
            drawn_ns: drawn * each_ns,
            each_ns,
        }
    }
}
