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
        let id = NameId::stored(name) as usize;
        let slot = |latest: &[(u64, V)]| id & latest.len().wrapping_sub(1);
        if self.latest.get(slot(&self.latest)).is_none_or(|&(latest_key, _)| latest_key != key) {
            self.refill(id, key, make);
        }
        &self.latest[slot(&self.latest)].1
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    #[inline(never)]
    fn refill(&mut self, id: usize, key: u64, make: impl FnOnce() -> V) {
        let value = self.all.entry(key).or_insert_with(make).clone();
        let slots = (2 * self.all.len()).next_power_of_two().max(16);
        self.latest.resize(slots, (key, value.clone()));
        self.latest[id & (slots - 1)] = (key, value);
    }
}
