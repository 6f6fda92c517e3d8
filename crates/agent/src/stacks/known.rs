//! Remembers a value for each of a thread's stacks.
//!
//! A program's loop makes its calls in the same order each time, but so far apart that each entry has left the
//! processor's nearest caches. So an entry notes which entry followed it, and that entry is fetched ahead.

use kernelscope_record::prefetch_for_writing;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

/// A thread that has this many entries forgets them all.
const MOST_ENTRIES: usize = 1 << 15;

struct Entry<K, V> {
    key: K,
    value: V,
    /// The position of the entry that was used after this one the last time.
    next: u32,
}

pub(super) struct Known<K, V> {
    entries: Vec<Entry<K, V>>,
    /// By the keys' hashes.
    positions: FxHashMap<u64, u32>,
    /// The position of the entry that was used last.
    latest: u32,
}

impl<K, V> Default for Known<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), positions: FxHashMap::default(), latest: 0 }
    }
}

impl<K: Copy + Eq + Hash, V: Copy> Known<K, V> {
    #[inline(always)]
    pub(super) fn get(&mut self, key: &K) -> Option<V> {
        let expected = self.entries.get(self.latest as usize)?.next;
        match self.entries[expected as usize].key == *key {
            true => self.latest = expected,
            false => self.look_up(*key)?,
        }
        let entry = &self.entries[self.latest as usize];
        prefetch_for_writing(self.entries.as_ptr().wrapping_add(entry.next as usize));
        Some(entry.value)
    }

    #[inline(never)]
    fn look_up(&mut self, key: K) -> Option<()> {
        let position = *self.positions.get(&FxBuildHasher.hash_one(key))?;
        (self.entries[position as usize].key == key).then(|| self.move_to(position))
    }

    fn move_to(&mut self, position: u32) {
        self.entries[self.latest as usize].next = position;
        self.latest = position;
    }

    /// Adds a key that [`get`](Self::get) has not found.
    pub(super) fn insert(&mut self, key: K, value: V) {
        if self.entries.len() >= MOST_ENTRIES {
            *self = Self::default();
        }
        let position = self.entries.len() as u32;
        self.entries.push(Entry { key, value, next: position });
        self.positions.insert(FxBuildHasher.hash_one(key), position);
        self.move_to(position);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loops_and_new_keys_get_their_own_values_in_bounded_memory() {
        let (mut known, mut random, mut hits) = (Known::default(), fastrand::Rng::with_seed(1), 0);
        for step in 0..200_000_u64 {
            let key = if random.u8(..4) == 0 { random.u64(..) } else { step % 100 };
            match known.get(&key) {
                Some(value) => {
                    assert_eq!(value, !key);
                    hits += 1;
                }
                None => known.insert(key, !key),
            }
            assert!(known.entries.len() <= MOST_ENTRIES);
        }
        assert!((148_000..151_000).contains(&hits), "{hits}");
    }
}
