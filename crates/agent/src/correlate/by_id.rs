//! A map for ids that are inserted and removed nearly in order, as the ids of calls are. A tree would move its large
//! values at every launch.

use kernelscope_record::{EventId, prefetch_for_writing};
use std::collections::VecDeque;

pub(super) struct ById<T> {
    /// Sorted by id. A removed value leaves a hole until all entries before it have been removed.
    places: VecDeque<(EventId, Option<T>)>,
}

impl<T> Default for ById<T> {
    fn default() -> Self {
        Self { places: VecDeque::new() }
    }
}

impl<T> ById<T> {
    #[inline(always)]
    fn position(&self, id: EventId) -> Result<usize, usize> {
        match self.places.back() {
            Some(last) if last.0 == id => Ok(self.places.len() - 1),
            Some(last) if last.0 > id => self.search(id),
            _ => Err(self.places.len()),
        }
    }

    #[inline(never)]
    fn search(&self, id: EventId) -> Result<usize, usize> {
        match self.places.front() {
            Some(first) if first.0 == id => Ok(0),
            _ => self.places.binary_search_by_key(&id, |place| place.0),
        }
    }

    #[inline]
    pub(super) fn get(&self, id: EventId) -> Option<&T> {
        self.places[self.position(id).ok()?].1.as_ref()
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: EventId) -> Option<&mut T> {
        let position = self.position(id).ok()?;
        self.places[position].1.as_mut()
    }

    #[inline]
    pub(super) fn insert(&mut self, id: EventId, value: T) {
        match self.position(id) {
            Ok(position) => self.places[position].1 = Some(value),
            Err(position) if position == self.places.len() => {
                self.places.push_back((id, Some(value)));
                // The thread that removes values has used this memory last.
                let next = self.places.back().map(|last| std::ptr::from_ref(last).wrapping_add(1));
                next.into_iter().for_each(prefetch_for_writing);
            }
            Err(position) => self.places.insert(position, (id, Some(value))),
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, id: EventId) {
        if let Ok(position) = self.position(id) {
            self.places[position].1 = None;
        }
        while self.places.front().is_some_and(|place| place.1.is_none()) {
            self.places.pop_front();
        }
        while self.places.back().is_some_and(|place| place.1.is_none()) {
            self.places.pop_back();
        }
    }

    /// Keeps the values that `is_kept` picks, and closes all holes.
    pub(super) fn retain(&mut self, mut is_kept: impl FnMut(&mut T) -> bool) {
        self.places.retain_mut(|place| place.1.as_mut().is_some_and(&mut is_kept));
    }

    pub(super) fn values(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.places.iter().filter_map(|place| place.1.as_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    #[test]
    fn it_holds_what_a_tree_does() {
        let (mut own, mut tree, mut random) =
            (ById::default(), BTreeMap::new(), fastrand::Rng::with_seed(1));
        for step in 0..20_000 {
            let id = EventId::correlated(step / 4 + random.u64(..12));
            match random.u8(..40) {
                0 => {
                    own.retain(|value| *value % 3 != 0);
                    tree.retain(|_, value| *value % 3 != 0);
                }
                1..18 => {
                    own.insert(id, step);
                    tree.insert(id, step);
                }
                _ => {
                    own.remove(id);
                    tree.remove(&id);
                }
            }
            let near = EventId::correlated(step / 4 + random.u64(..12));
            assert_eq!(own.get(near), tree.get(&near));
        }
        assert!(own.values().eq(tree.values()) && !tree.is_empty());
    }
}
