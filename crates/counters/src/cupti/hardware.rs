//! The GPU's one sampler, from when it is taken until it is given back.
#![allow(unsafe_code)]

use super::api::{self, Cupti, Object};
use super::host::{Chip, Host};
use crate::Unavailable;
use std::time::Duration;

/// The driver's buffer. At about 10 kB a sample, it holds over a second of the default interval.
const BUFFER_BYTES: usize = 64 << 20;
/// Samples that one decoding has room for. CUPTI throws away what does not fit.
pub(super) const ROOM: u32 = 512;

const BY_CYCLES: u32 = 0;
const BY_TIME: u32 = 1;
/// The chips that count an interval in cycles alone, at about one a nanosecond.
const CYCLES_ONLY: [&str; 2] = ["TU", "GA100"];
const OUT_OF_MEMORY: i32 = 8;

/// What the hardware counted between two times, which are nanoseconds since the Unix epoch.
#[derive(Debug)]
pub(super) struct Raw {
    pub(super) from_ns: u64,
    pub(super) to_ns: u64,
    pub(super) values: Vec<f64>,
}

#[derive(Debug)]
pub(super) struct Hardware {
    cupti: Cupti,
    sampler: Object,
    host: Host,
    /// CUPTI reads this until the sampler is given back.
    config: Vec<u8>,
    data: Vec<u8>,
    /// `data` with no samples, for it alone. Copying this is several times as fast as having CUPTI clear it.
    blank: Vec<u8>,
    is_running: bool,
}

impl Hardware {
    /// Starts to sample `metrics`, which must fit one pass.
    pub(super) fn start(
        (chip, device): (&Chip, usize),
        metrics: &[&str],
        interval: Duration,
    ) -> Result<Self, Unavailable> {
        let (cupti, host) = (chip.cupti, Host::new(chip, metrics)?);
        let config = host.config()?.ok_or(Unavailable::Unsupported("this chip"))?;
        let by_cycles =
            CYCLES_ONLY.iter().any(|it| chip.name.to_bytes().starts_with(it.as_bytes()));
        // SAFETY: the sampler is live from the first call on, and each buffer has the size beside it.
        unsafe {
            let sampler = cupti.call(api::Enable { device, ..Default::default() })?.sampler;
            let (data, blank) = Default::default();
            let mut this = Self { cupti, sampler, host, config, data, blank, is_running: false };
            cupti.call(api::SetConfig {
                sampler,
                bytes: this.config.len(),
                config: this.config.as_ptr(),
                buffer_bytes: BUFFER_BYTES,
                interval: interval.as_nanos() as u64,
                trigger: if by_cycles { BY_CYCLES } else { BY_TIME },
                ..Default::default()
            })?;
            let (names, count) = (this.host.names.as_ptr(), this.host.names.len());
            let asked =
                api::DataSize { sampler, names, count, samples: ROOM, ..Default::default() };
            let bytes = cupti.call(asked)?.bytes;
            this.data = vec![0; bytes];
            let data = this.data.as_mut_ptr();
            cupti.call(api::ClearData { sampler, bytes, data, ..Default::default() })?;
            this.blank = this.data.clone();
            cupti.call(api::Start { sampler, ..Default::default() })?;
            this.is_running = true;
            Ok(this)
        }
    }

    /// The samples since the last call. `None` means that the buffer overflowed, which ends sampling.
    pub(super) fn read(&mut self) -> Result<Option<Vec<Raw>>, Unavailable> {
        let (cupti, sampler, bytes) = (self.cupti, self.sampler, self.data.len());
        let data = self.data.as_mut_ptr();
        // SAFETY: the sampler is live, and the data has `bytes`.
        let count = unsafe {
            match cupti.call(api::Decode { sampler, data, bytes, ..Default::default() }) {
                Ok(api::Decode { overflow: 0, .. }) => {}
                Ok(_) | Err(Unavailable::Failed { code: OUT_OF_MEMORY, .. }) => return Ok(None),
                Err(error) => return Err(error),
            }
            cupti.call(api::DataInfo { data, bytes, ..Default::default() })?.completed
        };
        let read = |sample| {
            let data = self.data.as_ptr();
            let asked = api::SampleInfo { sampler, data, bytes, sample, ..Default::default() };
            // SAFETY: as above.
            let api::SampleInfo { from_ns, to_ns, .. } = unsafe { cupti.call(asked) }?;
            Ok(Raw { from_ns, to_ns, values: self.host.evaluate(&self.data, sample)? })
        };
        let samples = (0..count).map(read).collect::<Result<_, _>>().map(Some);
        self.data.copy_from_slice(&self.blank);
        samples
    }

    /// Ends the sample that is under way, and takes no more.
    pub(super) fn stop(&mut self) {
        if std::mem::take(&mut self.is_running) {
            // SAFETY: the sampler is live.
            drop(unsafe {
                self.cupti.call(api::Stop { sampler: self.sampler, ..Default::default() })
            });
        }
    }
}

impl Drop for Hardware {
    fn drop(&mut self) {
        self.stop();
        // SAFETY: the sampler is live until now.
        drop(unsafe {
            self.cupti.call(api::Disable { sampler: self.sampler, ..Default::default() })
        });
    }
}
