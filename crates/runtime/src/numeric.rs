//! The numeric types that callers pass and kernels declare for constants, and which are compatible.

use std::any::TypeId;
use std::fmt;

/// A number's type.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
struct Scalar {
    /// The type's name in OpenCL C and MSL.
    kernel_name: &'static str,
    rust_name: &'static str,
    bytes: usize,
    /// Whether the Rust type is a float. Stable Rust holds a `half` as its bits.
    is_float: bool,
}

const fn scalar(kernel_name: &'static str, rust_name: &'static str, bytes: usize) -> Scalar {
    Scalar { kernel_name, rust_name, bytes, is_float: rust_name.as_bytes()[0] == b'f' }
}

const SCALARS: [Scalar; 12] = [
    scalar("float", "f32", 4),
    scalar("uint", "u32", 4),
    scalar("int", "i32", 4),
    scalar("double", "f64", 8),
    scalar("ulong", "u64", 8),
    scalar("long", "i64", 8),
    scalar("ushort", "u16", 2),
    scalar("short", "i16", 2),
    scalar("uchar", "u8", 1),
    scalar("char", "i8", 1),
    scalar("half", "u16", 2),
    scalar("bfloat", "u16", 2),
];

/// A scalar, or a vector of them.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Numeric {
    /// A position in [`SCALARS`].
    scalar: u8,
    lanes: u8,
}

impl Numeric {
    /// The type of a Rust number, or of an array as long as a vector. Any other type is treated as
    /// untyped bytes.
    #[inline]
    pub(crate) fn of<T: 'static>() -> Option<Self> {
        #[inline]
        fn lanes<T: 'static, S: 'static>() -> Option<u8> {
            let is = |other| TypeId::of::<T>() == other;
            match size_of::<T>() / size_of::<S>() {
                1 if is(TypeId::of::<S>()) || is(TypeId::of::<[S; 1]>()) => Some(1),
                2 if is(TypeId::of::<[S; 2]>()) => Some(2),
                3 if is(TypeId::of::<[S; 3]>()) => Some(3),
                4 if is(TypeId::of::<[S; 4]>()) => Some(4),
                8 if is(TypeId::of::<[S; 8]>()) => Some(8),
                16 if is(TypeId::of::<[S; 16]>()) => Some(16),
                _ => None,
            }
        }
        const POINTER: u8 = if size_of::<usize>() == 8 { 4 } else { 1 };
        macro_rules! first_of {
            ($($type:ty: $scalar:expr),*) => {
                None$(.or_else(|| Some(Self { scalar: $scalar, lanes: lanes::<T, $type>()? })))*
            };
        }
        first_of!(f32: 0, u32: 1, i32: 2, f64: 3, u64: 4, i64: 5, u16: 6, i16: 7, u8: 8, i8: 9,
            usize: POINTER, isize: POINTER + 1)
    }

    /// The built-in type of this name, such as `float4`. A struct or a typedef has none.
    #[cfg_attr(not(feature = "opencl"), allow(dead_code))]
    pub(crate) fn named(name: &str) -> Option<Self> {
        let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
        let suffixes = [("", 1), ("2", 2), ("3", 3), ("4", 4), ("8", 8), ("16", 16)];
        let &(_, lanes) = suffixes.iter().find(|it| it.0 == &name[stem.len()..])?;
        let scalar = SCALARS.iter().position(|it| it.kernel_name == stem)? as u8;
        Some(Self { scalar, lanes })
    }

    fn scalar(self) -> Scalar {
        SCALARS[usize::from(self.scalar)]
    }

    /// The number of lanes including padding. A vector of three takes the space of four.
    fn padded_lanes(self) -> u8 {
        self.lanes.next_power_of_two()
    }

    /// Whether the type is larger in a kernel than the Rust array with as many lanes.
    #[inline]
    pub(crate) fn is_padded(self) -> bool {
        self.lanes == 3
    }

    #[inline]
    pub(crate) fn bytes(self) -> usize {
        self.scalar().bytes * usize::from(self.padded_lanes())
    }

    /// Whether a parameter of this type accepts a constant of type `given`, ignoring their total
    /// sizes.
    ///
    /// Integers of one width are compatible regardless of sign, as in C. An array of `u8` is raw
    /// bytes, and the lanes of a vector of integers may be packed into wider integers.
    #[inline]
    pub(crate) fn takes(self, given: Self) -> bool {
        self.scalar == given.scalar || {
            let (ours, theirs) = (self.scalar(), given.scalar());
            let is_packed = self.lanes > 1 && ours.bytes < theirs.bytes;
            given.is_raw()
                || !ours.is_float && !theirs.is_float && (ours.bytes == theirs.bytes || is_packed)
        }
    }

    /// Whether this is an array of `u8`, which stands for the bytes of any type.
    #[inline]
    pub(crate) fn is_raw(self) -> bool {
        self.scalar().rust_name == "u8" && self.lanes > 1
    }

    /// The type's name in Rust.
    pub(crate) fn in_rust(self) -> String {
        match (self.scalar().rust_name, self.lanes) {
            (name, 1) => name.into(),
            (name, lanes) => format!("[{name}; {lanes}]"),
        }
    }

    /// The recommended Rust type to pass for a parameter of this type.
    pub(crate) fn best_given(self) -> String {
        Self { lanes: self.padded_lanes(), ..self }.in_rust()
    }
}

/// The type's name in a kernel's source.
impl fmt::Display for Numeric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.scalar().kernel_name)?;
        if self.lanes == 1 { Ok(()) } else { write!(f, "{}", self.lanes) }
    }
}

#[cfg(test)]
mod tests {
    use super::Numeric;

    #[test]
    fn only_built_in_types_have_a_known_size() {
        let names = ["uchar", "half8", "float3", "ulong16", "int32", "pair", "ufloat"];
        let sizes = [Some(1), Some(16), Some(16), Some(128), None, None, None];
        assert_eq!(names.map(|name| Numeric::named(name).map(Numeric::bytes)), sizes);
    }

    #[test]
    fn each_rust_number_is_known_by_its_own_name() {
        macro_rules! check {
            ($($type:ty),*) => {$(
                assert_eq!(Numeric::of::<$type>().unwrap().in_rust(), stringify!($type));
            )*};
        }
        check!(f32, f64, u8, i8, u16, i16, u32, i32, u64, i64, [f32; 3], [i16; 16]);
        assert_eq!(Numeric::of::<isize>().unwrap().bytes(), size_of::<isize>());
        assert_eq!([Numeric::of::<[f32; 5]>(), Numeric::of::<u128>()], [None; 2]);
    }
}
