//! `kernelscope top`: a live view of a recording in progress.

pub(crate) mod exchange;
mod frame;
mod input;
mod screen;
mod watch;

use crate::arguments::Top;
use crate::interruption::Interruption;
use crossterm::event::{KeyCode, KeyModifiers};
use frame::Frame;
use input::Input;
use screen::Screen;
use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering;
use std::time::Duration;
use watch::{Watch, report_command};

/// How long `top` waits for a key before it checks for an answer.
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

/// Keeps the screen up to date until the recording ends, or the user quits.
fn show(watch: &mut Watch, interruption: &Interruption) -> anyhow::Result<()> {
    let (mut screen, mut frame, input) = (Screen::take()?, Frame::default(), Input::listen()?);
    // A terminal that has been closed no longer counts as a terminal.
    while watch.is_live()
        && !interruption.flag().load(Ordering::SeqCst)
        && io::stdout().is_terminal()
    {
        watch.update()?;
        screen.draw(|columns, rows| frame.lines(watch, columns, rows))?;
        let mut must_suspend = input.must_suspend();
        match input.key(TICK)?.map(|key| (key.code, key.modifiers)) {
            Some((KeyCode::Char('q') | KeyCode::Esc, _)) => break,
            Some((KeyCode::Char('c'), KeyModifiers::CONTROL)) => break,
            Some((KeyCode::Char('z'), KeyModifiers::CONTROL)) => must_suspend = true,
            Some((code, _)) => frame.press(code),
            None => {}
        }
        if must_suspend {
            drop(screen);
            signal_hook::low_level::emulate_default_handler(libc::SIGTSTP)?;
            watch.begin_afresh();
            screen = Screen::take()?;
        }
    }
    Ok(())
}
