//! An event's state, and the device times that it has so far.

use crate::UntimedCause;

/// How far an event has progressed.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
#[repr(u8)]
pub enum State {
    /// The call has not returned.
    InCall = 0,
    /// The driver accepted the command.
    Queued = 1,
    /// The command was last seen submitted to the device.
    Submitted = 2,
    /// The command was last seen running.
    Running = 3,
    /// Ended without error.
    Done = 4,
    /// Accepted and counted, but not tracked to its end.
    Untimed = 5,
    /// Ended in an error.
    Failed = 6,
    /// The driver refused the call.
    Refused = 7,
    /// Replaced by a later record. Never stored in a trace.
    Withdrawn = 8,
}

impl State {
    /// Whether the event can still change.
    #[inline]
    pub const fn is_open(self) -> bool {
        (self as u8) < Self::Done as u8
    }
}

/// An event's state, with the data that belongs to that state. It fits in one word, so it changes
/// atomically.
///
/// An open command has no driver code. In that field, bit 0 says that the command is
/// [unflushed](Self::is_unflushed), and the other bits say when it was
/// [checked](Self::checked_after_ns). An untimed command has its [cause](Self::untimed_cause)
/// there.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Status(pub u64);

impl Status {
    /// The largest sampling weight.
    pub const MAX_WEIGHT: u32 = 1 << 24;

    const UNFLUSHED: u64 = 1 << 32;
    const CHECK_UNIT_NS: u64 = 1_000_000;

    /// A state with no code, no device times and a weight of one.
    #[inline]
    pub const fn new(state: State) -> Self {
        Self(state as u64)
    }

    /// The status of a command that has no times, with the cause if it is known.
    #[inline]
    pub fn untimed(cause: Option<UntimedCause>) -> Self {
        Self::new(State::Untimed).with_code(cause.map_or(0, |cause| cause as i32))
    }

    /// Why the command has no times, if the recorder knew.
    pub fn untimed_cause(self) -> Option<UntimedCause> {
        UntimedCause::from_code(self.0 >> 32).filter(|_| self.state() == Some(State::Untimed))
    }

    /// Sets the driver's code.
    #[inline]
    pub const fn with_code(self, code: i32) -> Self {
        Self(self.0 & 0xffff_ffff | (code as u32 as u64) << 32)
    }

    /// Sets the sampling weight, for a command that was timed with a probability of one in
    /// `weight`.
    #[inline]
    pub fn with_weight(self, weight: u32) -> Self {
        let extra = u64::from(weight.clamp(1, Self::MAX_WEIGHT) - 1);
        Self(self.0 & !0xffff_ff00 | extra << 8)
    }

    /// Sets whether an open command is [unflushed](Self::is_unflushed).
    #[inline]
    #[cfg(target_os = "linux")]
    pub(crate) const fn with_unflushed(self, unflushed: bool) -> Self {
        Self(self.0 & !Self::UNFLUSHED | if unflushed { Self::UNFLUSHED } else { 0 })
    }

    /// Sets the open state that the driver reported `after_ns` after the command's call began.
    #[cfg(target_os = "linux")]
    pub(crate) fn with_check(self, state: State, after_ns: u64) -> Self {
        let units = (after_ns / Self::CHECK_UNIT_NS + 1).min(u64::MAX >> 33);
        Self(self.0 & (Self::UNFLUSHED | 0xffff_fff0) | state as u64 | units << 33)
    }

    /// Whether the queue was not flushed while this open command was the newest on it.
    pub const fn is_unflushed(self) -> bool {
        self.0 & Self::UNFLUSHED != 0
    }

    /// How long after its call began the driver last gave this open command's state, rounded down.
    pub fn checked_after_ns(self) -> Option<u64> {
        (self.0 >> 33).checked_sub(1).map(|units| units * Self::CHECK_UNIT_NS)
    }

    /// Records which of `times` are present.
    #[inline]
    pub fn with_times(self, times: &DeviceTimes) -> Self {
        let bit = |time: Option<u64>, place: u32| u64::from(time.is_some()) << place;
        let present = bit(times.queued, 4)
            | bit(times.submitted, 5)
            | bit(times.start, 6)
            | bit(times.end, 7);
        Self(self.0 & !0xf0 | present)
    }

    /// The state, unless a later release added it.
    #[inline]
    pub const fn state(self) -> Option<State> {
        Some(match self.0 & 15 {
            0 => State::InCall,
            1 => State::Queued,
            2 => State::Submitted,
            3 => State::Running,
            4 => State::Done,
            5 => State::Untimed,
            6 => State::Failed,
            7 => State::Refused,
            8 => State::Withdrawn,
            _ => return None,
        })
    }

    /// The driver's code. It is zero after success, for an untimed command, and while the event is
    /// open.
    #[inline]
    pub const fn code(self) -> i32 {
        let state = self.0 & 15;
        if state < State::Done as u64 || state == State::Untimed as u64 {
            0
        } else {
            (self.0 >> 32) as i32
        }
    }

    /// How many commands this command's duration represents.
    #[inline]
    pub const fn weight(self) -> u32 {
        (self.0 as u32 >> 8) + 1
    }

    /// Whether the device time at `index` (0 to 3) is present.
    #[inline]
    pub const fn has_time(self, index: usize) -> bool {
        self.0 >> (4 + index) & 1 == 1
    }
}

/// A command's timestamps on its device's clock, unchecked.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct DeviceTimes {
    /// When the host enqueued the command.
    pub queued: Option<u64>,
    /// When the driver submitted the command to the device.
    pub submitted: Option<u64>,
    /// When execution started.
    pub start: Option<u64>,
    /// When execution ended.
    pub end: Option<u64>,
}

impl DeviceTimes {
    /// The four times in their stored order.
    #[inline]
    pub fn words(&self) -> [u64; 4] {
        [self.queued, self.submitted, self.start, self.end].map(|time| time.unwrap_or(0))
    }
}
