//! Reads single JSON values. A value of another type than the expected one is skipped, and counts as absent.

use jiter::{Jiter, JiterError, Peek};

pub(crate) type Parsed<T> = Result<T, JiterError>;

/// Replaces `out` with a string's bytes, which PyTorch does not always write as UTF-8, or with a number's digits.
#[inline]
pub(crate) fn text(json: &mut Jiter<'_>, out: &mut Vec<u8>) -> Parsed<()> {
    out.clear();
    match json.peek()? {
        Peek::String => out.extend_from_slice(json.known_bytes()?),
        peek if peek.is_num() => out.extend_from_slice(json.known_number_bytes(peek)?),
        peek => json.known_skip(peek)?,
    }
    Ok(())
}

pub(crate) fn string(json: &mut Jiter<'_>) -> Parsed<Option<String>> {
    let mut bytes = Vec::new();
    text(json, &mut bytes)?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()).filter(|it| !it.is_empty()))
}

/// A number that is not negative, times ten to the power of `decimals`.
#[inline]
fn scaled(json: &mut Jiter<'_>, decimals: u32) -> Parsed<Option<u64>> {
    Ok(match json.peek()? {
        Peek::String => decimal(json.known_bytes()?, decimals),
        peek if peek.is_num() => decimal(json.known_number_bytes(peek)?, decimals),
        peek => json.known_skip(peek).map(|()| None)?,
    })
}

#[inline]
pub(crate) fn unsigned(json: &mut Jiter<'_>) -> Parsed<Option<u64>> {
    scaled(json, 0)
}

/// A time in microseconds, as nanoseconds.
#[inline]
pub(crate) fn time_ns(json: &mut Jiter<'_>) -> Parsed<Option<u64>> {
    Ok(scaled(json, 3)?.filter(|&ns| ns < 1 << 62))
}

/// Works on the digits, since an `f64` cannot hold a time since 1970 to the nanosecond.
pub(crate) fn decimal(text: &[u8], decimals: u32) -> Option<u64> {
    let (mut digits, mut exponent, mut is_fraction) = (0_u128, i64::from(decimals), false);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' if digits >> 100 == 0 => {
                digits = digits * 10 + u128::from(byte - b'0');
                exponent -= i64::from(is_fraction);
            }
            b'0'..=b'9' => exponent += i64::from(!is_fraction),
            b'.' if !is_fraction => is_fraction = true,
            b'e' | b'E' => {
                exponent += i64::from(str::from_utf8(&text[at + 1..]).ok()?.parse::<i32>().ok()?);
                break;
            }
            _ => return None,
        }
    }
    let power = || 10_u128.checked_pow(exponent.unsigned_abs().try_into().ok()?);
    let value = match exponent {
        0 => digits,
        1.. => digits.checked_mul(power()?)?,
        _ => power().map_or(0, |power| (digits + power / 2) / power),
    };
    text.first().filter(|it| it.is_ascii_digit()).and(value.try_into().ok())
}

/// Calls `each` at every element, if the value is an array.
#[inline]
pub(crate) fn elements<'j>(
    json: &mut Jiter<'j>,
    mut each: impl FnMut(&mut Jiter<'j>) -> Parsed<()>,
) -> Parsed<()> {
    if json.peek()? != Peek::Array {
        return json.next_skip();
    }
    let mut next = json.known_array()?;
    while next.is_some() {
        each(json)?;
        next = json.array_step()?;
    }
    Ok(())
}

/// Calls `each` at every member whose key `choose` knows, if the value is an object.
#[inline(always)]
pub(crate) fn members<'j, K>(
    json: &mut Jiter<'j>,
    choose: impl Fn(&[u8]) -> Option<K>,
    mut each: impl FnMut(&mut Jiter<'j>, K) -> Parsed<()>,
) -> Parsed<()> {
    if json.peek()? != Peek::Object {
        return json.next_skip();
    }
    let mut next = json.next_object_bytes()?.map(&choose);
    while let Some(key) = next {
        match key {
            Some(key) => each(json, key)?,
            None => json.next_skip()?,
        }
        next = json.next_key_bytes()?.map(&choose);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_time_is_exact() {
        for (text, ns) in [
            ("1712195495505583.123", Some(1_712_195_495_505_583_123)),
            ("1.712195495505583123e+15", Some(1_712_195_495_505_583_123)),
            ("68", Some(68_000)),
            ("68.0", Some(68_000)),
            ("1.1", Some(1_100)),
            ("4.9599999999999999644728632119949907064437866210937", Some(4_960)),
            ("5E-3", Some(5)),
            ("1e-999", Some(0)),
            ("1e30", None),
            ("-1", None),
            ("NaN", None),
            ("e5", None),
            ("", None),
        ] {
            assert_eq!(decimal(text.as_bytes(), 3), ns, "{text}");
        }
    }
}
