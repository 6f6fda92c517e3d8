//! Follows the physical blocks of `cuMemCreate`, which PyTorch's expandable segments, XLA and NCCL use.
//!
//! A block holds memory until all its handles are released and all its mappings are unmapped. CUPTI's records describe
//! the mappings instead, so the agent uses the calls' arguments.

use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

pub(super) enum BlockChange {
    /// A block on a device, or in pinned host memory if `device` is `None`.
    Created {
        handle: u64,
        bytes: u64,
        device: Option<u32>,
    },
    Retained(u64),
    Released(u64),
    Mapped {
        handle: u64,
        address: u64,
    },
    Unmapped(Range<u64>),
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Block {
    /// Counts from 0 in the process. The driver reuses handles.
    pub(super) serial: u64,
    pub(super) bytes: u64,
    pub(super) device: Option<u32>,
}

#[derive(Default)]
pub(super) struct PhysicalBlocks {
    /// The live blocks by serial number, each with the total count of its handles and mappings.
    live: FxHashMap<u64, (Block, u64)>,
    /// The serial number of each handle's latest block. A block imported from another process has no serial number.
    handles: FxHashMap<u64, u64>,
    /// The handle and the serial number that each address maps.
    mappings: BTreeMap<u64, (u64, u64)>,
    created: u64,
}

impl PhysicalBlocks {
    /// The block that the change has made, or the blocks that it has freed.
    pub(super) fn apply(&mut self, change: BlockChange) -> Vec<Block> {
        match change {
            BlockChange::Created { handle, bytes, device } => {
                let block = Block { serial: self.created, bytes, device };
                self.created += 1;
                self.handles.insert(handle, block.serial);
                self.live.insert(block.serial, (block, 1));
                return vec![block];
            }
            BlockChange::Retained(handle) => _ = self.refer(handle),
            BlockChange::Mapped { handle, address } => {
                let serial = self.refer(handle);
                self.mappings.extend(serial.map(|serial| (address, (handle, serial))));
            }
            BlockChange::Released(handle) => {
                let serial = self.handles.get(&handle).copied();
                return Vec::from_iter(
                    serial.and_then(|serial| self.note_released(handle, serial)),
                );
            }
            BlockChange::Unmapped(addresses) => {
                let unmapped: Vec<_> =
                    self.mappings.range(addresses).map(|(&at, &it)| (at, it)).collect();
                let unmap = |(address, (handle, serial))| {
                    self.mappings.remove(&address);
                    self.note_released(handle, serial)
                };
                return unmapped.into_iter().filter_map(unmap).collect();
            }
        }
        Vec::new()
    }

    fn refer(&mut self, handle: u64) -> Option<u64> {
        let serial = *self.handles.get(&handle)?;
        self.live.get_mut(&serial)?.1 += 1;
        Some(serial)
    }

    fn note_released(&mut self, handle: u64, serial: u64) -> Option<Block> {
        let references = &mut self.live.get_mut(&serial)?.1;
        *references -= 1;
        if *references != 0 {
            return None;
        }
        if self.handles.get(&handle) == Some(&serial) {
            self.handles.remove(&handle);
        }
        self.live.remove(&serial).map(|it| it.0)
    }
}

#[cfg(test)]
mod tests {
    use super::BlockChange::*;
    use super::*;

    #[test]
    fn a_block_goes_with_its_last_handle_or_mapping() {
        let mut blocks = PhysicalBlocks::default();
        let mut serials = |change| Vec::from_iter(blocks.apply(change).iter().map(|it| it.serial));
        assert_eq!(serials(Created { handle: 7, bytes: 10, device: Some(0) }), [0]);
        for change in
            [Mapped { handle: 7, address: 100 }, Mapped { handle: 7, address: 200 }, Released(7)]
        {
            assert_eq!(serials(change), []);
        }
        // The handle is the next block's, while the first is still mapped.
        assert_eq!(serials(Created { handle: 7, bytes: 10, device: None }), [1]);
        assert_eq!(serials(Unmapped(100..110)), []);
        assert_eq!(serials(Unmapped(150..250)), [0]);
        assert_eq!([serials(Retained(7)), serials(Released(7)), serials(Released(8))], [[]; 3]);
        assert_eq!(serials(Released(7)), [1]);
        assert!(blocks.live.is_empty() && blocks.handles.is_empty() && blocks.mappings.is_empty());
    }
}
