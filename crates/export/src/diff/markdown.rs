//! A comparison in GitHub's Markdown, for a pull request or a job's summary.

use super::rows::{self, HEADINGS, Row};
use super::summary;
use crate::text::printable;
use kernelscope_analysis::compare::{Comparison, Verdict};
use std::io::{self, Write};

/// Writes the comparison, with every row.
pub fn write(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    writeln!(out, "**kernelscope: {}**\n", escaped(&summary::result(comparison)))?;
    for (label, text) in summary::inputs(comparison) {
        writeln!(out, "- {label}: {}", escaped(&text))?;
    }
    for warning in &comparison.warnings {
        writeln!(out, "- **Warning:** {}", escaped(&warning.message))?;
    }
    for section in rows::sections(comparison) {
        writeln!(out, "\n| {} | {} | |", section.title, HEADINGS.join(" | "))?;
        writeln!(out, "| --- |{} --- |", " ---: |".repeat(HEADINGS.len()))?;
        for row in &section.rows {
            let name = if section.is_quoted { quoted(&row.name) } else { row.name.clone() };
            let label =
                row.label.as_deref().map(|it| format!(" {}", quoted(it))).unwrap_or_default();
            // A tilde can open a strike-through.
            let cells = row.cells.join(" | ").replace('~', r"\~");
            writeln!(out, "| {name}{label} | {cells} | {} |", notes(row))?;
        }
    }
    writeln!(out, "\n{}", escaped(&rows::footnote(comparison)))
}

fn notes(row: &Row) -> String {
    let verdict = match row.verdict_word() {
        "" => None,
        word if row.verdict == Some(Verdict::Regression) => Some(format!("**{word}**")),
        word => Some(word.into()),
    };
    Vec::from_iter(verdict.into_iter().chain(row.remarks.iter().cloned())).join("; ")
}

/// A name as a code span, where GitHub makes no links or mentions. Parsers disagree about a `|` within code
/// in a table, so a name that could end the span or the cell is escaped instead.
fn quoted(name: &str) -> String {
    match name.is_empty() || name.contains(['`', '|']) {
        true => escaped(name),
        false => format!("`{}`", printable(name)),
    }
}

/// `text` with all markup escaped, for use in the middle of a line.
fn escaped(text: &str) -> String {
    let mut out = String::new();
    for character in printable(text).chars() {
        out.extend(r"\`*_[]<>|~&$@#".contains(character).then_some('\\'));
        out.push(character);
    }
    // A bare URL would become a link.
    out.replace("://", r"\://").replace("www.", r"www\.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_leave_their_cells() {
        assert_eq!(quoted("add<float>\n*x*"), r"`add<float>\n*x*`");
        assert_eq!(quoted(r"a\|`<b>[c](http://d)"), r"a\\\|\`\<b\>\[c\](http\://d)");
    }
}
