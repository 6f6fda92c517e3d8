//! Follows one recording, and keeps the last few seconds of its totals.

use super::exchange::{self, Answer};
use anyhow::{Context, bail, ensure};
use kernelscope_export::table::live::View;
use kernelscope_export::text::shell_word;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::{Access, Spool};
use std::collections::VecDeque;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

const ASK_EVERY: Duration = Duration::from_millis(250);
/// The time that the recent figures cover.
pub(super) const RECENT: Duration = Duration::from_secs(2);
/// How long a launcher that was started at the same moment gets to make its trace.
const START: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Watch {
    trace: File,
    spool: Spool,
    control: Control,
    asked: Instant,
    /// The request that the next answer must cover.
    wanted: u64,
    answered: Instant,
    answers: VecDeque<Answer>,
}

pub(super) fn report_command(path: &Path) -> String {
    format!("kernelscope report {}", shell_word(&path.to_string_lossy()))
}

/// A launcher holds its trace's lock. If the file system has no locks, the launcher is assumed to
/// be running.
fn has_launcher(trace: &File) -> bool {
    trace.try_lock_shared().map(|()| trace.unlock()).is_err()
}

impl Watch {
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let began = Instant::now();
        loop {
            match Self::try_open(path) {
                Err(_) if began.elapsed() < START => std::thread::sleep(START / 20),
                opened => {
                    return opened.with_context(|| format!("cannot watch {}", path.display()));
                }
            }
        }
    }

    fn try_open(path: &Path) -> anyhow::Result<Self> {
        let source = kernelscope_trace::source_of(path);
        // Checked first, since opening a pipe would block.
        ensure!(
            source.metadata()?.is_file() && crate::output::holds_trace(&source)?,
            "it is not a trace"
        );
        let trace = kernelscope_trace::successor::open_latest(&source)?;
        let spool = kernelscope_trace::spool_of(&trace, &source.canonicalize()?);
        let control = match Control::open(&spool, Access::Write) {
            Ok(control) if has_launcher(&trace) => control,
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                bail!("only the user who is recording it can")
            }
            _ => bail!("it is not being recorded; `{}` shows it", report_command(path)),
        };
        let (wanted, now) = (exchange::ask(&control), Instant::now());
        let answers = VecDeque::new();
        Ok(Self { trace, spool, control, asked: now, wanted, answered: now, answers })
    }

    /// Whether the program has ended, as opposed to its launcher alone.
    pub(super) fn program_has_ended(&self) -> bool {
        self.control.get(Field::EndedNs) != 0
    }

    pub(super) fn is_live(&self) -> bool {
        has_launcher(&self.trace) && self.spool.control().exists()
    }

    /// Reads an answer if there is one, and asks again if it is time.
    pub(super) fn update(&mut self) -> anyhow::Result<()> {
        if self.answers.back().is_none_or(|last| last.question < self.wanted) {
            let answer = Answer::take(&self.spool)
                .context("cannot read the totals; use the kernelscope that is recording")?;
            // Another `top` can have left an old answer.
            if let Some(answer) = answer.filter(|it| it.question >= self.wanted) {
                let from_ns = answer.elapsed_ns.saturating_sub(RECENT.as_nanos() as u64);
                self.answers.push_back(answer);
                while self.answers.get(1).is_some_and(|it| it.elapsed_ns <= from_ns) {
                    self.answers.pop_front();
                }
                self.answered = Instant::now();
            }
        }
        if self.asked.elapsed() >= ASK_EVERY {
            let question = exchange::ask(&self.control);
            if self.answers.back().is_some_and(|last| last.question >= self.wanted) {
                self.wanted = question;
            }
            self.asked = Instant::now();
        }
        Ok(())
    }

    /// Forgets the answers, which are stale after a pause.
    pub(super) fn begin_afresh(&mut self) {
        self.answers.clear();
        (self.wanted, self.answered) = (exchange::ask(&self.control), Instant::now());
    }

    /// How long ago the launcher last answered.
    pub(super) fn silence(&self) -> Duration {
        self.answered.elapsed()
    }

    pub(super) fn latest(&self) -> Option<(&Answer, View<'_>)> {
        let (first, last) = (self.answers.front()?, self.answers.back()?);
        let first = Some(first).filter(|_| self.answers.len() > 1);
        let span_ns = last.elapsed_ns.saturating_sub(first.map_or(0, |it| it.elapsed_ns));
        Some((last, View { now: &last.totals, earlier: first.map(|it| &it.totals), span_ns }))
    }
}
