//! Gathers the figures of the sessions and runtimes that are published together.
#![cfg_attr(not(any(feature = "otlp", feature = "prometheus")), allow(dead_code))]

use super::runtimes::Runtimes;
use crate::session::State;
use crate::striped::lock;
use kernelscope_analysis::live::Meter;
use kernelscope_export::telemetry::{Figures, Source};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{fmt, io};

/// How often the sessions' new events are gathered. A session that keeps no events holds them this
/// long.
const GATHER_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Hub {
    pub(crate) meter: Mutex<Meter>,
    sessions: Mutex<Vec<Weak<State>>>,
    pub(crate) runtimes: Runtimes,
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").finish_non_exhaustive()
    }
}

impl Hub {
    /// Starts the gathering thread, which ends after the last session and handle have been dropped.
    pub(super) fn start() -> io::Result<Arc<Self>> {
        let this = Arc::<Self>::default();
        let hub = Arc::downgrade(&this);
        std::thread::Builder::new().name("kernelscope-live".into()).spawn(move || {
            while hub.upgrade().map(|hub| hub.gather()).is_some() {
                std::thread::sleep(GATHER_EVERY);
            }
        })?;
        Ok(this)
    }

    pub(crate) fn add_session(&self, state: &Arc<State>) {
        lock(&self.sessions).push(Arc::downgrade(state));
    }

    fn gather(&self) {
        let open: Vec<_> = {
            let mut sessions = lock(&self.sessions);
            sessions.retain(|it| it.upgrade().is_some_and(|state| state.require_open().is_ok()));
            sessions.iter().filter_map(Weak::upgrade).collect()
        };
        open.iter().for_each(|state| state.publish());
    }

    pub(super) fn figures(&self) -> Figures {
        // Runtimes come first, because querying a runtime makes it record the commands that have
        // ended.
        let runtimes = self.runtimes.figures();
        self.gather();
        Figures { totals: lock(&self.meter).snapshot(), runtimes }
    }

    pub(super) fn source(self: &Arc<Self>) -> Source {
        let this = self.clone();
        Arc::new(move || this.figures())
    }
}
