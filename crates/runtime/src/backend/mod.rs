//! The interface that the engine needs from a GPU API, and the choice of backend.
//!
//! A backend makes no decisions. It receives commands that have been checked, and keeps whatever a
//! command uses alive for as long as the device may touch it, even if the command's fence is
//! dropped first.

mod command;
mod cpu;
mod faults;
mod info;
#[cfg(any(test, all(feature = "metal", any(target_os = "macos", metal_stand_in))))]
mod metal;
#[cfg(feature = "opencl")]
mod opencl;

pub(crate) use command::{Bound, Command, Extent, Format, Layout, Parameter, Shape, Signature};
pub use faults::{Call, Fault, Faults};
pub use info::{Architecture, DeviceInfo, Limits};

use crate::engine::Notifier;
use crate::{DriverError, ErrorClass, Order, Priority, Source};
use kernelscope_trace::DeviceTimes;
use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub(crate) type Result<T> = std::result::Result<T, DriverError>;

/// A backend's memory, library, pipeline or event. It is passed only to the device that created it.
pub(crate) type Object = Arc<dyn Any + Send + Sync>;

/// Host memory that a transfer reads, or has written.
pub(crate) trait HostBytes: Any + Send + Sync {
    fn bytes(&self) -> &[u8];
}

/// An API, and which of its devices to use.
pub(crate) trait Driver: Send + Sync {
    /// The API's name in logs.
    fn name(&self) -> &'static str;
    /// Opens the device afresh. A backend that gets completion callbacks calls `notifier`.
    fn open(&self, notifier: &Arc<Notifier>) -> Result<Arc<dyn Device>>;
}

/// An open device.
pub(crate) trait Device: Send + Sync {
    fn info(&self) -> &DeviceInfo;
    fn queue(&self, priority: Priority, order: Order) -> Result<Box<dyn Queue>>;
    /// Allocates memory, which holds `contents` by the time this returns.
    fn allocate(&self, layout: &Layout, contents: Option<&[u8]>) -> Result<Object>;
    /// Compiles a library, and returns it with the identity of its source.
    fn compile(&self, source: &Source) -> Result<Compiled>;
    fn pipeline(&self, library: &Object, name: &str) -> Result<(Object, Signature)>;

    /// Whether memory that is allocated without contents is certain to hold zeros.
    fn allocates_zeros(&self) -> bool {
        false
    }

    /// Copies `bytes` to staging memory, from which uploads are faster. Uploads must also accept
    /// unstaged memory.
    fn stage(&self, _bytes: &[u8]) -> Option<Arc<dyn HostBytes>> {
        None
    }

    /// Creates an event that can be recorded repeatedly, if the API has such events.
    fn event(&self) -> Result<Option<Object>> {
        Ok(None)
    }

    /// Frees the memory that the backend keeps for reuse.
    fn trim(&self) {}
}

/// A command queue. No method of a queue or a fence may wait for the device.
pub(crate) trait Queue: Send {
    /// Submits a command that starts once the commands in `after` have ended, whether or not they
    /// succeeded. An error means that no part of the command will run.
    fn submit(&mut self, command: &Command<'_>, after: &[&dyn Fence]) -> Result<Box<dyn Fence>>;
    /// Makes sure that the submitted commands will start.
    fn flush(&mut self) -> Result<()>;
    /// Drops one of this queue's fences. The queue may reuse the allocation for a later fence.
    fn recycle(&mut self, _fence: Box<dyn Fence>) {}
}

/// A command that has been submitted.
pub(crate) trait Fence: Any + Send {
    fn has_ended(&mut self) -> bool;
    /// Whether the command has been seen to succeed. A backend that gains nothing from
    /// `has_ended_before_success` need not implement this.
    fn has_succeeded(&self) -> bool {
        false
    }
    /// [`has_ended`](Self::has_ended), once a later command on its serial queue has succeeded.
    fn has_ended_before_success(&mut self) -> bool {
        self.has_ended()
    }
    /// The command's result. Called once, after the command has ended.
    fn ending(&mut self) -> Result<Ended>;
    /// When the driver submitted the command to the device, if [`ending`](Self::ending) left that
    /// out to save a driver call.
    fn submitted_ns(&self) -> Option<u64> {
        None
    }
    /// The backend's own fence, for a command that waits for it.
    fn native(&self) -> &dyn Any;
}

/// The results of a command that succeeded.
pub(crate) struct Ended {
    /// Nanoseconds on the device's clock, as the driver gave them.
    pub(crate) times: DeviceTimes,
    /// A download's bytes.
    pub(crate) data: Option<Arc<dyn HostBytes>>,
}

pub(crate) struct Compiled {
    pub(crate) library: Object,
    /// The size and the XXH64 of the source, if it has bytes.
    pub(crate) source: Option<(u64, u64)>,
    pub(crate) options: Option<String>,
}

/// Downcasts an object from the engine to the backend's own type.
#[inline]
fn own<T: Any>(object: &dyn Any) -> Result<&T> {
    object.downcast_ref().ok_or_else(|| permanent("submission", "an object is another backend's"))
}

fn permanent(call: &'static str, text: impl Into<String>) -> DriverError {
    DriverError::new(ErrorClass::Permanent, call, None, text)
}

/// An API and one of its devices, for [`Runtime::open`](crate::Runtime::open).
#[derive(Clone)]
pub struct Backend(pub(crate) Arc<dyn Driver>);

impl Backend {
    /// Threads of this process, running each kernel's [CPU form](Source::cpu).
    pub fn cpu() -> Self {
        Self(Arc::new(cpu::Cpu))
    }

    /// OpenCL's first GPU, or else its first device of any sort.
    #[cfg(feature = "opencl")]
    pub fn opencl() -> Self {
        Self(Arc::new(opencl::OpenCl::preferred()))
    }

    /// This OpenCL device. A sub-device must outlive the runtime.
    #[cfg(feature = "opencl")]
    pub fn opencl_on(device: &kernelscope_profiler::opencl::opencl3::device::Device) -> Self {
        Self(Arc::new(opencl::OpenCl::on(device.id())))
    }

    /// The system's default Metal device.
    #[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
    pub fn metal() -> Self {
        Self(Arc::new(metal::api::Metal::preferred()))
    }

    /// This Metal device, such as one of `MTLCopyAllDevices`.
    #[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
    pub fn metal_on(device: &objc2::runtime::ProtocolObject<dyn objc2_metal::MTLDevice>) -> Self {
        Self(Arc::new(metal::api::Metal::on(device)))
    }

    /// Wraps this backend so that it fails as `faults` specifies.
    #[must_use]
    pub fn with_faults(self, faults: &Faults) -> Self {
        Self(Arc::new(faults::Faulty::new(self.0, faults.clone())))
    }
}

/// Metal on macOS and OpenCL elsewhere. A build without that feature takes OpenCL, or else the CPU.
impl Default for Backend {
    #[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
    fn default() -> Self {
        Self::metal()
    }

    #[cfg(not(all(feature = "metal", any(target_os = "macos", metal_stand_in))))]
    fn default() -> Self {
        #[cfg(feature = "opencl")]
        return Self::opencl();
        #[cfg(not(feature = "opencl"))]
        Self::cpu()
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Backend").field(&self.0.name()).finish()
    }
}
