//! The report's rows and their profiles, packed to fit a number of bytes.
//!
//! Many rows have the same kind, device, flags and zeros. Those fields go in a shared *form*:
//! `[the fixed fields, the keys of the other fields]`. A row is `[the form's index, the other values...]`.

use super::html_timeline::{Profile, ranked};
use super::values::{embedded, tidy};
use kernelscope_analysis::report::Operation;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

/// Names are cut to the first of these widths at which all rows fit. The largest rows always get the
/// greatest width.
const NAME_COLUMNS: [usize; 4] = [4096, 512, 192, 96];
const LARGEST_ROWS: usize = 64;

pub(super) struct Packed {
    /// `forms` and `rows` are JSON arrays.
    pub(super) forms: String,
    pub(super) rows: String,
    /// Each operation's index in `rows`, or `None` if the operation did not fit.
    pub(super) positions: Vec<Option<u32>>,
}

/// Packs as many rows as fit, in order of decreasing time. `annotate` adds fields to the row at a position.
pub(super) fn pack(
    operations: &[Operation],
    profiles: &[Option<Profile>],
    annotate: impl Fn(u32, &mut Value),
    max_bytes: usize,
) -> serde_json::Result<Packed> {
    let (order, mut widths) = (ranked(operations), NAME_COLUMNS.into_iter().peekable());
    let longest = operations.iter().map(|it| it.name.len()).max().unwrap_or(0);
    loop {
        let columns = widths.next().unwrap_or_default();
        let (mut forms, mut rows, mut used) = (FxHashMap::default(), Vec::new(), 0);
        let mut positions = vec![None; operations.len()];
        for (rank, &at) in order.iter().enumerate() {
            let mut row = serde_json::to_value(&operations[at])?;
            row["profile"] = profiles[at].as_ref().map_or(Value::Null, profile);
            row["communicates"] = operations[at].communicates.then_some(true).into();
            annotate(at as u32, &mut row);
            tidy(&mut row, if rank < LARGEST_ROWS { NAME_COLUMNS[0] } else { columns });
            let (form, mut values) = split(row);
            let (form, next) = (embedded(&form), forms.len());
            used += if forms.contains_key(&form) { 0 } else { form.len() + 1 };
            values.insert(0, (*forms.entry(form).or_insert(next)).into());
            let row = embedded(&values.into());
            used += row.len() + 1;
            if used > max_bytes {
                break;
            }
            positions[at] = Some(rank as u32);
            rows.push(row);
        }
        while widths.next_if(|&it| it >= longest).is_some() {}
        if rows.len() == operations.len() || widths.peek().is_none() {
            let mut forms: Vec<_> = forms.into_iter().collect();
            forms.sort_unstable_by_key(|it| it.1);
            let forms: Vec<_> = forms.into_iter().map(|it| it.0).collect();
            let [forms, rows] = [forms, rows].map(|items| format!("[{}]", items.join(",")));
            return Ok(Packed { forms, rows, positions });
        }
    }
}

fn split(row: Value) -> (Value, Vec<Value>) {
    let (mut fixed, mut keys, mut values) = (Map::new(), Vec::new(), Vec::new());
    let Value::Object(fields) = row else { return (json!([fixed, keys]), values) };
    for (key, value) in fields {
        if value.is_boolean() || value == 0 || ["kind", "device"].contains(&key.as_str()) {
            fixed.insert(key, value);
        } else {
            keys.push(key);
            values.push(value);
        }
    }
    (json!([fixed, keys]), values)
}

/// `[bins, slices]`. A slice is `[start after the previous slice's start, mean]`,
/// followed by the minimum and the maximum if they differ.
fn profile(profile: &Profile) -> Value {
    let mut last_ns = 0;
    let slices = profile.slices.iter().map(|it| {
        let after_ns = it.start_ns.wrapping_sub(std::mem::replace(&mut last_ns, it.start_ns));
        match it.min_ns == it.max_ns {
            true => json!([after_ns, it.min_ns]),
            false => json!([after_ns, it.mean_ns().round() as u64, it.min_ns, it.max_ns]),
        }
    });
    json!([profile.bins, slices.collect::<Vec<_>>()])
}
