//! Finds the allocations that a process never released.

use super::holders::Holders;
use super::sum;
use crate::resolve::recording::is_complete;
use crate::sites::SiteNumber;
use kernelscope_trace::{BufferId, Exit, Trace};
use rustc_hash::FxHashMap;

/// The statuses by which a shell or a launcher passes on that a signal killed its child.
const AFTER_SIGNAL: std::ops::RangeInclusive<u8> = 129..=192;

/// Whether a trace holds every release that its program meant to make. A library session has no
/// exit status, and only the releases that its caller chose to record.
pub(super) fn can_tell(trace: &Trace) -> bool {
    let code = trace.ending().exit.and_then(Exit::code);
    is_complete(trace)
        && trace.ending().children.cut_off == 0
        && code.is_some_and(|code| !AFTER_SIGNAL.contains(&code))
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Leaked {
    pub(super) count: Option<u64>,
    pub(super) bytes: Option<u64>,
}

impl Leaked {
    pub(super) const NOTHING: Self = Self { count: Some(0), bytes: Some(0) };
    pub(super) const UNKNOWN: Self = Self { count: None, bytes: None };

    pub(super) fn and(self, other: Self) -> Self {
        Self { count: sum(self.count, other.count), bytes: sum(self.bytes, other.bytes) }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Buffer {
    pub(super) bytes: Option<u64>,
    /// Whether the buffer was allocated in the window.
    pub(super) is_inside: bool,
    /// Whether a caching allocator took the buffer. Such an allocator keeps its memory until the process ends.
    pub(super) is_cached: bool,
    pub(super) site: Option<SiteNumber>,
}

/// What one process holds in one segment.
#[derive(Debug, Default)]
pub(super) struct Held {
    buffers: FxHashMap<BufferId, Buffer>,
    bytes: u128,
    /// The part of `bytes` that went in releases of several at once, which do not say of which.
    released_bytes: u128,
    /// Whether some allocation had no id, and so can be matched with no release.
    has_unnamed: bool,
}

impl Held {
    pub(super) fn allocate(&mut self, id: Option<BufferId>, buffer: Buffer, holders: &mut Holders) {
        holders.is_unsure |= id.is_none();
        let Some(id) = id else { return self.has_unnamed = true };
        if let Some(replaced) = self.buffers.insert(id, buffer) {
            holders.release(replaced.site, replaced.bytes.unwrap_or(0));
        }
        self.bytes += u128::from(buffer.bytes.unwrap_or(0));
        holders.allocate(buffer.site, buffer.bytes.unwrap_or(0));
    }

    pub(super) fn release(
        &mut self,
        id: Option<BufferId>,
        bytes: Option<u64>,
        holders: &mut Holders,
    ) {
        match id {
            // The child of a fork can release what its parent allocated, which is not here.
            Some(id) => {
                if let Some(Buffer { bytes: Some(bytes), site, .. }) = self.buffers.remove(&id) {
                    self.bytes -= u128::from(bytes);
                    holders.release(site, bytes);
                }
            }
            None => self.released_bytes += u128::from(bytes.unwrap_or(0)),
        }
        if self.released_bytes != 0 && self.released_bytes >= self.bytes {
            self.buffers.values().for_each(|it| holders.release(it.site, it.bytes.unwrap_or(0)));
            *self = Self { has_unnamed: self.has_unnamed, ..Self::default() };
        }
        holders.is_unsure |= self.released_bytes != 0;
    }

    /// Gives up what is left at the end of the process, and returns the part that caching allocators held.
    pub(super) fn end(&self, holders: &mut Holders) -> u64 {
        let mut cached_bytes = 0_u64;
        for &Buffer { bytes, is_inside, is_cached, site } in self.buffers.values() {
            holders.release(site, bytes.unwrap_or(0));
            match (is_inside, is_cached) {
                (true, true) => cached_bytes = cached_bytes.saturating_add(bytes.unwrap_or(0)),
                (true, false) => holders.leave(site, bytes.unwrap_or(0)),
                (false, _) => {}
            }
        }
        cached_bytes
    }

    /// What is left, of what was allocated in the window.
    pub(super) fn leaked(&self) -> Leaked {
        let inside = self.buffers.values().filter(|it| it.is_inside && !it.is_cached);
        let (count, bytes) = (inside.clone().count(), inside.map(|it| it.bytes).fold(Some(0), sum));
        match u64::try_from(self.released_bytes) {
            _ if self.has_unnamed => Leaked::UNKNOWN,
            _ if count == 0 => Leaked::NOTHING,
            Ok(0) => Leaked { count: Some(count as u64), bytes },
            Ok(released) if count == self.buffers.len() => {
                Leaked { count: None, bytes: bytes.map(|bytes| bytes.saturating_sub(released)) }
            }
            _ => Leaked::UNKNOWN,
        }
    }
}
