//! Placeholder.
use kernelscope_record::StackId;
pub(super) enum Phase {
    Forward,
    Backward { forward: Option<StackId> },
}
#[derive(Default)]
pub(super) struct Autograd {}
impl Autograd {
    pub(super) fn phase(&mut self) -> Phase {
        Phase::Forward
    }
    pub(super) fn note(&mut self, _: StackId) {}
}
pub(super) fn lock_for_fork(_: &mut crate::sys::fork::Held) {}
