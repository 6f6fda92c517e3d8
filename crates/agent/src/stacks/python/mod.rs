//! Placeholder.
use super::frame::*;
pub(super) struct Described {
    pub(super) stack: Frames<Frame>,
    pub(super) module: Option<String>,
}
#[derive(Default)]
pub(super) struct Reader {}
impl Reader {
    pub(super) fn fingerprint(&mut self) -> u64 {
        0
    }
    pub(super) fn describe(&mut self, it: Frames<NativeFrame>) -> Described {
        Described {
            stack: Frames {
                frames: it.frames.into_iter().map(Frame::Native).collect(),
                cut: it.cut,
            },
            module: None,
        }
    }
}
pub(super) fn lock_for_fork(_: &mut crate::sys::fork::Held) {}
