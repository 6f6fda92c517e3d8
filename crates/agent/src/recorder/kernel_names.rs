//! Caps the kernel names that a process defines, since every definition is kept until the process ends.

use super::definitions::{Definitions, Usage};
use super::{FIRST_INTERNED_NAME, define, named};
use kernelscope_record::NameId;
use kernelscope_record::attributes::{OTHER_KERNELS, Value, key, put};
use kernelscope_record::region::Definition;

/// The cap on kernel names with variants. A process may define as many again without variants.
const MOST: Usage = Usage { count: 1 << 15, bytes: 16 << 20 };

/// The id of a kernel's name, with the `attributes` that identify its variant. Past the cap, new
/// variants share one id for each name. Past twice the cap, new names share one too.
pub(crate) fn intern_kernel(name: &str, attributes: Vec<u8>) -> Option<NameId> {
    let merged = |name| {
        let mut attributes = named(name);
        put(&mut attributes, key::MERGED, Value::Bool(true));
        attributes
    };
    define(|definitions| {
        intern_within(definitions, attributes, Some(1))
            .or_else(|| intern_within(definitions, merged(name), Some(2)))
            .or_else(|| intern_within(definitions, merged(OTHER_KERNELS), None))
    })
}

/// Defines nothing new once the kernel names take `caps` times the cap.
fn intern_within(
    definitions: &mut Definitions,
    attributes: Vec<u8>,
    caps: Option<u32>,
) -> Option<NameId> {
    let (mut usage, bytes) = (definitions.kernels, attributes.len());
    let is_full =
        |caps: u32| usage.count >= caps * MOST.count || usage.bytes >= caps as usize * MOST.bytes;
    let has_room = !caps.is_some_and(is_full);
    let what = definitions.intern(attributes, |count| {
        let id = NameId::new(FIRST_INTERNED_NAME.checked_add(count)?).filter(|_| has_room)?;
        usage = Usage { count: usage.count + 1, bytes: usage.bytes + bytes };
        Some(Definition::Name(id))
    });
    definitions.kernels = usage;
    if let Definition::Name(id) = what? { Some(id) } else { None }
}
