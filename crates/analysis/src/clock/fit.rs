//! Fits a straight line from device time to host time, by medians and votes, so garbage cannot pull it.

use super::{Anchor, DeviceNs, HostNs};

/// Healthy clocks differ in rate by less than this.
const MAX_DRIFT: f64 = 1e-3;
/// How far a healthy driver's own reckoning of the host's clock is taken to stray.
const STRAY_NS: i64 = 20_000;

/// A line from device time to host time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    device_origin: DeviceNs,
    host_origin: HostNs,
    /// Host nanoseconds to one of the device's, less one.
    stretch: f64,
    pub(crate) first_host_ns: HostNs,
    /// Device nanoseconds to one of the host's, where the run was long enough to tell it from one.
    pub rate: Option<f64>,
    /// How far from the truth the line can be over the anchors' span, if the clocks run evenly.
    pub error_ns: u64,
}

/// A range of shifts of the line, with the weight of its vote.
type Vote = ([i64; 2], i64);

/// The middle of the shifts with the most votes, and their weight (Marzullo's algorithm).
fn most_voted(votes: impl Iterator<Item = Vote>) -> (i64, i64) {
    let votes = votes.filter(|([from, to], _)| from <= to);
    let mut edges: Vec<(i64, i64)> =
        votes.flat_map(|([from, to], weight)| [(from, -weight), (to, weight)]).collect();
    edges.sort_unstable();
    let (mut depth, mut best) = (0, (0, 0));
    for pair in edges.windows(2) {
        depth -= pair[0].1;
        if depth > best.1 {
            best = (pair[0].0.midpoint(pair[1].0), depth);
        }
    }
    best
}

fn widened([from, to]: [i64; 2], by: i64) -> [i64; 2] {
    [from.saturating_sub(by), to.saturating_add(by)]
}

impl Fit {
    /// The line that most anchors agree on, if there are any.
    pub fn new(mut anchors: Vec<Anchor>) -> Option<Self> {
        anchors.sort_by_key(|anchor| anchor.from_ns);
        let span_ns = anchors.last()?.seen_ns.saturating_sub(anchors[0].from_ns);
        if stands_still(&anchors) {
            return Some(Self::with_rate(&anchors, Some(0.0)));
        }
        let even = Self::with_rate(&anchors, None);
        let Some(rate) = rate(&anchors) else { return Some(even) };
        let sloped = Self::with_rate(&anchors, Some(rate));
        // Late stamps can make any slope. A large one is believed only if what is certain needs it.
        let stray_ns = STRAY_NS.saturating_add((span_ns as f64 * MAX_DRIFT) as i64);
        let certain = |fit: &Self| {
            most_voted(anchors.iter().map(|it| (widened(fit.certain(it), stray_ns), 1))).1
        };
        let is_believed = match rate {
            _ if (rate - 1.0).abs() <= MAX_DRIFT => sloped.usual_bounds_hold(&anchors),
            _ if rate > 0.0 => certain(&sloped) > certain(&even),
            _ => 2 * certain(&even) < anchors.len() as i64,
        };
        Some(if is_believed { sloped } else { even })
    }

    fn with_rate(anchors: &[Anchor], rate: Option<f64>) -> Self {
        let stretch = rate.filter(|&rate| rate > 0.0).map_or(0.0, |rate| 1.0 / rate - 1.0);
        // The origin is the anchor with the median offset, so that it is not itself garbage.
        let mut by_offset = anchors.to_vec();
        let offset = |it: &Anchor| it.first_ns.0 as f64 * (1.0 + stretch) - it.from_ns.0 as f64;
        let origin = by_offset
            .select_nth_unstable_by(anchors.len() / 2, |a, b| offset(a).total_cmp(&offset(b)))
            .1;
        let (device_origin, host_origin, first_host_ns) =
            (origin.first_ns, origin.from_ns, anchors[0].from_ns);
        let mut fit =
            Self { device_origin, host_origin, stretch, first_host_ns, rate, error_ns: 0 };
        // What is certain decides, and what is usual chooses within that.
        let decisive = 2 * anchors.len() as i64 + 1;
        let votes = |it: &Anchor| {
            [
                (widened(fit.certain(it), STRAY_NS), decisive),
                (fit.certain(it), 1),
                (fit.usual(it), 1),
            ]
        };
        fit.host_origin = host_origin.shifted(most_voted(anchors.iter().flat_map(votes)).0);
        fit.error_ns = fit.error_bound(anchors);
        fit
    }

    #[inline]
    pub(crate) fn to_host(self, device_ns: DeviceNs) -> HostNs {
        let since = device_ns.since(self.device_origin);
        self.host_origin.shifted(since).shifted((since as f64 * self.stretch) as i64)
    }

    #[inline]
    pub(crate) fn to_host_length(self, length_ns: u64) -> u64 {
        length_ns.saturating_add_signed((length_ns as i64 as f64 * self.stretch) as i64)
    }

    /// The [`rate`](Self::rate), if drift cannot explain it: the clock is in another unit, or stands still.
    pub fn wrong_rate(&self) -> Option<f64> {
        self.rate.filter(|rate| (rate - 1.0).abs() * 1e6 > super::MAX_DRIFT_PPM)
    }

    /// Whether the device's clock stands still or runs backwards.
    #[inline]
    pub(crate) fn is_stopped(&self) -> bool {
        self.rate.is_some_and(|rate| rate <= 0.0)
    }

    fn shift_to(&self, host_ns: HostNs, device_ns: DeviceNs) -> i64 {
        host_ns.since(self.to_host(device_ns))
    }

    /// The shifts of the line that an anchor is certain to allow.
    fn certain(&self, it: &Anchor) -> [i64; 2] {
        [self.shift_to(it.from_ns, it.first_ns), self.shift_to(it.seen_ns, it.last_ns)]
    }

    /// The shifts that put its queued time within its call.
    fn usual(&self, it: &Anchor) -> [i64; 2] {
        [self.shift_to(it.from_ns, it.first_ns), self.shift_to(it.to_ns, it.first_ns)]
    }

    fn usual_bounds_hold(&self, anchors: &[Anchor]) -> bool {
        let holds = |it: &&Anchor| matches!(widened(self.usual(it), STRAY_NS), [..=0, (0..)]);
        2 * anchors.iter().filter(holds).count() > anchors.len()
    }

    /// Each anchor bounds the error where it stands. Two lines part most at the ends, so the best
    /// anchor near each end, carried outwards, bounds it everywhere.
    fn error_bound(&self, anchors: &[Anchor]) -> u64 {
        let usual_holds = self.usual_bounds_hold(anchors);
        let error = |it: &Anchor| {
            let ranges =
                [usual_holds.then(|| self.usual(it)), Some(self.certain(it))].into_iter().flatten();
            let mut plausible = ranges
                .filter(|&range| matches!(widened(range, super::TOLERANCE_NS), [..=0, (0..)]));
            plausible.next().map(|[from, to]| {
                (it.from_ns.0 as f64, from.unsigned_abs().max(to.unsigned_abs()) as f64)
            })
        };
        let errors: Vec<(f64, f64)> = anchors.iter().filter_map(error).collect();
        let (Some(first), Some(last)) = (errors.first(), errors.last()) else {
            return super::TOLERANCE_NS as u64;
        };
        let best = |part: &[(f64, f64)]| {
            part.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default()
        };
        let eighth = errors.len().div_ceil(8);
        let (early, late) = (best(&errors[..eighth]), best(&errors[errors.len() - eighth..]));
        let slope = (early.1 + late.1) / (late.0 - early.0).max(1.0);
        let at_ends =
            (early.1 + slope * (early.0 - first.0)).max(late.1 + slope * (last.0 - late.0));
        at_ends.min(errors.iter().map(|it| it.1).fold(0.0, f64::max)).ceil() as u64
    }
}

/// Whether all commands have the same times, which needs fewer commands than a slope does. One is
/// enough if its four times are only numbered, from 0 to 3, as rusticl's are.
fn stands_still(anchors: &[Anchor]) -> bool {
    let [first, .., last] = anchors else { return anchors.iter().all(|it| it.last_ns.0 <= 3) };
    let is_apart = last.from_ns.saturating_sub(first.seen_ns) > super::TOLERANCE_NS as u64;
    (is_apart || first.last_ns.0 <= 3)
        && anchors.iter().all(|it| (it.first_ns, it.last_ns) == (first.first_ns, first.last_ns))
}

/// The median slope between anchors, if it differs from one by more than their widths allow.
///
/// Pairs a quarter of the list apart are far enough for precision, and at most a third of them span
/// any one step of the clock.
fn rate(anchors: &[Anchor]) -> Option<f64> {
    let (mut slopes, mut doubts) = (Vec::new(), Vec::new());
    for (early, late) in anchors.iter().zip(anchors.get((anchors.len() / 4).max(1)..)?) {
        let host = late.middle().since(early.middle()) as f64;
        let slack = (early.width() / 2 + late.width() / 2 + 1) as f64;
        if host > 2.0 * slack {
            slopes.push(late.first_ns.since(early.first_ns) as f64 / host);
            doubts.push(slack / (host - slack));
        }
    }
    // With fewer, one wrong timestamp would decide it.
    let middle = Some(slopes.len()).filter(|&count| count >= 3)? / 2;
    let [rate, doubt] =
        [slopes, doubts].map(|mut it| *it.select_nth_unstable_by(middle, f64::total_cmp).1);
    ((rate - 1.0).abs() > doubt * rate.abs()).then_some(rate)
}
