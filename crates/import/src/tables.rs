//! Numbers for the file's texts and for other values that repeat, so that records have a fixed size.

use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::num::NonZeroU32;
use std::rc::Rc;

/// A longer text is cut to this length, as the agent cuts names.
const MOST_TEXT_BYTES: usize = 16 << 10;
/// About what a text takes besides its bytes.
const ENTRY_BYTES: usize = 64;

/// A value's number in its table, from 1.
pub(crate) type Id = NonZeroU32;

/// Distinct values, in the order in which they were first added.
pub(crate) struct Table<T> {
    values: Vec<T>,
    ids: FxHashMap<T, Id>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { values: Vec::new(), ids: FxHashMap::default() }
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    /// The value's id, or `None` if the value is new and the table already has `most` values.
    #[inline]
    pub(crate) fn add(&mut self, value: T, most: usize) -> Option<Id> {
        let known = self.ids.get(&value).copied();
        known.or_else(|| (self.values.len() < most).then(|| self.push(value)))
    }

    fn push(&mut self, value: T) -> Id {
        let id = Id::MIN.saturating_add(self.values.len() as u32);
        self.values.push(value.clone());
        self.ids.insert(value, id);
        id
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> &T {
        &self.values[id.get() as usize - 1]
    }
}

/// Distinct texts, up to `MOST_BYTES` in all.
#[derive(Default)]
pub(crate) struct Texts<const MOST_BYTES: usize> {
    table: Table<Rc<str>>,
    bytes: usize,
}

impl<const MOST_BYTES: usize> Texts<MOST_BYTES> {
    /// The text's id, or `None` if the text is new and there is no room for it.
    #[inline]
    pub(crate) fn add(&mut self, text: &[u8]) -> Option<Id> {
        let text = &text[..text.len().min(MOST_TEXT_BYTES)];
        // The strict check is much the faster.
        let text = str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Into::into);
        self.table.ids.get(&*text).copied().or_else(|| {
            self.bytes =
                Some(self.bytes + text.len() + ENTRY_BYTES).filter(|&it| it <= MOST_BYTES)?;
            Some(self.table.push(text.into()))
        })
    }

    #[inline]
    pub(crate) fn get(&self, id: Id) -> &str {
        self.table.get(id)
    }
}
