//! The terminal, from taking it over to giving it back.

use crossterm::cursor::{Hide, MoveTo, Show};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{execute, queue};
use std::io::{self, Write};

#[derive(Debug)]
pub(super) struct Screen {
    /// What each line holds, and at what size, so that only changes are sent.
    shown: Vec<String>,
    size: (u16, u16),
    has_colour: bool,
}

impl Screen {
    pub(super) fn take() -> io::Result<Self> {
        let has_colour =
            anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
        terminal::enable_raw_mode()?;
        let this = Self { shown: Vec::new(), size: (0, 0), has_colour };
        execute!(io::stdout(), terminal::EnterAlternateScreen, terminal::DisableLineWrap, Hide)?;
        Ok(this)
    }

    /// Shows the lines that `frame` makes for the terminal's columns and rows.
    pub(super) fn draw(
        &mut self,
        frame: impl FnOnce(usize, usize) -> Vec<String>,
    ) -> io::Result<()> {
        // A terminal whose size was never set reports zero.
        let size = terminal::size().ok().filter(|it| it.0 != 0 && it.1 != 0).unwrap_or((80, 24));
        if std::mem::replace(&mut self.size, size) != size {
            self.shown.clear();
        }
        let (mut lines, mut out) = (frame(size.0.into(), size.1.into()), Vec::new());
        lines.resize(size.1.into(), String::new());
        for (row, line) in (0..).zip(&lines) {
            if self.shown.get(usize::from(row)) != Some(line) {
                queue!(out, MoveTo(0, row), Clear(ClearType::CurrentLine))?;
                match self.has_colour {
                    true => write!(out, "{line}")?,
                    false => write!(out, "{}", anstream::adapter::strip_str(line))?,
                }
            }
        }
        self.shown = lines;
        io::stdout().write_all(&out).and_then(|()| io::stdout().flush())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        drop(execute!(
            io::stdout(),
            Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        ));
        drop(terminal::disable_raw_mode());
    }
}
