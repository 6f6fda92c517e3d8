//! Receives what the program's processes announce.

use crate::run::system;
use kernelscope_record::announcement::{self, Announcement};
use kernelscope_record::control::{Control, Field};
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

/// As many as Linux's backlog holds. The limit keeps a flood of connections from stalling the
/// launcher.
const MOST_PER_PASS: usize = 4096;
/// How many connections are kept while their bytes have not arrived yet.
const MOST_SILENT: usize = 64;

#[derive(Debug)]
pub(super) struct Listener {
    socket: UnixListener,
    silent: VecDeque<UnixStream>,
}

impl Listener {
    pub(super) fn bind(control: &Control) -> io::Result<Self> {
        control.set(Field::AnnouncementKey, RandomState::new().hash_one(()));
        let address = SocketAddr::from_abstract_name(announcement::socket_name(control))?;
        let socket = UnixListener::bind_addr(&address)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, silent: VecDeque::new() })
    }

    /// Gives `take` each new announcement, with its sender's id in this PID namespace and its connection.
    pub(super) fn receive(
        &mut self,
        control: &Control,
        mut take: impl FnMut(u32, Announcement, &UnixStream),
    ) {
        let accepted = self.socket.incoming().take(MOST_PER_PASS).map_while(Result::ok);
        let accepted = accepted.filter(|connection| connection.set_nonblocking(true).is_ok());
        for mut connection in std::mem::take(&mut self.silent).into_iter().chain(accepted) {
            let mut bytes = [0; Announcement::MAX_BYTES];
            match connection.read(&mut bytes).map(|it| Announcement::decode(&bytes[..it], control))
            {
                Ok(Some(announcement)) => {
                    let pid = system::peer_pid(&connection).unwrap_or(announcement.pid);
                    take(pid, announcement, &connection);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if self.silent.len() == MOST_SILENT {
                        self.silent.pop_front();
                    }
                    self.silent.push_back(connection);
                }
                _ => {}
            }
        }
    }
}
