//! Keeps a program's text from acting as Markdown.
//!
//! GitHub makes mentions, issue links and emoji even of escaped text, and of nothing in a code span. So a word that is not
//! plainly prose becomes code, which also suits the names, lines and options that such words are.

use crate::text::printable;

const OPENING: [char; 2] = ['(', '"'];
const CLOSING: [char; 7] = ['.', ',', ';', ':', '?', '"', ')'];

/// More backticks than `text` has in a row, and at least `least`.
fn backticks(text: &str, least: usize) -> String {
    let runs = text.split(|it| it != '`').map(str::len);
    "`".repeat(runs.map(|run| run + 1).fold(least, usize::max))
}

/// `text`, which is not blank, as a code span.
pub(super) fn code(text: &str) -> String {
    let (text, edges) = (printable(text), ['`', ' ']);
    // A reader takes one space off each end.
    let pad = if text.starts_with(edges) || text.ends_with(edges) { " " } else { "" };
    let ticks = backticks(&text, 1);
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// The line that opens and closes a code block of `lines`.
pub(super) fn fence(lines: &[String]) -> String {
    backticks(&lines.join("\n"), 3)
}

/// How many more brackets `text` opens than it closes.
fn depth(text: &str) -> isize {
    text.matches(['(', '<', '[']).count() as isize - text.matches([')', '>', ']']).count() as isize
}

fn is_prose(word: &str) -> bool {
    let is_number = |it: &str| it.starts_with(|first: char| first.is_ascii_digit());
    word.chars().all(|it| it.is_alphanumeric() || "-',.%/±×→…°".contains(it))
        && !word.starts_with('-')
        && word.split('.').skip(1).all(is_number)
        // As in GH-12, which GitHub links to an issue.
        && !word.to_ascii_lowercase().contains("gh-")
}

/// The length of `phrase` without the punctuation of the sentence after it.
fn unpunctuated(phrase: &str) -> usize {
    let mut rest = phrase;
    while let Some(shorter) = rest.strip_suffix(CLOSING) {
        if rest.ends_with(')') && depth(rest) >= 0 {
            break;
        }
        rest = shorter;
    }
    rest.len()
}

/// The command that one of kernelscope's own sentences has in backticks at the start of `text`.
fn quoted_command(text: &str) -> Option<&str> {
    let (command, after) = text.strip_prefix('`')?.split_once('`')?;
    let is_command = command.starts_with(|it: char| it.is_ascii_lowercase())
        && command.chars().all(|it| it.is_ascii_lowercase() || " -".contains(it));
    let is_whole = after.trim_start_matches(CLOSING).chars().next().is_none_or(|it| it == ' ');
    (is_command && is_whole).then_some(command)
}

/// The length of the name that begins `text`. It goes on past spaces until its brackets are closed, as `add<float, 4>` does.
fn name_length(text: &str) -> usize {
    let ends = || text.match_indices(' ').map(|it| it.0).chain([text.len()]);
    let end = ends().find(|&end| depth(&text[..end]) <= 0).or(ends().next());
    unpunctuated(&text[..end.unwrap_or_default()])
}

/// `text` on one line. It is safe at the start of a list item too.
pub(super) fn prose(text: &str) -> String {
    let text = printable(text);
    let (mut rest, mut out) = (text.trim_matches(' '), String::new());
    while !rest.is_empty() {
        let word = rest.split(' ').next().unwrap_or_default();
        let bare = &word[..unpunctuated(word)];
        let starts_list = out.is_empty()
            && bare.chars().all(|it| it.is_ascii_digit())
            && word[bare.len()..].starts_with(['.', ')']);
        let taken = if let Some(command) = quoted_command(rest) {
            out += &code(command);
            command.len() + "``".len()
        } else if starts_list {
            out += &code(word);
            word.len()
        } else if word.is_empty() || word.starts_with(OPENING) {
            out += &rest[..1];
            1
        } else if is_prose(bare) {
            out += word;
            word.len()
        } else {
            let name = &rest[..name_length(rest)];
            out += &code(name);
            name.len()
        };
        rest = &rest[taken..];
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_code_and_punctuation_stays_outside() {
        for (text, markdown) in [
            (
                "at train.py:41 in <module>. Up to 3.9 ms (26%).",
                "at `train.py:41` in `<module>`. Up to 3.9 ms (26%).",
            ),
            (
                "such as add<float, 4>, or (x.sum().item()).",
                "such as `add<float, 4>`, or (`x.sum().item()`).",
            ),
            (
                "Run with `kernelscope run --sync`. Or --by",
                "Run with `kernelscope run --sync`. Or `--by`",
            ),
            ("@all #1 GH-2 :x: www.a.com a`b", "`@all` `#1` `GH-2` `:x`: `www.a.com` ``a`b``"),
            ("1. a<b is open\n", r"`1.` `a<b` is `open\n`"),
        ] {
            assert_eq!(prose(text), markdown);
        }
    }
}
