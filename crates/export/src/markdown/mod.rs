//! The report's answer in GitHub's Markdown, short enough to paste into an issue or a coding assistant.
//!
//! The sentences and the tables are the terminal's.

mod commands;
mod files;
mod fit;
mod markup;

use crate::table::COLUMNS;
use crate::table::outline::{Detail, Outline, Part, Statement};
use crate::text::shortened;
use fit::{Kind, Section};
use kernelscope_analysis::report::Report;
use kernelscope_analysis::units::counted;
use kernelscope_analysis::window::Request;
use std::io::{self, Write};
use std::path::PathBuf;

/// The longest report. It is counted in bytes, so it holds however a reader counts characters.
const MOST_BYTES: usize = 8000;
/// A sentence, a line of a log or a path is shortened in the middle to this.
const MOST_SENTENCE_BYTES: usize = 600;
/// A sentence with its details. It has room for a finding and its fix.
const MOST_STATEMENT_BYTES: usize = 2 * MOST_SENTENCE_BYTES + 50;
const NOTICE: &str = "\nSome parts were shortened or left out, to keep this text short.\n";

/// What the report was asked for.
#[derive(Clone, Copy, Debug)]
pub struct Asked<'a> {
    /// The traces' paths, which the commands for going deeper repeat.
    pub traces: &'a [PathBuf],
    /// The window, which they repeat too.
    pub window: Option<&'a Request>,
    /// Whether to add the memory section.
    pub has_memory: bool,
}

/// Writes the report, in at most 8,000 bytes.
pub fn write(out: &mut dyn Write, report: &Report, asked: Asked<'_>) -> io::Result<()> {
    let outline = Outline::of(report)?;
    let mut sections = vec![
        list("Diagnosis", "line", 4, items(&outline.diagnoses, true)),
        list("The run", "line", 2, items(&outline.run, true)),
        list("Refused calls", "line", 1, items(&outline.refusals, false)),
        list("Warnings", "warning", 2, items(&outline.warnings, false)),
        list("Findings", "finding", 4, items(&outline.findings, false)),
    ];
    let mut time = tables(&outline.tables).peekable();
    sections.extend(time.peek().map(|_| heading("Where the time went")));
    sections.extend(time);
    if asked.has_memory {
        sections.push(list("Memory", "line", 1, items(&outline.memory, true)));
        sections.extend(tables(&outline.memory));
    }
    let text = String::from_iter(sections.iter().flat_map(|it| &it.items).flat_map(|it| [" ", it]));
    let files =
        files::named_in(&text, report).into_iter().map(|it| bullet(&short(it, markup::code)));
    sections.push(list("Source files", "file", 1, files.collect()));
    let commands = commands::lines(report, asked.traces, asked.window);
    sections.push(list(
        "Going deeper",
        "command",
        2,
        commands.iter().map(|it| bullet(it)).collect(),
    ));

    let title = format!("## kernelscope {} report\n", env!("CARGO_PKG_VERSION"));
    write!(out, "{title}{}", fit::fitted(&sections, MOST_BYTES - title.len(), NOTICE))
}

fn list(title: &str, noun: &'static str, shares: usize, items: Vec<String>) -> Section {
    Section { opening: format!("\n### {title}\n\n"), items, kind: Kind::List { noun, shares } }
}

fn heading(title: &str) -> Section {
    Section { opening: format!("\n### {title}\n"), items: Vec::new(), kind: Kind::Heading }
}

/// The tables keep the terminal's columns, in code blocks, where no name can act as markup.
fn tables(part: &Part) -> impl Iterator<Item = Section> {
    part.tables().into_iter().map(|lines| {
        let lines = Vec::from_iter(lines.iter().map(|line| shortened(line, 2 * COLUMNS)));
        let (fence, items) =
            (markup::fence(&lines), lines.into_iter().map(|it| it + "\n").collect());
        Section { opening: format!("\n{fence}text\n"), items, kind: Kind::Table { fence } }
    })
}

fn bullet(markdown: &str) -> String {
    format!("- {markdown}\n")
}

/// `text` as `marked_up` gives it, shortened until that fits a sentence.
fn short(text: &str, marked_up: fn(&str) -> String) -> String {
    let mut tries =
        (1..=MOST_SENTENCE_BYTES / 20).rev().map(|it| marked_up(&shortened(text, 20 * it)));
    tries.find(|it| it.len() <= MOST_SENTENCE_BYTES).unwrap_or_else(|| "…".into())
}

fn sentence(label: &str, text: &str) -> String {
    let label = if label.is_empty() { String::new() } else { format!("**{label}:** ") };
    label + &short(text, markup::prose)
}

/// A list item for each statement. A list whose heading says what its items are has no labels.
fn items(part: &Part, has_labels: bool) -> Vec<String> {
    let item = |Statement { label, text, details }: &Statement| {
        let mut item = bullet(&sentence(if has_labels { label } else { "" }, text));
        for (position, detail) in details.iter().enumerate() {
            let line = match detail {
                Detail::Sentence { label, text } => sentence(label, text),
                Detail::Verbatim(line) => short(line, markup::code),
            };
            if item.len() + line.len() > MOST_STATEMENT_BYTES {
                let more = counted((details.len() - position) as u64, "more line");
                return item + "  " + &bullet(&format!("… {more}"));
            }
            item = item + "  " + &bullet(&line);
        }
        item
    };
    part.statements.iter().map(item).collect()
}
