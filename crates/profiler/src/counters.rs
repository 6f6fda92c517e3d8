//! Hardware counters: the samplers that a session holds, and a kernel's figures.

use crate::{AccessPattern, Bound, Error, Result};
use kernelscope_analysis::report::Counters;
use kernelscope_trace::{Device, Measurement};
use std::sync::{Arc, Mutex};

/// A kernel's hardware counters, over all its launches. Shares are from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KernelCounters {
    /// The bytes that the kernel read from DRAM.
    pub dram_read_bytes: Option<u64>,
    /// The bytes that the kernel wrote to DRAM.
    pub dram_write_bytes: Option<u64>,
    /// The DRAM bandwidth of reads and writes together, in 10⁹ bytes a second.
    pub dram_gb_per_s: Option<f64>,
    /// The DRAM bandwidth as a share of the device's peak.
    pub dram_share_of_peak: Option<f64>,
    /// The share of the kernel's L2 cache requests that needed no read from DRAM.
    pub cache_hit_rate: Option<f64>,
    /// An estimate of the bytes that the kernel used, as a share of the bytes that it moved.
    pub coalescing_efficiency: Option<f64>,
    /// The resident warps as a share of the maximum.
    pub occupancy: Option<f64>,
    /// The instructions executed, counted once for each warp.
    pub instructions: Option<u64>,
    /// Sequential or scattered.
    pub access_pattern: Option<AccessPattern>,
    /// What limits the kernel's speed.
    pub bound_by: Option<Bound>,
    /// The share of the kernel's time that samples cover, for the figure with the lowest coverage.
    /// `None` if there are no figures.
    pub coverage: Option<f64>,
    /// Whether the figures are estimates. The profile's `Display` says why.
    pub estimated: bool,
}

impl KernelCounters {
    pub(crate) fn of(it: &Counters) -> Self {
        Self {
            dram_read_bytes: it.dram_read_bytes,
            dram_write_bytes: it.dram_write_bytes,
            dram_gb_per_s: it.dram_gb_per_s,
            dram_share_of_peak: it.dram_share_of_peak,
            cache_hit_rate: it.cache_hit_rate,
            coalescing_efficiency: it.coalescing_efficiency,
            occupancy: it.occupancy,
            instructions: it.instructions,
            access_pattern: it.access_pattern.and_then(AccessPattern::named),
            bound_by: it.bound_by.and_then(Bound::named),
            coverage: it.coverage.values().copied().reduce(f64::min),
            estimated: it.estimated,
        }
    }
}

/// The samplers of one session, and what they have measured.
#[derive(Debug, Default)]
pub(crate) struct Sampling {
    /// Each sampler, with its device's identity.
    #[cfg(feature = "counters")]
    samplers: Vec<(String, kernelscope_counters::Sampler)>,
    measured: Arc<Mutex<Vec<Measurement>>>,
}

impl Sampling {
    /// Starts sampling a device, unless it is already sampled. `clock` reads the session's host
    /// time.
    #[cfg(feature = "counters")]
    pub(crate) fn start(
        &mut self,
        device: &Device,
        clock: impl Fn() -> u64 + Send + Sync + 'static,
    ) -> Result<()> {
        use kernelscope_counters::{Clock, DEFAULT_INTERVAL, Gpu, Sampler};
        let identity = device.identity.clone().unwrap_or_default();
        if self.samplers.iter().any(|it| it.0 == identity) {
            return Ok(());
        }
        let (clock, measured): (Clock, _) = (Arc::new(clock), self.measured.clone());
        let sink = move |measurement| crate::striped::lock(&measured).push(measurement);
        let started = Gpu::find(&identity).and_then(|gpu| {
            let (sampler, counters) = Sampler::start(&gpu, DEFAULT_INTERVAL, &clock, sink);
            counters.map(|()| self.samplers.push((identity, sampler)))
        });
        started.map_err(|why| Error::NoCounters {
            device: device.name.clone(),
            reason: why.to_string(),
        })
    }

    #[cfg(not(feature = "counters"))]
    pub(crate) fn start(&mut self, device: &Device, _: impl Fn() -> u64) -> Result<()> {
        let reason = "kernelscope was built without its `counters` feature. In Cargo.toml, add \
            `features = [\"counters\"]` to the kernelscope dependency. Counters also need an NVIDIA GPU \
            and NVIDIA's CUPTI library";
        Err(Error::NoCounters { device: device.name.clone(), reason: reason.into() })
    }

    /// What has been measured since the last call.
    pub(crate) fn take(&self) -> Vec<Measurement> {
        std::mem::take(&mut crate::striped::lock(&self.measured))
    }

    /// Stops sampling, and returns the remaining measurements.
    pub(crate) fn finish(&mut self) -> Vec<Measurement> {
        let measured = std::mem::take(self).measured;
        std::mem::take(&mut crate::striped::lock(&measured))
    }
}
