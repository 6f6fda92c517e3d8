//! Runs a second process that samples the program's GPUs, and passes its measurements to the trace.
//!
//! NVIDIA's libraries start threads and can crash or hang, and none of that may affect the
//! launcher. The launcher sends one line for each device that the program uses; the sampler answers
//! with chunks.

use kernelscope_counters::{Clock, Gpu, Sampler, Unavailable};
use kernelscope_record::clock::now_ns;
use kernelscope_trace::{Collector, Device, Measurement};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

pub(crate) const COMMAND: &str = "counter-sampler";

/// The longest that the sampler may take to start, and to stop.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The byte that the sampler sends before its chunks, and again after them.
const MARK: u8 = b'.';

/// The launcher's end of the connection to the sampler.
#[derive(Debug)]
pub(super) struct Counters {
    pid: u32,
    line: UnixStream,
    received: Vec<u8>,
    named: BTreeSet<Device>,
    has_ended: bool,
}

pub(super) fn warn(collector: &mut Collector, message: String) {
    collector.add_measurements(&mut Measurement::Missing(message).chunk());
}

fn lost(how: &str) -> String {
    format!(
        "Some or all hardware counters are missing, because the process that samples them {how}. Check \
         that nvidia-smi works, and that CUPTI matches the driver."
    )
}

impl Counters {
    /// Starts the sampler, and waits until it is ready for the program's first kernel. The error is a warning.
    pub(super) fn start(interval: Duration) -> Result<Self, String> {
        let mut this = Self::spawn(interval).map_err(|error| {
            format!(
                "No hardware counters, because the process that samples them could not be started: \
                 {error}. It needs /proc, and room under the limits on processes and open files."
            )
        })?;
        let ready = this.line.read_exact(&mut [0]).and_then(|()| this.line.set_nonblocking(true));
        ready.map(|()| this).map_err(|_| lost("crashed or hung as it started"))
    }

    fn spawn(interval: Duration) -> io::Result<Self> {
        let (line, far_end) = UnixStream::pair()?;
        line.set_read_timeout(Some(TIMEOUT))?;
        // In its own process group, the sampler does not get Ctrl-C, and runs as long as the program does.
        let pid = Command::new("/proc/self/exe")
            .arg0("kscope")
            .args([COMMAND, &interval.as_nanos().to_string()])
            .process_group(0)
            .stdin(OwnedFd::from(far_end))
            .stdout(Stdio::null())
            .spawn()?
            .id();
        let (received, named, has_ended) = Default::default();
        Ok(Self { pid, line, received, named, has_ended })
    }

    /// Tells the sampler about the program's new devices, and stores what the sampler has sent.
    pub(super) fn exchange(&mut self, collector: &mut Collector) {
        for device in collector.devices() {
            let plain = |text: &str| text.replace(['\t', '\n'], " ");
            let identity = plain(device.identity.as_deref().unwrap_or_default());
            let line = format!("{identity}\t{}\n", plain(&device.name));
            if self.named.insert(device) {
                drop(self.line.write_all(line.as_bytes()));
            }
        }
        let read = self.line.read_to_end(&mut self.received);
        self.has_ended = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        collector.add_measurements(&mut self.received);
    }

    /// Stores the last samples, and waits until the hardware is free for the next run.
    pub(super) fn finish(mut self, collector: &mut Collector) {
        self.exchange(collector);
        drop(self.line.shutdown(Shutdown::Write));
        let began = Instant::now();
        while !self.has_ended && began.elapsed() < TIMEOUT {
            std::thread::sleep(Duration::from_millis(1));
            self.exchange(collector);
        }
        if self.received != [MARK] {
            warn(collector, lost(if self.has_ended { "crashed" } else { "hung" }));
        }
    }
}

impl Drop for Counters {
    fn drop(&mut self) {
        // While the sampler's end of the socket is open, the pid still belongs to the sampler.
        let read =
            self.line.set_nonblocking(true).and_then(|()| self.line.read_to_end(&mut Vec::new()));
        if read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            super::system::send(self.pid, libc::SIGKILL);
        }
    }
}

/// The lines that the launcher sends. Once the launcher has ended, nobody else would end a sampler that hangs.
fn listen(line: UnixStream) -> io::Result<mpsc::Receiver<String>> {
    let (tell, told) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        io::BufReader::new(line).lines().map_while(Result::ok).for_each(|it| drop(tell.send(it)));
        drop(tell);
        // A launcher that is still running acts first, and so can tell a hang from a crash.
        std::thread::sleep(TIMEOUT + Duration::from_secs(1));
        super::system::send(std::process::id(), libc::SIGKILL);
    })?;
    Ok(told)
}

/// The sampler's main loop, which ends when the launcher says so or is gone.
pub(crate) fn serve(interval: Duration) -> io::Result<()> {
    let line = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    super::system::close_inherited_files();
    let devices = listen(line.try_clone()?)?;
    let (out, (open_gate, gate)) = (Arc::new(Mutex::new(line.try_clone()?)), mpsc::channel::<()>());
    let gate = Arc::new(Mutex::new(gate));
    let sink = move |measurement: Measurement| {
        // No chunk may come before the mark.
        drop(gate.lock().map(|gate| gate.recv()));
        drop(out.lock().map(|mut out| out.write_all(&measurement.chunk())));
    };
    let (clock, mut samplers): (Clock, _) = (Arc::new(now_ns), BTreeMap::new());
    let mut sample = |gpu: Gpu| -> Result<(), Unavailable> {
        let start = || Sampler::start(&gpu, interval, &clock, sink.clone());
        samplers.entry(gpu.identity()).or_insert_with(start).1.clone()
    };
    // Other GPUs of the machine may be in use by other people.
    if let Ok([only]) = Gpu::all().as_deref() {
        drop(sample(only.clone()));
    }
    drop((&line).write_all(&[MARK]));
    drop(open_gate);
    for device in devices {
        let (identity, name) = device.split_once('\t').unwrap_or_default();
        if let Err(why) = Gpu::find(identity).and_then(&mut sample) {
            sink(Measurement::Missing(format!("No hardware counters for {name}: {why}.")));
        }
    }
    drop(samplers);
    (&line).write_all(&[MARK])
}
