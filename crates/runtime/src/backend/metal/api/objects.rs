//! References to Metal's objects, and Metal's two ways of reporting failure: nil, and an `NSError`.

use crate::backend::Result;
use crate::backend::metal::rules::endings::{Complaint, not_made};
use kernelscope_driver::metal as driver;
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_foundation::NSError;
use objc2_metal::{MTLDevice, MTLSize};
use std::mem::ManuallyDrop;
use std::ops::Deref;

/// A reference that any thread may use and drop. It must not hold an encoder, and may hold a
/// command buffer only after encoding has finished.
pub(super) struct Held<P: ?Sized>(ManuallyDrop<Retained<ProtocolObject<P>>>);

// SAFETY: Metal's objects are thread-safe, except for command buffers and encoders, which are for
// one thread at a time. A held command buffer is only committed, by the thread that takes it from
// the outbox. The contents of a buffer are accessed only through unsafe code.
unsafe impl<P: ?Sized> Send for Held<P> {}
// SAFETY: as above.
unsafe impl<P: ?Sized> Sync for Held<P> {}

impl<P: ?Sized> From<Retained<ProtocolObject<P>>> for Held<P> {
    fn from(object: Retained<ProtocolObject<P>>) -> Self {
        Self(ManuallyDrop::new(object))
    }
}

impl<P: ?Sized> Clone for Held<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: ?Sized> Deref for Held<P> {
    type Target = ProtocolObject<P>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<P: ?Sized> Drop for Held<P> {
    fn drop(&mut self) {
        // SAFETY: the object is not used again. The pool collects whatever a deallocation
        // autoreleases.
        autoreleasepool(|_| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

pub(super) type Gpu = Held<dyn MTLDevice>;

impl Gpu {
    /// The object that `call` created, or an error if it returned nil.
    pub(super) fn made<T>(&self, call: &'static str, object: Option<T>) -> Result<T> {
        object.ok_or_else(|| not_made(call, false, self.is_listed()))
    }

    /// As [`made`](Self::made), for a buffer or a texture.
    pub(super) fn allocated<T>(&self, call: &'static str, object: Option<T>) -> Result<T> {
        object.ok_or_else(|| not_made(call, true, self.is_listed()))
    }

    fn is_listed(&self) -> bool {
        driver::all().iter().any(|it| it.registryID() == self.registryID())
    }
}

pub(super) fn complaint(error: &NSError) -> Complaint {
    Complaint {
        domain: error.domain().to_string(),
        code: error.code(),
        text: error.localizedDescription().to_string(),
    }
}

pub(super) fn size([width, height, depth]: [usize; 3]) -> MTLSize {
    MTLSize { width, height, depth }
}
