//! Typed metadata that a caller attaches to an event.

use crate::{Error, Result};
use kernelscope_analysis::timeline::keys;
use kernelscope_trace::attributes::{self, Value as Stored};
use std::collections::BTreeMap;

/// An event's metadata, by key. Any key is allowed. One event's metadata may take up to 256 KiB.
pub type Metadata = BTreeMap<String, Value>;

/// A value in [`Metadata`]. It keeps its type through a trace and through JSON.
///
/// ```
/// use kernelscope::Value;
///
/// assert_eq!(Value::from(3_usize), Value::from(3_i8));
/// assert_eq!(Value::from("f32"), Value::Text("f32".into()));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// True or false.
    Bool(bool),
    /// A whole number, which must fit an `i64` or a `u64`.
    Integer(i128),
    /// A number, which must be finite.
    Float(f64),
    /// Text.
    Text(String),
    /// Sizes or indices.
    List(Vec<u64>),
}

macro_rules! conversions {
    ($($($from:ty),+ => |$it:ident| $value:expr;)*) => {$($(
        impl From<$from> for Value {
            fn from($it: $from) -> Self {
                $value
            }
        }
    )+)*};
}

conversions! {
    bool => |it| Self::Bool(it);
    i8, i16, i32, i64, u8, u16, u32, u64 => |it| Self::Integer(it.into());
    isize, usize => |it| Self::Integer(it as i128);
    f32 => |it| Self::Float(it.into());
    f64 => |it| Self::Float(it);
    String => |it| Self::Text(it);
    &str => |it| Self::Text(it.into());
    Vec<u64> => |it| Self::List(it);
    &[u64] => |it| Self::List(it.into());
}

impl Value {
    pub(crate) fn of(stored: Stored<'_>) -> Self {
        match stored {
            Stored::Unsigned(number) => number.into(),
            Stored::Signed(number) => number.into(),
            Stored::Float(number) => number.into(),
            Stored::Bool(truth) => truth.into(),
            Stored::Text(text) => text.into_owned().into(),
            Stored::List(list) => list.into_owned().into(),
        }
    }

    fn stored(&self) -> Option<Stored<'_>> {
        match self {
            Self::Bool(truth) => Some(Stored::Bool(*truth)),
            Self::Integer(number @ 0..) => u64::try_from(*number).ok().map(Stored::Unsigned),
            Self::Integer(number) => i64::try_from(*number).ok().map(Stored::Signed),
            Self::Float(number) => number.is_finite().then_some(Stored::Float(*number)),
            Self::Text(text) => Some(text.as_str().into()),
            Self::List(list) => Some(list.as_slice().into()),
        }
    }
}

/// Appends `metadata` as attributes, with a key prefix that separates them from the recorder's
/// attributes.
pub(crate) fn put(out: &mut Vec<u8>, metadata: &Metadata) -> Result<()> {
    for (key, value) in metadata {
        let stored = value.stored().ok_or_else(|| {
            Error::InvalidArgument(format!(
                "the metadata under {key:?} is {value:?}; give a finite number within 64 bits, or text"
            ))
        })?;
        attributes::put(out, &[keys::USER, key].concat(), stored);
    }
    Ok(())
}
