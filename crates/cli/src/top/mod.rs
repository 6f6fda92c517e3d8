//! `kernelscope top`: a live view of a recording in progress.

pub(crate) mod exchange;
mod frame;
mod screen;
mod watch;

use crate::arguments::Top;
use crate::interruption::Interruption;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use frame::Frame;
use screen::Screen;
use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering;
use std::time::Duration;
use watch::{Watch, report_command};

/// How long it waits for a key before it looks for an answer.
const TICK: Duration = Duration::from_millis(50);

pub(crate) fn top(Top { trace }: &Top) -> anyhow::Result<()> {
    anyhow::ensure!(
        io::stdout().is_terminal(),
        "`top` needs a terminal; `{}` prints the figures so far",
        report_command(trace)
    );
    let (mut watch, interruption) = (Watch::open(trace)?, Interruption::default());
    interruption.listen()?;
    let shown = show(&mut watch, &interruption);
    if interruption.flag().load(Ordering::SeqCst) {
        return Ok(interruption.obey()?);
    }
    shown?;
    if watch.is_live() {
        return Ok(());
    }
    let what = if watch.program_has_ended() { "has ended" } else { "was cut short" };
    crate::output::print(|out| {
        writeln!(out, "The recording {what}. Next: {}", report_command(trace))
    })
}

/// Keeps the screen up to date until the recording ends, or the user has seen enough.
fn show(watch: &mut Watch, interruption: &Interruption) -> anyhow::Result<()> {
    let (mut screen, mut frame) = (Screen::take()?, Frame::default());
    while watch.is_live() && !interruption.flag().load(Ordering::SeqCst) {
        watch.update()?;
        screen.draw(|columns, rows| frame.lines(watch, columns, rows))?;
        if event::poll(TICK)?
            && let Event::Key(key) = event::read()?
        {
            match key.code {
                KeyCode::Char('q') | KeyCode::Esc => break,
                KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => break,
                code => frame.press(code),
            }
        }
    }
    Ok(())
}
