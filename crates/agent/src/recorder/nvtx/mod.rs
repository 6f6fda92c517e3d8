//! Records NVTX's ranges as named ranges. NVTX loads the agent at a program's first NVTX call.
//!
//! This does not use CUPTI, so a range is in the trace from its beginning, in any program.

pub(crate) mod collectives;
mod payload;
mod schema;
pub(super) mod started;

use super::{attach, ranges};
use crate::sys::fork::Held;
use crate::sys::guard::{contain, lock, quietly};
use kernelscope_record::range_name;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Mutex;

/// What a push or a pop returns when no tool is attached.
const NO_DEPTH: c_int = -2;
/// A program can register a string for each request, and none is ever released. Past this many, new
/// strings share one handle.
const MOST_TEXTS: usize = 1 << 16;
/// Past this many strings, labelled ids are removed from new strings, so that ids do not use up the
/// remaining handles.
const MOST_WHOLE_TEXTS: usize = MOST_TEXTS / 2;
/// A range's name is truncated to this length.
const MOST_TEXT_BYTES: usize = 1024;
/// `NVTX_PAYLOAD_TYPE_EXT`.
const EXTENDED_PAYLOADS: u32 = 0xDFBD_0009;

/// A domain or a registered string. Its handle is its address.
type Text = &'static Vec<u8>;
type Domain = Option<Text>;

/// The start of `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    _rest: [u32; 4],
    payload_type: u32,
    /// With [`EXTENDED_PAYLOADS`], the number of payloads. The header calls it `reserved0`.
    payload_count: i32,
    payloads: *const schema::Payload,
    message_type: i32,
    message: *const c_void,
}

#[repr(C)]
struct Callbacks {
    _size: usize,
    table_of: unsafe extern "C" fn(u32, *mut *const *mut *const (), *mut u32) -> c_int,
}

struct Shared {
    texts: BTreeSet<Text>,
    messages: schema::MessageEntries,
    collectives: collectives::Library,
}

static SHARED: Mutex<Shared> = Mutex::new(Shared {
    texts: BTreeSet::new(),
    messages: BTreeMap::new(),
    collectives: collectives::Library::NEW,
});

pub(super) fn lock_for_fork(held: &mut Held) {
    held.lock(&SHARED);
    started::lock_for_fork(held);
}

/// One of the ways in which NVTX passes a name.
trait Message {
    /// # Safety
    /// The pointer must be null, or be what NVTX's headers say.
    unsafe fn read(pointer: *const Self) -> Vec<u8>;

    /// The first attached payload, and how many there are.
    ///
    /// # Safety
    /// As for `read`.
    unsafe fn payloads(_pointer: *const Self) -> (*const schema::Payload, usize) {
        (std::ptr::null(), 0)
    }
}

struct Narrow;
struct Wide;

impl Message for Narrow {
    unsafe fn read(text: *const Self) -> Vec<u8> {
        // SAFETY: guaranteed by this function's caller.
        let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text.cast::<c_char>()) });
        text.unwrap_or_default().to_bytes().into()
    }
}

impl Message for Wide {
    unsafe fn read(text: *const Self) -> Vec<u8> {
        // SAFETY: guaranteed by this function's caller, and `wchar_t` has 32 bits.
        let unit = |at| (!text.is_null()).then(|| unsafe { *text.cast::<u32>().add(at) });
        let units = (0..).map_while(unit).take_while(|&unit| unit != 0);
        let text: String = units.map(|it| char::from_u32(it).unwrap_or('\u{fffd}')).collect();
        text.into()
    }
}

impl Message for Attributes {
    unsafe fn read(attributes: *const Self) -> Vec<u8> {
        // SAFETY: guaranteed by this function's caller. The type says what the message is.
        unsafe {
            match attributes.as_ref().map(|it| (it.message_type, it.message)) {
                Some((1, text)) => Narrow::read(text.cast()),
                Some((2, text)) => Wide::read(text.cast()),
                Some((3, text)) => text.cast::<Vec<u8>>().as_ref().cloned().unwrap_or_default(),
                _ => Vec::new(),
            }
        }
    }

    unsafe fn payloads(attributes: *const Self) -> (*const schema::Payload, usize) {
        // SAFETY: guaranteed by this function's caller.
        let attributes =
            unsafe { attributes.as_ref() }.filter(|it| it.payload_type == EXTENDED_PAYLOADS);
        attributes.map_or((std::ptr::null(), 0), |it| {
            (it.payloads, it.payload_count.try_into().unwrap_or(0))
        })
    }
}

/// A message in a payload takes the place of the plain message.
unsafe fn text_of<M: Message>(domain: Domain, message: *const M) -> Vec<u8> {
    // SAFETY: the program passes what NVTX's headers say.
    unsafe {
        let (first, count) = M::payloads(message);
        schema::message_among(domain, first, count).unwrap_or_else(|| M::read(message))
    }
}

/// # Safety
/// `first` must be null or point to `count` payloads.
unsafe fn first_of<'a>(first: *const schema::Payload, count: usize) -> Option<&'a schema::Payload> {
    // SAFETY: guaranteed by this function's caller.
    if count == 0 { None } else { unsafe { first.as_ref() } }
}

fn name_in(domain: Domain, name: Vec<u8>) -> Vec<u8> {
    match domain {
        Some(domain) if name.is_empty() => [domain, &b":"[..], ranges::UNNAMED].concat(),
        Some(domain) => [domain, &b":"[..], &name].concat(),
        None => name,
    }
}

fn key(domain: Domain) -> usize {
    domain.map_or(0, |it| std::ptr::from_ref(it).addr())
}

unsafe fn push_named(
    domain: Domain,
    (first, count): (*const schema::Payload, usize),
    text: impl FnOnce() -> Vec<u8>,
) {
    contain(|| {
        let text = text();
        if collectives::is_library(domain) {
            // SAFETY: the program passes what NVTX's headers say.
            unsafe { collectives::begin(&text, first_of(first, count)) };
        }
        ranges::push(key(domain), &name_in(domain, text));
    });
}

unsafe extern "C" fn push_in<M: Message>(domain: Domain, message: *const M) -> c_int {
    // SAFETY: as above.
    unsafe { push_named(domain, M::payloads(message), || text_of(domain, message)) };
    NO_DEPTH
}

unsafe extern "C" fn push<M: Message>(message: *const M) -> c_int {
    // SAFETY: as above.
    unsafe { push_in(None, message) }
}

unsafe extern "C" fn pop_with(
    domain: Domain,
    first: *const schema::Payload,
    count: usize,
) -> c_int {
    if collectives::is_library(domain) {
        // SAFETY: as above.
        contain(|| unsafe { collectives::end(first_of(first, count)) });
    }
    ranges::pop(key(domain));
    NO_DEPTH
}

extern "C" fn pop_in(domain: Domain) -> c_int {
    // SAFETY: there is no payload.
    unsafe { pop_with(domain, std::ptr::null(), 0) }
}

extern "C" fn pop() -> c_int {
    pop_in(None)
}

fn start_named(domain: Domain, text: impl FnOnce() -> Vec<u8>) -> u64 {
    let name = || ranges::name(&name_in(domain, text()));
    contain(|| name().map(started::start)).flatten().unwrap_or(0)
}

unsafe extern "C" fn start_in<M: Message>(domain: Domain, message: *const M) -> u64 {
    // SAFETY: as above.
    start_named(domain, || unsafe { text_of(domain, message) })
}

unsafe extern "C" fn start<M: Message>(message: *const M) -> u64 {
    // SAFETY: as above.
    unsafe { start_in(None, message) }
}

extern "C" fn end_in(_: Domain, id: u64) {
    end(id);
}

extern "C" fn end(id: u64) {
    contain(|| started::end(id));
}

/// Gives one handle for each text, as NVTX requires of domains.
unsafe extern "C" fn keep<M: Message>(message: *const M) -> Option<Text> {
    contain(|| {
        // SAFETY: as above.
        let (whole, texts) = (unsafe { M::read(message) }, &mut lock(&SHARED).texts);
        let mut text = whole[..whole.len().min(MOST_TEXT_BYTES)].to_vec();
        if texts.len() >= MOST_WHOLE_TEXTS && !texts.contains(&text) {
            text = range_name::without_ids(&String::from_utf8_lossy(&text)).into_owned().into();
        }
        if texts.len() >= MOST_TEXTS && !texts.contains(&text) {
            text = b"(other names)".into();
        }
        let kept = texts.get(&text).copied().unwrap_or_else(|| Box::leak(Box::new(text)));
        texts.insert(kept);
        kept
    })
}

unsafe extern "C" fn keep_in<M: Message>(_: Domain, message: *const M) -> Option<Text> {
    // SAFETY: as above.
    unsafe { keep(message) }
}

/// The entry point that NVTX looks up in the library that `NVTX_INJECTION64_PATH` names.
#[unsafe(export_name = "InitializeInjectionNvtx2")]
unsafe extern "C" fn enter(export_table: unsafe extern "C" fn(u32) -> *const Callbacks) -> c_int {
    const CALLBACKS: u32 = 1;
    // By module, and by the number of each call in it.
    let hooks: [(u32, usize, *const ()); 16] = [
        (1, 4, start::<Attributes> as _),
        (1, 5, start::<Narrow> as _),
        (1, 6, start::<Wide> as _),
        (1, 7, end as _),
        (1, 8, push::<Attributes> as _),
        (1, 9, push::<Narrow> as _),
        (1, 10, push::<Wide> as _),
        (1, 11, pop as _),
        (5, 2, start_in::<Attributes> as _),
        (5, 3, end_in as _),
        (5, 4, push_in::<Attributes> as _),
        (5, 5, pop_in as _),
        (5, 10, keep_in::<Narrow> as _),
        (5, 11, keep_in::<Wide> as _),
        (5, 12, keep::<Narrow> as _),
        (5, 13, keep::<Wide> as _),
    ];
    // SAFETY: these are NVTX's own tables, and each entry points to where it keeps a function.
    let install = || unsafe {
        let callbacks = export_table(CALLBACKS).as_ref().filter(|_| quietly(attach))?;
        for (module, number, hook) in hooks {
            let (mut table, mut length) = (std::ptr::null(), 0);
            if (callbacks.table_of)(module, &mut table, &mut length) != 0
                && number < length as usize
            {
                (*table.add(number)).as_mut().into_iter().for_each(|place| *place = hook);
            }
        }
        Some(())
    };
    contain(install).flatten().is_some().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_with_serial_numbers_are_not_all_kept() {
        let register = |number: usize| {
            let text = format!("request {number}{}\0", " ".repeat(2000 * usize::from(number == 1)));
            // SAFETY: it is a C string.
            unsafe { keep(text.as_ptr().cast::<Narrow>()) }.unwrap()
        };
        let handles: Vec<_> = (0..70_000).map(register).collect();
        assert_eq!(
            (handles[1].len(), lock(&SHARED).texts.len()),
            (MOST_TEXT_BYTES, MOST_TEXTS + 1)
        );
        assert_eq!(handles[69_999], b"(other names)");
        assert!(std::ptr::eq(register(7), handles[7]) && handles[7] == b"request 7");
    }
}
