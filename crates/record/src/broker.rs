//! How a process that cannot use the spool's path asks the launcher for the spool's files.
//!
//! A process loses the path when it changes user or root, or when the folder is moved or deleted. It then
//! sends a datagram to the launcher's abstract socket, and gets an open file back. So the folder stays
//! closed to other users, and the program inherits no descriptor.
//!
//! Any user can see the socket's name, and can take the name once the launcher has gone. So each
//! side authenticates itself with a key that is only in the environment of the recorded processes.

use crate::Loss;
use crate::region::RegionSpec;
use rustix::io::Errno;
use rustix::net::addr::SocketAddrArg;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix,
};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

/// The environment variable that holds the [`Address`].
pub const VARIABLE: &str = "KERNELSCOPE_LAUNCHER";

/// How long a process waits for a launcher that is stopped.
const TIMEOUT: Duration = Duration::from_secs(3);

/// A key, and then a number. A request has a [`RegionSpec`], or else a small code. An answer has an offset if it comes with a file, and
/// otherwise the code of a [`Loss`].
type Message = [u8; 24];

fn message(key: u128, number: u64) -> Message {
    let mut bytes = Message::default();
    bytes[..16].copy_from_slice(&key.to_le_bytes());
    bytes[16..].copy_from_slice(&number.to_le_bytes());
    bytes
}

/// The number in a message, if the message has this key.
fn number_in(message: &[u8], key: u128) -> Option<u64> {
    let (given, number) = message.split_first_chunk()?;
    let number = u64::from_le_bytes(number.try_into().ok()?);
    (u128::from_le_bytes(*given) == key).then_some(number)
}

/// The file that a process asks for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Request {
    /// The control page, or the page of the process's user.
    Control,
    /// The same file, with a new process's id in place of the offset.
    Process,
    /// The arena of a new region.
    Region(RegionSpec),
}

/// A file that a process may map.
#[derive(Debug)]
pub struct Grant {
    /// The open file.
    pub file: File,
    /// Where the process's part of the file begins.
    pub offset: u64,
}

/// Where the launcher listens, with the keys of both sides.
#[derive(Clone, Copy)]
pub struct Address {
    name: u128,
    request_key: u128,
    answer_key: u128,
}

impl std::fmt::Debug for Address {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Address").field("name", &self.name).finish_non_exhaustive()
    }
}

impl Address {
    /// Undoes [`encode`](Self::encode).
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split('-').map(|part| u128::from_str_radix(part, 16).ok());
        Some(Self { name: parts.next()??, request_key: parts.next()??, answer_key: parts.next()?? })
    }

    /// The value of [`VARIABLE`].
    pub fn encode(&self) -> String {
        format!("{:032x}-{:032x}-{:032x}", self.name, self.request_key, self.answer_key)
    }

    fn socket(&self) -> rustix::io::Result<SocketAddrUnix> {
        SocketAddrUnix::new_abstract_name(format!("kernelscope-{:032x}", self.name).as_bytes())
    }

    /// The launcher's answer. If the launcher does not answer in time, the error is `WouldBlock`.
    pub(crate) fn ask(&self, request: Request) -> io::Result<Result<Grant, Loss>> {
        let socket = UnixDatagram::unbound()?;
        rustix::net::connect(&socket, &self.socket()?)?;
        // The kernel picks a name, for the answer to go to.
        rustix::net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        socket.set_write_timeout(Some(TIMEOUT))?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let deadline = Instant::now() + TIMEOUT;
        let spec = match request {
            Request::Control => 0,
            Request::Process => 1,
            Request::Region(spec) => spec.encode(),
        };
        let request = message(self.request_key, spec);
        retry_interrupted(deadline, || rustix::net::send(&socket, &request, SendFlags::NOSIGNAL))?;

        let (answer, file) = retry_interrupted(deadline, || receive(&socket))?;
        let number = number_in(&answer, self.answer_key).ok_or(io::ErrorKind::PermissionDenied)?;
        // The kernel drops the descriptor if the process has reached its descriptor limit.
        let loss = Loss::from_code(number).unwrap_or(Loss::Descriptors);
        Ok(file.map(|file| Grant { file, offset: number }).ok_or(loss))
    }
}

fn send(
    socket: &UnixDatagram,
    to: &impl SocketAddrArg,
    message: &Message,
    file: Option<&File>,
) -> rustix::io::Result<()> {
    let descriptors = file.map(File::as_fd);
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    if descriptors.is_some() {
        rights.push(SendAncillaryMessage::ScmRights(descriptors.as_slice()));
    }
    let parts = [IoSlice::new(message)];
    rustix::net::sendmsg_addr(socket, to, &parts, &mut rights, SendFlags::NOSIGNAL).map(drop)
}

/// The next datagram, with its file.
fn receive(socket: &UnixDatagram) -> rustix::io::Result<(Vec<u8>, Option<File>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut message, mut rights) = (Message::default(), RecvAncillaryBuffer::new(&mut space));
    let parts = &mut [IoSliceMut::new(&mut message)];
    let received = rustix::net::recvmsg(socket, parts, &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    let file = rights.drain().find_map(|item| match item {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    let message = message.into_iter().take(received.bytes).collect();
    Ok((message, file.map(File::from)))
}

fn retry_interrupted<T>(
    deadline: Instant,
    mut call: impl FnMut() -> rustix::io::Result<T>,
) -> rustix::io::Result<T> {
    loop {
        match call() {
            Err(Errno::INTR) if Instant::now() < deadline => {}
            Err(Errno::INTR) => return Err(Errno::WOULDBLOCK),
            result => return result,
        }
    }
}

/// The launcher's socket.
#[derive(Debug)]
pub struct Listener {
    socket: UnixDatagram,
    address: Address,
}

impl Listener {
    /// Listens at a new, random address.
    pub fn bind() -> io::Result<Self> {
        let random = || {
            let mut bytes = [0; 16];
            // The kernel always fills a buffer of this size completely.
            rustix::rand::getrandom(&mut bytes[..], rustix::rand::GetRandomFlags::empty())?;
            io::Result::Ok(u128::from_le_bytes(bytes))
        };
        let address = Address { name: random()?, request_key: random()?, answer_key: random()? };
        let socket = UnixDatagram::unbound()?;
        rustix::net::bind(&socket, &address.socket()?)?;
        socket.set_nonblocking(true)?;
        rustix::net::sockopt::set_socket_passcred(&socket, true)?;
        Ok(Self { socket, address })
    }

    /// The address.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Answers one request, if there is one. `open` gets the request and the sender's user id. A datagram without the
    /// key is ignored. Returns the request if its sender had stopped waiting.
    pub fn serve(&self, open: impl FnOnce(Request, u32) -> Result<Grant, Loss>) -> Option<Request> {
        let (user, mut datagram) = (crate::sender::peek_user(&self.socket), Message::default());
        let received = rustix::net::recvfrom(&self.socket, &mut datagram[..], RecvFlags::DONTWAIT);
        let (Some(user), Ok((bytes, _, Some(sender)))) = (user, received) else { return None };
        let request = match number_in(&datagram[..bytes], self.address.request_key)? {
            0 => Request::Control,
            1 => Request::Process,
            spec => Request::Region(RegionSpec::decode(spec)?),
        };
        let (number, file) = match open(request, user) {
            Ok(Grant { file, offset }) => (offset, Some(file)),
            Err(loss) => (loss as u64, None),
        };
        let answer = message(self.address.answer_key, number);
        send(&self.socket, &sender, &answer, file.as_ref()).is_err().then_some(request)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Asks a new listener at an address that `change` has altered. Tells whether it opened a file too.
    fn exchange(change: impl FnOnce(&mut Address)) -> (io::Result<Result<Grant, Loss>>, bool) {
        let listener = Listener::bind().unwrap();
        listener.socket.set_nonblocking(false).unwrap();
        let mut address = Address::parse(&listener.address().encode()).unwrap();
        change(&mut address);
        let asker = std::thread::spawn(move || address.ask(Request::Control));
        let mut has_opened = false;
        let open = |_, user| {
            assert_eq!(user, rustix::process::getuid().as_raw());
            has_opened = true;
            Ok(Grant { file: File::open("/dev/null")?, offset: 0 })
        };
        listener.serve(open);
        (asker.join().unwrap(), has_opened)
    }

    #[test]
    fn a_request_with_the_key_gets_a_file() {
        assert!(matches!(exchange(|_| {}), (Ok(Ok(_)), true)));
    }

    #[test]
    fn a_request_without_the_key_gets_nothing() {
        let (answer, has_opened) = exchange(|address| address.request_key ^= 1);
        assert_eq!((answer.unwrap_err().kind(), has_opened), (io::ErrorKind::WouldBlock, false));
    }

    #[test]
    fn a_file_from_a_listener_without_the_key_is_refused() {
        let (answer, _) = exchange(|address| address.answer_key ^= 1);
        assert_eq!(answer.unwrap_err().kind(), io::ErrorKind::PermissionDenied);
    }
}
