//! The runtime's limits, timeouts and other settings.

use crate::error::require;
use crate::{Clock, Result};
use kernelscope_profiler::Telemetry;
use std::sync::Arc;
use std::time::Duration;

macro_rules! options {
    ($($(#[$doc:meta])* $name:ident: $type:ty = $default:expr;)*) => {
        /// A runtime's settings. Begin with the defaults, and change fields.
        ///
        /// ```
        /// use kernelscope::runtime::{Backend, Options, Runtime};
        ///
        /// let mut options = Options::default();
        /// options.retries = 5;
        /// let runtime = Runtime::open(Backend::cpu(), options)?;
        /// # Ok::<(), kernelscope::runtime::Error>(())
        /// ```
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct Options {
            $($(#[$doc])* #[doc = concat!("\n\nThe default is `", stringify!($default), "`.")] pub $name: $type,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }
    };
}

options! {
    /// The name of the runtime's profiling sessions.
    name: String = "runtime".into();
    /// A clock in place of the system's.
    clock: Option<Arc<dyn Clock>> = None;
    /// Publishes the runtime's commands, state and health as live metrics, under `name`.
    telemetry: Option<Telemetry> = None;
    /// How many commands a session records individually, at 32 to 128 bytes each. Later ones are
    /// only counted, until [`take_profile`](crate::Runtime::take_profile) begins another session. A
    /// session that [streams](kernelscope_profiler::Session::stream_to) to a file has no limit.
    session_events: usize = 250_000;
    /// How long pausing, closing, memory recovery and a fallback's reads wait for the device.
    drain_timeout: Duration = Duration::from_secs(10);
    /// How often [`maintain`](crate::Runtime::maintain) runs by itself.
    maintenance_interval: Duration = Duration::from_secs(60);

    /// How many streams can have a device queue at once.
    max_streams: usize = 32;
    /// How long creating a stream waits when that limit is reached.
    stream_timeout: Duration = Duration::from_secs(30);
    /// The number of streams in a group. Overrides the device's optimal count.
    group_size: Option<usize> = None;
    /// How long a stream is idle before its queue is reclaimed.
    stream_idle: Duration = Duration::from_secs(300);
    /// How many operations of one stream can be on the device at once. The rest wait on the host.
    /// NVIDIA's driver makes an enqueue wait once about 340 commands are in a queue.
    queue_depth: usize = 256;
    /// The longest that an operation is held back for more urgent work.
    priority_patience: Duration = Duration::from_secs(1);

    /// How many events can be alive at once.
    max_events: usize = 1000;
    /// The number of live events above which a warning is logged.
    event_warning: usize = 800;
    /// The number of spare events that each pool starts with, and is trimmed to.
    event_pool_min: usize = 10;
    /// The most spare events that each pool keeps.
    event_pool_max: usize = 50;

    /// The most device memory that buffers and textures may take, pooled ones included.
    memory_limit_bytes: Option<u64> = None;
    /// The most memory of dropped buffers that is kept for reuse.
    memory_pool_bytes: u64 = 256 << 20;

    /// The maximum number of retries after transient errors.
    retries: u32 = 3;
    /// The first retry's delay. It doubles each time, and jitter adds up to as much again.
    retry_delay: Duration = Duration::from_millis(100);
    /// The longest delay before a retry.
    max_retry_delay: Duration = Duration::from_secs(5);
    /// The maximum number of retries after freeing memory.
    memory_retries: u32 = 2;
    /// How many operations in a row must fail on the device, after recovery, to open the circuit
    /// breaker.
    breaker_failures: u32 = 3;
    /// How long the circuit breaker then stays open.
    breaker_open: Duration = Duration::from_secs(30);

    /// The number of runs that a benchmark measures.
    benchmark_runs: u32 = 50;
    /// The number of unmeasured runs before a benchmark's measured runs.
    benchmark_warm_ups: u32 = 5;

    /// How long a health check waits for its probe.
    probe_timeout: Duration = Duration::from_secs(10);
    /// The age at which an unfinished operation is a health issue.
    stuck_after: Duration = Duration::from_secs(300);
    /// How long a resource can be unused before that is a health issue.
    unused_after: Duration = Duration::from_secs(3600);
    /// The success rate over the last 1,000 operations below which a health check reports an issue.
    healthy_percent: f64 = 95.0;
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        let counts = [
            ("max_streams", self.max_streams),
            ("group_size", self.group_size.unwrap_or(1)),
            ("queue_depth", self.queue_depth),
            ("breaker_failures", self.breaker_failures as usize),
            ("benchmark_runs", self.benchmark_runs as usize),
        ];
        for (name, count) in counts {
            require!(count != 0, "Options::{name} is 0; make it at least 1");
        }
        require!(
            self.group_size.is_none_or(|size| size <= self.max_streams),
            "Options::group_size is above max_streams; lower it"
        );
        require!(
            self.event_pool_min <= self.event_pool_max.min(1 << 16),
            "Options::event_pool_min is above event_pool_max or 65,536; lower it"
        );
        require!(
            (0.0..=100.0).contains(&self.healthy_percent),
            "Options::healthy_percent is not from 0 to 100"
        );
        crate::error::require_name(&self.name)
    }

    /// The delay before each retry.
    pub(crate) fn retry_delays(&self) -> impl Iterator<Item = Duration> + use<> {
        use backon::{BackoffBuilder, ExponentialBuilder};
        let most = self.max_retry_delay;
        // The jitter's arithmetic would overflow on delays of centuries.
        let sane = |delay: Duration| delay.min(most).min(Duration::from_secs(u32::MAX.into()));
        let delays = ExponentialBuilder::new()
            .with_min_delay(sane(self.retry_delay))
            .with_max_delay(sane(most))
            .with_max_times(self.retries as usize);
        delays.with_jitter().build().map(move |delay| delay.min(most))
    }
}
