//! Peak resident memory, mapped regions included, as the kernel counts it.

use crate::bench::Bench;
use std::fs;
use std::process::Command;
use std::time::{Duration, Instant};

fn peak_mib(pid: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find(|line| line.starts_with("VmHWM:"))?;
    Some(line.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

/// What was seen of a command while it ran.
pub(crate) struct Watched {
    pub(crate) seconds: f64,
    /// The time since the program was last seen running.
    pub(crate) seconds_after_child: f64,
    pub(crate) own_mib: f64,
    /// The largest child's peak, and the command's own until its last child ended.
    pub(crate) child_mib: f64,
    pub(crate) own_with_child_mib: f64,
}

pub(crate) fn watch(command: &mut Command) -> Watched {
    let (began, mut child) =
        (Instant::now(), command.stdout(std::process::Stdio::null()).spawn().unwrap());
    let (pid, mut seen) = (child.id().to_string(), [0.0f64; 3]);
    let mut child_seen = began;
    while child.try_wait().unwrap().is_none() {
        seen[0] = seen[0].max(peak_mib(&pid).unwrap_or(0.0));
        let children =
            fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        // The first child is the launcher's signal probe.
        if let Some(program) = children.split_whitespace().nth(1).and_then(peak_mib) {
            (seen[1], seen[2]) = (seen[1].max(program), seen[0]);
            child_seen = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    Watched {
        seconds: began.elapsed().as_secs_f64(),
        seconds_after_child: child_seen.elapsed().as_secs_f64(),
        own_mib: seen[0],
        child_mib: seen[1],
        own_with_child_mib: seen[2],
    }
}

pub(crate) fn while_recording(bench: &Bench) {
    println!(
        "peak memory in MiB, the worst of 3 runs\n{:30}{:>18}{:>10}",
        "", "extra in program", "launcher"
    );
    for line in [
        "clwork storm 1000000",
        "clwork storm 10000000",
        "clwork storm 100000000",
        "catalogue 10000 1000",
    ] {
        let bare = watch(&mut bench.bare(line)).own_mib;
        let runs = [(); 3].map(|()| watch(&mut bench.profiled(&[], line)));
        let worst = |pick: fn(&Watched) -> f64| runs.iter().map(pick).fold(0.0, f64::max);
        println!(
            "{line:30}{:18.1}{:10.1}",
            worst(|it| it.child_mib) - bare,
            worst(|it| it.own_with_child_mib)
        );
    }
}
