//! The launcher's thread that [opens files for processes](kernelscope_record::broker) which cannot.

use super::folder::Folder;
use kernelscope_record::broker::{Address, Listener};
use rustix::event::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;

/// Files that wait for the collector. This keeps the launcher within the usual limit of 1,024 descriptors.
const MOST_KEPT: usize = 256;
/// More than a socket's queue holds. The limit keeps a flood of datagrams from holding the collector up.
const MOST_AT_ONCE: usize = 1024;

/// The launcher's socket, and the files that have come through it. Both of the launcher's threads empty it.
#[derive(Debug)]
pub(crate) struct Inbox {
    listener: Listener,
    folder: Arc<Folder>,
    /// Locked while a datagram is served, so that a file is either in the socket or here.
    kept: Mutex<Vec<(u64, File)>>,
}

impl Inbox {
    /// Serves one datagram, and tells whether there was one.
    fn serve(&self) -> bool {
        let mut kept = self.kept.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut made, mut handed) = (None, None);
        let open = |request| self.folder.open(request, |number, file| made = Some((number, file)));
        let has_served = self.listener.serve(open, |number, file| handed = Some((number, file)));
        let has_room = kept.len() < MOST_KEPT;
        kept.extend(made.or(handed).filter(|_| has_room));
        has_served
    }

    /// The regions' files that have been handed over since the last call, by number.
    pub(crate) fn take(&self) -> Vec<(u64, File)> {
        (0..MOST_AT_ONCE).take_while(|_| self.serve()).for_each(drop);
        std::mem::take(&mut *self.kept.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

#[derive(Debug)]
pub(super) struct Broker {
    pub(super) inbox: Arc<Inbox>,
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    /// Shutting this down ends the thread.
    line: UnixStream,
    thread: JoinHandle<()>,
}

impl Broker {
    pub(super) fn bind(folder: Arc<Folder>) -> io::Result<Self> {
        let inbox = Inbox { listener: Listener::bind()?, folder, kept: Mutex::default() };
        Ok(Self { inbox: Arc::new(inbox), running: None })
    }

    pub(super) fn address(&self) -> Address {
        self.inbox.listener.address()
    }

    /// Starts the thread, unless it is running. Requests wait in the socket while it is not.
    pub(super) fn start(&mut self) -> io::Result<()> {
        if self.running.is_none() {
            let (line, far_end) = UnixStream::pair()?;
            let inbox = Arc::clone(&self.inbox);
            let builder = std::thread::Builder::new().name("broker".into());
            let thread = builder.spawn(move || serve(&inbox, &far_end))?;
            self.running = Some(Running { line, thread });
        }
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        if let Some(Running { line, thread }) = self.running.take() {
            drop(line.shutdown(Shutdown::Both));
            drop(thread.join());
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop();
    }
}

fn serve(inbox: &Inbox, line: &UnixStream) {
    loop {
        let mut awaited =
            [PollFd::new(line, PollFlags::IN), PollFd::new(&inbox.listener, PollFlags::IN)];
        if poll(&mut awaited, None).is_ok() && !awaited[0].revents().is_empty() {
            return;
        }
        inbox.serve();
    }
}
