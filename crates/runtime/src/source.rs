//! Kernels' source, in each backend's own language.

use crate::host::HostKernel;
use crate::{Arguments, Result};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

/// Kernels in one language or several. A backend compiles its own language, and ignores the others.
///
/// A kernel's CPU form runs on the CPU backend, and is the kernel's fallback on the other backends.
///
/// ```
/// let source = kernelscope::runtime::Source::new()
///     .opencl("kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }")
///     .metal("kernel void twice(device float *x [[buffer(0)]], uint i [[thread_position_in_grid]]) { x[i] *= 2; }")
///     .cpu("twice", 1, |arguments| {
///         arguments.output::<f32>(0)?.iter_mut().for_each(|x| *x *= 2.0);
///         Ok(())
///     });
/// ```
#[derive(Clone, Default)]
#[must_use = "give it to Runtime::compile"]
#[allow(dead_code, reason = "a language is read only by a backend that is built")]
pub struct Source {
    pub(crate) opencl: Option<String>,
    pub(crate) opencl_options: Option<String>,
    pub(crate) metal: Option<MetalSource>,
    pub(crate) cpu: BTreeMap<String, HostKernel>,
}

#[derive(Clone)]
#[allow(dead_code, reason = "only the Metal backend reads it")]
pub(crate) enum MetalSource {
    Text(String),
    Library(Vec<u8>),
}

impl Source {
    /// A source with no kernels.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the OpenCL C source.
    pub fn opencl(self, text: impl Into<String>) -> Self {
        Self { opencl: Some(text.into()), ..self }
    }

    /// Sets the options for the OpenCL compiler, such as `-D TILE=16`.
    pub fn opencl_options(self, options: impl Into<String>) -> Self {
        Self { opencl_options: Some(options.into()), ..self }
    }

    /// Sets the Metal Shading Language source, replacing any earlier text or metallib.
    ///
    /// An encoder has one sequence of indices, so no two parameters of a kernel may share a number:
    /// write `[[buffer(0)]]`, `[[texture(1)]]`, `[[threadgroup(2)]]`. Numbers may be skipped. The
    /// compiler has its default options, which include fast math; for others, use a metallib.
    pub fn metal(self, text: impl Into<String>) -> Self {
        Self { metal: Some(MetalSource::Text(text.into())), ..self }
    }

    /// Sets the bytes of a compiled Metal library, replacing any earlier text or metallib. Its
    /// parameters are numbered as for [`metal`](Self::metal).
    pub fn metallib(self, bytes: impl Into<Vec<u8>>) -> Self {
        Self { metal: Some(MetalSource::Library(bytes.into())), ..self }
    }

    /// Adds the CPU form of the kernel `name`, which takes this many `arguments`.
    ///
    /// The closure is called once for a dispatch, on one of the runtime's threads, and does the
    /// work of the whole grid. If the closure returns an error or panics, the operation fails
    /// without a retry.
    pub fn cpu(
        mut self,
        name: &str,
        arguments: usize,
        kernel: impl Fn(&Arguments<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.cpu.insert(name.into(), HostKernel { arguments, body: Arc::new(kernel) });
        self
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("cpu", &self.cpu.keys()).finish_non_exhaustive()
    }
}
