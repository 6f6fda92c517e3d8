//! A GPU's power, clocks, temperature, memory in use and throttling, from NVML.

use crate::{Clock, Gpu};
use kernelscope_trace::{Measurement, Reading, Sample, Samples};
use nvml_wrapper::bitmasks::device::ThrottleReasons as Why;
use nvml_wrapper::enum_wrappers::device::{Clock as Domain, TemperatureSensor};
use nvml_wrapper::{Device, Nvml};
use std::time::Duration;

/// The driver updates most readings this often.
pub(crate) const INTERVAL: Duration = Duration::from_millis(100);
/// The longest that the last reading may take.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(3);
/// How many readings are sent in one table.
const TOGETHER: usize = 5;

fn read(device: &Device<'_>, reading: Reading) -> Option<u64> {
    let value = match reading {
        Reading::PowerMw => device.power_usage().map(u64::from),
        Reading::EnergyMj => device.total_energy_consumption(),
        Reading::ClockMhz => device.clock_info(Domain::SM).map(u64::from),
        Reading::MaxClockMhz => device.max_clock_info(Domain::SM).map(u64::from),
        Reading::MemoryClockMhz => device.clock_info(Domain::Memory).map(u64::from),
        Reading::TemperatureC => device.temperature(TemperatureSensor::Gpu).map(u64::from),
        Reading::MemoryUsedBytes => device.memory_info().map(|memory| memory.used),
        Reading::Throttling => device.current_throttle_reasons().map(|why| {
            let heat = Why::SW_THERMAL_SLOWDOWN | Why::HW_THERMAL_SLOWDOWN;
            let reasons =
                [Why::SW_POWER_CAP | Why::HW_POWER_BRAKE_SLOWDOWN, heat, Why::HW_SLOWDOWN];
            (0..).zip(reasons).map(|(bit, it)| u64::from(why.intersects(it)) << bit).sum()
        }),
    };
    value.ok()
}

#[derive(Debug)]
pub(crate) struct Sensors {
    nvml: Nvml,
    uuid: String,
    table: Samples,
    has_answered: bool,
}

impl Sensors {
    /// The error is a sentence for the user.
    pub(crate) fn open(gpu: &Gpu) -> Result<Self, String> {
        let hex = gpu.identity();
        let uuid =
            ["GPU", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-");
        let opened = Nvml::init().and_then(|nvml| {
            nvml.device_by_uuid(uuid.as_str())?;
            Ok(nvml)
        });
        let nvml = opened.map_err(|why| {
            format!(
                "Power, clocks and temperature were not read, because NVML failed ({why}). Install the \
                 driver's libnvidia-ml.so.1, and check that nvidia-smi works."
            )
        })?;
        let table = Samples::new(&hex, INTERVAL.as_nanos() as u64, &[]);
        Ok(Self { nvml, uuid, table, has_answered: false })
    }

    /// Takes one reading of each sensor that answers. `sink` gets the readings a few at a time, and
    /// all remaining readings with `is_last`.
    pub(crate) fn advance(&mut self, is_last: bool, clock: &Clock, sink: &dyn Fn(Measurement)) {
        let (now_ns, device) = (clock(), self.nvml.device_by_uuid(self.uuid.as_str()).ok());
        let answer = |it: Reading| Some((it.name(), read(device.as_ref()?, it)?));
        let (names, values): (Vec<_>, Vec<_>) = Reading::ALL.into_iter().filter_map(answer).unzip();
        if self.table.columns != names {
            self.flush(sink);
            self.table = Samples::new(&self.table.device, self.table.interval_ns, &names);
        }
        if !names.is_empty() {
            self.has_answered = true;
            self.table.push(Sample { from_ns: now_ns, to_ns: now_ns, values: &values });
        }
        if is_last || self.table.rows().len() >= TOGETHER {
            self.flush(sink);
        }
        if is_last && !self.has_answered {
            sink(Measurement::Missing(
                "Power, clocks and temperature were not read, because NVML gives none for this GPU. \
                 Check that nvidia-smi shows them."
                    .into(),
            ));
        }
    }

    fn flush(&mut self, sink: &dyn Fn(Measurement)) {
        if self.table.rows().len() != 0 {
            sink(Measurement::Readings(self.table.take()));
        }
    }
}
