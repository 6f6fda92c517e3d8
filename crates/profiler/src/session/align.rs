//! Moves a caller's commands from their devices' clocks to the session's.
//!
//! In a recorded program, the enqueue calls bound the device's clock on both sides, and the
//! analysis fits a line between the bounds. A session sees no enqueue calls. It knows only that a
//! command was queued before it was handed to the session, and ended before the session saw it end,
//! in both cases by an unknown margin. So each command gives only an upper bound on the clock's
//! offset, and the lowest bounds are the most accurate. An aligned time is never earlier than the
//! true time, and durations and latencies do not change. [`probe`](super::probe) checks whether a
//! clock counts nanoseconds at all.

use super::checks::{self, Verdicts, longest, needs_placing};
use super::encode::spanning;
use kernelscope_analysis::timeline::put_raw_times;
use kernelscope_trace::{DeviceId, DeviceTimes, Event, NameId, Record};
use rustc_hash::FxHashMap;

/// The maximum drift between two healthy clocks, as one part in this many. This is NTP's limit.
const MAX_DRIFT: i128 = 2000;

struct Command<'a> {
    event: &'a mut Event,
    times: DeviceTimes,
    start: i128,
    end: i128,
    /// The offset to add to the command's times. It starts at its upper bound.
    offset: i128,
}

impl<'a> Command<'a> {
    /// A command that ran from `start` to `end`. `wrong_rate` is the clock's rate, if the clock
    /// does not count nanoseconds.
    fn new(event: &'a mut Event, (start, end): (u64, u64), wrong_rate: Option<f64>) -> Self {
        let (raw, seen) = (event.times(), event.host_last_ns());
        let near =
            |time: Option<u64>| time.filter(|&ns| ns != 0 && ns.abs_diff(start) <= longest(event));
        let times = DeviceTimes { queued: near(raw.queued), submitted: near(raw.submitted), ..raw };
        let on_host = |ns: u64| match wrong_rate {
            Some(rate) => i128::from(((ns as f64 / rate) as u64).min(longest(event))),
            None => i128::from(ns),
        };
        let by_end = i128::from(seen) - on_host(end - start);
        let latency = times.queued.and_then(|queued| start.checked_sub(queued));
        let by_queueing = latency.map(|ns| i128::from(event.host_begin_ns()) + on_host(ns));
        let offset = by_queueing.map_or(by_end, |latest| latest.min(by_end)) - i128::from(start);
        Self { event, times, start: start.into(), end: end.into(), offset }
    }

    fn finish(self) {
        let moved = |time: Option<u64>| u64::try_from(i128::from(time?) + self.offset).ok();
        let DeviceTimes { queued, submitted, start, end } = self.times;
        let [queued, submitted, start, end] = [queued, submitted, start, end].map(moved);
        *self.event =
            spanning(self.event.with_seen(0), &DeviceTimes { queued, submitted, start, end });
    }
}

/// A command's start on its device's clock, and the offset that it was given.
#[derive(Clone, Copy, Debug)]
struct Placed {
    start: i128,
    offset: i128,
}

/// Lowers the offsets of one device's commands until they are consistent with a single clock.
/// Returns the last command's placement.
fn agree(commands: &mut [Command<'_>], earlier: Option<Placed>) -> Placed {
    let reach = commands.iter().map(|it| i128::from(longest(it.event))).max().unwrap_or(0);
    let middle = commands.len() / 2;
    let usual = commands.select_nth_unstable_by_key(middle, |it| it.offset).1.offset;
    // A command from another clock epoch would drag the others with it, so it keeps its own upper
    // bound.
    let mut peers: Vec<_> =
        commands.iter_mut().filter(|it| (it.offset - usual).abs() <= reach).collect();
    peers.sort_by_key(|it| it.start);
    if let Some(earlier) = earlier.filter(|it| (it.offset - usual).abs() <= reach) {
        let leeway = (peers[0].start - earlier.start).abs() / MAX_DRIFT;
        peers[0].offset = peers[0].offset.min(earlier.offset + leeway);
    }

    // The offset follows drift, but changes only while the device is idle, and by no more than the
    // idle time. So commands that overlapped still do, and no new overlaps appear.
    let mut busy_until = i128::MIN;
    let leeway = peers.windows(2).map(|pair| {
        busy_until = busy_until.max(pair[0].end);
        ((pair[1].start - pair[0].start) / MAX_DRIFT).min(pair[1].start - busy_until).max(0)
    });
    let leeway: Vec<i128> = leeway.collect();
    for (index, leeway) in leeway.iter().enumerate() {
        peers[index + 1].offset = peers[index + 1].offset.min(peers[index].offset + leeway);
    }
    for (index, leeway) in leeway.iter().enumerate().rev() {
        peers[index].offset = peers[index].offset.min(peers[index + 1].offset + leeway);
    }
    let last = &peers[peers.len() - 1];
    Placed { start: last.start, offset: last.offset }
}

/// The name of each command that its device's clock ruled out, with the [reason](checks::rejection).
pub(super) type Rejections = Vec<(NameId, &'static str)>;

/// Converts commands to the host's clock, all at once or in batches.
#[derive(Debug, Default)]
pub(super) struct Aligner {
    /// Each device's last command in the earlier batches.
    latest: FxHashMap<Option<DeviceId>, Placed>,
}

impl Aligner {
    /// Puts the commands among `events` on the host's clock. Commands with impossible times lose
    /// their times.
    pub(super) fn place<'a>(
        &mut self,
        events: impl IntoIterator<Item = &'a mut Event>,
        verdicts: &Verdicts,
    ) -> Rejections {
        let (mut commands, mut rejections) = (Vec::new(), Vec::new());
        for event in events.into_iter().filter(|event| needs_placing(event)) {
            let (span, verdict) = (checks::span(event).ok(), verdicts.of(event));
            let rejection = span
                .zip(verdict)
                .and_then(|(span, verdict)| checks::rejection(event, span, verdict));
            rejections.extend(event.name().zip(rejection));
            match span.filter(|_| rejection.is_none()) {
                Some(span) => {
                    commands.push(Command::new(event, span, verdict.and_then(|it| it.wrong_rate())))
                }
                None => *event = event.with_times(&DeviceTimes::default()).with_seen(0),
            }
        }
        commands.sort_by_key(|it| it.event.device());
        for peers in commands.chunk_by_mut(|a, b| a.event.device() == b.event.device()) {
            // A clock that does not count nanoseconds has no steady offset, so each of its commands
            // keeps its own upper bound.
            if verdicts.of(peers[0].event).is_none_or(|it| it.wrong_rate().is_none()) {
                let device = peers[0].event.device();
                let last = agree(peers, self.latest.get(&device).copied());
                self.latest.insert(device, last);
            }
        }
        commands.into_iter().for_each(Command::finish);
        rejections
    }

    /// As [`place`](Self::place), and adds each command's raw times to its attributes, which are
    /// then stored in `buffer`.
    pub(super) fn place_keeping_raw<'a>(
        &mut self,
        records: &mut [(Event, &'a [u8])],
        verdicts: &Verdicts,
        buffer: &'a mut Vec<u8>,
    ) -> Rejections {
        let commands = records.iter().enumerate().filter(|(_, (event, _))| needs_placing(event));
        let raw: Vec<_> = commands.map(|(index, (event, _))| (index, event.times())).collect();
        let rejections = self.place(records.iter_mut().map(|(event, _)| event), verdicts);
        let extended = raw.into_iter().map(|(index, raw)| {
            let ((event, attributes), start) = (&records[index], buffer.len());
            buffer.extend_from_slice(attributes);
            put_raw_times(buffer, &raw, &event.times());
            (index, start..buffer.len())
        });
        let extended: Vec<_> = extended.collect();
        let buffer: &'a [u8] = buffer;
        for (index, place) in extended {
            if place.len() <= Record::MAX_ATTRIBUTE_BYTES {
                records[index].1 = &buffer[place];
            }
        }
        rejections
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::ORIGIN_NS;
    use kernelscope_trace::{Flags, Kind, State, Status};
    use proptest::prelude::*;

    const EPOCH: u64 = 1_800_000_000_000_000_000;

    fn command(handed: u64, seen: u64, [queued, start, end]: [u64; 3]) -> Event {
        let times = DeviceTimes {
            queued: Some(queued),
            submitted: None,
            start: Some(start),
            end: Some(end),
        };
        let event = Event::new(Kind::Kernel, Flags::COMMAND, None, ORIGIN_NS + handed);
        event
            .with_status(Status::new(State::Done))
            .with_times(&times)
            .with_seen(ORIGIN_NS + seen)
            .with_host_end(ORIGIN_NS + seen)
    }

    fn placed(mut events: Vec<Event>) -> Vec<Option<(i64, i64)>> {
        Aligner::default().place(&mut events, &Verdicts::default());
        let relative = |ns: Option<u64>| ns.map(super::super::encode::relative);
        events.iter().map(|it| relative(it.times().start).zip(relative(it.times().end))).collect()
    }

    #[test]
    fn commands_handed_over_together_keep_their_spacing() {
        let at = |start| command(5000, 5000, [EPOCH, EPOCH + start, EPOCH + start + 900]);
        assert_eq!(placed(vec![at(100), at(1100)]), [Some((3100, 4000)), Some((4100, 5000))]);
    }

    #[test]
    fn garbage_moves_no_other_command() {
        let at =
            |ns: u64, epoch: u64| command(ns, ns + 500, [0, 100, 200].map(|it| epoch + ns + it));
        let centuries = command(0, 500, [EPOCH, EPOCH, u64::MAX]);
        let backwards = command(0, 500, [EPOCH, EPOCH + 9, EPOCH]);
        let events = vec![at(0, EPOCH), centuries, at(1000, 5 * EPOCH), backwards, at(2000, EPOCH)];
        assert_eq!(
            placed(events),
            [Some((100, 200)), None, Some((1100, 1200)), None, Some((2100, 2200))]
        );
    }

    #[test]
    fn a_batch_that_is_handed_over_late_is_placed_by_the_batch_before() {
        let times = |ns: u64| [ns, ns + 100, ns + 200].map(|it| EPOCH + it);
        let (mut prompt, mut late) =
            (command(0, 300, times(0)), command(900_000, 900_000, times(1000)));
        let mut aligner = Aligner::default();
        aligner.place([&mut prompt], &Verdicts::default());
        aligner.place([&mut late], &Verdicts::default());
        assert_eq!(
            [prompt, late].map(|it| it.times().start),
            [100, 1100].map(|ns| Some(ORIGIN_NS + ns))
        );
    }

    #[test]
    fn an_hour_of_drift_is_followed() {
        for ppm in [-100, 100] {
            let device = |ns: u64| (EPOCH + ns).wrapping_add_signed(ns as i64 / 1_000_000 * ppm);
            let truth = (0..3600).map(|second| second * 1_000_000_000);
            let at = |ns| command(ns + 2000, ns + 900_000, [ns, ns + 5000, ns + 9000].map(device));
            for (ns, found) in truth.clone().zip(placed(truth.map(at).collect())) {
                assert_eq!(found.unwrap().0, ns as i64 + 5000 + 2000);
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn healthy_commands_lie_between_the_truth_and_their_sighting(
            steps in prop::collection::vec(prop::array::uniform4(0..10_000_000_u64), 1..50),
            head_start in 0..1_000_000_000_000_u64,
        ) {
            let (mut clock, mut truth, mut events) = (0, Vec::new(), Vec::new());
            for [idle, duration, handed_after, seen_after] in steps {
                let (queued, start) = (clock, clock + idle);
                clock = start + duration;
                let handed = (queued + handed_after).saturating_sub(head_start);
                let seen = (clock + seen_after).saturating_sub(head_start).max(handed);
                truth.push((start as i64 - head_start as i64, duration as i64, seen as i64));
                events.push(command(handed, seen, [queued, start, clock].map(|ns| EPOCH + ns)));
            }
            let mut last_end = i64::MIN;
            for ((start, duration, seen), found) in truth.into_iter().zip(placed(events)) {
                let found = found.unwrap();
                prop_assert_eq!(found.1 - found.0, duration);
                prop_assert!(found.0 >= start.max(last_end) && found.1 <= seen);
                last_end = found.1;
            }
        }
    }
}
