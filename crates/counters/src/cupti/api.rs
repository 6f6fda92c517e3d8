//! CUPTI's calls, as cupti_pmsampling.h, cupti_profiler_host.h and cupti_target.h declare them.
//!
//! The calls are the same from CUPTI 12.6 on. `cudarc` declares them too, but picks one CUDA
//! version for a whole program by a feature, which would clash with a program's own use of it.
#![allow(unsafe_code)]

use crate::Unavailable;
use libloading::Library;
use std::ffi::{c_char, c_void};
use std::mem::offset_of;
use std::path::Path;

pub(super) type Object = *mut c_void;
pub(super) type Names = *const *const c_char;

/// The parameter structure of a call.
pub(super) trait Parameters {
    const CALL: &str;
}

/// Each call takes a structure that begins with its size, up to the end of its last field.
macro_rules! calls {
    ($($call:literal: $name:ident { $($field:ident: $type:ty),* },)*) => {
        $(
            #[repr(C)]
            pub(super) struct $name {
                pub(super) size: usize,
                pub(super) private: *mut c_void,
                $(pub(super) $field: $type,)*
            }

            impl Default for $name {
                fn default() -> Self {
                    let ends = [2 * size_of::<usize>(), $(offset_of!(Self, $field) + size_of::<$type>()),*];
                    // SAFETY: every field is a number or a raw pointer.
                    Self { size: ends[ends.len() - 1], ..unsafe { std::mem::zeroed() } }
                }
            }

            impl Parameters for $name {
                const CALL: &str = $call;
            }
        )*

        const CALLS: &[&str] = &[$($call),*];
    };
}

calls! {
    "cuptiProfilerInitialize": Initialize {},
    "cuptiDeviceGetChipName": ChipName { device: usize, name: *const c_char },
    "cuptiPmSamplingGetCounterAvailability": Availability { device: usize, bytes: usize, image: *mut u8 },
    "cuptiPmSamplingEnable": Enable { device: usize, sampler: Object },
    "cuptiPmSamplingDisable": Disable { sampler: Object },
    "cuptiPmSamplingSetConfig": SetConfig {
        sampler: Object, bytes: usize, config: *const u8, buffer_bytes: usize, interval: u64, trigger: u32,
        append: u32
    },
    "cuptiPmSamplingStart": Start { sampler: Object },
    "cuptiPmSamplingStop": Stop { sampler: Object },
    "cuptiPmSamplingGetCounterDataSize": DataSize {
        sampler: Object, names: Names, count: usize, samples: u32, bytes: usize
    },
    "cuptiPmSamplingCounterDataImageInitialize": ClearData { sampler: Object, bytes: usize, data: *mut u8 },
    "cuptiPmSamplingDecodeData": Decode {
        sampler: Object, data: *mut u8, bytes: usize, stop_reason: u32, overflow: u8
    },
    "cuptiPmSamplingGetCounterDataInfo": DataInfo {
        data: *const u8, bytes: usize, room: usize, populated: usize, completed: usize
    },
    "cuptiPmSamplingCounterDataGetSampleInfo": SampleInfo {
        sampler: Object, data: *const u8, bytes: usize, sample: usize, from_ns: u64, to_ns: u64
    },
    "cuptiProfilerHostInitialize": OpenHost {
        purpose: u32, chip: *const c_char, availability: *const u8, host: Object
    },
    "cuptiProfilerHostDeinitialize": CloseHost { host: Object },
    "cuptiProfilerHostGetBaseMetrics": BaseMetrics { host: Object, sort: u32, names: Names, count: usize },
    "cuptiProfilerHostConfigAddMetrics": AddMetrics { host: Object, names: Names, count: usize },
    "cuptiProfilerHostGetConfigImageSize": ConfigSize { host: Object, bytes: usize },
    "cuptiProfilerHostGetConfigImage": Config { host: Object, bytes: usize, config: *mut u8 },
    "cuptiProfilerHostGetNumOfPasses": Passes { bytes: usize, config: *mut u8, passes: usize },
    "cuptiProfilerHostEvaluateToGpuValues": Evaluate {
        host: Object, data: *const u8, bytes: usize, sample: usize, names: Names, count: usize, values: *mut f64
    },
}

type Call = unsafe extern "C" fn(*mut c_void) -> i32;

/// A CUPTI that has all the calls. It is never unloaded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cupti(&'static Library);

impl Cupti {
    pub(super) fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: these are CUPTI's libraries, found where the user has installed them.
        unsafe {
            let library = Library::new(path)?;
            CALLS.iter().try_for_each(|call| library.get::<Call>(call.as_bytes()).map(drop))?;
            // CUPTI opens these by name, and the loader does not look in CUPTI's own folder.
            for name in ["libnvperf_host.so", "libnvperf_target.so"] {
                std::mem::forget(Library::new(path.with_file_name(name)));
            }
            Ok(Self(Box::leak(Box::new(library))))
        }
    }

    /// Makes a call, and gives its parameters back with the results in them.
    ///
    /// # Safety
    /// The objects in `parameters` must be live, and its pointers valid for the sizes beside them.
    pub(super) unsafe fn call<P: Parameters>(self, mut parameters: P) -> Result<P, Unavailable> {
        const NOT_INITIALIZED: i32 = 15;
        // SAFETY: guaranteed by this function's caller.
        let code = unsafe {
            let call = self.0.get::<Call>(P::CALL.as_bytes());
            call.map_or(NOT_INITIALIZED, |call| call((&raw mut parameters).cast()))
        };
        if code == 0 { Ok(parameters) } else { Err(Unavailable::of_cupti(P::CALL, code)) }
    }
}
