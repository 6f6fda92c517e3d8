//! This build against another binary, in turns: reading large traces, the summary after a run, and start-up.

use crate::bench::{Bench, TRACE, median, run_ms, workload};
use crate::memory::{Watched, watch};
use kernelscope_testkit::program;
use kernelscope_trace::{Batch, Recording, Trace, Writer};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

const ROUNDS: usize = 3;
/// Each rank launches this many kernels in each of this many steps.
const RANK_LAUNCHES: usize = 100;
const RANK_STEPS: usize = 300;
/// The ranks that really run. Two cores cannot run 1,000 launchers, so the larger report reads copies of these.
const RANKS: usize = 100;
const COPIES: u64 = 10;

struct Contest<'a> {
    bench: &'a Bench,
    baseline: &'a Path,
}

impl Contest<'_> {
    /// The baseline's command, and this build's.
    fn commands(&self, arguments: &[&str]) -> [Command; 2] {
        let mut baseline = self.bench.command(self.baseline);
        baseline.args(arguments);
        [baseline, self.bench.kernelscope(arguments)]
    }

    fn compare(&self, label: &str, arguments: &[&str], seconds: fn(&Watched) -> f64) {
        let rounds = [(); ROUNDS].map(|()| self.commands(arguments).map(|mut it| watch(&mut it)));
        let [time, mib] = [seconds, |it: &Watched| it.own_mib]
            .map(|figure| [0, 1].map(|side| median(rounds.iter().map(|it| figure(&it[side])))));
        let speed_up = median(rounds.iter().map(|[old, new]| seconds(old) / seconds(new)));
        println!(
            "{label:36}{:12.2}{:8.2}{speed_up:10.2}{:14.0}{:6.0}",
            time[0], time[1], mib[0], mib[1]
        );
    }

    fn compare_start_up(&self) {
        let run = || self.commands(&["run", "-o", TRACE, "true"]).map(|mut it| run_ms(&mut it));
        let rounds = Vec::from_iter((0..10 * self.bench.rounds).map(|_| run()));
        let [old, new] = [0, 1].map(|side| median(rounds.iter().map(|it| it[side])));
        println!("`run true` takes {old:.1} ms with the baseline, and {new:.1} ms with this build");
    }
}

/// Records ranks that run at once, and gives the names of their traces.
fn record_ranks(bench: &Bench) -> Vec<String> {
    let traces = Vec::from_iter((0..RANKS).map(|rank| format!("rank-{rank}.kscope")));
    let start = |trace: &String| {
        let mut command = bench.kernelscope(&["run", "-o", trace, "--"]);
        command.arg(program("stepper")).stdin(Stdio::piped()).stdout(Stdio::null());
        command.spawn().unwrap()
    };
    let runs = Vec::from_iter(traces.iter().map(start));
    for _ in 0..RANK_STEPS {
        for run in &runs {
            writeln!(run.stdin.as_ref().unwrap(), "{RANK_LAUNCHES}").unwrap();
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    runs.into_iter().for_each(|mut run| assert!(run.wait().unwrap().success()));
    traces
}

/// Copies a trace as another recording of the same time, and gives the copy's name.
fn copy(bench: &Bench, name: &str, number: u64) -> String {
    let (mut trace, mut batch) = (Trace::open(bench.path(name)).unwrap(), Batch::default());
    let (original, name) = (trace.recording().unwrap().clone(), format!("copy-{number}-{name}"));
    let file = BufWriter::new(File::create(bench.path(&name)).unwrap());
    let mut writer =
        Writer::new(file, &Recording { id: original.id ^ number, ..original }).unwrap();
    while trace.read(&mut batch).unwrap() {
        writer.copy(&batch).unwrap();
    }
    writer.finish(trace.ending()).unwrap().flush().unwrap();
    name
}

pub(crate) fn compare(bench: &Bench, baseline: &Path) {
    let contest = Contest { bench, baseline: &std::path::absolute(baseline).unwrap() };
    contest.compare_start_up();
    println!(
        "medians of {ROUNDS} rounds{:17}  baseline s  this s  speed-up  baseline MiB  this",
        ""
    );

    let storm = workload("clwork storm 10000000");
    let mut run = vec!["run", "-o", TRACE, "--"];
    run.extend(storm.iter().map(|it| it.to_str().unwrap()));
    contest.compare("summary after 10 million launches", &run, |it| it.seconds_after_child);
    bench.report();
    contest.compare("report of those", &["report", TRACE], |it| it.seconds);
    let parquet = ["export", TRACE, "--format", "parquet", "-o", "exported"];
    contest.compare("Parquet export of those", &parquet, |it| it.seconds);

    watch(&mut bench.profiled(&[], "catalogue 10000 1000"));
    bench.report();
    contest.compare("report over 10,000 names", &["report", TRACE], |it| it.seconds);

    let ranks = record_ranks(bench);
    let copies = (0..COPIES).flat_map(|number| ranks.iter().map(move |it| copy(bench, it, number)));
    for traces in [&ranks, &Vec::from_iter(copies)] {
        let report =
            Vec::from_iter(["report"].into_iter().chain(traces.iter().map(String::as_str)));
        contest.compare(&format!("report of {} ranks", traces.len()), &report, |it| it.seconds);
    }
}
