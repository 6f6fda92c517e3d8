//! Makes JSON small, and safe to show and to put in a `<script>`.

use crate::text::{printable, shortened};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use serde_json::Value;
use std::io::{self, Write};

/// The limit for a build log. Any other text is one line.
const MAX_LINES: usize = 200;
/// Most of what is deflated is the noise in times, for which a longer search finds nothing.
const DEFLATE_LEVEL: u32 = 3;

/// `value` as text in which no tag or comment can begin.
pub(super) fn embedded(value: &Value) -> String {
    value.to_string().replace('<', r"\u003c")
}

/// The parts, joined, as Base64 of a zlib stream. Each part gets its own Huffman codes.
pub(super) fn deflated(parts: &[&[u8]]) -> io::Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(DEFLATE_LEVEL));
    for part in parts {
        encoder.write_all(part)?;
        encoder.flush()?;
    }
    Ok(BASE64_STANDARD.encode(encoder.finish()?))
}

/// Rounds a number to seven significant digits. The page shows three.
pub(super) fn rounded(number: f64) -> Value {
    match format!("{number:.6e}").parse::<f64>().unwrap_or(number) {
        whole if whole.fract() == 0.0 && whole.abs() < 1e15 => (whole as i64).into(),
        other => other.into(),
    }
}

/// Removes the keys whose value is null, rounds numbers, and makes text printable and at most
/// `columns` wide.
pub(super) fn tidy(value: &mut Value, columns: usize) {
    match value {
        Value::Number(number) if number.is_f64() => {
            *value = number.as_f64().map_or(Value::Null, rounded);
        }
        Value::String(text) => *text = shortened(text, columns),
        Value::Array(items) => items.iter_mut().for_each(|it| tidy(it, columns)),
        Value::Object(fields) => {
            fields.retain(|_, it| !it.is_null());
            for (key, field) in fields {
                match field {
                    Value::String(log) if key == "detail" => *log = tidy_lines(log, columns),
                    _ => tidy(field, columns),
                }
            }
        }
        _ => {}
    }
}

fn tidy_lines(text: &str, columns: usize) -> String {
    let (mut lines, mut used) = (Vec::new(), 0);
    for line in text.lines().take(MAX_LINES).map(|it| printable(&it.replace('\t', " "))) {
        if used >= 4 * columns {
            break;
        }
        used += line.len();
        lines.push(shortened(&line, columns));
    }
    if let more @ 1.. = text.lines().count() - lines.len() {
        lines.push(format!("… {more} more lines"));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn text_is_inert_and_absence_takes_no_bytes() {
        let mut value = json!({"a": "</script><!--\u{202e}", "b": null, "c": [2.0, 1.0 / 3.0], "detail": "x\ny"});
        tidy(&mut value, 100);
        let right = r#"{"a":"\u003c/script>\u003c!--\\u{202e}","c":[2,0.3333333],"detail":"x\ny"}"#;
        assert_eq!(embedded(&value), right);
    }
}
