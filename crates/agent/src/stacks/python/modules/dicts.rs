//! Reads a module's class and its `_modules`, from objects that may be changing. Nothing that is read is trusted.

use super::memory::{Memory, Witness};
use kernelscope_record::cpython::layout::{
    DK_INDICES, DK_KIND, DK_LOG2_INDEX_BYTES, DK_NENTRIES, Layout,
};
use kernelscope_record::cpython::text::{Characters, decode};

/// Flags of a class.
const INLINE_VALUES: usize = 1 << 2;
pub(super) const MANAGED_DICT: usize = 1 << 4;
const STR_SUBCLASS: usize = 1 << 28;
const DICT_SUBCLASS: usize = 1 << 29;

const MOST_ENTRIES: usize = 1 << 16;
const MOST_NAME_BYTES: usize = 1024;

pub(super) struct Objects<'a> {
    layout: &'a Layout,
    pub(super) memory: Memory,
    /// The words that led to what is being read.
    route: Vec<Witness>,
}

/// The modules that are registered directly in a module.
#[derive(Default)]
pub(super) struct Children {
    /// The words that lead from the module to the entries of its `_modules`, and that dict's version.
    pub(super) route: Vec<Witness>,
    pub(super) children: Vec<Child>,
}

pub(super) struct Child {
    pub(super) name: String,
    pub(super) module: usize,
    /// The entry's key, the key's hash and the entry's value.
    pub(super) entry: [Witness; 3],
}

/// The addresses of the words that hold an entry's key and value.
#[derive(Clone, Copy)]
struct Entry {
    key: usize,
    value: usize,
}

impl<'a> Objects<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        Self { layout, memory: Memory::default(), route: Vec::new() }
    }

    pub(super) fn class(&mut self, object: usize) -> Option<usize> {
        self.memory.pointer(object + self.layout.object.ob_type)
    }

    pub(super) fn class_name(&mut self, object: usize) -> Option<String> {
        let class = self.class(object)?;
        let start = self.memory.pointer(class + self.layout.object.tp_name)?;
        let length = (0..MOST_NAME_BYTES).find(|at| self.memory.byte(start + at) == Some(0))?;
        String::from_utf8(self.memory.bytes(start, length)?).ok()
    }

    fn flags(&mut self, object: usize) -> Option<usize> {
        let class = self.class(object)?;
        self.memory.word(class + self.layout.object.tp_flags)
    }

    /// A module whose `_modules` is missing or is no dict has no children.
    pub(super) fn children(&mut self, module: usize) -> Children {
        let entries = self.registry(module).and_then(|dict| {
            let version = self.version(dict)?;
            self.route.push(version);
            self.dict_entries(dict)
        });
        let children =
            entries.into_iter().flatten().filter_map(|entry| self.child(entry)).collect();
        Children { route: std::mem::take(&mut self.route), children }
    }

    /// The words from a module to the version of its `_modules`. The first is the module's class, and the last two are
    /// the address and the version of `_modules`.
    pub(super) fn route_to_version(&mut self, module: usize) -> Option<Vec<Witness>> {
        let registry = self.registry(module);
        let mut route = std::mem::take(&mut self.route);
        route.push(self.version(registry?)?);
        Some(route)
    }

    fn version(&mut self, dict: usize) -> Option<Witness> {
        let address = dict + self.layout.object.ma_version_tag;
        Some(Witness { address, value: self.memory.word(address)? })
    }

    fn child(&mut self, entry: Entry) -> Option<Child> {
        let (key, module) = (self.memory.pointer(entry.key)?, self.memory.pointer(entry.value)?);
        let name = self.string(key).filter(|_| module != 0)?;
        let hash = key + self.layout.object.str_hash;
        let entry = [(entry.key, key), (hash, self.memory.word(hash)?), (entry.value, module)];
        Some(Child {
            name,
            module,
            entry: entry.map(|(address, value)| Witness { address, value }),
        })
    }

    /// The module's `_modules`.
    fn registry(&mut self, module: usize) -> Option<usize> {
        let mut attributes = self.attributes(module)?.into_iter();
        let entry = attributes.find(|entry| {
            self.memory
                .pointer(entry.key)
                .and_then(|key| self.string(key))
                .is_some_and(|it| it == "_modules")
        })?;
        self.follow(entry.value)
    }

    fn string(&mut self, string: usize) -> Option<String> {
        if string == 0 || self.flags(string)? & STR_SUBCLASS == 0 {
            return None;
        }
        let characters =
            Characters::of(&self.layout.object, string, |address| self.memory.word(address))
                .filter(|characters| characters.size_bytes <= MOST_NAME_BYTES)?;
        Some(decode(
            &self.memory.bytes(characters.address, characters.size_bytes)?,
            characters.width,
        ))
    }

    /// Reads a word, and adds the word to the route.
    fn follow(&mut self, address: usize) -> Option<usize> {
        let value = self.memory.pointer(address)?;
        self.route.push(Witness { address, value });
        Some(value)
    }

    /// From 3.11, an instance has no dict until one is asked for, but only values that go with its class's keys.
    fn attributes(&mut self, instance: usize) -> Option<Vec<Entry>> {
        let (minor, object) = (self.layout.minor, &self.layout.object);
        let (class, flags) = (self.follow(instance + object.ob_type)?, self.flags(instance)?);
        if minor <= 10 || flags & MANAGED_DICT == 0 {
            let offset = self.memory.pointer(class + object.tp_dictoffset).filter(|&it| it != 0)?;
            let dict = self.follow(instance + offset)?;
            return self.dict_entries(dict);
        }
        let managed = instance.checked_sub(object.managed_dict)?;
        let values = match (minor, self.follow(managed)?) {
            (11, 0) => self.follow(managed.checked_sub(8)?)?,
            (12, values) if values & 1 != 0 => values + 1,
            (13.., 0) if flags & INLINE_VALUES != 0 => {
                instance + self.memory.pointer(class + object.tp_basicsize)?
            }
            (_, dict) => return self.dict_entries(dict),
        };
        let keys = self.memory.pointer(class + object.ht_cached_keys)?;
        self.entries(keys, values)
    }

    /// An `OrderedDict` is a dict too.
    fn dict_entries(&mut self, dict: usize) -> Option<Vec<Entry>> {
        if dict == 0 || self.flags(dict)? & DICT_SUBCLASS == 0 {
            return None;
        }
        let object = &self.layout.object;
        let (keys, values) =
            (self.follow(dict + object.ma_keys)?, self.memory.pointer(dict + object.ma_values)?);
        if values != 0 {
            self.follow(dict + object.ma_values)?;
        }
        self.entries(keys, values)
    }

    /// `values` is null if the values are beside the keys.
    fn entries(&mut self, keys: usize, values: usize) -> Option<Vec<Entry>> {
        let (count, first, has_hashes) = if self.layout.minor <= 10 {
            // `Objects/dict-common.h`, which is not installed: `dk_size`, `dk_nentries` and `dk_indices`.
            let slots = self.memory.pointer(keys + 8)?;
            let index_bytes = match slots {
                ..=0xff => 1,
                0x100..=0xffff => 2,
                _ => 4,
            };
            (self.follow(keys + 32)?, keys + 40 + slots * index_bytes, true)
        } else {
            let indices_bytes =
                1u32.checked_shl(self.memory.byte(keys + DK_LOG2_INDEX_BYTES)?.into())?;
            let is_general = self.memory.byte(keys + DK_KIND)? == 0;
            (
                self.follow(keys + DK_NENTRIES)?,
                keys + DK_INDICES + indices_bytes as usize,
                is_general,
            )
        };
        let (first_key, entry_bytes) = if has_hashes { (first + 8, 24) } else { (first, 16) };
        let entry = |index| {
            let key = first_key + index * entry_bytes;
            Entry {
                key,
                value: if values == 0 {
                    key + 8
                } else {
                    values + self.layout.object.values + 8 * index
                },
            }
        };
        (count <= MOST_ENTRIES).then(|| (0..count).map(entry).collect())
    }
}
