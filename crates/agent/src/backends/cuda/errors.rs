//! The names of CUDA's error codes, and which codes mean a device fault.

use super::calls::Domain;
use super::driver::Driver;
use kernelscope_record::attributes::{key, put};

/// The runtime's codes that differ from the driver's. A statically linked runtime exports no function that names its
/// codes.
const OF_THE_RUNTIME: [(i32, &str); 8] = [
    (2, "cudaErrorMemoryAllocation"),
    (9, "cudaErrorInvalidConfiguration"),
    (12, "cudaErrorInvalidPitchValue"),
    (13, "cudaErrorInvalidSymbol"),
    (21, "cudaErrorInvalidMemcpyDirection"),
    (35, "cudaErrorInsufficientDriver"),
    (98, "cudaErrorInvalidDeviceFunction"),
    (209, "cudaErrorNoKernelImageForDevice"),
];

/// An error after which cuda.h says that the context can do no more work.
#[derive(Clone, Copy)]
pub(super) struct Fault {
    code: i32,
    description: &'static str,
    /// Whether only a kernel can cause the fault, and not a copy or the hardware.
    is_in_kernel: bool,
}

const fn fault(code: i32, description: &'static str, is_in_kernel: bool) -> Fault {
    Fault { code, description, is_in_kernel }
}

const FAULTS: [Fault; 13] = [
    fault(214, "an uncorrectable ECC error", false),
    fault(220, "an uncorrectable NVLink error", false),
    fault(
        226,
        "a contained error, from a bad access to a peer's memory or from the hardware",
        false,
    ),
    fault(700, "an illegal memory access", false),
    fault(702, "the watchdog's time limit", true),
    fault(710, "a device-side assert", true),
    fault(714, "a call stack error, such as an overflow", true),
    fault(715, "an illegal instruction", true),
    fault(716, "a misaligned address", true),
    fault(717, "an address in the wrong address space", true),
    fault(718, "an invalid program counter", true),
    fault(719, "an unspecified launch failure", false),
    fault(721, "a leak of tensor memory", true),
];

impl Fault {
    pub(super) fn of(code: i32) -> Option<Self> {
        FAULTS.into_iter().find(|it| it.code == code)
    }

    pub(super) fn describe(self, attributes: &mut Vec<u8>) {
        put(attributes, key::FAULT, self.description);
        put(attributes, key::IN_KERNEL, self.is_in_kernel);
    }
}

pub(super) fn name(driver: &Driver, domain: Domain, code: i32) -> String {
    let own = OF_THE_RUNTIME.iter().find(|it| it.0 == code && domain == Domain::Runtime);
    let name = own.map(|it| it.1).or_else(|| driver.error_name(code));
    name.map_or_else(|| format!("CUDA error {code}"), String::from)
}
