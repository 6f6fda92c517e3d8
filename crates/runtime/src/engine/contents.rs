//! Where a buffer's contents are, and whether they can be trusted.

use super::Core;
use super::handle::Tracked;
use super::hazard::Hazard;
use super::memory::Allocation;
use super::op::{Op, Use};
use crate::Error;
use crate::backend::{HostBytes, Layout};
use crate::host::Aligned;
use crate::work::{Access, Step};
use std::sync::Arc;

/// A buffer or a texture.
pub(super) struct Contents {
    pub(super) tracked: Tracked,
    pub(super) layout: Layout,
    pub(super) hazard: Hazard,
    /// The stream and the id of the last operation that asked to use the buffer on the fast path.
    pub(super) last_fast_use: (usize, u64),
    /// The device's copy. It reflects every operation that has been issued.
    pub(super) device: Option<Allocation>,
    /// The host's copy. It reflects every operation that has settled.
    pub(super) host: Option<Arc<Aligned>>,
    /// Whether the buffer has never been written, so that it has no contents to lose.
    pub(super) is_blank: bool,
    /// The id of the last operation that is relied on to overwrite the allocation's uninitialised
    /// bytes.
    pub(super) covered_by: u64,
    /// Why the contents cannot be trusted, if they were lost.
    pub(super) lost: Option<Box<Error>>,
    /// The attempt number of the last settled operation that changed the buffer. An attempt issued
    /// before that one ran on stale contents.
    pub(super) changed_at: u64,
    /// The highest id of an operation whose writes may be in the device's copy.
    pub(super) ahead: u64,
    /// How many running operations only read the buffer, and how many write it.
    running: [u32; 2],
    /// How many operations on the buffer are in recovery. While there are any, no operation on it
    /// is issued before its predecessors settle.
    pub(super) setbacks: u32,
}

impl Contents {
    pub(super) fn new(tracked: Tracked, layout: Layout) -> Self {
        let (hazard, device, host, lost) = Default::default();
        Self {
            tracked,
            layout,
            hazard,
            last_fast_use: (0, 0),
            device,
            host,
            is_blank: true,
            covered_by: 0,
            lost,
            changed_at: 0,
            ahead: 0,
            running: [0; 2],
            setbacks: 0,
        }
    }

    #[inline]
    pub(super) fn begin(&mut self, op: u64, access: Access) {
        self.running[usize::from(access.writes)] += 1;
        if access.writes {
            self.ahead = if access.replaces { op } else { self.ahead.max(op) };
        }
    }

    #[inline]
    pub(super) fn end(&mut self, access: Access) {
        self.running[usize::from(access.writes)] -= 1;
    }

    /// Whether nothing on the device would race with this access.
    pub(super) fn is_quiet_for(&self, access: Access) -> bool {
        self.running[1] == 0 && (!access.writes || self.running[0] == 0)
    }

    /// The error for an access that needs contents that were lost.
    #[inline]
    pub(super) fn refuses(&self, access: Access) -> Option<Error> {
        let cause = self.lost.as_ref().filter(|_| !access.replaces)?;
        Some(Error::contents_lost(&self.tracked.resource.name, cause))
    }

    /// Whether the device's copy no longer has what `op` should read: a later operation has written
    /// to it, or `op` itself has written to it in a way that a retry would not correct.
    pub(super) fn is_spoiled_for(&self, op: &Op) -> bool {
        let is_polluted = op.setback.as_ref().is_some_and(|it| it.ran_on_wrong_inputs);
        self.ahead > op.id || self.ahead == op.id && (is_polluted || !op.job.is_repeatable)
    }

    /// Updates the host's copy to match after `step` has written the device's copy, or else drops
    /// the host's copy.
    #[inline]
    pub(super) fn follow(&mut self, step: Option<&Step>) {
        if let Some(Step::Zero { range, .. }) = step {
            if let Some(host) = &mut self.host {
                Arc::make_mut(host).bytes_mut()[range.clone()].fill(0);
            }
            return;
        }
        if self.host.is_some() || matches!(step, Some(Step::Upload { mirror: Some(_), .. })) {
            self.update_mirror(step);
        }
        self.is_blank = false;
    }

    fn update_mirror(&mut self, step: Option<&Step>) {
        self.host = match (step, self.host.take()) {
            (Some(Step::Upload { mirror: Some(new), .. }), _)
                if new.bytes().len() == self.layout.bytes =>
            {
                Some(new.clone())
            }
            (Some(Step::Upload { mirror: Some(part), offset, .. }), old) => {
                let blank = || {
                    Aligned::zeroed(self.layout.bytes).ok().filter(|_| self.is_blank).map(Arc::new)
                };
                old.or_else(blank).map(|mut whole| {
                    Arc::make_mut(&mut whole).write(*offset, part.bytes());
                    whole
                })
            }
            _ => None,
        };
    }
}

impl Core {
    /// Whether `op` ran on buffer contents that have turned out to be wrong.
    #[inline]
    pub(super) fn is_disturbed(&self, op: &Op) -> bool {
        op.uses.iter().any(|it| {
            let contents = &self.memories[it.memory];
            contents.changed_at > op.issued || contents.lost.is_some() && !it.access.replaces
        })
    }

    #[inline]
    pub(super) fn lost_input(&self, op: &Op) -> Option<Error> {
        op.uses.iter().find_map(|it| self.memories[it.memory].refuses(it.access))
    }

    /// Commits the writes of an operation that ran on the device. If the operation failed, marks
    /// the buffers that it should have written as lost.
    #[inline]
    pub(super) fn commit(&mut self, op: &Op, failure: Option<&Error>) {
        for &Use { memory, access } in op.uses.iter().filter(|it| it.access.writes) {
            let mut failure = failure;
            if failure.is_some() {
                self.discard_uninitialized(memory, op);
                // Failed zeroing loses nothing if the next allocation can be given the same
                // contents.
                let it = &self.memories[memory];
                let is_restorable = it.is_blank || it.host.is_some() || it.lost.is_some();
                failure = failure.filter(|_| !(op.job.is_zeroing() && is_restorable));
            }
            let contents = &mut self.memories[memory];
            contents.changed_at = contents.changed_at.max(op.issued);
            contents.follow(op.job.steps.first().filter(|_| failure.is_none()));
            match failure {
                Some(error) => contents.lost = Some(Box::new(error.clone())),
                None if access.replaces => contents.lost = None,
                None => {}
            }
        }
    }
}
