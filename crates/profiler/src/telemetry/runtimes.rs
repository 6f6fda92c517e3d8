//! The runtimes that are published together. The counters under each name never decrease.

use crate::striped::lock;
use kernelscope_export::telemetry::RuntimeFigures;
use std::sync::{Arc, Mutex};

/// Past this many names, the names of closed runtimes are forgotten.
const MOST_NAMES: usize = 64;

/// Gives a runtime's figures. Calling it can wake a task, so call it with no lock held.
pub(crate) type Gauges = Arc<dyn Fn() -> Option<RuntimeFigures> + Send + Sync>;

#[derive(Clone)]
struct Entry {
    /// The name, with the counts of earlier runtimes of that name.
    earlier: RuntimeFigures,
    gauges: Gauges,
}

impl Entry {
    fn figures(&self) -> RuntimeFigures {
        let (earlier, now) = (&self.earlier, (self.gauges)().unwrap_or_default());
        RuntimeFigures {
            name: earlier.name.clone(),
            successes: earlier.successes + now.successes,
            failures: earlier.failures + now.failures,
            retries: earlier.retries + now.retries,
            device_recoveries: earlier.device_recoveries + now.device_recoveries,
            fallbacks: earlier.fallbacks + now.fallbacks,
            ..now
        }
    }
}

#[derive(Default)]
pub(crate) struct Runtimes(Mutex<Vec<Entry>>);

impl Runtimes {
    /// Adds a runtime. If a closed runtime had the same name, the counts continue from it. If an
    /// open runtime has the name, the new one gets a numeric suffix.
    pub(crate) fn add(&self, name: &str, gauges: Gauges) {
        let all = lock(&self.0).clone().into_iter();
        let closed = all.map(|it| (it.figures(), it.gauges)).filter(|it| it.0.health.is_empty());
        let closed: Vec<_> = closed.collect();
        let last_of = |entry: &Entry| closed.iter().find(|it| Arc::ptr_eq(&it.1, &entry.gauges));
        let mut entries = lock(&self.0);
        for name in [name.into()].into_iter().chain((2..).map(|it| format!("{name} #{it}"))) {
            let Some(entry) = entries.iter_mut().find(|it| it.earlier.name == name) else {
                if entries.len() >= MOST_NAMES {
                    entries.retain(|entry| last_of(entry).is_none());
                }
                let earlier = RuntimeFigures { name, ..RuntimeFigures::default() };
                return entries.push(Entry { earlier, gauges });
            };
            if let Some((last, _)) = last_of(entry) {
                return *entry = Entry { earlier: last.clone(), gauges };
            }
        }
    }

    pub(super) fn figures(&self) -> Vec<RuntimeFigures> {
        let all = lock(&self.0).clone();
        all.iter().map(Entry::figures).collect()
    }
}
