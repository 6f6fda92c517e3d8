//! Keeps what CUPTI's records leave out about memory: what a destroyed context held, and by how much a pool
//! has grown or shrunk.
//!
//! Records can come out of order, since an unfinished command holds back the rest of its buffer.

use super::activity::{Allocation, PoolSize};
use kernelscope_record::{Kind, Segment};
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;

/// A pool has reserved or released device memory or host memory.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct PoolChange {
    pub(super) kind: Kind,
    pub(super) bytes: u64,
    pub(super) device: Option<u32>,
}

struct Pool {
    bytes: u64,
    device: Option<u32>,
    changed_ns: u64,
}

#[derive(Default)]
pub(super) struct Allocations {
    /// For each address, its latest allocation, or a release that came before its allocation.
    latest: FxHashMap<u64, Allocation>,
    pools: FxHashMap<u64, Pool>,
    /// When each destroyed context was destroyed, on the host's clock.
    destroyed_ns: FxHashMap<u32, u64>,
}

impl Allocation {
    /// The ordinal of the device that holds the memory.
    pub(super) fn on_device(&self) -> Option<u32> {
        (!matches!(self.segment, Segment::Host | Segment::Pinned)).then_some(self.device)
    }
}

impl Allocations {
    /// Adds an allocation or a release that belongs to a context.
    pub(super) fn add(&mut self, record: Allocation) {
        match self.latest.entry(record.address) {
            Entry::Vacant(vacant) => _ = vacant.insert(record),
            Entry::Occupied(mut known) => {
                let mut pair = [*known.get(), record];
                pair.sort_by_key(|it| it.at_ns);
                match pair.map(|it| it.kind) {
                    [Kind::Allocate, Kind::Free] => _ = known.remove(),
                    _ => _ = known.insert(pair[1]),
                }
            }
        }
    }

    /// The allocations that a context held when it was destroyed, oldest first. Pools and their memory outlive a
    /// context.
    pub(super) fn take_held_by(&mut self, context: u32, destroyed_ns: u64) -> Vec<Allocation> {
        self.destroyed_ns.insert(context, destroyed_ns);
        let owned = self.latest.extract_if(|_, it| it.context == context).map(|it| it.1);
        let mut held: Vec<_> = owned.filter(|it| it.kind == Kind::Allocate).collect();
        held.sort_by_key(|it| it.at_ns);
        held
    }

    pub(super) fn destroyed_ns(&self, context: u32) -> Option<u64> {
        self.destroyed_ns.get(&context).copied()
    }

    /// Notes the size that a pool had when it served an allocation. A graph's allocations name the default pool with a
    /// size of zero, so a smaller size is never read as shrinking.
    pub(super) fn grow_pool(&mut self, size: PoolSize, by: &Allocation) -> Option<PoolChange> {
        let new = Pool { bytes: 0, device: by.on_device(), changed_ns: 0 };
        let pool = self.pools.entry(size.address).or_insert(new);
        let bytes = size
            .bytes
            .checked_sub(pool.bytes)
            .filter(|&it| it != 0 && by.at_ns >= pool.changed_ns)?;
        (pool.bytes, pool.device, pool.changed_ns) = (size.bytes, by.on_device(), by.at_ns);
        Some(PoolChange { kind: Kind::Allocate, bytes, device: pool.device })
    }

    pub(super) fn shrink_pool(&mut self, size: PoolSize, at_ns: u64) -> Option<PoolChange> {
        let pool = self.pools.get_mut(&size.address).filter(|it| at_ns >= it.changed_ns)?;
        let bytes = pool.bytes.checked_sub(size.bytes).filter(|&it| it != 0)?;
        (pool.bytes, pool.changed_ns) = (size.bytes, at_ns);
        Some(PoolChange { kind: Kind::Free, bytes, device: pool.device })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_that_comes_before_its_allocation_is_not_repeated_at_a_reset() {
        let record = |kind, address, at_ns| {
            let (segment, pool) = (Segment::Global, None);
            Allocation {
                kind,
                correlation: 0,
                device: 0,
                context: 1,
                at_ns,
                address,
                bytes: 8,
                segment,
                pool,
            }
        };
        let mut allocations = Allocations::default();
        for (kind, address, at_ns) in [
            (Kind::Free, 256, 2),
            (Kind::Allocate, 256, 1),
            (Kind::Allocate, 512, 3),
            (Kind::Free, 512, 4),
            (Kind::Allocate, 512, 5),
        ] {
            allocations.add(record(kind, address, at_ns));
        }
        assert!(allocations.take_held_by(2, 9).is_empty());
        assert_eq!(Vec::from_iter(allocations.take_held_by(1, 9).iter().map(|it| it.at_ns)), [5]);
    }
}
