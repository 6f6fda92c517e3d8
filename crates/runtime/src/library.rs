//! Compiled source, and the pipelines that come from it.

use crate::Result;
use crate::engine::Handle;
use crate::work::Kernel;
use std::fmt;
use std::sync::Arc;

/// Compiled [`Source`](crate::Source). A clone is the same library.
#[derive(Clone, Debug)]
pub struct Library(pub(crate) Arc<Handle>);

impl Library {
    /// The kernel called `name`, ready to dispatch.
    ///
    /// # Errors
    /// A permanent [`Error::Driver`](crate::Error::Driver) if there is no kernel of that name.
    pub fn pipeline(&self, name: &str) -> Result<Pipeline> {
        crate::error::require_name(name)?;
        Ok(Pipeline(Arc::new(self.0.shared.pipeline(&self.0, name)?)))
    }
}

/// A kernel that is ready to dispatch. It keeps its library alive, and survives the loss of the
/// device.
#[derive(Clone)]
pub struct Pipeline(pub(crate) Arc<Kernel>);

impl Pipeline {
    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The maximum number of threads in one threadgroup of this kernel.
    pub fn max_threadgroup_threads(&self) -> usize {
        self.0.signature.max_threads
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pipeline").field(&self.name()).finish()
    }
}
