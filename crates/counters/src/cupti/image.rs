//! The memory that CUPTI decodes samples into.
#![allow(unsafe_code)]

use super::api::{self, Cupti, Object};
use super::host::Host;
use crate::Unavailable;

/// How many samples one decode call has room for. CUPTI discards the rest.
pub(super) const ROOM: u32 = 512;
const OUT_OF_MEMORY: i32 = 8;

/// What the hardware counted between two times, which are nanoseconds since the Unix epoch.
#[derive(Debug)]
pub(super) struct Raw {
    pub(super) from_ns: u64,
    pub(super) to_ns: u64,
    pub(super) values: Vec<f64>,
}

#[derive(Debug)]
pub(super) struct Image {
    data: Vec<u8>,
    /// A copy of `data` with no samples, valid only for this image. Copying it back is several
    /// times as fast as having CUPTI clear the image.
    blank: Vec<u8>,
    /// The times of the samples that the image holds.
    spans: Vec<(u64, u64)>,
}

impl Image {
    /// # Safety
    /// `sampler` is live, and set up for `host`'s metrics.
    pub(super) unsafe fn new(
        cupti: Cupti,
        sampler: Object,
        host: &Host,
    ) -> Result<Self, Unavailable> {
        let (names, count) = (host.names.as_ptr(), host.names.len());
        let asked = api::DataSize { sampler, names, count, samples: ROOM, ..Default::default() };
        // SAFETY: guaranteed by the caller, and the data is `bytes` long.
        unsafe {
            let bytes = cupti.call(asked)?.bytes;
            let mut data = vec![0; bytes];
            cupti.call(api::ClearData {
                sampler,
                bytes,
                data: data.as_mut_ptr(),
                ..Default::default()
            })?;
            Ok(Self { blank: data.clone(), data, spans: Vec::new() })
        }
    }

    /// Decodes the samples since the last call. Returns true if none were lost.
    ///
    /// # Safety
    /// `sampler` is live, and is the sampler that this image was made for.
    pub(super) unsafe fn decode(
        &mut self,
        cupti: Cupti,
        sampler: Object,
    ) -> Result<bool, Unavailable> {
        let (data, bytes) = (self.data.as_mut_ptr(), self.data.len());
        // SAFETY: guaranteed by the caller, and the data is `bytes` long.
        unsafe {
            match cupti.call(api::Decode { sampler, data, bytes, ..Default::default() }) {
                Ok(api::Decode { overflow: 0, .. }) => {}
                Ok(_) | Err(Unavailable::Failed { code: OUT_OF_MEMORY, .. }) => return Ok(false),
                Err(error) => return Err(error),
            }
            let count = cupti.call(api::DataInfo { data, bytes, ..Default::default() })?.completed;
            for sample in 0..count {
                let asked = api::SampleInfo { sampler, data, bytes, sample, ..Default::default() };
                let api::SampleInfo { from_ns, to_ns, .. } = cupti.call(asked)?;
                self.spans.push((from_ns, to_ns));
            }
            Ok(count < ROOM as usize)
        }
    }

    /// Evaluates the samples' values, and empties the image.
    pub(super) fn take(&mut self, host: &Host) -> Result<Vec<Raw>, Unavailable> {
        let evaluate = |(sample, (from_ns, to_ns))| {
            Ok(Raw { from_ns, to_ns, values: host.evaluate(&self.data, sample)? })
        };
        let samples = self.spans.drain(..).enumerate().map(evaluate).collect();
        self.data.copy_from_slice(&self.blank);
        samples
    }
}
