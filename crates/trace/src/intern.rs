//! Gives each distinct name, device or handle the number that events store in its place.

use rustc_hash::FxHashMap;
use std::borrow::Borrow;
use std::hash::Hash;

/// Numbers its keys from 1, in the order in which they are first seen.
#[derive(Debug)]
pub struct Interner<K>(FxHashMap<K, u32>);

impl<K> Default for Interner<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Eq + Hash> Interner<K> {
    /// The number of `key`, if the key has been interned.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<u32>
    where
        K: Borrow<Q>,
    {
        self.0.get(key).copied()
    }

    /// The number of `key`. Only a new key is copied.
    ///
    /// Once the numbers run out, a new key gets 0, which no id type accepts.
    pub fn intern<Q: Eq + Hash + ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> u32
    where
        K: Borrow<Q>,
    {
        self.get(key).unwrap_or_else(|| {
            let next = u32::try_from(self.0.len() + 1).unwrap_or(0);
            self.0.insert(key.to_owned(), next);
            next
        })
    }

    /// How many keys have been interned.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The keys that came after the first `count`, with their numbers, in no particular order.
    pub fn after(&self, count: usize) -> impl Iterator<Item = (&K, u32)> + Clone {
        let all = (self.0.len() > count).then_some(&self.0).into_iter().flatten();
        all.map(|(key, &number)| (key, number)).filter(move |&(_, number)| number as usize > count)
    }
}
