//! `CLOCK_MONOTONIC` for one thread, at a third of the cost where the processor's counter allows.
//!
//! Two readings of the clock are the largest cost of recording a launch. Where Linux itself keeps
//! time by the time-stamp counter, a thread extrapolates from its last real reading for up to 400
//! µs.

use kernelscope_record::clock;
use std::cell::Cell;
use std::sync::OnceLock;

/// How far two threads' readings can disagree: NTP slews by at most 200 ns in one span, and a real
/// reading is placed among the ticks to within half of `MAX_READING_TICKS`.
pub(crate) const SKEW_NS: u64 = 500;
const SPAN_NS: u64 = 400_000;
/// A real reading that took longer was interrupted, so it cannot be matched to a tick count.
const MAX_READING_TICKS: u64 = 400;
/// The rate of the counter is first measured over this long.
const BASELINE_NS: u64 = 1_000_000;
/// A longer baseline would blur changes in the rate.
const MAX_BASELINE_NS: u64 = 1_000_000_000;

static COUNTER_IS_SOUND: OnceLock<bool> = OnceLock::new();

/// Asks whether the kernel trusts the counter to be steady, and the same on all processors.
pub(super) fn inspect_counter() {
    let source = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    COUNTER_IS_SOUND.get_or_init(|| std::fs::read(source).is_ok_and(|name| name == b"tsc\n"));
}

#[inline(always)]
fn ticks() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has this instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

#[derive(Clone, Copy)]
struct Reading {
    ticks: u64,
    ns: u64,
}

pub(super) struct Clock {
    latest: Cell<Reading>,
    /// For how many ticks after `latest` the time may be extrapolated. Zero until the rate is
    /// known.
    span_ticks: Cell<u64>,
    /// Nanoseconds per tick, times 2³².
    rate: Cell<u64>,
    baseline: Cell<Option<Reading>>,
    last_ns: Cell<u64>,
}

impl Clock {
    pub(super) const fn new() -> Self {
        let (span_ticks, rate, last_ns) = (Cell::new(0), Cell::new(0), Cell::new(0));
        Self {
            latest: Cell::new(Reading { ticks: 0, ns: 0 }),
            span_ticks,
            rate,
            baseline: Cell::new(None),
            last_ns,
        }
    }

    /// The time. It never goes back.
    #[inline(always)]
    pub(super) fn now_ns(&self) -> u64 {
        let (span, latest) = (self.span_ticks.get(), self.latest.get());
        let since = if span == 0 { 0 } else { ticks().wrapping_sub(latest.ticks) };
        let now =
            if since < span { latest.ns + ((since * self.rate.get()) >> 32) } else { self.read() };
        self.last_ns.set(now.max(self.last_ns.get()));
        self.last_ns.get()
    }

    /// The latest time that this thread has read.
    #[inline(always)]
    pub(super) fn last_ns(&self) -> u64 {
        self.last_ns.get()
    }

    #[inline(never)]
    fn read(&self) -> u64 {
        if !cfg!(target_arch = "x86_64") || COUNTER_IS_SOUND.get() != Some(&true) {
            return clock::now_ns();
        }
        let (before, ns, after) = (ticks(), clock::now_ns(), ticks());
        if after.wrapping_sub(before) <= MAX_READING_TICKS {
            let reading = Reading { ticks: before.midpoint(after), ns };
            self.latest.set(reading);
            self.measure_rate(reading);
        }
        ns
    }

    fn measure_rate(&self, now: Reading) {
        let Some(from) = self.baseline.get() else { return self.baseline.set(Some(now)) };
        let (ns, ticks) = (now.ns.saturating_sub(from.ns), now.ticks.saturating_sub(from.ticks));
        let (known, is_long) = (self.rate.get(), ns >= MAX_BASELINE_NS);
        if ns < if known == 0 { BASELINE_NS } else { 16 * BASELINE_NS } {
            return;
        }
        let rate = (ns as f64 / ticks as f64 * (1u64 << 32) as f64) as u64;
        // The counter can jump across a suspend. A rate that is implausible for any processor, or
        // that has changed by more than NTP could cause, is dropped and measured afresh.
        let sound = (1 << 28..1 << 34).contains(&rate)
            && (known == 0 || rate.abs_diff(known) < known / 500);
        self.rate.set(if sound { rate } else { 0 });
        self.span_ticks.set(if sound { (SPAN_NS << 32) / rate } else { 0 });
        if is_long || !sound {
            self.baseline.set(Some(now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reading_lies_between_two_of_the_real_clock() {
        inspect_counter();
        let (fast, start) = (Clock::new(), clock::now_ns());
        while clock::now_ns() - start < 50_000_000 {
            let (before, ours, after) = (clock::now_ns(), fast.now_ns(), clock::now_ns());
            assert!(
                (before - SKEW_NS..=after + SKEW_NS).contains(&ours),
                "{before} {ours} {after}"
            );
        }
    }
}
