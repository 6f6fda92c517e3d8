//! Gathers the figures of the sessions and runtimes that are published together.
#![cfg_attr(not(any(feature = "otlp", feature = "prometheus")), allow(dead_code))]

use crate::session::State;
use crate::striped::lock;
use kernelscope_analysis::live::Meter;
use kernelscope_export::telemetry::{Figures, RuntimeFigures, Source};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use std::{fmt, io};

/// How long a session holds events that it does not keep.
const GATHER_EVERY: Duration = Duration::from_millis(100);

/// Gives a runtime's figures.
type Gauges = dyn Fn() -> Option<RuntimeFigures> + Send + Sync;

#[derive(Default)]
pub(crate) struct Hub {
    pub(crate) meter: Mutex<Meter>,
    sessions: Mutex<Vec<Weak<State>>>,
    runtimes: Mutex<Vec<(String, Arc<Gauges>)>>,
}

impl fmt::Debug for Hub {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hub").finish_non_exhaustive()
    }
}

impl Hub {
    /// Its thread ends after the last session and handle have gone.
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

    /// Adds a runtime in place of those that have closed. While another has its name, it gets a number.
    pub(crate) fn add_runtime(&self, name: &str, gauges: Arc<Gauges>) {
        let mut closed = lock(&self.runtimes).clone();
        closed.retain(|(_, gauges)| gauges().is_none_or(|it| it.health.is_empty()));
        let mut runtimes = lock(&self.runtimes);
        runtimes.retain(|it| !closed.iter().any(|gone| Arc::ptr_eq(&it.1, &gone.1)));
        let mut names = [name.into()].into_iter().chain((2..).map(|it| format!("{name} #{it}")));
        let free = names.find(|name| runtimes.iter().all(|it| it.0 != *name));
        runtimes.extend(free.map(|name| (name, gauges)));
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
        // A runtime that is asked takes in the commands that have ended, and can wake a task. So they
        // come first, and with no lock held.
        let all = lock(&self.runtimes).clone().into_iter();
        let runtimes =
            all.filter_map(|(name, it)| Some(RuntimeFigures { name, ..it()? })).collect();
        self.gather();
        Figures { totals: lock(&self.meter).snapshot(), runtimes }
    }

    pub(super) fn source(self: &Arc<Self>) -> Source {
        let this = self.clone();
        Arc::new(move || this.figures())
    }
}
