//! The layout that the terminal's tables share: a name, columns of figures, and notes beneath a row.

use super::{BOLD, COLUMNS};
use crate::text::{padded, wrapped};
use anstyle::Style;
use unicode_width::UnicodeWidthStr;

/// The widths of a table's columns. Figures are right-aligned, and a column of width 0 is left out.
pub(crate) struct Grid<const N: usize> {
    pub(crate) name: usize,
    pub(crate) cells: [usize; N],
}

impl<const N: usize> Grid<N> {
    pub(crate) fn line(&self, name: &str, cells: &[impl AsRef<str>; N]) -> String {
        let mut line = padded(name, self.name);
        for (cell, width) in cells.iter().zip(self.cells).filter(|&(_, width)| width != 0) {
            line += &format!("{:>width$}", cell.as_ref());
        }
        line.trim_end().to_owned()
    }

    pub(crate) fn heading(&self, title: &str, headings: &[&str; N]) -> String {
        format!("{BOLD}{}{BOLD:#}", self.line(title, headings))
    }
}

/// The width of the widest of `texts`, and at least `least`.
pub(crate) fn widest(least: usize, texts: impl Iterator<Item = impl AsRef<str>>) -> usize {
    texts.map(|text| text.as_ref().width()).fold(least, usize::max)
}

/// A wrapped note to append to a row. Each line of the note begins with a newline.
pub(crate) fn beneath(style: Style, note: &str) -> String {
    let line = |(index, line)| {
        format!("\n  {style}{} {line}{style:#}", if index == 0 { '└' } else { ' ' })
    };
    wrapped(note, COLUMNS - 4).into_iter().enumerate().map(line).collect()
}
