//! A scraper and a collector that ask far more often than real ones, for runs with telemetry on.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const EVERY: Duration = Duration::from_millis(100);

pub(crate) struct Monitor {
    options: [String; 2],
    /// The scrapes and the exports so far.
    counts: Arc<[AtomicU64; 2]>,
}

fn scrape(address: SocketAddr) -> io::Result<u64> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    io::copy(&mut stream, &mut io::sink())
}

fn take_export(stream: TcpStream) -> io::Result<()> {
    let (mut request, mut length) = (BufReader::new(&stream), 0);
    for line in request.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty()) {
        length = line.strip_prefix("content-length: ").map_or(length, |it| it.parse().unwrap());
    }
    io::copy(&mut request.take(length), &mut io::sink())?;
    (&stream).write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}

impl Monitor {
    pub(crate) fn start() -> Self {
        let [free, collector] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let (address, counts) = (free.local_addr().unwrap(), Arc::<[AtomicU64; 2]>::default());
        let url = format!("--otlp=http://{}", collector.local_addr().unwrap());
        let [scrapes, exports] = [(); 2].map(|()| Arc::downgrade(&counts));
        drop(free);
        std::thread::spawn(move || {
            while let Some(counts) = scrapes.upgrade() {
                counts[0].fetch_add(scrape(address).is_ok().into(), Ordering::Relaxed);
                std::thread::sleep(EVERY);
            }
        });
        std::thread::spawn(move || {
            for (stream, counts) in
                collector.incoming().map_while(|it| Some((it, exports.upgrade()?)))
            {
                counts[1].fetch_add(stream.and_then(take_export).is_ok().into(), Ordering::Relaxed);
            }
        });
        Self { options: [format!("--prometheus={address}"), url], counts }
    }

    pub(crate) fn options(&self) -> [&str; 2] {
        self.options.each_ref().map(String::as_str)
    }

    pub(crate) fn set_up(command: &mut Command) {
        command.env("OTEL_METRIC_EXPORT_INTERVAL", EVERY.as_millis().to_string());
        command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, "*")));
    }

    /// Says what it got, which must be something.
    pub(crate) fn account(&self) {
        let [scrapes, exports] = self.counts.each_ref().map(|it| it.load(Ordering::Relaxed));
        assert!(scrapes != 0 && exports != 0);
        println!("telemetry answered {scrapes} scrapes, and sent {exports} exports");
    }
}
