//! What a report takes for 1 GB of PyTorch's JSON, against the targets.

use crate::bench::{Bench, json, median};
use crate::memory::watch;
use kernelscope_testkit::TrainingJob;
use std::fs::{self, File};
use std::io::BufWriter;

const BYTES: u64 = 1_000_000_000;
const MOST_SECONDS: f64 = 10.0;
const MOST_MIB: f64 = 256e6 / (1 << 20) as f64;

pub(crate) fn against_target(bench: &Bench) {
    let rounds = bench.rounds.min(3);
    let headings = ["JSON MB", "kernels", "report s", "MiB"].map(|it| format!("{it:>12}"));
    println!(
        "times are the median of {rounds} runs, and memory is the worst\n{:26}{}",
        "",
        headings.concat()
    );
    for (label, has_stacks) in [("with stacks", true), ("without stacks", false)] {
        let job = TrainingJob { steps: 10, layers: 500, has_stacks, ..TrainingJob::SMALL };
        let job =
            TrainingJob { steps: (job.steps * BYTES).div_ceil(job.text().len() as u64), ..job };
        job.write(BufWriter::new(File::create(bench.path("torch.json")).unwrap())).unwrap();
        let megabytes = bench.path("torch.json").metadata().unwrap().len() as f64 / 1e6;
        let kernels = job.steps * (2 * job.layers + 1);
        for (file, form) in [("torch.json", "plain"), ("torch.json.gz", "gzipped")] {
            if form == "gzipped" {
                assert!(
                    bench.command("gzip").args(["-1", "torch.json"]).status().unwrap().success()
                );
            }
            let report = json(&mut bench.kernelscope(&["report", "--format", "json", file]));
            let rows = report["operations"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|row| row["kind"] == "kernel");
            assert_eq!(rows.filter_map(|row| row["timed"].as_u64()).sum::<u64>(), kernels);
            let runs = Vec::from_iter(
                (0..rounds).map(|_| watch(&mut bench.kernelscope(&["report", file]))),
            );
            let seconds = median(runs.iter().map(|it| it.seconds));
            let mib = runs.iter().map(|it| it.own_mib).fold(0.0, f64::max);
            let verdict = if seconds <= MOST_SECONDS && mib <= MOST_MIB { "" } else { "  MISSED" };
            println!(
                "{label:16}{form:10}{megabytes:12.0}{kernels:12}{seconds:12.1}{mib:12.0}{verdict}"
            );
        }
        fs::remove_file(bench.path("torch.json.gz")).unwrap();
    }
}
