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
    /// The stream and the id of the last operation that asked to use it on the fast path.
    pub(super) last_fast_use: (usize, u64),
    /// As the operations that have been issued leave it.
    pub(super) device: Option<Allocation>,
    /// As the operations that have settled left it.
    pub(super) host: Option<Arc<Aligned>>,
    /// Whether nothing has been written to it, so that it has nothing to lose.
    pub(super) is_blank: bool,
    /// The id of the last operation that is relied on to overwrite what its allocation held before.
    pub(super) covered_by: u64,
    /// Why it cannot be trusted.
    pub(super) lost: Option<Box<Error>>,
    /// The number of the attempt that last changed it, of an operation that has settled. One that
    /// was issued before that has run on something else.
    pub(super) changed_at: u64,
    /// The highest id of an operation whose writes may be in the device's copy.
    pub(super) ahead: u64,
    /// The operations on the device that only read it, and those that write it.
    running: [u32; 2],
    /// The operations on it that have been set back. While there are any, none runs ahead of another.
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

    /// The error for an access that needs what has been lost.
    #[inline]
    pub(super) fn refuses(&self, access: Access) -> Option<Error> {
        let cause = self.lost.as_ref().filter(|_| !access.replaces)?;
        Some(Error::contents_lost(&self.tracked.resource.name, cause))
    }

    /// Whether the device's copy no longer has what `op` should read: a later operation has written
    /// to it, or `op` itself has, in a way that running it again would not put right.
    pub(super) fn is_spoiled_for(&self, op: &Op) -> bool {
        let is_polluted = op.setback.as_ref().is_some_and(|it| it.ran_on_wrong_inputs);
        self.ahead > op.id || self.ahead == op.id && (is_polluted || !op.job.is_repeatable)
    }

    /// Keeps the host's copy equal to the device's after `step` has written that, or drops it.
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
    /// Whether `op` ran on contents that have turned out not to be those that it should have had.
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

    /// Makes the writes of an operation on the device count, or else marks what it should have written as lost.
    #[inline]
    pub(super) fn commit(&mut self, op: &Op, failure: Option<&Error>) {
        for &Use { memory, access } in op.uses.iter().filter(|it| it.access.writes) {
            let mut failure = failure;
            if failure.is_some() {
                self.discard_uninitialized(memory, op);
                // Failed zeroing loses nothing that the next allocation cannot be given.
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
