//! Placeholder.
use super::frame::*;
#[derive(Clone, Copy)]
pub(super) struct Registers;
impl Registers {
    pub(super) fn here() -> Self {
        Self
    }
}
#[derive(Default)]
pub(super) struct Unwinder {}
impl Unwinder {
    pub(super) fn fingerprint(&mut self, _: Registers) -> u64 {
        0
    }
    pub(super) fn describe(&mut self, _: Registers) -> Frames<NativeFrame> {
        Frames { frames: Vec::new(), cut: None }
    }
}
pub(super) fn lock_for_fork(_: &mut crate::sys::fork::Held) {}
