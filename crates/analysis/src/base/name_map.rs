//! A map whose keys contain a name's id. A process numbers its names consecutively, so a lookup is
//! usually one read of an array.

use kernelscope_trace::NameId;
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, Default)]
pub(crate) struct NameMap<V> {
    /// For the low bits of each id, the key and the value of the latest lookup. The length is a power of two.
    latest: Vec<(u64, V)>,
    all: FxHashMap<u64, V>,
}

impl<V: Clone> NameMap<V> {
    /// The value of `key`, which must differ for different names. `make` gives a new key's value.
    #[inline(always)]
    pub(crate) fn get(&mut self, name: Option<NameId>, key: u64, make: impl FnOnce() -> V) -> &V {
        if self.latest(name, key).is_none() {
            self.refill(name, key, make);
        }
        &self.latest[self.slot(name)].1
    }

    /// The value of `key`, if that is in the array.
    #[inline(always)]
    pub(crate) fn latest(&self, name: Option<NameId>, key: u64) -> Option<&V> {
        self.latest.get(self.slot(name)).filter(|latest| latest.0 == key).map(|latest| &latest.1)
    }

    #[inline(always)]
    fn slot(&self, name: Option<NameId>) -> usize {
        NameId::stored(name) as usize & self.latest.len().wrapping_sub(1)
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    #[inline(never)]
    fn refill(&mut self, name: Option<NameId>, key: u64, make: impl FnOnce() -> V) {
        let value = self.all.entry(key).or_insert_with(make).clone();
        let slots = (2 * self.all.len()).next_power_of_two().max(16);
        self.latest.resize(slots, (key, value.clone()));
        let slot = self.slot(name);
        self.latest[slot] = (key, value);
    }
}
