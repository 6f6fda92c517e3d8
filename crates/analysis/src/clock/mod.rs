//! Maps each device's clock to the host's, and tells possible timestamps from impossible ones.
//!
//! `clGetDeviceAndHostTimer` fails on the drivers that matter most, so the evidence comes from the
//! commands: a command is queued during its call, and has ended by the time it is seen to have.

mod anchor;
mod fit;

pub use crate::base::{DeviceNs, HostNs};
pub use anchor::Anchor;
pub use fit::Fit;

use crate::base::WallNs;
use kernelscope_trace::{DeviceId, Event};
use rustc_hash::FxHashMap;

/// How far outside its bounds a time may lie before it is impossible. Drivers that relate the two
/// clocks themselves are off by microseconds; garbage is off by far more than this.
pub(crate) const TOLERANCE_NS: i64 = 1_000_000;
/// A clock whose rate is further off than this is in the wrong unit, and is not just drifting.
pub(crate) const MAX_DRIFT_PPM: f64 = 10_000.0;
/// The fastest that two healthy clocks part, as one part in this many. NTP slews by half of it.
const MAX_WANDER: u64 = 1000;
/// A batch gives each device the best anchors of this many groups of commands.
const GROUPS_PER_BATCH: usize = 64;

/// The watermark for commands' starts, given the watermark for their calls. An aligned start can lie
/// before its call by as much as the checks allow.
pub(crate) fn starts_watermark(calls: WallNs) -> WallNs {
    if calls == WallNs::MAX { calls } else { calls.minus(2 * TOLERANCE_NS as u64) }
}

/// The best evidence in a batch about each device's clock.
pub(crate) fn anchors(batch: &[Event]) -> FxHashMap<DeviceId, Vec<Anchor>> {
    let mut all = FxHashMap::<DeviceId, Vec<Anchor>>::default();
    for event in batch {
        if let Some((device, anchor)) = event.device().zip(Anchor::of(event)) {
            all.entry(device).or_default().push(anchor);
        }
    }
    for anchors in all.values_mut() {
        let groups = anchors.chunks(anchors.len().div_ceil(GROUPS_PER_BATCH));
        *anchors = groups.flat_map(best_of).flatten().collect();
        anchors.dedup();
    }
    all
}

/// The tightest anchors of a group, among those whose offset is like their neighbours'.
fn best_of(group: &[Anchor]) -> [Option<Anchor>; 2] {
    let median = |mut values: Vec<u64>| *values.select_nth_unstable(group.len() / 2).1;
    // Offsets wrap around zero, so they are moved to the middle of the range.
    let offset = |it: &Anchor| it.first_ns.0.wrapping_sub(it.from_ns.0) ^ 1 << 63;
    let usual = median(group.iter().map(offset).collect());
    let spread = median(group.iter().map(|it| offset(it).abs_diff(usual)).collect());
    let limit = spread.saturating_mul(4).saturating_add(TOLERANCE_NS as u64);
    let plausible = group.iter().copied().filter(|it| offset(it).abs_diff(usual) <= limit);
    [Anchor::width, Anchor::certain_width].map(|by| plausible.clone().min_by_key(by))
}

/// One device's clock, as one process sees it.
#[derive(Clone, Debug)]
pub struct Clock {
    fit: Fit,
    /// Added to the fit since the clock stepped or wandered off it.
    correction: i64,
    /// The host time of the last command that fitted.
    confirmed_ns: HostNs,
    /// How far off the command just before was, if it was impossible.
    suspect: Option<i64>,
    worst_miss_ns: u64,
}

impl Clock {
    /// A clock that follows `fit` for as long as the commands do.
    pub fn new(fit: Fit) -> Self {
        Self {
            confirmed_ns: fit.first_host_ns,
            fit,
            correction: 0,
            suspect: None,
            worst_miss_ns: 0,
        }
    }

    /// The line that was fitted.
    pub fn fit(&self) -> &Fit {
        &self.fit
    }

    /// How far an aligned time may be from the truth: the fit's own bound, or the most by which any
    /// accepted command has missed its bounds, if that is more.
    pub fn error_ns(&self) -> u64 {
        self.fit.error_ns.max(self.worst_miss_ns)
    }

    /// A device time on the host's clock.
    #[inline]
    pub fn to_host(&self, device_ns: DeviceNs) -> HostNs {
        self.fit.to_host(device_ns).shifted(self.correction)
    }

    /// What must be added to put a command between its call's start and the sight of its end.
    /// `None` if it is longer than that, wherever it is put.
    #[inline(always)]
    fn miss(&self, event: &Event, (start, end): (DeviceNs, DeviceNs)) -> Option<i64> {
        let early = HostNs(event.host_begin_ns()).since(self.to_host(start));
        let Some(seen) = event.seen_ns() else { return Some(early.max(0)) };
        let length = self.fit.to_host_length(end.0.checked_sub(start.0)?);
        let room = seen.saturating_sub(event.host_begin_ns());
        let spare = i64::try_from(room).ok()?.checked_sub(length.try_into().ok()?)?;
        (spare >= -TOLERANCE_NS)
            .then(|| if early > 0 { early } else { early.saturating_add(spare).min(0) })
    }

    /// Whether a command lies within its bounds, but for the error of the fit.
    pub(crate) fn encloses(&self, event: &Event, span: (DeviceNs, DeviceNs)) -> bool {
        self.miss(event, span).is_some_and(|miss| miss.unsigned_abs() <= self.fit.error_ns)
    }

    /// Whether a command can have run for `span`. `next` gives the device's next one.
    #[inline(always)]
    pub(crate) fn accepts<'a>(
        &mut self,
        event: &Event,
        span: (DeviceNs, DeviceNs),
        next: impl FnOnce() -> Option<&'a Event>,
    ) -> bool {
        let accepted = match self.miss(event, span).filter(|_| !self.fit.is_stopped()) {
            Some(0) => true,
            Some(miss) => self.explain(miss, event, next()),
            None => false,
        };
        if accepted {
            (self.confirmed_ns, self.suspect) = (HostNs(event.host_begin_ns()), None);
        }
        accepted
    }

    /// Whether a miss is the fit's fault, or a change in the clock, and not the command's.
    #[cold]
    fn explain(&mut self, miss: i64, event: &Event, next: Option<&Event>) -> bool {
        let size = miss.unsigned_abs();
        let wander = event.host_begin_ns().abs_diff(self.confirmed_ns.0) / MAX_WANDER;
        if size <= (TOLERANCE_NS as u64 + wander).saturating_add(self.fit.error_ns) {
            self.worst_miss_ns = self.worst_miss_ns.max(size);
            if size > TOLERANCE_NS as u64 / 2 {
                self.correction = self.correction.wrapping_add(miss);
            }
            return true;
        }
        // A step: the clock was set, wrapped or slept. One command alone cannot show that.
        let step =
            Anchor::of(event).map_or(miss, |it| it.middle().since(self.to_host(it.first_ns)));
        let mut stepped = Self { correction: self.correction.wrapping_add(step), ..self.clone() };
        let span = |it: &Event| Some((DeviceNs(it.times().start?), DeviceNs(it.times().end?)));
        let next_agrees = next.and_then(|next| stepped.miss(next, span(next)?));
        let last_agrees = self.suspect.replace(step).map(|last| last.wrapping_sub(step));
        let agreed = [next_agrees, last_agrees]
            .into_iter()
            .flatten()
            .any(|by| by.unsigned_abs() <= TOLERANCE_NS as u64);
        if agreed {
            stepped.worst_miss_ns =
                stepped.worst_miss_ns.max(Anchor::of(event).map_or(0, |it| it.width() / 2));
            *self = stepped;
        }
        agreed
    }
}
