//! Finds an instruction's line in a code object's line table. The table has had three formats.

/// The line of the instruction that is `offset` bytes into the bytecode, if the instruction has a line. A negative
/// offset has the first line.
pub fn line_at(minor: u8, table: &[u8], first_line: i32, offset: isize) -> Option<u32> {
    let find = match minor {
        9 => in_lnotab,
        10 => in_ranges,
        _ => in_locations,
    };
    let first_line = first_line.into();
    let line = usize::try_from(offset).map_or(Some(first_line), |it| find(table, first_line, it));
    u32::try_from(line?).ok().filter(|&line| line != 0)
}

/// 3.9: pairs of the bytes before a change of line, and the change.
fn in_lnotab(table: &[u8], mut line: i64, offset: usize) -> Option<i64> {
    let mut start = 0;
    for &[length, change] in table.as_chunks().0 {
        start += usize::from(length);
        if start > offset {
            break;
        }
        line += i64::from(change.cast_signed());
    }
    Some(line)
}

/// 3.10: pairs of a range's bytes and its change of line, which is -128 for a range without a line.
fn in_ranges(table: &[u8], mut line: i64, offset: usize) -> Option<i64> {
    let mut end = 0;
    for &[length, change] in table.as_chunks().0 {
        let change = Some(change.cast_signed()).filter(|&change| change != i8::MIN);
        line += i64::from(change.unwrap_or(0));
        end += usize::from(length);
        if end > offset {
            return change.map(|_| line);
        }
    }
    None
}

/// From 3.11: only an entry's first byte has the top bit. That byte holds the entry's form and its count of two-byte
/// instructions.
fn in_locations(table: &[u8], mut line: i64, offset: usize) -> Option<i64> {
    const NO_LOCATION: u8 = 15;
    let mut end = 0;
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let form = entry[0] >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&entry[1..])?,
            _ => 0,
        };
        end += 2 * usize::from((entry[0] & 7) + 1);
        if end > offset {
            return (form != NO_LOCATION).then_some(line);
        }
    }
    None
}

/// Groups of six bits, the lowest first, with the sign in the lowest bit.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let value =
        bytes[..=last].iter().rev().fold(0, |value, byte| value << 6 | i64::from(byte & 0x3f));
    Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) })
}
