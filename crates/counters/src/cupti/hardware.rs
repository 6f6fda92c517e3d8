//! The GPU's single PM sampler, from when it is enabled until it is disabled.
#![allow(unsafe_code)]

use super::api::{self, Cupti, Object};
use super::host::{Chip, Host};
use super::image::{Image, Raw};
use crate::Unavailable;
use std::thread;
use std::time::Duration;

/// The driver's buffer. It holds about 0.15 s of an H200 at its busiest, and seconds of an idle
/// GPU.
const BUFFER_BYTES: usize = 64 << 20;

const BY_CYCLES: u32 = 0;
const BY_TIME: u32 = 1;
/// The chips that count an interval only in cycles, at about one cycle a nanosecond.
const CYCLES_ONLY: [&str; 2] = ["TU", "GA100"];

#[derive(Debug)]
pub(super) struct Hardware {
    cupti: Cupti,
    sampler: Object,
    host: Host,
    /// CUPTI reads this until the sampler is disabled.
    config: Vec<u8>,
    /// An empty image, and the image that was last decoded into.
    images: Vec<Image>,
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
            let images = Vec::new();
            let mut this = Self { cupti, sampler, host, config, images, is_running: false };
            cupti.call(api::SetConfig {
                sampler,
                bytes: this.config.len(),
                config: this.config.as_ptr(),
                buffer_bytes: BUFFER_BYTES,
                interval: interval.as_nanos() as u64,
                trigger: if by_cycles { BY_CYCLES } else { BY_TIME },
                ..Default::default()
            })?;
            for _ in 0..2 {
                this.images.push(Image::new(cupti, sampler, &this.host)?);
            }
            cupti.call(api::Start { sampler, ..Default::default() })?;
            this.is_running = true;
            Ok(this)
        }
    }

    /// Decodes the new samples. The flag is true if none were lost. After a loss, sampling must be
    /// restarted.
    ///
    /// The returned samples are those that the previous call decoded. Decoding can take most of a
    /// CPU core, so their values are computed in parallel on another thread.
    pub(super) fn read(&mut self) -> Result<(Vec<Raw>, bool), Unavailable> {
        let ((empty, last), host) = (self.images.split_at_mut(1), &mut self.host);
        let (samples, is_whole) = thread::scope(|scope| {
            let thread = thread::Builder::new().name("kscope-sampler".into());
            let taking = thread.spawn_scoped(scope, move || last[0].take(host));
            // SAFETY: the sampler is live, and the image was made for it.
            let is_whole = unsafe { empty[0].decode(self.cupti, self.sampler) };
            (taking.ok().and_then(|it| it.join().ok()), is_whole)
        });
        self.images.swap(0, 1);
        Ok((samples.ok_or(Unavailable::NoThread)??, is_whole?))
    }

    /// The samples that the last [`read`](Self::read) decoded.
    pub(super) fn rest(&mut self) -> Result<Vec<Raw>, Unavailable> {
        self.images[1].take(&self.host)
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
