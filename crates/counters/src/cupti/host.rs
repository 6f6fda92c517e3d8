//! CUPTI's host API: which metrics a chip has, which fit in one pass, and how to evaluate them.
#![allow(unsafe_code)]

use super::api::{self, Cupti, Object};
use crate::Unavailable;
use std::ffi::{CStr, CString, c_char};

const FOR_PM_SAMPLING: u32 = 1;
/// The metric type for counters, as opposed to ratios and throughputs.
const COUNTERS: u32 = 0;

/// A model of chip, and what the driver allows to be counted on it.
#[derive(Debug)]
pub(super) struct Chip {
    pub(super) cupti: Cupti,
    pub(super) name: CString,
    pub(super) availability: Option<Vec<u8>>,
}

impl Chip {
    /// The chip of the GPU at `device` in CUDA's list.
    pub(super) fn of(cupti: Cupti, device: usize) -> Result<Self, Unavailable> {
        // SAFETY: the name is CUPTI's own string, and the image has the size that CUPTI asked for.
        unsafe {
            cupti.call(api::Initialize::default())?;
            let name = cupti.call(api::ChipName { device, ..Default::default() })?.name;
            let name = name.as_ref().ok_or(Unavailable::Unsupported("this chip"))?;
            let asked = cupti.call(api::Availability { device, ..Default::default() })?;
            let mut image = vec![0; asked.bytes];
            cupti.call(api::Availability { image: image.as_mut_ptr(), ..asked })?;
            Ok(Self { cupti, name: CStr::from_ptr(name).into(), availability: Some(image) })
        }
    }

    /// The names of the chip's metrics, without their suffixes.
    pub(super) fn metrics(&self) -> Result<Vec<String>, Unavailable> {
        let host = Host::new(self, &[])?;
        let asked = api::BaseMetrics { host: host.object, sort: COUNTERS, ..Default::default() };
        // SAFETY: the host is live, and keeps the names that it lists.
        unsafe {
            let list = self.cupti.call(asked)?;
            let name = |at| CStr::from_ptr(*list.names.add(at)).to_string_lossy().into_owned();
            Ok((0..list.count).map(name).collect())
        }
    }
}

/// A CUPTI host object for a set of one chip's metrics.
#[derive(Debug)]
pub(super) struct Host {
    cupti: Cupti,
    object: Object,
    /// These point into `_names`.
    pub(super) names: Vec<*const c_char>,
    _names: Vec<CString>,
}

// SAFETY: CUPTI's host object belongs to no thread, and the names point into strings that this
// struct owns.
unsafe impl Send for Host {}

impl Host {
    pub(super) fn new(chip: &Chip, metrics: &[&str]) -> Result<Self, Unavailable> {
        let names: Vec<_> = metrics.iter().filter_map(|&it| CString::new(it).ok()).collect();
        let opening = api::OpenHost {
            purpose: FOR_PM_SAMPLING,
            chip: chip.name.as_ptr(),
            availability: chip.availability.as_ref().map_or(std::ptr::null(), |it| it.as_ptr()),
            ..Default::default()
        };
        // SAFETY: the name is a string, and the image is CUPTI's own.
        let object = unsafe { chip.cupti.call(opening) }?.host;
        let pointers = names.iter().map(|name| name.as_ptr()).collect();
        Ok(Self { cupti: chip.cupti, object, names: pointers, _names: names })
    }

    /// The config image that sets the hardware up to count the metrics, or `None` if they need more
    /// than one pass.
    pub(super) fn config(&self) -> Result<Option<Vec<u8>>, Unavailable> {
        let (cupti, host, names, count) =
            (self.cupti, self.object, self.names.as_ptr(), self.names.len());
        // SAFETY: the host is live, and the image has the size that CUPTI asked for.
        unsafe {
            cupti.call(api::AddMetrics { host, names, count, ..Default::default() })?;
            let bytes = cupti.call(api::ConfigSize { host, ..Default::default() })?.bytes;
            let mut image = vec![0; bytes];
            let config = image.as_mut_ptr();
            cupti.call(api::Config { host, bytes, config, ..Default::default() })?;
            let passes = cupti.call(api::Passes { bytes, config, ..Default::default() })?.passes;
            Ok((passes == 1).then_some(image))
        }
    }

    /// The metrics' values in one sample of `data`, which CUPTI has decoded.
    pub(super) fn evaluate(&self, data: &[u8], sample: usize) -> Result<Vec<f64>, Unavailable> {
        let mut values = vec![f64::NAN; self.names.len()];
        let asked = api::Evaluate {
            host: self.object,
            data: data.as_ptr(),
            bytes: data.len(),
            sample,
            names: self.names.as_ptr(),
            count: self.names.len(),
            values: values.as_mut_ptr(),
            ..Default::default()
        };
        // SAFETY: the host is live, and there is a value for each name.
        unsafe { self.cupti.call(asked) }.map(|_| values)
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: the host is live until now.
        drop(unsafe {
            self.cupti.call(api::CloseHost { host: self.object, ..Default::default() })
        });
    }
}
