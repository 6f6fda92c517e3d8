//! Shows on a terminal an export's progress, and clears it at the end.

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

const REDRAW: Duration = Duration::from_millis(100);

pub(super) struct Progress {
    bar: ProgressBar,
    done: Arc<AtomicU64>,
    /// The thread that redraws, which ends when its sender is dropped.
    painter: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    /// Draws on standard error, if `is_wanted` and that is a terminal.
    pub(super) fn new(is_wanted: bool) -> Self {
        let target =
            if is_wanted { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        let (bar, done) =
            (ProgressBar::with_draw_target(None, target), Arc::<AtomicU64>::default());
        let mut this = Self { bar: bar.clone(), done: done.clone(), painter: None };
        this.show("{spinner} reading  {elapsed}");
        if !bar.is_hidden() {
            let (stop, stopped) = mpsc::channel();
            let paint = move || {
                while stopped.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                    bar.update(|state| state.set_pos(done.load(Ordering::Relaxed)));
                }
            };
            // If the thread cannot be started, the bar stands still and the export goes on.
            this.painter = thread::Builder::new().spawn(paint).ok().map(|thread| (stop, thread));
        }
        this
    }

    fn show(&self, template: &str) {
        self.bar.set_style(ProgressStyle::with_template(template).expect("the template is sound"));
        self.bar.force_draw();
    }

    /// Starts a bar for `events` events, and returns the counter that advances it.
    pub(super) fn start_writing(&self, events: u64) -> Arc<AtomicU64> {
        self.bar.set_length(events);
        self.bar.reset_eta();
        self.show("writing {wide_bar} {percent:>3}%  {eta:>3} left");
        self.done.clone()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.painter.take() {
            drop(stop);
            drop(thread.join());
        }
        self.bar.set_position(self.done.load(Ordering::Relaxed));
        self.bar.force_draw();
        self.bar.finish_and_clear();
    }
}
