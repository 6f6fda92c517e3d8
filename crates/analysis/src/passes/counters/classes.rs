//! Sorts a device's commands into *classes*, each of which does about the same work every time.

use crate::resolve::{ResolvedEvent, Subject};
use rustc_hash::FxHashMap;

/// Past this many classes, sizes no longer tell commands apart. Past twice as many, a new command has no class.
const MOST_CLASSES: usize = 1 << 14;
/// A command belongs to a class if it lasts as long as the class's mean, within this share or within this time.
const ALIKE: (f64, f64) = (0.15, 1500.0);

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) struct ClassId(u32);

#[derive(Debug)]
pub(super) struct Class {
    /// Tells kernels apart, and kinds of copies.
    pub(super) kernel: u64,
    /// The most warps of the kernel that fit in a multiprocessor, if that is known.
    pub(super) most_warps: Option<u64>,
    commands: f64,
    total_ns: f64,
}

impl Class {
    pub(super) fn mean_ns(&self) -> f64 {
        self.total_ns / self.commands
    }
}

#[derive(Debug, Eq, Hash, PartialEq)]
struct Key {
    kernel: u64,
    size: u64,
}

#[derive(Debug, Default)]
pub(super) struct Classes {
    list: Vec<Class>,
    by_key: FxHashMap<Key, Vec<ClassId>>,
}

impl std::ops::Index<ClassId> for Classes {
    type Output = Class;

    fn index(&self, id: ClassId) -> &Class {
        &self.list[id.0 as usize]
    }
}

impl Classes {
    /// Adds a command that lasted `ns`. A trace has no kernel's arguments, so only the duration shows that those differ.
    pub(super) fn add(
        &mut self,
        event: &ResolvedEvent,
        ns: f64,
        most_warps: impl FnOnce() -> Option<u64>,
    ) -> Option<ClassId> {
        let (kernel, size) = match event.subject {
            Subject::Launch { build, size } => (build, size),
            Subject::Bytes(bytes) | Subject::Batch(bytes) => (event.kind as u64, bytes),
            _ => (event.kind as u64, 0),
        };
        let mut key = Key { kernel, size };
        if self.list.len() >= MOST_CLASSES && !self.by_key.contains_key(&key) {
            key.size = 0;
        }
        let distance = |id: ClassId| (self[id].mean_ns() - ns).abs();
        let candidates = self.by_key.get(&key).into_iter().flatten().copied();
        let nearest = candidates.min_by(|&a, &b| distance(a).total_cmp(&distance(b)));
        let id =
            match nearest.filter(|&id| distance(id) <= ALIKE.1.max(ALIKE.0 * self[id].mean_ns())) {
                Some(id) => id,
                None if self.list.len() >= 2 * MOST_CLASSES => return None,
                None => {
                    let id = ClassId(self.list.len() as u32);
                    self.list.push(Class {
                        kernel,
                        most_warps: most_warps(),
                        commands: 0.0,
                        total_ns: 0.0,
                    });
                    self.by_key.entry(key).or_default().push(id);
                    id
                }
            };
        let class = &mut self.list[id.0 as usize];
        (class.commands, class.total_ns) = (class.commands + 1.0, class.total_ns + ns);
        Some(id)
    }
}
