//! Time for each launch, and time to start. Contenders take turns, so that drift hits all alike.

use crate::bench::{Bench, TRACE, figure, json, median, quantile, run_ms, workload};
use crate::monitor::Monitor;
use std::path::Path;
use std::process::Command;

struct Contender {
    name: &'static str,
    command: Command,
    ns: Vec<f64>,
}

pub(crate) fn per_launch(bench: &Bench, cliloader: Option<&Path>, only: &str) {
    let launches = if bench.gpu { 100_000 } else { 2_000_000 };
    let storm = &format!("clwork storm {launches}");
    let peer = |options: &[&str]| {
        let mut command = bench.command(cliloader?);
        command.args(["--quiet", "--dump-dir", "peer"]).args(options).args(workload(storm));
        Some(command)
    };
    let budget = |percent| Some(bench.profiled(&["--max-overhead", percent], storm));
    let monitor = Monitor::start();
    let monitored = |options: &[&str]| {
        let mut command = bench.profiled(options, storm);
        Monitor::set_up(&mut command);
        Some(command)
    };
    let [prometheus, otlp] = monitor.options();
    let contenders = [
        ("bare", Some(bench.bare(storm))),
        ("self-timed", Some(bench.bare(&format!("clwork storm-self-timed {launches}")))),
        ("kernelscope", Some(bench.profiled(&[], storm))),
        ("kernelscope --stacks none", Some(bench.profiled(&["--stacks", "none"], storm))),
        ("kernelscope --max-overhead 5", budget("5")),
        ("kernelscope --max-overhead 2", budget("2")),
        ("kernelscope --prometheus", monitored(&[prometheus])),
        ("kernelscope --otlp", monitored(&[otlp])),
        ("kernelscope, --max-overhead 5, both", monitored(&[prometheus, otlp, "--max-overhead=5"])),
        ("Intercept Layer, summary", peer(&["--device-timing"])),
        ("Intercept Layer, timeline", peer(&["--chrome-call-logging", "--chrome-device-timeline"])),
    ];
    let present = contenders
        .into_iter()
        .filter(|it| it.0 == "bare" || it.0.contains(only))
        .filter_map(|(name, it)| Some(Contender { name, command: it?, ns: Vec::new() }));
    let mut contenders: Vec<Contender> = present.collect();
    let mut notes = vec![String::new(); contenders.len()];
    for _ in 0..bench.rounds {
        for (contender, note) in contenders.iter_mut().zip(&mut notes) {
            contender.ns.push(json(&mut contender.command)["ns_per_launch"].as_f64().unwrap());
            if contender.name.starts_with("kernelscope") {
                *note = check_recording(bench, launches.into());
            }
        }
    }
    println!(
        "storm of {launches} launches, medians of {} rounds; ratios are medians of each round's",
        bench.rounds
    );
    println!(
        "{:36}{:>10}{:>16}{:>9}{:>14}",
        "", "ns/launch", "quartiles", "× bare", "× self-timed"
    );
    for (Contender { name, ns, .. }, note) in contenders.iter().zip(notes) {
        let over = |base: &str| {
            let base = contenders.iter().find(|it| it.name == base);
            let ratio = base.map(|it| median(ns.iter().zip(&it.ns).map(|(ns, base)| ns / base)));
            ratio.map(|it| format!("{it:.3}")).unwrap_or_default()
        };
        let [low, middle, high] =
            [0.25, 0.5, 0.75].map(|fraction| quantile(ns.iter().copied(), fraction));
        println!(
            "{name:36}{middle:10.0}{:>16}{:>9}{:>14}  {note}",
            format!("{low:.0}-{high:.0}"),
            over("bare"),
            over("self-timed")
        );
    }
    monitor.account();
}

/// A fast recording is worth nothing unless it is whole.
fn check_recording(bench: &Bench, launches: f64) -> String {
    let report = bench.report();
    assert_eq!(figure(&report, "tick", "count"), Some(launches));
    let timed = 100.0 * figure(&report, "tick", "timed").unwrap() / launches;
    let [low, high] =
        ["low_ns", "high_ns"].map(|key| report["overhead"][key].as_f64().unwrap() / launches);
    format!(
        "{timed:.1}% timed, {:.1} B/launch, own estimate {low:.0}-{high:.0} ns",
        bench.trace_bytes() / launches
    )
}

pub(crate) fn startup(bench: &Bench) {
    let pairs = [
        ("true", bench.command("true"), bench.kernelscope(&["run", "-o", TRACE, "true"])),
        ("two launches", bench.bare("clwork storm 2"), bench.profiled(&[], "clwork storm 2")),
    ];
    for (name, mut bare, mut profiled) in pairs {
        let added =
            median((0..10 * bench.rounds).map(|_| run_ms(&mut profiled) - run_ms(&mut bare)));
        println!("time added to a program that exits at once ({name}): {added:.1} ms");
    }
}
