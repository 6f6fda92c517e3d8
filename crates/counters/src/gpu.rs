//! Lists the GPUs that NVIDIA's driver has. This creates no CUDA context.
#![allow(unsafe_code)]

use crate::Unavailable;
use libloading::Library;
use std::ffi::c_int;
use std::sync::LazyLock;

/// A GPU that may be sampled.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Gpu {
    /// The GPU's index in CUDA's device list, which CUPTI uses too.
    pub(crate) index: usize,
    pub(crate) uuid: u128,
    /// The newest major version of CUDA that the driver supports.
    pub(crate) cuda_major: u32,
}

impl Gpu {
    /// All GPUs that CUDA sees. The list is never empty.
    pub fn all() -> Result<Vec<Self>, Unavailable> {
        static ALL: LazyLock<Result<Vec<Gpu>, Unavailable>> = LazyLock::new(list);
        ALL.clone()
    }

    /// The GPU with this [identity](Self::identity).
    pub fn find(identity: &str) -> Result<Self, Unavailable> {
        let found = Self::all()?.into_iter().find(|gpu| gpu.identity() == identity);
        found.ok_or(Unavailable::OtherDevice)
    }

    /// The GPU's UUID, in the form that a trace stores.
    pub fn identity(&self) -> String {
        format!("{:032x}", self.uuid)
    }
}

fn list() -> Result<Vec<Gpu>, Unavailable> {
    type Ask = unsafe extern "C" fn(*mut c_int) -> c_int;
    type AskOfDevice<T> = unsafe extern "C" fn(*mut T, c_int) -> c_int;
    let check = |code: c_int| if code == 0 { Ok(()) } else { Err(Unavailable::NoGpu(code)) };
    let missing = |_| Unavailable::NoDriver;
    // SAFETY: the types are those of cuda.h, and each pointer is to what the call writes. The
    // driver starts threads, so it is never unloaded.
    unsafe {
        let cuda = Box::leak(Box::new(Library::new("libcuda.so.1").map_err(missing)?));
        let (mut version, mut count) = (0, 0);
        check(cuda.get::<unsafe extern "C" fn(u32) -> c_int>(b"cuInit").map_err(missing)?(0))?;
        check(cuda.get::<Ask>(b"cuDriverGetVersion").map_err(missing)?(&mut version))?;
        check(cuda.get::<Ask>(b"cuDeviceGetCount").map_err(missing)?(&mut count))?;
        let get = cuda.get::<AskOfDevice<c_int>>(b"cuDeviceGet").map_err(missing)?;
        let get_uuid = cuda.get::<AskOfDevice<[u8; 16]>>(b"cuDeviceGetUuid_v2").map_err(missing)?;
        let describe = |index: c_int| {
            let (mut device, mut uuid) = (0, [0; 16]);
            check(get(&mut device, index))?;
            check(get_uuid(&mut uuid, device))?;
            let (uuid, cuda_major) = (u128::from_be_bytes(uuid), version as u32 / 1000);
            Ok(Gpu { index: index as usize, uuid, cuda_major })
        };
        const CUDA_ERROR_NO_DEVICE: c_int = 100;
        check(if count > 0 { 0 } else { CUDA_ERROR_NO_DEVICE })?;
        (0..count).map(describe).collect()
    }
}
