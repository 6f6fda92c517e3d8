//! Makes a program's text safe for a terminal, and fits it to columns.

mod apart;

pub(crate) use apart::{fitted_apart, told_apart};

use std::path::Path;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Whether a character can act on a terminal, or reorder or break the text around it.
pub(crate) fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with active characters written as escapes.
pub fn printable(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match is_active(character) {
            true => out.extend(character.escape_default()),
            false => out.push(character),
        }
    }
    out
}

/// A path as one word of a shell command.
pub fn shell_word(path: &str) -> String {
    shell_path(path.as_ref())
}

/// As [`shell_word`], for a path that need not be UTF-8.
pub(crate) fn shell_path(path: &Path) -> String {
    let bytes = path.as_os_str().as_encoded_bytes();
    shell_quoted(&[if bytes.starts_with(b"-") { &b"./"[..] } else { b"" }, bytes].concat())
}

/// `bytes` as printable text that a shell reads back as one word of those bytes.
pub(crate) fn shell_quoted(bytes: &[u8]) -> String {
    let plain = |character: char| character.is_alphanumeric() || "_-+./:@%,".contains(character);
    match str::from_utf8(bytes) {
        Ok(text) if !text.is_empty() && text.chars().all(plain) => text.into(),
        Ok(text) if !text.contains(is_active) => format!("'{}'", text.replace('\'', r"'\''")),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

/// The parts that are present, with commas between them.
pub(crate) fn listed(parts: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

/// `text` with spaces after it, to fill `columns`.
pub(crate) fn padded(text: &str, columns: usize) -> String {
    format!("{text}{}", " ".repeat(columns.saturating_sub(text.width())))
}

/// The leading characters that fit in `columns`.
pub(crate) fn leading(characters: impl Iterator<Item = char>, columns: usize) -> Vec<char> {
    let mut used = 0;
    // One without width counts as one, so that the number of characters is bounded too.
    let fits = |character: &char| {
        used += character.width().unwrap_or(0).max(1);
        used <= columns
    };
    characters.take_while(fits).collect()
}

/// `text` made printable, and shortened in the middle if it is wider than `columns`.
pub fn shortened(text: &str, columns: usize) -> String {
    let text = printable(text);
    if text.width().max(text.chars().count()) <= columns {
        return text;
    }
    let tail = columns.saturating_sub(1) / 3;
    let head = leading(text.chars(), columns.saturating_sub(1) - tail);
    head.into_iter()
        .chain(['…'])
        .chain(leading(text.chars().rev(), tail).into_iter().rev())
        .collect()
}

/// As [`shortened`], for an operation's name. A framework has one template for many jobs, so in a C++
/// kernel's short name the function gives way before its arguments do.
pub(crate) fn cut(name: &str, is_short_name: bool, columns: usize) -> String {
    const LEAST_KEPT: usize = 6;
    let excess = name.width().saturating_sub(columns);
    match name.split_once('<').filter(|_| excess != 0 && is_short_name) {
        Some((function, rest)) if function.is_ascii() && function.len() > LEAST_KEPT + 1 => {
            let kept = function.len().saturating_sub(excess + 1).max(LEAST_KEPT);
            shortened(&format!("{}…<{rest}", &function[..kept]), columns)
        }
        _ => shortened(name, columns),
    }
}

/// `text` made printable, in lines of at most `columns`, broken at spaces where it can be.
pub(crate) fn wrapped(text: &str, columns: usize) -> Vec<String> {
    let text = printable(text);
    let (mut rest, mut lines) = (text.as_str(), Vec::new());
    while !rest.is_empty() {
        let mut end: usize =
            leading(rest.chars(), columns.max(2)).iter().map(|it| it.len_utf8()).sum();
        end = end.max(rest.chars().next().map_or(0, char::len_utf8));
        if end < rest.len() && !rest[end..].starts_with(' ') {
            end = rest[..end].rfind(' ').filter(|&space| space > 0).unwrap_or(end);
        }
        lines.push(rest[..end].to_owned());
        rest = rest[end..].trim_start_matches(' ');
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn active_characters_become_escapes() {
        assert_eq!(printable("a\"é\n\x1b[2J\u{9b}\u{202e}"), r#"a"é\n\u{1b}[2J\u{9b}\u{202e}"#);
    }

    #[test]
    fn wide_text_keeps_both_ends_and_fits() {
        assert_eq!(shortened("convolve_rows_float4", 10), "convol…at4");
        assert_eq!(shortened("畳み込み畳み込み畳み込み", 10), "畳み込…み");
    }

    #[test]
    fn lines_break_at_spaces_or_within_long_words() {
        assert_eq!(
            wrapped("one two three abcdefghijk", 7),
            ["one two", "three", "abcdefg", "hijk"]
        );
    }

    #[test]
    fn shell_words_are_quoted_when_they_must_be() {
        assert_eq!(
            ["a.kscope", "it's $x", "-a", "a'\n\x1b"].map(shell_word),
            ["a.kscope", r"'it'\''s $x'", "./-a", r"$'a\'\n\x1b'"]
        );
    }
}
