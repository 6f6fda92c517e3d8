//! The keys that are pressed, and the signal to suspend.

use crossterm::event::{self, Event, KeyEvent};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

#[derive(Debug)]
pub(super) struct Input {
    keys: mpsc::Receiver<io::Result<Event>>,
    must_suspend: Arc<AtomicBool>,
}

impl Input {
    /// Keys are read on a thread, since crossterm blocks forever on a terminal that has been
    /// closed.
    pub(super) fn listen() -> io::Result<Self> {
        let ((tell, keys), must_suspend) = (mpsc::channel(), Arc::<AtomicBool>::default());
        signal_hook::flag::register(libc::SIGTSTP, must_suspend.clone())?;
        std::thread::Builder::new().spawn(move || while tell.send(event::read()).is_ok() {})?;
        Ok(Self { keys, must_suspend })
    }

    /// The next key, if one comes within `limit`.
    pub(super) fn key(&self, limit: Duration) -> io::Result<Option<KeyEvent>> {
        Ok(self.keys.recv_timeout(limit).ok().transpose()?.and_then(|it| it.as_key_press_event()))
    }

    /// Whether the signal has arrived since the last call.
    pub(super) fn must_suspend(&self) -> bool {
        self.must_suspend.swap(false, Ordering::SeqCst)
    }
}
