//! What a trace states about its devices and calls, so that a reader needs no knowledge of their API.

use crate::attributes::{is_set, key, put, put_some, text, unsigned};

/// The clock on which an API reports the times of a device's commands.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum TimeBase {
    /// The device's own clock, which the recorder or the reader must align with the host's.
    #[default]
    Device,
    /// The host's clock, which also times the calls and the samples of hardware counters.
    Host,
}

/// What a device's API and driver can measure, and at what cost. The default claims nothing special.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Abilities {
    /// The clock of the commands' times.
    pub clock: TimeBase,
    /// The most that the recorder's timing event adds to a command. `None` if the recorder adds no event.
    pub event_cost_ns: Option<u64>,
    /// Whether every command is timed, so that an overhead budget can skip none.
    pub always_timed: bool,
    /// Whether calls and commands were recorded only after they had ended, so that the trace cannot show a hang.
    pub ends_only: bool,
    /// Whether a barrier or a migration that has nothing to do gets zeros, or an earlier command's times.
    pub stale_times: bool,
}

impl Abilities {
    /// Appends these abilities to a device's attributes.
    pub fn put(self, out: &mut Vec<u8>) {
        put(out, key::CLOCK, if self.clock == TimeBase::Host { "host" } else { "device" });
        put_some(out, key::EVENT_COST_NS, self.event_cost_ns);
        put_some(out, key::ALWAYS_TIMED, self.always_timed.then_some(true));
        put_some(out, key::ENDS_ONLY, self.ends_only.then_some(true));
        put_some(out, key::STALE_TIMES, self.stale_times.then_some(true));
    }

    /// The abilities that a device's attributes state. A device that states no clock states no
    /// abilities.
    pub fn stated_in(bytes: &[u8]) -> Option<Self> {
        let is_host = text(bytes, key::CLOCK)? == "host";
        Some(Self {
            clock: if is_host { TimeBase::Host } else { TimeBase::Device },
            event_cost_ns: unsigned(bytes, key::EVENT_COST_NS),
            always_timed: is_set(bytes, key::ALWAYS_TIMED),
            ends_only: is_set(bytes, key::ENDS_ONLY),
            stale_times: is_set(bytes, key::STALE_TIMES),
        })
    }

    /// The abilities of one device that is used through two APIs: every cost and caveat of either.
    pub fn merged(self, other: Self) -> Self {
        Self {
            clock: self.clock.min(other.clock),
            event_cost_ns: self.event_cost_ns.max(other.event_cost_ns),
            always_timed: self.always_timed || other.always_timed,
            ends_only: self.ends_only || other.ends_only,
            stale_times: self.stale_times || other.stale_times,
        }
    }
}

/// What a call does, where the kind of its events does not say enough.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum CallRole {
    /// Holds back every later command of its queue, also on an out-of-order queue. A marker does not.
    Barrier,
    /// Links device code that has been compiled.
    Link,
    /// Copies in any direction, so the call's name does not tell the direction.
    Copy,
}

impl CallRole {
    /// The role's name in a trace.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Link => "link",
            Self::Copy => "copy",
        }
    }

    /// The role with this name, unless a later release added the role.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Barrier, Self::Link, Self::Copy].into_iter().find(|role| role.name() == name)
    }
}
