//! Why a device gives no counters, and what to do about it.

/// Why a device gives no counters. Each message is a clause that names the cause and the remedy.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Unavailable {
    #[error(
        "NVIDIA's driver (libcuda.so.1) is not installed, and only NVIDIA's GPUs can be sampled; for \
         another vendor's, use its own profiler"
    )]
    NoDriver,
    #[error(
        "NVIDIA's driver finds no GPU (error {0}); check that nvidia-smi lists one, and that \
         CUDA_VISIBLE_DEVICES does not hide it"
    )]
    NoGpu(i32),
    #[error(
        "it is none of the NVIDIA GPUs that CUDA sees, and only those can be sampled; check \
         CUDA_VISIBLE_DEVICES, or for another vendor's device use its own profiler"
    )]
    OtherDevice,
    #[error(
        "CUPTI 12.6 or later was not found; install the CUDA toolkit or `pip install {0}`, or set \
         KERNELSCOPE_CUPTI to the library's path"
    )]
    NoCupti(&'static str),
    #[error("NVIDIA's driver is for CUDA {0}, and sampling needs 12.6 or later; update the driver")]
    OldDriver(u32),
    #[error("KERNELSCOPE_CUPTI does not name CUPTI 12.6 or later ({0}); correct or unset it")]
    BadCupti(String),
    #[error(
        "the driver denies this user access to them; run as root (in a container, with CAP_SYS_ADMIN), \
         or load the nvidia module with NVreg_RestrictProfilingToAdminUsers=0"
    )]
    Denied,
    #[error(
        "another sampler has the GPU's counters; end the other kernelscope or Nsight, or run \
         `dcgmi profile --pause`"
    )]
    InUse,
    #[error("CUPTI cannot sample {0}; use a whole GPU of the Turing generation or later")]
    Unsupported(&'static str),
    #[error("{call} gave error {code}; use a CUPTI that matches the driver's CUDA version")]
    Failed { call: &'static str, code: i32 },
    #[error("the system's clock was set, and CUPTI times its samples by that; run again")]
    ClockSet,
    #[error("CUPTI stopped answering; check that nvidia-smi works")]
    Hung,
    #[error("a thread to sample them could not be started; raise the limit on processes")]
    NoThread,
}

impl Unavailable {
    /// The meaning of a `CUptiResult` other than success.
    pub(crate) fn of_cupti(call: &'static str, code: i32) -> Self {
        match code {
            26 | 39 => Self::InUse,
            35 => Self::Denied,
            27 | 46 => Self::Unsupported("this chip"),
            33 | 40 => Self::Unsupported("this virtual GPU"),
            41 => Self::Unsupported("a GPU in confidential-computing mode"),
            42 => Self::Unsupported("a mining card"),
            43 => Self::Unsupported("a MIG instance"),
            44 => Self::Unsupported("GPUs in SLI"),
            45 => Self::Unsupported("a GPU under WSL"),
            _ => Self::Failed { call, code },
        }
    }
}
