//! Serves `/metrics`. Each client has a thread, so no client waits for another.
//!
//! The small HTTP servers in Rust let silent clients pile up without limit, and the other servers need an
//! asynchronous runtime. So this module uses a library only to parse requests.

use crate::telemetry::Source;
use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Beyond this many clients, the oldest client is disconnected.
const MAX_CLIENTS: usize = 64;
/// The longest that a client may be silent, or leave the response unread.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REQUEST_BYTES: usize = 16 << 10;

/// Listens at a port of the loopback interface, or at a host and port.
pub fn listen(address: &str) -> io::Result<TcpListener> {
    const FORMS: &str = "give a port, such as 9464, or a host and a port, such as 0.0.0.0:9464";
    let parts = address.rsplit_once(':').unwrap_or(("127.0.0.1", address));
    let bound = match (parts.0, parts.1.parse::<u16>()) {
        (host, Ok(port)) if !host.is_empty() => TcpListener::bind(format!("{host}:{port}")),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, FORMS)),
    };
    bound.map_err(|error| {
        let remedy = match error.kind() {
            ErrorKind::AddrInUse => "; choose another port, or 0 for any that is free",
            _ => "",
        };
        io::Error::new(error.kind(), format!("cannot serve metrics at {address}: {error}{remedy}"))
    })
}

/// A running server. Dropping the server ends its threads, and leaves any clone of the listener open.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Starts to serve requests.
    pub fn start(listener: TcpListener, source: Source) -> io::Result<Self> {
        let (address, is_stopping) = (listener.local_addr()?, Arc::<AtomicBool>::default());
        let flag = is_stopping.clone();
        let thread = thread_builder().spawn(move || accept(&listener, &source, &flag))?;
        Ok(Self { address, is_stopping, thread: Some(thread) })
    }

    /// The address that the server listens at.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::SeqCst);
        // Connecting is the only portable way to wake a thread that is blocked in `accept`.
        let mut own = self.address;
        match own {
            _ if !own.ip().is_unspecified() => {}
            SocketAddr::V4(_) => own.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => own.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
        if TcpStream::connect_timeout(&own, Duration::from_secs(1)).is_ok() {
            drop(self.thread.take().map(JoinHandle::join));
        }
    }
}

fn thread_builder() -> thread::Builder {
    thread::Builder::new().name("kernelscope-http".into())
}

struct Client {
    stream: Arc<TcpStream>,
    thread: JoinHandle<()>,
}

impl Client {
    fn disconnect(self) {
        drop(self.stream.shutdown(Shutdown::Both));
        drop(self.thread.join());
    }
}

fn accept(listener: &TcpListener, source: &Source, is_stopping: &AtomicBool) {
    let mut clients = VecDeque::<Client>::new();
    for stream in listener.incoming().take_while(|_| !is_stopping.load(Ordering::SeqCst)) {
        clients.retain(|client| !client.thread.is_finished());
        if clients.len() >= MAX_CLIENTS || stream.is_err() {
            clients.pop_front().into_iter().for_each(Client::disconnect);
        }
        let Ok(stream) = stream.map(Arc::new) else {
            // The process may have no descriptor left.
            thread::sleep(Duration::from_millis(10));
            continue;
        };
        let (own, source) = (stream.clone(), source.clone());
        let thread = thread_builder().spawn(move || {
            drop(answer(&own, &source));
            drop(own.shutdown(Shutdown::Both));
        });
        clients.extend(thread.map(|thread| Client { stream, thread }));
    }
    clients.into_iter().for_each(Client::disconnect);
}

/// The method and the path, or `None` if the client sent no valid request.
fn read_request(mut stream: &TcpStream) -> io::Result<Option<(String, String)>> {
    let (mut bytes, mut length) = (vec![0; MAX_REQUEST_BYTES], 0);
    loop {
        match stream.read(&mut bytes[length..])? {
            0 => return Ok(None),
            more => length += more,
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&bytes[..length]) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|it| it.split('?').next());
                return Ok(request.method.zip(path).map(|it| (it.0.into(), it.1.into())));
            }
            Err(_) => return Ok(None),
        }
    }
}

fn answer(mut stream: &TcpStream, source: &Source) -> io::Result<()> {
    stream.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    stream.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let request = read_request(stream)?;
    let request = request.as_ref().map(|(method, path)| (method.as_str(), path.as_str()));
    let (status, body) = match request {
        Some(("GET" | "HEAD", "/metrics")) => ("200 OK", super::text(&source())),
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "The metrics are at /metrics.\n".into()),
        Some(_) => ("405 Method Not Allowed", "Use GET.\n".into()),
        None => ("400 Bad Request", "This is an HTTP server.\n".into()),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {}; charset=utf-8\r\nContent-Length: {}\r\n\
         Allow: GET, HEAD\r\nConnection: close\r\n\r\n",
        prometheus::TEXT_FORMAT,
        body.len()
    );
    if !matches!(request, Some(("HEAD", _))) {
        response += &body;
    }
    stream.write_all(response.as_bytes())
}
