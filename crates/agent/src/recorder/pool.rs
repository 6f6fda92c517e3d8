//! The pool of a process's event regions that no thread is writing. It also chooses the size of
//! each new region.

use super::Launcher;
use kernelscope_record::control::Control;
use kernelscope_record::region::{MAX_BYTES, MIN_BYTES, RegionWriter, Role, SpareMappings};
use kernelscope_record::{Loss, ProcessId};
use std::collections::VecDeque;

/// How many full regions are kept for reuse. When the launcher lags further, the rest leave
/// resident memory and are used once, so the program's memory stays constant however long the lag.
const REUSED_REGIONS: usize = 24;
/// A thread's next region is this many times the size of the one that it has filled.
const GROWTH: usize = 8;
/// Threads' regions stop growing once their total size would exceed this.
const WRITERS_BYTES: usize = 32 << 20;
/// A command that stays pending holds its whole region. With this many regions held, new regions are smaller.
const MANY_HELD: usize = 32;
/// How many bytes of ended threads' regions are kept for future threads.
const IDLE_BYTES: usize = 2 << 20;

/// The pool's methods make system calls, and so must be called
/// [quietly](crate::sys::guard::quietly).
pub(super) struct Pool {
    /// The number of threads that have a region.
    writers: usize,
    /// The largest size that regions may grow to. A low limit on file sizes lowers it.
    largest_bytes: usize,
    /// Regions partly filled by threads that have ended.
    idle: Vec<RegionWriter>,
    sealed: Vec<RegionWriter>,
    /// Regions to retire once their last commands have ended. Those commands bring the pages back
    /// into memory.
    unsettled: Vec<RegionWriter>,
    /// Regions to retire once an earlier command has ended too.
    held: VecDeque<RegionWriter>,
    spare_mappings: SpareMappings,
}

impl Pool {
    pub(super) const fn new() -> Self {
        Self {
            writers: 0,
            largest_bytes: MAX_BYTES,
            idle: Vec::new(),
            sealed: Vec::new(),
            unsettled: Vec::new(),
            held: VecDeque::new(),
            spare_mappings: SpareMappings::new(),
        }
    }

    /// The size at which regions stop growing, and are reused.
    fn steady_bytes(&self) -> usize {
        let is_holding_many = self.held.len() >= MANY_HELD;
        let mut bytes =
            self.largest_bytes.min(if is_holding_many { MAX_BYTES / GROWTH } else { MAX_BYTES });
        while bytes > MIN_BYTES && bytes * self.writers > WRITERS_BYTES {
            bytes /= GROWTH;
        }
        bytes
    }

    /// The size for a thread that has filled a region of `filled_bytes`, which is zero for its first.
    pub(super) fn next_bytes(&self, filled_bytes: usize) -> usize {
        (GROWTH * filled_bytes).clamp(MIN_BYTES, self.steady_bytes())
    }

    pub(super) fn put_idle(&mut self, region: RegionWriter) {
        self.writers -= 1;
        let idle_bytes: usize = self.idle.iter().map(RegionWriter::bytes).sum();
        if idle_bytes + region.bytes() <= IDLE_BYTES {
            self.idle.push(region);
        } else {
            self.retire(region);
            self.retire_settled();
        }
    }

    pub(super) fn put_full(&mut self, mut region: RegionWriter) {
        self.writers -= 1;
        if self.sealed.len() < REUSED_REGIONS && region.bytes() == self.steady_bytes() {
            region.seal();
            self.sealed.push(region);
        } else {
            self.retire(region);
        }
    }

    fn retire(&mut self, mut region: RegionWriter) {
        if region.has_open() {
            region.evict();
            self.unsettled.push(region);
        } else {
            region.retire(&mut self.spare_mappings);
        }
    }

    /// Keeps regions smaller than `refused_bytes` from now on.
    pub(super) fn shrink_below(&mut self, refused_bytes: usize) {
        self.largest_bytes = (refused_bytes / GROWTH).max(MIN_BYTES);
    }

    /// A region of at least `bytes` to write to.
    pub(super) fn take(
        &mut self,
        launcher: &Launcher,
        process: ProcessId,
        bytes: usize,
    ) -> Result<RegionWriter, Loss> {
        self.retire_outdated(&launcher.control);
        self.retire_settled();
        let region = match self.take_used(bytes) {
            Some(region) => region,
            None => {
                let region =
                    launcher.add_region(process, Role::Events, bytes, &mut self.spare_mappings)?;
                if bytes == MAX_BYTES && !self.sealed.is_empty() {
                    region.populate();
                }
                region
            }
        };
        self.writers += 1;
        Ok(region)
    }

    fn take_used(&mut self, bytes: usize) -> Option<RegionWriter> {
        if let Some(index) = self.idle.iter().rposition(|region| region.bytes() >= bytes) {
            return Some(self.idle.remove(index));
        }
        // The region sealed last is the most likely to still be in the CPU cache.
        let index = self.sealed.iter_mut().rposition(|it| it.bytes() == bytes && it.reuse())?;
        Some(self.sealed.remove(index))
    }

    /// Retires regions of a size that is no longer used, and those of a folder that was deleted.
    fn retire_outdated(&mut self, control: &Control) {
        let steady_bytes = self.steady_bytes();
        let is_deleted = |region: &RegionWriter| region.is_outdated(control);
        let idle = self.idle.extract_if(.., |it| is_deleted(it));
        let sealed = self.sealed.extract_if(.., |it| is_deleted(it) || it.bytes() != steady_bytes);
        for region in Vec::from_iter(idle.chain(sealed)) {
            self.retire(region);
        }
    }

    /// Retires the regions whose records have all closed. Commands can stay pending for long, so this checks only a few
    /// of the regions that such commands hold.
    fn retire_settled(&mut self) {
        for mut region in self.unsettled.extract_if(.., |region| !region.ends_open()) {
            if region.has_open() {
                region.evict();
                self.held.push_back(region);
            } else {
                region.retire(&mut self.spare_mappings);
            }
        }
        let mut misses_left = 4.min(self.held.len());
        while misses_left > 0
            && let Some(mut region) = self.held.pop_front()
        {
            if region.has_open() {
                // The check brought pages back into memory. At the back of the queue, this region delays no other region.
                region.evict();
                self.held.push_back(region);
                misses_left -= 1;
            } else {
                region.retire(&mut self.spare_mappings);
            }
        }
    }
}
