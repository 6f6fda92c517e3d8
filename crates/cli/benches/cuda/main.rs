//! What recording CUDA costs, beside CUPTI alone and the other profilers, on PyTorch's tiny launches
//! and on its training steps.
//!
//! It needs a GPU, the CUDA toolkit, and a `python3` that has PyTorch.

mod training;

use clap::Parser;
use kernelscope_testkit::{collector, cuda_program, has_cuda_12, script};
use serde_json::Value;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const FLOOR: &str = "CUPTI, discarding";
const NO_STACKS: &str = "--stacks none";
const BASELINE: &str = "baseline";
/// Importing PyTorch takes longer than a storm, so this many runs do it together. Then they take turns.
const TOGETHER: usize = 8;
/// Runs the script that follows, once PyTorch is imported and a line has come.
const GATE: &str =
    "import runpy, sys, torch; input('ready\\n'); del sys.argv[0]; runpy.run_path(sys.argv[0])";
const PATIENCE: Duration = Duration::from_secs(300);
/// The `nsys` inside Nsight Compute can hang once the program has ended.
const LINGER: Duration = Duration::from_secs(10);

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 200_000)]
    launches: u64,
    #[arg(long, default_value_t = 15)]
    rounds: usize,
    /// The rounds in which the other profilers take part
    #[arg(long, default_value_t = 2)]
    peer_rounds: usize,
    /// The path of Nsight Systems' command
    #[arg(long)]
    nsys: Option<PathBuf>,
    /// Measure memory at this many launches of a C++ program, and at a fiftieth of them, instead
    #[arg(long)]
    scale: Option<u64>,
    /// Measure training steps instead: `plain`, or `item` with a wait for each parameter
    #[arg(long)]
    training: Option<String>,
    /// Another build of kernelscope, to measure beside this one
    #[arg(long)]
    baseline: Option<PathBuf>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// One run's figures.
struct Run {
    own: Value,
    /// What it wrote. This and the next are not numbers if it had to be killed.
    bytes: f64,
    /// From the program's last line to the profiler's end.
    after_s: f64,
}

fn binary() -> PathBuf {
    let chosen = std::env::var_os("KERNELSCOPE_TEST_BINARY");
    chosen.unwrap_or_else(|| env!("CARGO_BIN_EXE_kernelscope").into()).into()
}

fn kernelscope(binary: &Path, options: &[&str], folder: &Path) -> Command {
    let mut command = Command::new(binary);
    command.arg("run").args(options).arg("-o").arg(folder.join("trace")).arg("--");
    command
}

/// A contender that has been started.
struct Started {
    child: Child,
    /// Its lines, each with when it came. A profiler's daemon can keep the pipe open for ever.
    lines: Receiver<(String, Instant)>,
    command: Command,
    folder: TempDir,
}

impl Started {
    fn new(make: impl FnOnce(&Path) -> Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = make(folder.path());
        command.env("PYTHONUNBUFFERED", "1");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let printed = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || printed.for_each(|line| drop(sender.send((line, Instant::now())))));
        Self { child, lines, command, folder }
    }

    fn await_line<T>(&self, read: impl Fn(&str) -> Option<T>) -> (T, Instant) {
        let mut lines = std::iter::from_fn(|| self.lines.recv_timeout(PATIENCE).ok());
        let found = lines.find_map(|(line, at)| Some((read(&line)?, at)));
        found.unwrap_or_else(|| panic!("{:?} failed", self.command))
    }

    fn await_ready(&self) {
        self.await_line(|line| (line == "ready").then_some(()));
    }

    /// Lets it through its gate, if it has one, and waits for its end.
    fn measure(mut self, launches: u64) -> Run {
        drop(self.child.stdin.take().map(|mut gate| writeln!(gate)));
        let (own, at) = self.await_line(|line| serde_json::from_str::<Value>(line).ok());
        let is_nsys = Path::new(self.command.get_program()).ends_with("nsys");
        let patience = if is_nsys { LINGER } else { PATIENCE };
        while self.child.try_wait().unwrap().is_none() && at.elapsed() < patience {
            thread::sleep(Duration::from_millis(1));
        }
        let after_s =
            self.child.try_wait().unwrap().map_or(f64::NAN, |_| at.elapsed().as_secs_f64());
        drop(self.child.kill());
        self.child.wait().unwrap();
        if self.command.get_program() == binary() {
            let mut report = Command::new(binary());
            report.args(["report", "--format", "json"]).arg(self.folder.path().join("trace"));
            let report: Value = serde_json::from_slice(&report.output().unwrap().stdout).unwrap();
            let timed = report["operations"][0]["timed"].as_u64();
            assert!(report["complete"] == true && timed >= Some(launches), "{report}");
        }
        let files = self.folder.path().read_dir().unwrap().flatten();
        let bytes = files.map(|it| it.metadata().unwrap().len()).sum::<u64>();
        let bytes = (bytes + own["trace_bytes"].as_u64().unwrap_or(0)) as f64;
        Run { bytes: if after_s.is_nan() { f64::NAN } else { bytes }, own, after_s }
    }
}

fn python_under(contender: &str, options: &Options, folder: &Path) -> Command {
    let mut command = match (contender, &options.nsys) {
        ("kernelscope", _) => kernelscope(&binary(), &[], folder),
        (NO_STACKS, _) => kernelscope(&binary(), &["--stacks", "none"], folder),
        (BASELINE, _) => kernelscope(options.baseline.as_ref().unwrap(), &[], folder),
        ("Nsight Systems", Some(nsys)) => {
            let mut command = Command::new(nsys);
            command
                .args(["profile", "--wait=primary", "-t", "cuda", "-o"])
                .arg(folder.join("trace"));
            command
        }
        _ => Command::new("env"),
    };
    if contender == FLOOR {
        // By its name, which is that of the copy that PyTorch has loaded.
        let major = if has_cuda_12() { 12 } else { 13 };
        command.env("COLLECTOR_CUPTI", format!("libcupti.so.{major}"));
        command.env("CUDA_INJECTION64_PATH", collector());
    }
    command.arg("python3");
    command
}

fn storm_under(contender: &str, options: &Options, folder: &Path) -> Command {
    let mut command = python_under(contender, options, folder);
    let peer = [("Proton", "proton"), ("PyTorch profiler", "kineto")];
    let peer = peer.iter().find(|it| it.0 == contender).map_or("none", |it| it.1);
    command
        .args(["-c", GATE])
        .arg(script("torch_storm"))
        .args([peer, &options.launches.to_string()]);
    command
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

fn figure(run: &Run, key: &str) -> f64 {
    run.own[key].as_f64().unwrap()
}

/// Runs each contender for its number of rounds, in turns, and gives each one's runs.
fn take_turns(contenders: &[(&str, usize)], options: &Options, count: u64) -> Vec<Vec<Run>> {
    let mut turns = Vec::new();
    for round in 0..options.rounds {
        let first = turns.len();
        turns.extend((0..contenders.len()).filter(|&at| round < contenders[at].1));
        // None is always the first.
        let length = turns.len() - first;
        turns[first..].rotate_left(round % length);
    }
    let mut all: Vec<_> = contenders.iter().map(|_| Vec::new()).collect();
    for group in turns.chunks(TOGETHER) {
        let start =
            |&at: &usize| Started::new(|folder| storm_under(contenders[at].0, options, folder));
        let started: Vec<_> = group.iter().map(start).collect();
        started.iter().for_each(Started::await_ready);
        for (&at, started) in group.iter().zip(started) {
            let (name, run) = (contenders[at].0, started.measure(count));
            eprintln!("{name}: {}, {} bytes, {:.2} s after", run.own, run.bytes, run.after_s);
            all[at].push(run);
        }
    }
    all
}

/// The ratios are to the first contender's run in the same round.
fn compare(options: &Options) {
    let count = options.launches;
    let ours = [FLOOR, "kernelscope", NO_STACKS].into_iter();
    let ours = ours.chain(options.baseline.as_ref().map(|_| BASELINE));
    let others = ["bare", "Proton", "PyTorch profiler"].into_iter();
    let others = others.chain(options.nsys.as_ref().map(|_| "Nsight Systems"));
    let others = others.map(|name| (name, options.peer_rounds));
    let contenders: Vec<_> = ours.map(|name| (name, options.rounds)).chain(others).collect();
    let all = take_turns(&contenders, options, count);
    println!("{:18}   ns each    ratio  peak MiB    B each  s after  each round", "a launch");
    for ((name, _), runs) in contenders.iter().zip(&all).filter(|it| !it.1.is_empty()) {
        let ns = |run| figure(run, "ns_per_launch");
        println!(
            "{name:18} {:9.0} {:8.3} {:9.0} {:9.1} {:8.2}  {:?}",
            median(runs.iter().map(ns)),
            median(runs.iter().zip(&all[0]).map(|(run, first)| ns(run) / ns(first))),
            median(runs.iter().map(|run| figure(run, "peak_mib"))),
            median(runs.iter().map(|run| run.bytes / count as f64)),
            median(runs.iter().map(|run| run.after_s)),
            runs.iter().map(ns).collect::<Vec<_>>(),
        );
    }
}

fn scale(most: u64) {
    println!("{:12} {:>10} ns/launch  peak MiB  B/launch  s after", "", "launches");
    for (name, launches) in [("bare", most / 50), ("kernelscope", most / 50), ("kernelscope", most)]
    {
        let started = Started::new(|folder| {
            let mut command = if name == "bare" {
                Command::new("env")
            } else {
                kernelscope(&binary(), &[], folder)
            };
            command.arg(cuda_program("cuwork")).args(["storm", &launches.to_string()]);
            command
        });
        let run = started.measure(launches);
        let [ns, mib] = ["ns_per_launch", "peak_mib"].map(|key| figure(&run, key));
        let bytes = run.bytes / launches as f64;
        println!("{name:12} {launches:10} {ns:9.0} {mib:9.0} {bytes:9.1} {:8.2}", run.after_s);
    }
}

fn main() {
    let options = Options::parse();
    match (options.scale, &options.training) {
        (Some(most), _) => scale(most),
        (None, Some(variant)) => training::compare(&options, variant),
        (None, None) => compare(&options),
    }
}
