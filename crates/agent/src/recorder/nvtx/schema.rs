//! Finds a range's name or a number in an NVTX payload, by the schema that the program registered for it.

use super::{Domain, MOST_TEXT_BYTES, SHARED, collectives, key};
use crate::sys::guard::{contain, lock};
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// Past this many schemas that have a message, the payloads of new schemas give no range name.
const MOST_SCHEMAS: usize = 4096;
/// The program chooses the ids below this, and the tool chooses the rest.
const FIRST_DYNAMIC_ID: u64 = 1 << 32;

/// `NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_*`, and the one `NVTX_PAYLOAD_ENUM_ATTR_FIELD_*` that is read.
mod field {
    pub(super) const ENTRIES_AND_COUNT: u64 = 1 << 4 | 1 << 5;
    pub(super) const ALIGNMENT: u64 = 1 << 7;
    pub(super) const SCHEMA_ID: u64 = 1 << 8;
    pub(super) const ENUM_ID: u64 = 1 << 5;
}

/// `NVTX_PAYLOAD_ENTRY_FLAG_*`. The bits of `ARRAY` hold a number, as do those of `ROLE`.
mod flag {
    pub(super) const POINTER_OR_DEEP_COPY: u64 = 1 << 1 | 1 << 8;
    pub(super) const OFFSET: u64 = 1 << 2 | 1 << 3;
    pub(super) const ARRAY: u64 = 7 << 4;
    pub(super) const FIXED_SIZE: u64 = 1 << 4;
    pub(super) const ZERO_TERMINATED: u64 = 2 << 4;
    pub(super) const LENGTH_INDEX: u64 = 3 << 4;
    pub(super) const ROLE: u64 = 3 << 10;
    pub(super) const MESSAGE: u64 = 1 << 10;
}

/// `NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE`.
const REGISTERED_STRING: u64 = 80;
/// `NVTX_PAYLOAD_SCHEMA_TYPE_STATIC` and `_DYNAMIC`. The other types are unions.
const STRUCTS: [u64; 2] = [1, 2];
const POINTER_BYTES: usize = size_of::<usize>();

/// `nvtxPayloadData_t`.
#[repr(C)]
pub(super) struct Payload {
    pub(super) schema_id: u64,
    size: usize,
    bytes: *const u8,
}

/// The start of `nvtxPayloadSchemaAttr_t`.
#[repr(C)]
pub(super) struct Schema {
    fields: u64,
    _name: usize,
    layout: u64,
    _flags: u64,
    entries: *const Entry,
    entry_count: usize,
    _static_size: usize,
    pack_alignment: usize,
    id: u64,
}

/// The start of `nvtxPayloadEnumAttr_t`.
#[repr(C)]
pub(super) struct Enum {
    fields: u64,
    _rest: [usize; 4],
    id: u64,
}

/// `nvtxPayloadSchemaEntry_t`.
#[repr(C)]
struct Entry {
    flags: u64,
    data_type: u64,
    name: *const c_char,
    _description: usize,
    /// The length of an array or a string, or the index of the entry that has the length.
    detail: usize,
    /// Zero means directly after the previous entry.
    offset: usize,
    _rest: [usize; 2],
}

/// Some bytes of a payload.
#[derive(Clone, Copy)]
pub(super) struct Span {
    offset: usize,
    size: usize,
}

/// How a string is stored. A terminator can end the string before its stated length.
#[derive(Clone, Copy)]
enum Form {
    Registered,
    Pointer { unit_bytes: usize, length: usize },
    Embedded { unit_bytes: usize, length: usize },
    Counted { unit_bytes: usize, length: Span },
}

/// Where a schema's payloads have their message.
#[derive(Clone, Copy)]
pub(super) struct MessageEntry {
    offset: usize,
    form: Form,
}

/// By domain and schema id.
pub(super) type MessageEntries = BTreeMap<(usize, u64), MessageEntry>;

/// Avoids the lock in programs whose payloads have no message, such as NCCL and XLA.
static HAS_MESSAGES: AtomicBool = AtomicBool::new(false);
static NEXT_ID: AtomicU64 = AtomicU64::new(FIRST_DYNAMIC_ID);

/// The size of a code unit, if `data_type` is a string's.
fn unit_bytes(data_type: u64) -> Option<usize> {
    match data_type {
        75 | 76 => Some(1),
        77 => Some(2),
        78 => Some(4),
        _ => None,
    }
}

/// The size of an `NVTX_PAYLOAD_ENTRY_TYPE_*` on 64-bit Linux, which is its alignment too.
fn scalar_bytes(data_type: u64) -> Option<usize> {
    match data_type {
        1 | 2 | 11 | 12 | 25 | 32 => Some(1),
        3 | 4 | 13 | 14 | 26 | 42 | 50 => Some(2),
        5 | 6 | 15 | 16 | 19 | 24 | 27 | 43 | 52 | 68 | 69 | 71 | 73 => Some(4),
        7..=10 | 17 | 18 | 20 | 22 | 23 | 44 | 70 | 72 | 74 | REGISTERED_STRING => Some(8),
        21 | 33 | 34 | 45 => Some(16),
        _ => unit_bytes(data_type),
    }
}

impl Entry {
    fn is_pointer(&self) -> bool {
        let is_bare_string = unit_bytes(self.data_type).is_some()
            && self.flags & flag::ARRAY == 0
            && self.detail == 0;
        self.flags & flag::POINTER_OR_DEEP_COPY != 0 || is_bare_string
    }

    fn alignment(&self) -> Option<usize> {
        let alignment =
            if self.is_pointer() { Some(POINTER_BYTES) } else { scalar_bytes(self.data_type) };
        alignment.filter(|_| self.flags & flag::OFFSET == 0)
    }

    /// `None` if the size varies, or if the entry has a schema of its own.
    fn size(&self) -> Option<usize> {
        let count = match self.flags & flag::ARRAY {
            _ if self.is_pointer() => 1,
            0 if unit_bytes(self.data_type).is_none() => 1,
            0 | flag::FIXED_SIZE => self.detail,
            _ => return None,
        };
        self.alignment()?.checked_mul(count)
    }

    /// `earlier` has the places of the entries before this one.
    fn form(&self, earlier: &[Option<Span>]) -> Option<Form> {
        let (array, length) = (self.flags & flag::ARRAY, self.detail);
        if self.flags & flag::OFFSET != 0 {
            return None;
        } else if self.data_type == REGISTERED_STRING {
            return (array == 0 && !self.is_pointer()).then_some(Form::Registered);
        }
        let unit_bytes = unit_bytes(self.data_type)?;
        let length = match (array, length) {
            (flag::LENGTH_INDEX, index) if !self.is_pointer() => {
                return Some(Form::Counted { unit_bytes, length: (*earlier.get(index)?)? });
            }
            (0 | flag::ZERO_TERMINATED, 0) => usize::MAX,
            (0 | flag::FIXED_SIZE, length) => length,
            _ => return None,
        };
        Some(match self.is_pointer() {
            true => Form::Pointer { unit_bytes, length },
            false => Form::Embedded { unit_bytes, length },
        })
    }
}

/// The last message among `entries` whose offset is certain. A guess could follow a wild pointer.
fn locate(entries: &[Entry], most_alignment: usize) -> Option<MessageEntry> {
    let (mut earlier, mut end, mut found) = (Vec::new(), Some(0usize), None);
    for entry in entries {
        let after = || end?.checked_next_multiple_of(entry.alignment()?.min(most_alignment));
        let offset = match entry.offset {
            0 if !earlier.is_empty() => after(),
            offset => Some(offset),
        };
        if entry.flags & flag::ROLE == flag::MESSAGE
            && let Some((offset, form)) = offset.zip(entry.form(&earlier))
        {
            found = Some(MessageEntry { offset, form });
        }
        let span = offset.zip(entry.size()).map(|(offset, size)| Span { offset, size });
        end = span.and_then(|span| span.offset.checked_add(span.size));
        earlier.push(span);
    }
    found
}

/// The place of the number that has one of these names, if the schema states that place.
///
/// # Safety
/// Each entry's name must be null or a C string.
unsafe fn place_of(entries: &[Entry], names: &[&CStr]) -> Option<Span> {
    // SAFETY: guaranteed by this function's caller.
    let is_named =
        |it: &Entry| !it.name.is_null() && names.contains(&unsafe { CStr::from_ptr(it.name) });
    let position = entries.iter().position(is_named)?;
    let Entry { flags, data_type, offset, .. } = entries[position];
    (flags == 0 && (offset != 0 || position == 0))
        .then_some(Span { offset, size: scalar_bytes(data_type)? })
}

fn chosen_or_new(chosen: Option<u64>) -> u64 {
    chosen.filter(|&id| id != 0).unwrap_or_else(|| NEXT_ID.fetch_add(1, Relaxed))
}

/// `nvtxPayloadSchemaRegister`.
pub(super) unsafe extern "C" fn register(domain: Domain, schema: *const Schema) -> u64 {
    let register = || {
        // SAFETY: the program passes what NVTX's headers say.
        let schema = unsafe { schema.as_ref() }?;
        let has = |fields| schema.fields & fields == fields;
        let id = chosen_or_new(has(field::SCHEMA_ID).then_some(schema.id));
        let is_struct = has(field::ENTRIES_AND_COUNT)
            && STRUCTS.contains(&schema.layout)
            && !schema.entries.is_null();
        let entries = match is_struct {
            // SAFETY: as above.
            true => unsafe { std::slice::from_raw_parts(schema.entries, schema.entry_count) },
            false => &[],
        };
        let is_packed = has(field::ALIGNMENT) && schema.pack_alignment != 0;
        let message = locate(entries, if is_packed { schema.pack_alignment } else { usize::MAX });
        let super::Shared { messages, collectives: library, .. } = &mut *lock(&SHARED);
        if collectives::is_library(domain) {
            // SAFETY: as above.
            library.add_schema(
                id,
                collectives::ENTRIES.map(|names| unsafe { place_of(entries, names) }),
            );
        }
        messages.remove(&(key(domain), id));
        if let Some(message) = message.filter(|_| messages.len() < MOST_SCHEMAS) {
            messages.insert((key(domain), id), message);
            HAS_MESSAGES.store(true, Relaxed);
        }
        Some(id)
    };
    contain(register).flatten().unwrap_or(0)
}

/// `nvtxPayloadEnumRegister`. The program uses the id as the type of a schema's entry.
pub(super) unsafe extern "C" fn register_enum(_: Domain, definition: *const Enum) -> u64 {
    // SAFETY: as above.
    let definition = unsafe { definition.as_ref() };
    definition.map_or(0, |it| chosen_or_new((it.fields & field::ENUM_ID != 0).then_some(it.id)))
}

/// The little-endian number of up to 8 bytes at `address`.
unsafe fn number_at(address: *const u8, size: usize) -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: the caller knows that there are `size` bytes.
    unsafe { address.copy_to_nonoverlapping(bytes.as_mut_ptr(), size.min(8)) };
    u64::from_le_bytes(bytes)
}

/// As UTF-8, the code units at `text`, up to a terminator or to `length`.
unsafe fn decode(text: *const u8, unit_bytes: usize, length: usize) -> Vec<u8> {
    // SAFETY: the caller knows that there are `length` units, or a terminator.
    let unit = |at| unsafe { number_at(text.add(at * unit_bytes), unit_bytes) } as u32;
    let units = (0..length.min(MOST_TEXT_BYTES)).map(unit).take_while(|&unit| unit != 0);
    let or_replacement = |character: Option<char>| character.unwrap_or('\u{fffd}');
    let text: String = match unit_bytes {
        1 => return units.map(|unit| unit as u8).collect(),
        2 => char::decode_utf16(units.map(|unit| unit as u16))
            .map(|character| or_replacement(character.ok()))
            .collect(),
        _ => units.map(|unit| or_replacement(char::from_u32(unit))).collect(),
    };
    text.into()
}

impl Payload {
    /// # Safety
    /// The payload must have as many bytes as its size says.
    pub(super) unsafe fn number(&self, Span { offset, size }: Span) -> Option<u64> {
        let fits = !self.bytes.is_null() && offset.checked_add(size)? <= self.size;
        // SAFETY: the number is within the payload.
        fits.then(|| unsafe { number_at(self.bytes.add(offset), size) })
    }

    /// Reads nothing of the payload past its size.
    unsafe fn message(&self, MessageEntry { offset, form }: MessageEntry) -> Option<Vec<u8>> {
        let room = self.size.checked_sub(offset).filter(|_| !self.bytes.is_null())?;
        // SAFETY: the payload is as its schema says, and each read is within its size.
        unsafe {
            let entry = self.bytes.add(offset);
            let pointer = || {
                let pointer =
                    (room >= POINTER_BYTES).then(|| entry.cast::<*const u8>().read_unaligned());
                pointer.filter(|pointer| !pointer.is_null())
            };
            let embedded = |unit_bytes, length: usize| {
                decode(entry, unit_bytes, length.min(room / unit_bytes))
            };
            Some(match form {
                Form::Registered => (*pointer()?.cast::<Vec<u8>>()).clone(),
                Form::Pointer { unit_bytes, length } => decode(pointer()?, unit_bytes, length),
                Form::Embedded { unit_bytes, length } => embedded(unit_bytes, length),
                Form::Counted { unit_bytes, length } => {
                    embedded(unit_bytes, self.number(length)? as _)
                }
            })
        }
    }
}

/// The last message among the payloads. NVTX specifies that the last message applies.
///
/// # Safety
/// `first` must be null or point to `count` payloads, each as its schema says.
pub(super) unsafe fn message_among(
    domain: Domain,
    first: *const Payload,
    count: usize,
) -> Option<Vec<u8>> {
    if first.is_null() || !HAS_MESSAGES.load(Relaxed) {
        return None;
    }
    // SAFETY: guaranteed by this function's caller.
    unsafe { std::slice::from_raw_parts(first, count) }.iter().rev().find_map(|payload| {
        let entry = *lock(&SHARED).messages.get(&(key(domain), payload.schema_id))?;
        // SAFETY: guaranteed by this function's caller.
        unsafe { payload.message(entry) }
    })
}
