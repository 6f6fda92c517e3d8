//! What each export takes for 10 million launches, against the targets.

use crate::bench::{Bench, TRACE, median};
use crate::memory::watch;
use std::fs;

const MOST_SECONDS: f64 = 20.0;
const MOST_MIB: f64 = 256.0;
const FILE: &str = "exported";

pub(crate) fn against_target(bench: &Bench) {
    let rounds = bench.rounds.min(3);
    let headings = ["MB", "to a file, s", "to nowhere, s", "MiB"].map(|it| format!("{it:>15}"));
    println!("times are the median of {rounds} runs, and memory is the worst");
    println!("{:34}{}", "", headings.concat());
    for line in ["clwork storm 10000000", "catalogue 10000 1000"] {
        watch(&mut bench.profiled(&[], line));
        bench.report();
        for format in ["json", "csv", "perfetto", "parquet"] {
            let run = |output| {
                watch(&mut bench.kernelscope(&["export", TRACE, "--format", format, "-o", output]))
            };
            let (mut megabytes, mut runs) = (0.0, Vec::new());
            for _ in 0..rounds {
                runs.push([run(FILE), run("-")]);
                megabytes = bench.path(FILE).metadata().unwrap().len() as f64 / 1e6;
                // Otherwise the next run's time would include freeing it.
                fs::remove_file(bench.path(FILE)).unwrap();
            }
            let [stored, unstored] = [0, 1].map(|at| median(runs.iter().map(|it| it[at].seconds)));
            let mib = runs.iter().flatten().map(|it| it.own_mib).fold(0.0, f64::max);
            let verdict = if stored <= MOST_SECONDS && mib <= MOST_MIB { "" } else { "  MISSED" };
            println!(
                "{line:24}{format:10}{megabytes:15.0}{stored:15.1}{unstored:15.1}{mib:15.0}{verdict}"
            );
        }
    }
}
