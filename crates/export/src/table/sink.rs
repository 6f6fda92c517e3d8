//! Where a summary's sentences and tables go.

use super::COLUMNS;
use crate::text::wrapped;
use anstyle::Style;
use std::io::{self, Write};

/// Takes a summary. Tables are written as lines, and each begins with an empty line. Sentences come whole, so that each
/// format can lay them out in its own way.
pub(super) trait Sink: Write {
    /// Takes a sentence. One whose label is empty or indented belongs to the last sentence.
    fn labelled(&mut self, style: Style, label: &str, text: &str) -> io::Result<()>;

    /// Takes text that continues the last label.
    fn continued(&mut self, text: &str) -> io::Result<()> {
        self.labelled(Style::new(), "", text)
    }

    /// As `continued`, for a line that is not kernelscope's, such as a line of a build log.
    fn verbatim(&mut self, line: &str) -> io::Result<()> {
        self.continued(line)
    }
}

/// Lays sentences out for a terminal.
pub(super) struct Terminal<'a>(pub(super) &'a mut dyn Write);

impl Write for Terminal<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Sink for Terminal<'_> {
    fn labelled(&mut self, style: Style, label: &str, text: &str) -> io::Result<()> {
        labelled(self.0, style, label, text)
    }
}

/// Writes a label, and beside it text that is wrapped to fit.
pub fn labelled(out: &mut dyn Write, style: Style, label: &str, text: &str) -> io::Result<()> {
    const INDENT: usize = 9;
    let mut lines = wrapped(text, COLUMNS - INDENT).into_iter();
    let gap = INDENT.saturating_sub(label.len());
    lines
        .next()
        .map_or(Ok(()), |line| writeln!(out, "{style}{label}{style:#}{:gap$}{line}", ""))?;
    lines.try_for_each(|line| writeln!(out, "{:INDENT$}{line}", ""))
}
