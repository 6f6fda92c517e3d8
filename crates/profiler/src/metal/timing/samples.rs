//! Checks a command buffer's counter samples, and decides whether its encoders' times replace its own.
//!
//! Either the encoders are timed or the buffer is, since recording both would count the same time
//! twice. If any sample is bad, the buffer's time is used, since the remaining encoders would give
//! too low a total. An encoder with no samples at all, which can happen if it has no dispatch, is
//! simply left untimed.

use super::clock::Fit;
use crate::session::{Completion, Part};
use kernelscope_trace::DeviceTimes;

/// The metadata key that says what was timed: [`ENCODER`] or [`COMMAND_BUFFER`].
pub(crate) const GRANULARITY: &str = "metal.granularity";
pub(crate) const ENCODER: &str = "encoder";
pub(crate) const COMMAND_BUFFER: &str = "command_buffer";

/// `MTLCounterErrorValue`.
const ERROR_VALUE: u64 = u64::MAX;
/// How far outside its command buffer an encoder may seem to lie. Encoders and buffers are
/// timestamped by different mechanisms, and the two clock readings of a fit are only nearly
/// simultaneous.
const TOLERANCE_NS: u64 = 50_000;

/// Why an encoder has no time.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Fault {
    Unsupported,
    PoolFull,
    Unresolved,
    Zero,
    ErrorValue,
    Unwritten,
    Backwards,
    NoClock,
    OutsideBuffer,
}

impl Fault {
    fn name(self) -> &'static str {
        match self {
            Self::Unsupported => "unsupported",
            Self::PoolFull => "pool_full",
            Self::Unresolved => "unresolved",
            Self::Zero => "zero",
            Self::ErrorValue => "error_value",
            Self::Unwritten => "unwritten",
            Self::Backwards => "backwards",
            Self::NoClock => "no_clock",
            Self::OutsideBuffer => "outside_buffer",
        }
    }
}

/// A slot's current samples, and its samples before it was handed out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Samples {
    pub(crate) ticks: [u64; 2],
    pub(crate) previous: [u64; 2],
}

/// The two timestamps in resolved bytes.
pub(crate) fn ticks(bytes: &[u8]) -> Result<[u64; 2], Fault> {
    match bytes.as_chunks() {
        (&[start, end], []) => Ok([start, end].map(u64::from_ne_bytes)),
        _ => Err(Fault::Unresolved),
    }
}

impl Samples {
    /// Whether the device gave neither sample, and so zeroed the slot or left it alone.
    fn are_absent(&self) -> bool {
        self.ticks == [0; 2] || self.ticks == self.previous
    }
}

fn check(samples: Samples, fit: Option<Fit>, buffer: &DeviceTimes) -> Result<DeviceTimes, Fault> {
    let Samples { ticks: ticks @ [start, end], previous } = samples;
    let faults = [
        (ticks.contains(&ERROR_VALUE), Fault::ErrorValue),
        (ticks.contains(&0), Fault::Zero),
        (start == previous[0] || end == previous[1], Fault::Unwritten),
        (end < start, Fault::Backwards),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|it| it.0) {
        return Err(fault);
    }
    let fit = fit.ok_or(Fault::NoClock)?;
    let (first, last) = buffer.start.zip(buffer.end).ok_or(Fault::OutsideBuffer)?;
    let span = first.saturating_sub(TOLERANCE_NS)..=last.saturating_add(TOLERANCE_NS);
    let place = |ticks| fit.host_ns(ticks).filter(|ns| first <= last && span.contains(ns));
    let (start, end) = place(start).zip(place(end)).ok_or(Fault::OutsideBuffer)?;
    Ok(DeviceTimes { start: Some(start), end: Some(end), ..DeviceTimes::default() })
}

/// Decides the outcome of each encoder of a command buffer that completed with the times `buffer`.
pub(crate) fn judge(
    encoders: impl IntoIterator<Item = Result<Samples, Fault>>,
    fit: Option<Fit>,
    buffer: &DeviceTimes,
) -> Completion {
    let encoders: Vec<_> = encoders.into_iter().collect();
    let is_absent = |it: &Result<Samples, Fault>| it.is_ok_and(|it| it.are_absent());
    // If no encoder has samples, the device is at fault.
    let has_samples = !encoders.iter().all(is_absent);
    let check = |it: Result<Samples, Fault>| {
        (!(has_samples && is_absent(&it))).then(|| check(it?, fit, buffer))
    };
    let checked: Vec<_> = encoders.into_iter().map(check).collect();
    let fault = checked.iter().flatten().find_map(|it| it.err());
    let part = |checked| match checked {
        Some(Ok(times)) if fault.is_none() => Part::Timed(times),
        None | Some(Ok(_) | Err(Fault::Unsupported | Fault::PoolFull)) => Part::Untimed,
        Some(Err(_)) => Part::Invalid,
    };
    let mut completion =
        Completion { parts: checked.into_iter().map(part).collect(), ..Completion::default() };
    if let Some(fault) = fault {
        completion.notes.insert("metal.fallback".into(), fault.name().into());
    } else if let Some((start, end)) =
        buffer.start.zip(buffer.end).filter(|_| completion.is_split())
    {
        // The buffer is not recorded, and may have held work that no pass covers.
        completion.notes.insert("metal.command_buffer_ns".into(), (end - start).into());
    }
    completion
}

#[cfg(test)]
mod tests {
    use super::super::clock::Reading;
    use super::*;
    use crate::Value;

    /// From 2 ms to 3 ms, which [`fit`] makes ticks 21,000 to 31,000.
    const BUFFER: DeviceTimes =
        DeviceTimes { queued: None, submitted: None, start: Some(2_000_000), end: Some(3_000_000) };

    fn fit() -> Option<Fit> {
        let to = Reading { host_ns: 10_000_000, ticks: 101_000 };
        Fit::new(Reading { host_ns: 0, ticks: 1000 }, to)
    }

    fn fresh(ticks: [u64; 2]) -> Samples {
        Samples { ticks, previous: [5, 6] }
    }

    #[test]
    fn good_samples_replace_the_buffers_time() {
        let completion =
            judge([[20_900, 22_000], [22_000, 31_000]].map(fresh).map(Ok), fit(), &BUFFER);
        let timed = |start, end| Part::Timed(DeviceTimes { start, end, ..BUFFER });
        let [first, second, third] = [1_990_000, 2_100_000, 3_000_000].map(Some);
        assert_eq!(completion.parts, [timed(first, second), timed(second, third)]);
        assert!(completion.is_split());
        assert_eq!(completion.notes, [("metal.command_buffer_ns".into(), 1_000_000.into())].into());
    }

    #[test]
    fn one_fault_leaves_every_encoder_without_a_time() {
        let stale = Samples { ticks: [22_000, 23_000], previous: [21_500, 23_000] };
        let cases = [
            (Ok(fresh([22_000, 0])), "zero", Part::Invalid),
            (Ok(fresh([22_000, u64::MAX])), "error_value", Part::Invalid),
            (Ok(fresh([23_000, 22_000])), "backwards", Part::Invalid),
            (Ok(fresh([20_499, 22_000])), "outside_buffer", Part::Invalid),
            (Ok(fresh([22_000, 31_501])), "outside_buffer", Part::Invalid),
            (Ok(fresh([22_000, 1 << 62])), "outside_buffer", Part::Invalid),
            (Ok(stale), "unwritten", Part::Invalid),
            (ticks(&[1; 8]).map(fresh), "unresolved", Part::Invalid),
            (Err(Fault::PoolFull), "pool_full", Part::Untimed),
            (Err(Fault::Unsupported), "unsupported", Part::Untimed),
        ];
        for (samples, reason, part) in cases {
            let completion = judge([Ok(fresh([21_000, 22_000])), samples], fit(), &BUFFER);
            assert_eq!(completion.parts, [Part::Untimed, part], "{samples:?}");
            assert_eq!(completion.notes, [("metal.fallback".into(), reason.into())].into());
            assert!(!completion.is_split());
        }
    }

    #[test]
    fn an_encoder_without_samples_leaves_the_others_their_times() {
        for absent in [[0, 0], [5, 6]].map(fresh) {
            let completion = judge([Ok(absent), Ok(fresh([21_000, 31_000]))], fit(), &BUFFER);
            assert_eq!(completion.parts, [Part::Untimed, Part::Timed(BUFFER)]);
            assert!(!completion.notes.contains_key("metal.fallback"));
            assert_eq!(
                judge([Ok(absent); 2], fit(), &BUFFER).parts,
                [Part::Invalid, Part::Invalid]
            );
        }
    }

    #[test]
    fn samples_that_cannot_be_checked_are_not_believed() {
        let reason = |fit, buffer| {
            judge([Ok(fresh([21_000, 21_010]))], fit, &buffer).notes.remove("metal.fallback")
        };
        let backwards = DeviceTimes { end: Some(1_999_999), ..BUFFER };
        assert_eq!(reason(None, BUFFER), Some(Value::from("no_clock")));
        assert_eq!(reason(fit(), DeviceTimes::default()), Some("outside_buffer".into()));
        assert_eq!(reason(fit(), backwards), Some("outside_buffer".into()));
    }

    #[test]
    fn a_buffer_without_passes_keeps_its_time() {
        let completion = judge([], fit(), &BUFFER);
        assert!(!completion.is_split() && completion.notes.is_empty());
    }
}
