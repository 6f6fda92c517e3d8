//! Streams ten million events to a trace file, kills the process, and opens what is left.
//!
//! It fails if the memory grows after the first million events, or the file lacks an event.

use kernelscope::{Kind, Operation, Profile, ProfiledEvent, Session};
use std::error::Error;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const MILLIONS: u64 = 10;
/// How much the peak may rise after the first million events.
const MOST_GROWTH_KIB: u64 = 16 << 10;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Records kernels and host operations in turn, prints a line after each million, and waits to be killed.
fn record(path: &str) -> Result<()> {
    let session = Session::begin("streaming")?;
    session.stream_to(path)?;
    let mut kernel = ProfiledEvent::new(Kind::Kernel, "step", 0, 0);
    for _ in 0..MILLIONS {
        for _ in 0..500_000 {
            let now = session.now_ns();
            (kernel.start_ns, kernel.end_ns) = (Some(now - 50), Some(now));
            session.record_event(&kernel)?;
            session.record(Operation::new(Kind::Other, "decode"), Duration::from_nanos(20))?;
        }
        println!();
    }
    loop {
        std::thread::park();
    }
}

fn peak_kib(pid: u32) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.ok_or("the system gives no peak memory")?.parse()?)
}

fn measure(path: &Path) -> Result<()> {
    let began = Instant::now();
    let mut child = Command::new(std::env::current_exe()?)
        .arg("--record")
        .arg(path)
        .stdout(Stdio::piped())
        .spawn()?;
    let lines = BufReader::new(child.stdout.take().ok_or("the child has no output")?).lines();
    let peaks: Result<Vec<u64>> =
        lines.take(MILLIONS as usize).map(|_| peak_kib(child.id())).collect();
    let took = began.elapsed();
    // A crash loses what has not been written yet, which is the last tenth of a second.
    std::thread::sleep(Duration::from_secs(1));
    child.kill()?;
    let (status, peaks) = (child.wait()?, peaks?);
    let (first, last) = peaks.first().zip(peaks.last()).ok_or("the child recorded nothing")?;
    println!(
        "recorded in {took:.1?}; peak memory {} MiB after 1 million events, {} MiB after {MILLIONS}",
        first >> 10,
        last >> 10
    );

    let found = Profile::open(path)?.statistics().event_count;
    let (megabytes, peak) =
        (path.metadata()?.len() / 1_000_000, peak_kib(std::process::id())? >> 10);
    println!("after {status}: {found} events in {megabytes} MB, opened in {peak} MiB");
    match found == MILLIONS * 1_000_000 && last - first <= MOST_GROWTH_KIB {
        true => Ok(()),
        false => Err("events are missing, or the memory grew".into()),
    }
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.as_slice() {
        [mode, path] if mode == "--record" => record(path),
        _ if cfg!(target_os = "linux") && arguments.iter().any(|it| it == "--bench") => {
            measure(&tempfile::tempdir()?.path().join("streaming.kscope"))
        }
        // `cargo test --all-targets` runs this too, unoptimised and without the flag.
        _ => Ok(()),
    }
}
