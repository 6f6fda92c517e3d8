//! What recording CUDA costs, beside CUPTI alone and the other profilers, on PyTorch's tiny launches.
//!
//! It needs a GPU, the CUDA toolkit, and a `python3` that has PyTorch.

use clap::Parser;
use kernelscope_testkit::{collector, cuda_program, script, toolkit};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

const FLOOR: &str = "CUPTI, discarding";

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 200_000)]
    launches: u64,
    #[arg(long, default_value_t = 7)]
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
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// One run's figures.
struct Run {
    own: Value,
    bytes: u64,
    /// From the program's last line to the profiler's end.
    after_s: f64,
}

fn binary() -> PathBuf {
    let chosen = std::env::var_os("KERNELSCOPE_TEST_BINARY");
    chosen.unwrap_or_else(|| env!("CARGO_BIN_EXE_kernelscope").into()).into()
}

fn kernelscope(folder: &Path) -> Command {
    let mut command = Command::new(binary());
    command.args(["run", "-o"]).arg(folder.join("trace")).arg("--");
    command
}

fn measure(launches: u64, make: impl FnOnce(&Path) -> Command) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let mut command = make(folder.path());
    command.env("PYTHONUNBUFFERED", "1").stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    let printed = lines.filter_map(|it| Some((serde_json::from_str(&it).ok()?, Instant::now())));
    let printed: Vec<(Value, _)> = printed.collect();
    child.wait().unwrap();
    let (own, at) = printed.into_iter().next().unwrap_or_else(|| panic!("{command:?} failed"));
    let after_s = at.elapsed().as_secs_f64();
    if command.get_program() == binary() {
        let mut report = Command::new(binary());
        report.args(["report", "--format", "json"]).arg(folder.path().join("trace"));
        let report: Value = serde_json::from_slice(&report.output().unwrap().stdout).unwrap();
        let timed = report["operations"][0]["timed"].as_u64();
        assert!(report["complete"] == true && timed >= Some(launches), "{report}");
    }
    let files = folder.path().read_dir().unwrap().flatten();
    let bytes = files.map(|it| it.metadata().unwrap().len()).sum::<u64>();
    Run { bytes: bytes + own["trace_bytes"].as_u64().unwrap_or(0), own, after_s }
}

fn storm(contender: &str, options: &Options, folder: &Path) -> Command {
    let mut command = match (contender, &options.nsys) {
        ("kernelscope", _) => kernelscope(folder),
        ("Nsight Systems", Some(nsys)) => {
            // The copy inside Nsight Compute can hang.
            let mut command = Command::new("timeout");
            command
                .args(["--kill-after=2", "60"])
                .arg(nsys)
                .args(["profile", "-t", "cuda", "-o"])
                .arg(folder.join("trace"));
            command
        }
        _ => Command::new("env"),
    };
    if contender == FLOOR {
        // By its name, which is that of the copy that PyTorch has loaded.
        let major = if toolkit().join("lib64/libcudart.so.12").exists() { 12 } else { 13 };
        command.env("COLLECTOR_CUPTI", format!("libcupti.so.{major}"));
        command.env("CUDA_INJECTION64_PATH", collector());
    }
    let peer = [("Proton", "proton"), ("PyTorch profiler", "kineto")];
    let peer = peer.iter().find(|it| it.0 == contender).map_or("none", |it| it.1);
    command.arg("python3").arg(script("torch_storm")).args([peer, &options.launches.to_string()]);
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

fn compare(options: &Options) {
    let peers = ["Proton", "PyTorch profiler"].into_iter();
    let peers = peers.chain(options.nsys.as_ref().map(|_| "Nsight Systems"));
    let ours = [FLOOR, "kernelscope"].map(|name| (name, options.rounds));
    let others = ["bare"].into_iter().chain(peers).map(|name| (name, options.peer_rounds));
    let mut all: Vec<_> = ours.into_iter().chain(others).map(|it| (it, Vec::new())).collect();
    for round in 0..options.rounds {
        for ((name, _), runs) in all.iter_mut().filter(|it| round < it.0.1) {
            let run = measure(options.launches, |folder| storm(name, options, folder));
            eprintln!("{name}: {}, {} bytes, {:.2} s after", run.own, run.bytes, run.after_s);
            runs.push(run);
        }
    }
    println!("{:18} ns/launch  × floor  peak MiB  B/launch  s after  each round", "");
    for ((name, _), runs) in all.iter().filter(|it| !it.1.is_empty()) {
        let ns = |run| figure(run, "ns_per_launch");
        println!(
            "{name:18} {:9.0} {:8.3} {:9.0} {:9.1} {:8.2}  {:?}",
            median(runs.iter().map(ns)),
            median(runs.iter().zip(&all[0].1).map(|(run, floor)| ns(run) / ns(floor))),
            median(runs.iter().map(|run| figure(run, "peak_mib"))),
            median(runs.iter().map(|run| run.bytes as f64 / options.launches as f64)),
            median(runs.iter().map(|run| run.after_s)),
            runs.iter().map(ns).collect::<Vec<_>>(),
        );
    }
}

fn scale(most: u64) {
    println!("{:12} {:>10} ns/launch  peak MiB  B/launch  s after", "", "launches");
    for (name, launches) in [("bare", most / 50), ("kernelscope", most / 50), ("kernelscope", most)]
    {
        let run = measure(launches, |folder| {
            let mut command =
                if name == "bare" { Command::new("env") } else { kernelscope(folder) };
            command.arg(cuda_program("cuwork")).args(["storm", &launches.to_string()]);
            command
        });
        let [ns, mib] = ["ns_per_launch", "peak_mib"].map(|key| figure(&run, key));
        let bytes = run.bytes as f64 / launches as f64;
        println!("{name:12} {launches:10} {ns:9.0} {mib:9.0} {bytes:9.1} {:8.2}", run.after_s);
    }
}

fn main() {
    let options = Options::parse();
    match options.scale {
        Some(most) => scale(most),
        None => compare(&options),
    }
}
