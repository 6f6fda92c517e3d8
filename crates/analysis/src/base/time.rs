//! A type for each clock's times, so that the compiler refuses to mix clocks. A duration is a `u64`.

/// A time on one device's clock, as its driver gave it.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct DeviceNs(pub u64);

/// A time on one recording's monotonic host clock.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct HostNs(pub u64);

impl DeviceNs {
    /// The time since `other`, which is negative if `other` is later. The clock may wrap in between.
    #[inline]
    pub(crate) fn since(self, other: Self) -> i64 {
        self.0.wrapping_sub(other.0) as i64
    }
}

impl HostNs {
    /// The time since `other`, which is negative if `other` is later.
    #[inline]
    pub(crate) fn since(self, other: Self) -> i64 {
        self.0.wrapping_sub(other.0) as i64
    }

    /// The duration since `earlier`, or zero if `earlier` is later.
    #[inline]
    pub(crate) fn saturating_sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    #[inline]
    pub(crate) fn shifted(self, by_ns: i64) -> Self {
        Self(self.0.wrapping_add_signed(by_ns))
    }
}

/// A time on the wall clock, which all traces share.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct WallNs(pub(crate) u64);

impl WallNs {
    /// Later than every event. As a watermark, it says that the stream has ended.
    pub(crate) const MAX: Self = Self(u64::MAX);

    /// The duration since `earlier`, or zero if `earlier` is later.
    #[inline]
    pub(crate) fn saturating_sub(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// The duration since `earlier`, which is right even if the clock wrapped in between.
    #[inline]
    pub(crate) fn wrapping_sub(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0)
    }

    #[inline]
    pub(crate) fn plus(self, duration_ns: u64) -> Self {
        Self(self.0.saturating_add(duration_ns))
    }

    #[inline]
    pub(crate) fn minus(self, duration_ns: u64) -> Self {
        Self(self.0.saturating_sub(duration_ns))
    }
}

impl std::ops::Sub for WallNs {
    type Output = u64;

    #[inline]
    fn sub(self, earlier: Self) -> u64 {
        self.0 - earlier.0
    }
}

/// The offset from one recording's host clock to the wall clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ToWallClock(pub(crate) u64);

impl ToWallClock {
    #[inline]
    pub(crate) fn convert(self, time: HostNs) -> WallNs {
        WallNs(time.0.wrapping_add(self.0))
    }
}
