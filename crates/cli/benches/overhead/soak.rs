//! Resident memory and disk over a long, steady run. All of them should level off.

use crate::bench::Bench;
use crate::monitor::Monitor;
use kernelscope_testkit::program;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

pub(crate) const OPTIONS: &str = "--max-size 16MB --keep last";
const WORKLOAD: &str = "stepper";
/// The program is given this many launches at every step.
const LAUNCHES: u64 = 1000;
const STEP: Duration = Duration::from_millis(10);
const STEPS_PER_SECOND: u64 = 100;
const LINES: u64 = 20;
const MIB: f64 = (1 << 20) as f64;

fn resident_mib(pid: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// The disk that the files right in a folder take, apart from a trace's backup.
fn disk_mib(folder: &Path) -> f64 {
    let entries = fs::read_dir(folder).unwrap().flatten().filter(|it| it.file_name() != "backup");
    let files = entries.filter_map(|entry| entry.metadata().ok());
    files.filter(|it| it.is_file()).map(|it| it.blocks() * 512).sum::<u64>() as f64 / MIB
}

/// The launcher's child that is the workload, and the folder of its regions.
fn find_program(launcher: &str) -> Option<(String, PathBuf)> {
    let children = fs::read_to_string(format!("/proc/{launcher}/task/{launcher}/children")).ok()?;
    let is_workload = |pid: &&str| {
        fs::read_link(format!("/proc/{pid}/exe")).ok() == program(WORKLOAD).canonicalize().ok()
    };
    let pid = children.split_whitespace().find(is_workload)?;
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let environment = String::from_utf8_lossy(&environment);
    let mut settings = environment.split('\0').filter_map(|it| it.split_once('='));
    Some((pid.into(), settings.find(|it| it.0 == "KERNELSCOPE_REGIONS")?.1.into()))
}

pub(crate) fn over_time(bench: &Bench, seconds: u64, options: &str) {
    // A folder of its own, so that whatever trace the options make is all that is in it.
    let folder = bench.path("soak");
    fs::create_dir_all(&folder).unwrap();
    let (monitor, mut command) = (Monitor::start(), bench.kernelscope(&["run"]));
    Monitor::set_up(command.args(monitor.options()));
    command.args(options.split_whitespace()).arg("--").arg(program(WORKLOAD)).current_dir(&folder);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::inherit());
    let mut child = command.spawn().unwrap();
    let (launcher, mut input) = (child.id().to_string(), child.stdin.take().unwrap());
    let (pid, regions) = loop {
        assert!(child.try_wait().unwrap().is_none(), "{command:?}");
        match find_program(&launcher) {
            Some(found) => break found,
            None => std::thread::sleep(STEP),
        }
    };

    println!(
        "{} launches a second under `run {options}` and telemetry, in MiB",
        LAUNCHES * STEPS_PER_SECOND
    );
    println!("{:>16}{:>10}{:>10}{:>10}{:>10}", "second", "program", "launcher", "trace", "regions");
    let print = |label: &str, [program, launcher, trace, regions]: [f64; 4]| {
        println!("{label:>16}{program:10.1}{launcher:10.1}{trace:10.1}{regions:10.1}");
    };
    let (began, mut most) = (Instant::now(), [[0.0f64; 4]; 2]);
    for second in 1..=seconds {
        for step in 1..=STEPS_PER_SECOND {
            writeln!(input, "{LAUNCHES}").unwrap();
            let due = began + Duration::from_secs(second - 1) + STEP * step as u32;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
        let sample =
            [resident_mib(&pid), resident_mib(&launcher), disk_mib(&folder), disk_mib(&regions)];
        let half = &mut most[usize::from(2 * second > seconds)];
        half.iter_mut().zip(sample).for_each(|(most, now)| *most = most.max(now));
        if second.is_multiple_of(seconds.div_ceil(LINES)) {
            print(&second.to_string(), sample);
        }
    }
    print("most, 1st half", most[0]);
    print("most, 2nd half", most[1]);
    drop(input);
    assert!(child.wait().unwrap().success(), "{command:?}");
    monitor.account();
}
