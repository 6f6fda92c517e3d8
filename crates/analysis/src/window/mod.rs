//! The part of a run that a report or an export covers. docs/windows.md has the rules.

mod error;
mod find;
mod intervals;

pub use error::Error;
pub(crate) use intervals::Intervals;

use crate::base::{HostNs, IntervalSet, ToWallClock, WallNs};
use crate::main_loop::MainLoop;
use crate::resolve::ResolvedEvent;
use crate::resolve::recording::{origin, recorded};
use crate::rules::returned_ns;
use crate::units::duration;
use crate::{report, rotation};
use intervals::Store;
use kernelscope_trace::{Event, Flags, Kind, Trace};
use std::fmt;

/// One end of a window.
#[derive(Clone, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Edge {
    /// A time since the start of the earliest recording.
    Time { ns: u64 },
    /// A kernel's launch, counted from 1 over all threads and processes.
    Launch { kernel: String, number: u64 },
}

impl fmt::Display for Edge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Time { ns } => f.write_str(&duration(*ns as f64)),
            Self::Launch { kernel, number } => write!(f, "{kernel}#{number}"),
        }
    }
}

/// A window, as a user asks for it.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Request {
    /// From one edge to another. One that is absent is the recording's own.
    Between(Option<Edge>, Option<Edge>),
    /// Every occurrence of the named range, or for a name such as `step#3` that no range has, the third occurrence of `step`.
    Range(String),
    /// Some steps of the main loop.
    Steps(StepChoice),
}

impl Request {
    /// The whole run.
    pub const WHOLE: Self = Self::Between(None, None);
}

/// Which steps a window covers.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum StepChoice {
    /// The steps after warm-up.
    Steady,
    /// The first and the last step, counted from 1.
    Numbers(u64, u64),
}

/// Where some steps are in a run.
pub(crate) struct FoundSteps {
    /// The main loop, with those steps as its judged steps.
    pub(crate) main_loop: MainLoop,
    pub(crate) numbers: [u64; 2],
    /// When the steps' calls begin and end, and their time.
    pub(crate) edges: [[WallNs; 2]; 2],
}

/// Takes a window's time in order, and keeps the part that the traces have whole.
struct Builder {
    /// The time during which any recording ran, and the time of which events were discarded.
    whole: IntervalSet,
    lost: IntervalSet,
    calls: Store,
    time: Store,
    is_in_run: bool,
}

impl Builder {
    fn add(&mut self, calls: &IntervalSet, time: &IntervalSet) {
        let time = time.split(&self.whole).0;
        self.is_in_run |= time.total() != 0;
        self.calls.extend(calls.split(&self.lost).1);
        self.time.extend(time.split(&self.lost).1);
    }
}

/// A window that has been found in some traces.
#[derive(Clone, Debug)]
pub struct Window {
    /// An event is in the window if its call began in these.
    pub(crate) calls: Intervals,
    /// The time that the window covers. It outlasts `calls` while a last launch runs.
    pub(crate) time: Intervals,
    /// The time of which events were discarded. It is in no window.
    pub(crate) lost: Intervals,
    /// The start of the earliest recording.
    origin: WallNs,
    /// Occurrences of its range whose end was not recorded.
    pub(crate) unended: u64,
    pub(crate) description: report::Window,
    /// Whether the user asked for the window. It then has steps only if it was asked for by steps.
    pub(crate) is_chosen: bool,
    pub(crate) main_loop: Option<MainLoop>,
}

impl Window {
    /// All that is whole of traces which have discarded their start, or `None` if none has.
    pub fn kept(traces: &[Trace]) -> Option<Self> {
        let whole_from_ns = rotation::describe(traces, 0)?.whole_from_ns;
        let (whole, lost) = (recorded(traces)?, rotation::lost(traces));
        let origin = origin(traces)?;
        let [calls, time] = [&IntervalSet::new(vec![(WallNs(0), WallNs::MAX)]), &whole]
            .map(|spans| Intervals::of(spans.split(&lost).1));
        let since_start = |ns: WallNs| ns.saturating_sub(origin);
        let from_ns = time.start().map_or(whole_from_ns, since_start);
        let (to_ns, run_ns) = (since_start(time.end()).max(from_ns), whole.total());
        let description = report::Window { from_ns, to_ns, run_ns, ..Default::default() };
        let lost = Intervals::of(lost);
        Some(Self {
            calls,
            time,
            lost,
            origin,
            unended: 0,
            description,
            is_chosen: false,
            main_loop: None,
        })
    }

    pub(crate) fn place(
        traces: &mut [Trace],
        request: &Request,
        find_steps: fn(&mut [Trace], StepChoice) -> Result<FoundSteps, Error>,
    ) -> Result<Self, Error> {
        let mut main_loop = None;
        let (whole, origin) = recorded(traces).zip(origin(traces)).ok_or(Error::NoStart)?;
        let since_start = |ns: WallNs| ns.saturating_sub(origin);
        let mut description = report::Window { run_ns: whole.total(), ..Default::default() };
        let (lost, [calls, time]) = (rotation::lost(traces), Default::default());
        let mut builder = Builder { whole, lost, calls, time, is_in_run: false };
        let (counts, unended) = match request {
            Request::Range(name) => {
                let found = find::occurrences(traces, name, |spans| builder.add(spans, spans))?;
                description.range = Some(name.clone());
                description.occurrences = Some(found.occurrences);
                (Some(found.counts), found.unended)
            }
            Request::Steps(choice) => {
                let found = find_steps(traces, *choice)?;
                let [calls, time] =
                    found.edges.map(|[start, end]| IntervalSet::new(vec![(start, end)]));
                builder.add(&calls, &time);
                (description.steps, main_loop) = (Some(found.numbers), Some(found.main_loop));
                (None, 0)
            }
            Request::Between(from, to) => {
                let mut place = |edge: &Option<Edge>| match edge {
                    None => Ok(None),
                    Some(Edge::Time { ns }) => Ok(Some([origin.plus(*ns); 3])),
                    Some(Edge::Launch { kernel, number }) => find::launch(traces, kernel, *number)
                        .map(|(call, end)| Some([call, call.plus(1), end])),
                };
                let [start, ..] = place(from)?.unwrap_or([WallNs(0); 3]);
                let [_, last_call, end] = place(to)?.unwrap_or([WallNs::MAX; 3]);
                [description.from, description.to] =
                    [from, to].map(|edge| edge.as_ref().map(Edge::to_string));
                if last_call < start {
                    let [from_ns, to_ns] = [start, last_call].map(since_start);
                    return Err(Error::Reversed { from_ns, to_ns });
                }
                let until = |end| IntervalSet::new(vec![(start, end)]);
                let end = if last_call == start { start } else { end.max(last_call) };
                builder.add(&until(last_call), &until(end));
                (None, 0)
            }
        };
        let Builder { whole, lost, calls, time, is_in_run } = builder;
        let (calls, time, lost) = (calls.finish(), time.finish(), Intervals::of(lost));
        if is_in_run && time.start().is_none() {
            return Err(Error::Discarded { whole_from_ns: since_start(lost.end()) });
        }
        let Some(first) = time.start() else {
            return Err(Error::Empty { end_ns: since_start(Intervals::of(whole).end()) });
        };
        let counts = counts.map_or_else(|| find::counts_near(traces, &calls), Ok)?;
        let cut = counts.iter().filter(|&&(start, end)| calls.cuts(start, end));
        if let Some(start) = cut.map(|it| it.0).min() {
            return Err(Error::OnlyCounted { from_ns: since_start(start) });
        }
        (description.from_ns, description.to_ns) = (since_start(first), since_start(time.end()));
        Ok(Self { calls, time, lost, origin, unended, description, is_chosen: true, main_loop })
    }

    /// A timeline's time, on the wall clock.
    #[inline]
    pub(crate) fn on_wall_clock(&self, ns: i64) -> WallNs {
        WallNs(self.origin.0.saturating_add_signed(ns))
    }

    /// Whether an event can bear on the window. An earlier event can still run or hold memory in the
    /// window, and a kernel that was launched in the window can fault after its end.
    #[inline]
    pub(crate) fn reaches(&self, event: &ResolvedEvent) -> bool {
        event.is_in_window
            || event.is_marker
            || event.at_ns < self.time.end()
            || event.kind == Kind::PageFault
    }

    /// Whether `event` counts skipped commands, of which some may be in the window and some not.
    pub(crate) fn cuts(&self, event: &Event, to_wall_clock: ToWallClock, end_ns: HostNs) -> bool {
        let (start, end) = reach(event, to_wall_clock, end_ns);
        event.flags().has(Flags::COUNT_ONLY) && event.count() > 1 && self.calls.cuts(start, end)
    }
}

/// The wall-clock time that a range or a count spans. One that is open runs to the host time `end_ns`.
fn reach(event: &Event, to_wall_clock: ToWallClock, end_ns: HostNs) -> (WallNs, WallNs) {
    let begin = event.host_begin_ns();
    let end = returned_ns(event).unwrap_or(end_ns.0.max(begin));
    (to_wall_clock.convert(HostNs(begin)), to_wall_clock.convert(HostNs(end)))
}
