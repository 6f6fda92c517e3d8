//! The public enums. They mirror internal enums, so that the internal ones can change while these
//! stay stable.

use kernelscope_analysis::timeline::Pattern;
use std::fmt;

macro_rules! named {
    ($(#[$doc:meta])* $name:ident $(= $inner:ty)? {
        $($(#[$variant_doc:meta])* $variant:ident: $text:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// The name used in reports and exports.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }

        named!(@stored $name [$($inner)?] $($variant)*);
    };
    (@stored $name:ident [] $($variant:ident)*) => {};
    (@stored $name:ident [$inner:ty] $($variant:ident)*) => {
        impl $name {
            #[inline]
            pub(crate) const fn stored(self) -> $inner {
                match self {
                    $(Self::$variant => <$inner>::$variant,)*
                }
            }
        }
    };
}

named! {
    /// The kind of an event.
    ///
    /// ```
    /// use kernelscope::Kind;
    ///
    /// assert_eq!(Kind::HostToDevice.name(), "host_to_device");
    /// assert!(Kind::HostToDevice.is_transfer() && !Kind::Kernel.is_transfer());
    /// ```
    Kind = kernelscope_trace::Kind {
        /// A kernel's execution.
        Kernel: "kernel",
        /// A transfer from the host to a device.
        HostToDevice: "host_to_device",
        /// A transfer from a device to the host.
        DeviceToHost: "device_to_host",
        /// A copy within device memory.
        DeviceToDevice: "device_to_device",
        /// A copy within host memory, made by a queue.
        HostToHost: "host_to_host",
        /// Filling memory with a pattern.
        Fill: "fill",
        /// Mapping device memory for the host.
        Map: "map",
        /// Ending a map.
        Unmap: "unmap",
        /// Moving memory objects to a device or to the host.
        Migrate: "migrate",
        /// An operation on a queue itself, such as a marker or a barrier.
        Queue: "queue",
        /// Compiling or linking device code.
        Compile: "compile",
        /// Allocating device memory.
        Allocate: "allocate",
        /// Releasing device memory.
        Free: "free",
        /// A host thread waiting for the device.
        Wait: "wait",
        /// Creating or completing an event that the program controls.
        UserEvent: "user_event",
        /// Anything else.
        Other: "other",
        /// A span of time that the program has named.
        Range: "range",
        /// Serving a group of a GPU's page faults on managed memory. This time is part of the
        /// kernels' durations.
        PageFault: "page_fault",
    }
}

impl Kind {
    /// Whether this kind copies bytes from one place to another. A transfer's kind is also its
    /// direction.
    pub const fn is_transfer(self) -> bool {
        self.stored().is_transfer()
    }

    pub(crate) fn of(stored: kernelscope_trace::Kind) -> Self {
        Self::named(stored.name()).unwrap_or(Self::Other)
    }
}

named! {
    /// How an event ended. Only a timed event has times.
    ///
    /// ```
    /// use kernelscope::{Kind, Outcome, ProfiledEvent};
    ///
    /// assert_eq!(ProfiledEvent::new(Kind::Kernel, "scale", 0, 1500).outcome, Outcome::Timed);
    /// ```
    Outcome {
        /// The event has a trusted duration.
        Timed: "timed",
        /// The event was counted, but not timed.
        Untimed: "untimed",
        /// The event ended in an error.
        Failed: "failed",
        /// The event had not ended when the session ended.
        Unfinished: "unfinished",
        /// The event's timestamps are missing or impossible.
        Invalid: "invalid",
        /// The driver refused the call, so the statistics leave it out.
        Refused: "refused",
    }
}

named! {
    /// A type of memory.
    ///
    /// ```
    /// assert_eq!(kernelscope::Segment::Pinned.to_string(), "pinned");
    /// ```
    Segment = kernelscope_trace::Segment {
        /// The device's own memory.
        Global: "global",
        /// Device memory that kernels only read.
        Constant: "constant",
        /// Host memory that the driver allocated.
        Pinned: "pinned",
        /// Host memory that the program supplied.
        Host: "host",
        /// Memory with one address on the host and the device.
        Shared: "shared",
        /// An image or texture.
        Image: "image",
        /// Memory local to a work-group.
        Local: "local",
        /// Device memory that a pool holds. It counts towards peak memory, and is never a leak.
        Pool: "pool",
        /// Memory allocated from a pool. It can leak, and is not counted a second time towards peak
        /// memory.
        FromPool: "from_pool",
    }
}

named! {
    /// The order in which memory was accessed.
    ///
    /// ```
    /// assert_eq!(kernelscope::AccessPattern::Strided.to_string(), "strided");
    /// ```
    AccessPattern = Pattern {
        /// Each access follows the previous one.
        Sequential: "sequential",
        /// The accesses are a fixed distance apart.
        Strided: "strided",
        /// The distances between accesses vary.
        Random: "random",
        /// Strided or random, which hardware counters cannot tell apart.
        Scattered: "scattered",
    }
}

named! {
    /// What limits a kernel's speed.
    ///
    /// ```
    /// assert_eq!(kernelscope::Bound::Memory.to_string(), "memory");
    /// ```
    Bound {
        /// DRAM or a cache is near its peak throughput.
        Memory: "memory",
        /// The arithmetic units are near their peak throughput.
        Compute: "compute",
        /// Neither memory nor arithmetic is near its peak, so the kernel's threads mostly wait.
        Latency: "latency",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_stored_kind_has_a_public_one() {
        for &kind in kernelscope_trace::Kind::ALL {
            assert_eq!(Kind::of(kind).stored(), kind);
        }
    }
}
