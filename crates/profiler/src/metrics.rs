//! Running summaries of named operations, in constant memory.

use crate::striped::Striped;
use kernelscope_analysis::{Moments, units};
use kernelscope_export::text::printable;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    times: Moments,
    failures: u64,
}

impl Tally {
    fn merge(&mut self, other: &Self) {
        self.times.merge(&other.times);
        self.failures = self.failures.saturating_add(other.failures);
    }
}

/// A running summary of one operation, which any thread can add to. It takes about 2 kB, and never
/// grows.
///
/// ```
/// use kernelscope::OperationMetrics;
/// use std::time::Duration;
///
/// let blur = OperationMetrics::new("blur");
/// blur.record(Duration::from_millis(2), true);
/// blur.record(Duration::from_millis(6), false);
///
/// let so_far = blur.snapshot();
/// assert_eq!(so_far.success_percent, Some(50.0));
/// assert_eq!((so_far.mean, so_far.variance_ms2), (Some(Duration::from_millis(4)), Some(4.0)));
/// ```
pub struct OperationMetrics {
    name: String,
    tallies: Striped<Tally>,
}

impl OperationMetrics {
    /// An empty summary.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), tallies: Striped::default() }
    }

    /// Adds an execution. A failed execution counts in the times too. Times are capped at 584
    /// years.
    #[inline]
    pub fn record(&self, elapsed: Duration, success: bool) {
        let ns = elapsed.as_nanos().try_into().unwrap_or(u64::MAX);
        let mut tally = self.tallies.mine();
        tally.times.add(ns, 1);
        tally.failures = tally.failures.saturating_add((!success).into());
    }

    /// Adds all the executions of `other`.
    pub fn merge(&self, other: &Self) {
        let theirs = other.total();
        self.tallies.mine().merge(&theirs);
    }

    /// Forgets every execution.
    pub fn reset(&self) {
        self.tallies.each().for_each(|mut tally| *tally = Tally::default());
    }

    fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.tallies.each().for_each(|tally| total.merge(&tally));
        total
    }

    /// The figures so far.
    pub fn snapshot(&self) -> MetricsSnapshot {
        let Tally { times, failures } = self.total();
        let duration = |ns: u128| match (ns / 1_000_000_000).try_into() {
            Ok(seconds) => Duration::new(seconds, (ns % 1_000_000_000) as u32),
            Err(_) => Duration::MAX,
        };
        let (executions, range) = (times.weight(), times.range_ns());
        let successes = executions.saturating_sub(failures);
        let rounded = times.total_ns().saturating_add((executions / 2).into());
        MetricsSnapshot {
            name: self.name.clone(),
            executions,
            successes,
            success_percent: range.map(|_| 100.0 * (successes as f64 / executions as f64)),
            total: duration(times.total_ns()),
            mean: rounded.checked_div(executions.into()).map(duration),
            min: range.map(|(min, _)| Duration::from_nanos(min)),
            max: range.map(|(_, max)| Duration::from_nanos(max)),
            variance_ms2: times.population_variance().map(|ns2| ns2 / 1e12),
        }
    }
}

impl fmt::Debug for OperationMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OperationMetrics").field(&self.snapshot()).finish()
    }
}

/// The figures of an [`OperationMetrics`] at one moment. The optional figures are `None` if there
/// has been no execution.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MetricsSnapshot {
    /// The operation's name.
    pub name: String,
    /// The number of executions.
    pub executions: u64,
    /// The number of successful executions.
    pub successes: u64,
    /// The success rate, from 0 to 100.
    pub success_percent: Option<f64>,
    /// The time of all executions.
    pub total: Duration,
    /// The mean, to the nearest nanosecond.
    pub mean: Option<Duration>,
    /// The shortest.
    pub min: Option<Duration>,
    /// The longest.
    pub max: Option<Duration>,
    /// The population variance, in ms².
    pub variance_ms2: Option<f64>,
}

/// Prints one line.
impl fmt::Display for MetricsSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.name), units::counted(self.executions, "execution"))?;
        if self.executions != 0 {
            write!(f, ", {} succeeded", units::count(self.successes))?;
        }
        [("mean", self.mean), ("min", self.min), ("max", self.max)]
            .into_iter()
            .filter_map(|(label, time)| Some((label, time?.as_nanos() as f64)))
            .try_for_each(|(label, ns)| write!(f, ", {label} {}", units::duration(ns)))
    }
}

/// [`OperationMetrics`] by name.
///
/// ```
/// use kernelscope::MetricsRegistry;
/// use std::time::Duration;
///
/// let (all, worker) = (MetricsRegistry::new(), MetricsRegistry::new());
/// all.record("blur", Duration::from_millis(2), true);
/// worker.get("blur").record(Duration::from_millis(4), true);
/// all.merge(&worker);
/// assert_eq!(
///     all.report()[0].to_string(),
///     "blur: 2 executions, 2 succeeded, mean 3.00 ms, min 2.00 ms, max 4.00 ms"
/// );
/// all.reset();
/// assert_eq!(all.report()[0].executions, 0);
/// ```
#[derive(Debug, Default)]
pub struct MetricsRegistry {
    metrics: RwLock<BTreeMap<String, Arc<OperationMetrics>>>,
}

impl MetricsRegistry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// The metrics for `name`, which are created on first use. Keep the handle to avoid repeated
    /// look-ups.
    pub fn get(&self, name: &str) -> Arc<OperationMetrics> {
        let known = self.metrics.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned();
        known.unwrap_or_else(|| {
            let mut metrics = self.metrics.write().unwrap_or_else(PoisonError::into_inner);
            let fresh = || Arc::new(OperationMetrics::new(name));
            metrics.entry(name.into()).or_insert_with(fresh).clone()
        })
    }

    /// Adds an execution of the operation called `name`.
    pub fn record(&self, name: &str, elapsed: Duration, success: bool) {
        self.get(name).record(elapsed, success);
    }

    fn all(&self) -> Vec<Arc<OperationMetrics>> {
        self.metrics.read().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// Adds all the executions in `other`, name by name.
    pub fn merge(&self, other: &Self) {
        other.all().iter().for_each(|theirs| self.get(&theirs.name).merge(theirs));
    }

    /// The figures of every operation, by name.
    pub fn report(&self) -> Vec<MetricsSnapshot> {
        self.all().iter().map(|metrics| metrics.snapshot()).collect()
    }

    /// Forgets every execution. The names stay, so handles from [`get`](Self::get) still count
    /// towards this registry.
    pub fn reset(&self) {
        self.all().iter().for_each(|metrics| metrics.reset());
    }
}
