//! A comparison for a terminal. Colour codes are always written; the output stream strips them if needed.

use super::rows::{self, HEADINGS, Row};
use super::summary;
use crate::table::grid::{Grid, beneath, widest};
use crate::table::{BOLD, COLUMNS, DIM, labelled, write_note};
use crate::text::{cut, printable, shortened, wrapped};
use anstyle::{AnsiColor, Style};
use kernelscope_analysis::compare::{Comparison, Verdict};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::{self, Write};

const GAP: usize = 2;

fn style(verdict: Option<Verdict>) -> Style {
    match verdict {
        Some(Verdict::Regression) => AnsiColor::Red.on_default().bold(),
        Some(Verdict::Improvement) => AnsiColor::Green.on_default(),
        Some(Verdict::Added | Verdict::Removed) => AnsiColor::Cyan.on_default(),
        Some(Verdict::Uncertain) => AnsiColor::Yellow.on_default(),
        Some(Verdict::WithinThreshold) | None => Style::new(),
    }
}

/// Writes the comparison, with every row.
pub fn write(out: &mut dyn Write, comparison: &Comparison) -> io::Result<()> {
    let warning = style(Some(Verdict::Uncertain)).bold();
    for (label, text) in summary::inputs(comparison) {
        labelled(out, BOLD, label, &text)?;
    }
    let result_style = match comparison.regressions {
        None => warning,
        Some(0) => BOLD,
        Some(_) => style(Some(Verdict::Regression)),
    };
    labelled(out, result_style, "Result", &summary::result(comparison))?;
    // Warnings go above the rows, because a warning can make the rows meaningless.
    comparison.warnings.iter().try_for_each(|it| labelled(out, warning, "Warning", &it.message))?;

    let sections = rows::sections(comparison);
    let layout = Layout::of(&sections);
    for section in &sections {
        let title = shortened(section.title, layout.grid.name);
        writeln!(out, "\n{}", layout.grid.heading(&title, &HEADINGS))?;
        section.rows.iter().try_for_each(|row| layout.write_row(out, row))?;
    }
    writeln!(out)?;
    wrapped(&rows::footnote(comparison), COLUMNS).iter().try_for_each(|line| write_note(out, line))
}

fn full_name(row: &Row) -> String {
    let label = row.label.as_ref().map(|label| format!(" ({label})")).unwrap_or_default();
    printable(&format!("{}{label}", row.name))
}

/// The widths of the columns, which all sections share.
struct Layout {
    grid: Grid<{ HEADINGS.len() }>,
    /// The shortened names that match more than one full name.
    ambiguous: FxHashSet<String>,
}

impl Layout {
    fn of(sections: &[rows::Section]) -> Self {
        let rows = || sections.iter().flat_map(|it| &it.rows);
        let cells: [usize; HEADINGS.len()] = std::array::from_fn(|column| {
            GAP + widest(HEADINGS[column].len(), rows().map(|row| &row.cells[column]))
        });
        let verdict = rows().map(|row| GAP + row.verdict_word().len()).fold(0, usize::max);
        let wanted = widest(widest(0, sections.iter().map(|it| it.title)), rows().map(full_name));
        let free_columns = COLUMNS.saturating_sub(cells.iter().sum::<usize>() + verdict);
        let (name, mut full_names) = (wanted.min(free_columns), FxHashMap::default());
        let ambiguous = rows().filter_map(|row| {
            let cut = cut(&row.name, row.is_short_name, name);
            (*full_names.entry(cut.clone()).or_insert(&row.name) != &row.name).then_some(cut)
        });
        Self { grid: Grid { name, cells }, ambiguous: ambiguous.collect() }
    }

    fn write_row(&self, out: &mut dyn Write, row: &Row) -> io::Result<()> {
        let (whole, width) = (full_name(row), self.grid.name);
        // Variants differ only in their labels, so a label that does not fit goes beneath the row, uncut.
        let label = row.label.as_ref().filter(|_| shortened(&whole, width) != whole);
        let name = if label.is_some() { &row.name } else { &whole };
        let fitted = |name| cut(name, row.is_short_name, width);
        let line = self.grid.line(&shortened(&fitted(name), width), &row.cells);
        let (line, style) =
            (format!("{line}{:GAP$}{}", "", row.verdict_word()), style(row.verdict));
        // A reader must be able to tell which kernel a row is about, above all for a regression.
        let (cut, uncut) = (fitted(&row.name), printable(&row.name));
        let is_wanted = row.verdict == Some(Verdict::Regression) || self.ambiguous.contains(&cut);
        let uncut = Some(&uncut).filter(|&it| is_wanted && *it != cut);
        let notes = uncut.into_iter().chain(label).chain(&row.remarks);
        let notes = Vec::from_iter(notes.map(String::as_str)).join("; ");
        writeln!(out, "{style}{}{style:#}{}", line.trim_end(), beneath(DIM, &notes))
    }
}
