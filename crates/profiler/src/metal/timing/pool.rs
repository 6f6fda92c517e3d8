//! Gives each encoder two samples from a pool of a few large counter sample buffers.

use std::collections::VecDeque;

/// The most samples that Metal allows one buffer.
pub(crate) const SAMPLES: usize = 4096;
const SLOTS: usize = SAMPLES / 2;
/// Metal allows about 32 buffers at once. The rest are left to the program.
const MOST_BUFFERS: usize = 8;

/// Space for one encoder's start and end samples. Only the slot's holder may have the device write
/// to it.
#[derive(Debug)]
pub(crate) struct Slot {
    page: usize,
    /// The index of the start's sample. The end's is the next.
    pub(crate) index: usize,
    /// The slot's samples when it was last read. They are still there if the device has not written
    /// the slot since.
    pub(crate) previous: [u64; 2],
}

#[derive(Debug)]
struct Page<B> {
    buffer: B,
    abandoned: usize,
}

/// One device's sample buffers, each a `B`.
#[derive(Debug)]
pub(crate) struct Pool<B> {
    pages: [Option<Page<B>>; MOST_BUFFERS],
    free: VecDeque<Slot>,
}

impl<B> Default for Pool<B> {
    fn default() -> Self {
        Self { pages: Default::default(), free: VecDeque::new() }
    }
}

impl<B> Pool<B> {
    /// Returns a free slot, adding a buffer from `make` if necessary and if the pool has room.
    /// Never waits.
    pub(crate) fn lend(&mut self, make: impl FnOnce() -> Option<B>) -> Option<Slot> {
        if self.free.is_empty() {
            let page = self.pages.iter().position(Option::is_none)?;
            self.pages[page] = Some(Page { buffer: make()?, abandoned: 0 });
            self.free.extend((0..SLOTS).map(|at| Slot { page, index: 2 * at, previous: [0; 2] }));
        }
        self.free.pop_front()
    }

    /// The buffer that `slot` is in.
    pub(crate) fn buffer(&self, slot: &Slot) -> Option<&B> {
        self.pages[slot.page].as_ref().map(|page| &page.buffer)
    }

    /// Takes back a slot whose command buffer has ended.
    pub(crate) fn give_back(&mut self, slot: Slot) {
        self.free.push_back(slot);
    }

    /// Retires a slot that the device may still write, which would corrupt the next holder's times.
    /// Once all of a buffer's slots are retired, the buffer is dropped to make room for a new one.
    pub(crate) fn abandon(&mut self, slot: Slot) {
        self.pages[slot.page].take_if(|page| {
            page.abandoned += 1;
            page.abandoned == SLOTS
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    /// Lends all that it can, and numbers the new buffers from `made`.
    fn drain(pool: &mut Pool<usize>, made: &mut usize) -> Vec<Slot> {
        std::iter::from_fn(|| pool.lend(|| Some(std::mem::replace(made, *made + 1)))).collect()
    }

    #[test]
    fn no_sample_is_lent_twice_and_the_limits_hold() {
        let (mut pool, mut made) = (Pool::default(), 0);
        let mut slots = drain(&mut pool, &mut made);
        let samples = slots.iter().flat_map(|it| [0, 1].map(|end| (it.page, it.index + end)));
        let samples: BTreeSet<_> = samples.collect();
        assert_eq!((made, slots.len(), samples.len()), (8, 16_384, 32_768));
        assert!(samples.iter().all(|sample| sample.1 < 4096));

        pool.give_back(Slot { previous: [7, 9], ..slots.remove(3000) });
        let again = drain(&mut pool, &mut made);
        assert_eq!((again.len(), pool.buffer(&again[0]), again[0].previous), (1, Some(&1), [7, 9]));
    }

    #[test]
    fn a_refused_buffer_is_asked_for_again_and_one_is_enough_for_steady_use() {
        let (mut pool, mut made) = (Pool::default(), Some(0));
        assert!(pool.lend(|| None).is_none());
        for _ in 0..10_000 {
            let slot = pool.lend(|| Some(made.take().expect("a second buffer"))).unwrap();
            pool.give_back(slot);
        }
    }

    #[test]
    fn abandoned_slots_come_back_only_in_a_new_buffer() {
        let (mut pool, mut made) = (Pool::default(), 0);
        let mut slots = drain(&mut pool, &mut made);
        slots.drain(1..SLOTS).for_each(|slot| pool.abandon(slot));
        assert!(drain(&mut pool, &mut made).is_empty());
        pool.abandon(slots.remove(0));
        let new = drain(&mut pool, &mut made);
        assert_eq!((new.len(), pool.buffer(&new[0])), (SLOTS, Some(&8)));
    }
}
