//! Typed key-value pairs: how rare detail and definitions are stored.
//!
//! Each pair is a length-prefixed key, a type byte and a length-prefixed value, so a reader skips
//! keys and types that it does not know.

use crate::varint;
use std::borrow::Cow;

/// The keys that recorders write and readers interpret.
#[allow(missing_docs, reason = "docs/trace-format.md has the table")]
pub mod key {
    // Names
    pub const NAME: &str = "name";
    pub const PROGRAM_HASH: &str = "program_hash";
    pub const OPTIONS: &str = "options";
    pub const REGISTERS: &str = "registers";
    pub const SHARED_BYTES: &str = "shared_bytes";
    pub const MERGED: &str = "merged";
    pub const ROLE: &str = "role";
    pub const STACK: &str = "stack";
    pub const REPLAY_STACK: &str = "replay_stack";
    // Stacks
    pub const FRAMES: &str = "frames";
    pub const FRAMES_OF: &str = "frames_of";
    pub const OPERATOR: &str = "operator";
    pub const MODULE: &str = "module";
    pub const BACKWARD: &str = "backward";
    pub const FORWARD: &str = "forward";
    pub const CUT: &str = "cut";
    // Object files and Python functions
    pub const LIBRARY: &str = "library";
    pub const BUILD_ID: &str = "build_id";
    pub const INODE: &str = "inode";
    pub const FILE: &str = "file";
    pub const FUNCTION: &str = "function";
    // Devices
    pub const API: &str = "api";
    pub const VENDOR: &str = "vendor";
    pub const DRIVER: &str = "driver";
    pub const IDENTITY: &str = "identity";
    pub const STREAMS: &str = "streams";
    pub const CLOCK: &str = "clock";
    pub const EVENT_COST_NS: &str = "event_cost_ns";
    pub const ALWAYS_TIMED: &str = "always_timed";
    pub const ENDS_ONLY: &str = "ends_only";
    pub const STALE_TIMES: &str = "stale_times";
    // Processes
    pub const PID: &str = "pid";
    pub const PARENT_PID: &str = "parent_pid";
    pub const PID_NAMESPACE: &str = "pid_namespace";
    pub const RANK: &str = "rank";
    // Refused calls
    pub const CODE: &str = "code";
    pub const ARGUMENTS: &str = "arguments";
    pub const LOG: &str = "log";
    pub const FAULT: &str = "fault";
    pub const IN_KERNEL: &str = "in_kernel";
    // Commands
    pub const EXTENSION: &str = "extension";
    // Launches that communicate
    pub const COLLECTIVE: &str = "collective";
    pub const COLLECTIVE_DETAILS: &str = "collective.details";
}

/// The name under which kernels are counted together, once there is no room for more names.
pub const OTHER_KERNELS: &str = "(other kernels)";

/// An attribute's value.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Float(f64),
    Bool(bool),
    Text(Cow<'a, str>),
    List(Cow<'a, [u64]>),
}

impl From<u64> for Value<'_> {
    fn from(value: u64) -> Self {
        Self::Unsigned(value)
    }
}

impl From<bool> for Value<'_> {
    fn from(truth: bool) -> Self {
        Self::Bool(truth)
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

impl<'a> From<&'a [u64]> for Value<'a> {
    fn from(list: &'a [u64]) -> Self {
        Self::List(list.into())
    }
}

/// Appends one pair.
pub fn put<'a>(out: &mut Vec<u8>, key: &str, value: impl Into<Value<'a>>) {
    varint::put_bytes(out, key.as_bytes());
    let mut typed = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        varint::put_bytes(out, bytes);
    };
    match value.into() {
        Value::Unsigned(number) => typed(0, &number.to_le_bytes()),
        Value::Signed(number) => typed(1, &number.to_le_bytes()),
        Value::Float(number) => typed(2, &number.to_le_bytes()),
        Value::Bool(truth) => typed(3, &[truth.into()]),
        Value::Text(text) => typed(4, text.as_bytes()),
        Value::List(list) => {
            out.push(5);
            varint::put(out, 8 * list.len() as u64);
            out.extend(list.iter().flat_map(|number| number.to_le_bytes()));
        }
    }
}

/// Appends one pair if it has a value.
pub fn put_some<'a>(out: &mut Vec<u8>, key: &str, value: Option<impl Into<Value<'a>>>) {
    if let Some(value) = value {
        put(out, key, value);
    }
}

fn decode(tag: u8, bytes: &[u8]) -> Option<Value<'_>> {
    Some(match tag {
        0 => Value::Unsigned(u64::from_le_bytes(bytes.try_into().ok()?)),
        1 => Value::Signed(i64::from_le_bytes(bytes.try_into().ok()?)),
        2 => Value::Float(f64::from_le_bytes(bytes.try_into().ok()?)),
        3 => Value::Bool(*bytes.first()? != 0),
        4 => Value::Text(String::from_utf8_lossy(bytes)),
        5 => Value::List(bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)).collect()),
        _ => return None,
    })
}

/// The pairs in `bytes`, up to the first that is malformed.
pub fn pairs(mut bytes: &[u8]) -> impl Iterator<Item = (&str, Value<'_>)> {
    std::iter::from_fn(move || {
        loop {
            let key = str::from_utf8(varint::take_bytes(&mut bytes)?).ok()?;
            let tag = *bytes.split_off_first()?;
            if let Some(value) = decode(tag, varint::take_bytes(&mut bytes)?) {
                return Some((key, value));
            }
        }
    })
}

/// The value under `key`.
pub fn get<'a>(bytes: &'a [u8], key: &str) -> Option<Value<'a>> {
    pairs(bytes).find(|pair| pair.0 == key).map(|pair| pair.1)
}

/// The text under `key`.
pub fn text(bytes: &[u8], key: &str) -> Option<String> {
    match get(bytes, key)? {
        Value::Text(text) => Some(text.into_owned()),
        _ => None,
    }
}

/// Whether `key` is present and true.
pub fn is_set(bytes: &[u8], key: &str) -> bool {
    get(bytes, key) == Some(Value::Bool(true))
}

/// The unsigned number under `key`.
pub fn unsigned(bytes: &[u8], key: &str) -> Option<u64> {
    match get(bytes, key)? {
        Value::Unsigned(number) => Some(number),
        _ => None,
    }
}
