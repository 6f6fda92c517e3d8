//! The launcher's thread that [opens files for processes](kernelscope_record::broker) that cannot
//! open the files themselves.

use super::folder::Folder;
use kernelscope_record::broker::{Address, Listener, Request};
use rustix::event::{PollFd, PollFlags, poll};
use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread::JoinHandle;

#[derive(Debug)]
pub(super) struct Broker {
    listener: Arc<Listener>,
    folder: Arc<Folder>,
    running: Option<Running>,
}

#[derive(Debug)]
struct Running {
    /// Shutting this down ends the thread.
    stop_socket: UnixStream,
    thread: JoinHandle<()>,
}

impl Broker {
    pub(super) fn bind(folder: Arc<Folder>) -> io::Result<Self> {
        Ok(Self { listener: Arc::new(Listener::bind()?), folder, running: None })
    }

    pub(super) fn address(&self) -> Address {
        self.listener.address()
    }

    /// Starts the thread, unless it is running. Requests wait in the socket while the thread is
    /// stopped.
    pub(super) fn start(&mut self) -> io::Result<()> {
        if self.running.is_none() {
            let (stop_socket, other_end) = UnixStream::pair()?;
            let (listener, folder) = (Arc::clone(&self.listener), Arc::clone(&self.folder));
            let builder = std::thread::Builder::new().name("broker".into());
            let thread = builder.spawn(move || serve(&listener, &folder, &other_end))?;
            self.running = Some(Running { stop_socket, thread });
        }
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        if let Some(Running { stop_socket, thread }) = self.running.take() {
            drop(stop_socket.shutdown(Shutdown::Both));
            drop(thread.join());
        }
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop();
    }
}

fn serve(listener: &Listener, folder: &Folder, stop_socket: &UnixStream) {
    loop {
        let mut awaited =
            [PollFd::new(stop_socket, PollFlags::IN), PollFd::new(listener, PollFlags::IN)];
        if poll(&mut awaited, None).is_ok() && !awaited[0].revents().is_empty() {
            return;
        }
        if listener.serve(|request, user| folder.open(request, user)) == Some(Request::Control) {
            folder.report_unanswered_process();
        }
    }
}
