//! The hardware counters of an OpenCL device.

use super::objects::{described, refused};
use crate::counters::Sampling;
use crate::{Error, Result, Session};
use kernelscope_driver::opencl::handles::Root;
use kernelscope_trace::{Counter, Measurement};
use opencl3::device::Device;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long [`hardware_counters`] samples for.
const SAMPLE_FOR: Duration = Duration::from_millis(100);
/// The counters that [`hardware_counters`] returns. The others are useful only in the formulas for
/// a kernel.
const GIVEN: [Counter; 4] =
    [Counter::ActiveNs, Counter::DramReadBytes, Counter::DramWriteBytes, Counter::Instructions];

pub(super) fn identified(device: &Device) -> Result<Arc<kernelscope_trace::Device>> {
    if device.id().is_null() {
        return Err(Error::NullHandle("device"));
    }
    device.name().map_err(|it| refused("clGetDeviceInfo")(it.0))?;
    Ok(described(Root::of(device.id())))
}

/// Samples a device until `session` ends, so that its kernels get [`KernelCounters`](crate::KernelCounters).
///
/// Give the session every command that the device runs while it is sampled: unknown work can be
/// attributed to an adjacent kernel. Starting takes about half a second. Sampling uses about one
/// CPU core, and up to 1 MB of memory a second.
///
/// ```
/// use kernelscope::opencl::{default_device, sample_counters};
///
/// let session = kernelscope::Session::begin("with counters")?;
/// if let Err(reason) = sample_counters(&session, &default_device()?) {
///     println!("timing only: {reason}");
/// }
/// # Ok::<(), kernelscope::Error>(())
/// ```
///
/// # Errors
/// [`Error::NoCounters`], with the cause and the remedy; the session still times commands as usual.
/// Sampling needs the `counters` feature and an NVIDIA GPU, which only one session at a time can
/// sample. [`Error::Ended`].
pub fn sample_counters(session: &Session, device: &Device) -> Result<()> {
    session.state().sample(&*identified(device)?)
}

/// Samples a whole device for a tenth of a second, and returns its counters and sensor readings by
/// name.
///
/// | name | is |
/// | --- | --- |
/// | `sampled_ns` | The time that the next four are totals over |
/// | `active_ns` | The time in which a multiprocessor had work, averaged over them |
/// | `dram_read_bytes`, `dram_write_bytes` | The traffic of the device's memory |
/// | `instructions` | Counted once for a warp |
/// | `power_mw`, `energy_mj`, `clock_mhz`, `max_clock_mhz`, `memory_clock_mhz`, `temperature_c`, `memory_used_bytes` | The latest of each reading that the GPU has. Energy is since its driver was loaded |
/// | `throttling` | What holds the clock down: 1 for power, 2 for temperature and 4 for hardware, added up |
///
/// ```
/// use kernelscope::opencl::{default_device, hardware_counters};
///
/// match hardware_counters(&default_device()?) {
///     Ok(counters) => println!("{counters:?}"),
///     Err(reason) => println!("{reason}"),
/// }
/// # Ok::<(), kernelscope::Error>(())
/// ```
///
/// # Errors
/// [`Error::NoCounters`], as for [`sample_counters`].
pub fn hardware_counters(device: &Device) -> Result<BTreeMap<String, f64>> {
    let (device, mut sampling, began) = (identified(device)?, Sampling::default(), Instant::now());
    sampling.start(&device, move || began.elapsed().as_nanos() as u64)?;
    std::thread::sleep(SAMPLE_FOR);
    let (mut values, mut missing) = (BTreeMap::<String, f64>::new(), None);
    for measurement in sampling.finish() {
        let (table, adds_up) = match measurement {
            Measurement::Counters(table) => (table, true),
            Measurement::Readings(table) => (table, false),
            Measurement::Missing(why) => {
                missing = Some(why);
                continue;
            }
        };
        for row in table.rows() {
            let length = adds_up.then_some(("sampled_ns", row.to_ns - row.from_ns));
            let columns = table.columns.iter().map(String::as_str).zip(row.values.iter().copied());
            let is_given = |name| !adds_up || GIVEN.iter().any(|it| it.name() == name);
            for (name, value) in columns.filter(|it| is_given(it.0)).chain(length) {
                let total = values.entry(name.into()).or_default();
                *total = value as f64 + if adds_up { *total } else { 0.0 };
            }
        }
    }
    if values.contains_key("sampled_ns") {
        return Ok(values);
    }
    let reason = missing.unwrap_or("the sampler gave no sample; try again".into());
    Err(Error::NoCounters { device: device.name.clone(), reason })
}
