//! Tells a module from an earlier one at the same address.
//!
//! Up to Python 3.13, a dict has a version that no other dict has had. The version of a module's own dict is cheap to
//! read, but changes whenever the module sets an attribute. The version of its `_modules` changes only with its
//! children, but takes a system call to read.

use super::dicts::{MANAGED_DICT, Objects};
use super::memory::Witness;
use crate::stacks::python::raw::{mix, read};
use kernelscope_record::cpython::layout::Layout;
use rustc_hash::FxHashMap;

/// A thread forgets all identities when it has this many.
const MOST_IDENTITIES: usize = 4096;

/// A hash of a module's class and of its dict's address and version. Neither is freed while the module is alive, unless
/// the program assigns to the module's `__class__` or `__dict__`.
///
/// # Safety
/// The module must be alive.
#[inline(always)]
pub(super) unsafe fn version_of(layout: &Layout, module: usize) -> u64 {
    let object = &layout.object;
    // SAFETY: the caller guarantees this, and the class says where the dict is.
    unsafe {
        let class = read::<usize>(module + object.ob_type);
        let dict =
            if layout.minor >= 11 && read::<usize>(class + object.tp_flags) & MANAGED_DICT != 0 {
                read::<usize>(module - object.managed_dict)
            } else {
                match read::<isize>(class + object.tp_dictoffset) {
                    offset @ 1.. => read(module + offset as usize),
                    _ => 0,
                }
            };
        let hash = mix(class as u64, (dict as u64).rotate_left(32));
        // In 3.12, an odd word points to bare values.
        if dict == 0 || dict & 1 != 0 {
            hash
        } else {
            mix(hash, read(dict + object.ma_version_tag))
        }
    }
}

#[derive(Default)]
struct Identity {
    /// The module's [version](version_of) when the route last held.
    version: u64,
    /// The words from the module to the version of its `_modules`.
    route: Vec<Witness>,
    hash: u64,
}

/// One thread's identities, by the module's address.
#[derive(Default)]
pub(super) struct Identities(FxHashMap<usize, Identity>);

impl Identities {
    /// A hash that stays the same while the module only sets its attributes.
    pub(super) fn of(&mut self, objects: &mut Objects<'_>, module: usize, version: u64) -> u64 {
        if self.0.len() >= MOST_IDENTITIES {
            self.0.clear();
        }
        let known = self.0.entry(module).or_default();
        if known.version != version
            && (known.route.is_empty() || !objects.memory.holds(&known.route))
        {
            known.route = objects.route_to_version(module).unwrap_or_default();
            known.hash = match known.route[..] {
                [class, .., registry, version] => {
                    [class, registry, version].iter().fold(0, |hash, it| mix(hash, it.value as u64))
                }
                _ => version,
            };
        }
        known.version = version;
        known.hash
    }
}
