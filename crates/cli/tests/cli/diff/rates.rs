//! How often `diff` raises a false alarm and catches a slowdown, on recorded runs of `ladder`.
//!
//! Recording ten runs for every comparison would take hours, so the comparisons draw theirs from one
//! pool. They share runs, and are not independent trials. `--nocapture` shows the rates.

use std::env;
use std::f64::consts::TAU;
use std::path::Path;

use xxhash_rust::xxh64::xxh64;

use super::{GATE, diff, record, row};
use crate::support::{Scene, workload};

/// The kernel that does a tenth more work in the slow runs.
const SLOW_RUNG: u32 = 4;
const SLOW_RUNS: u64 = 15;
const RUNS_A_SIDE: usize = 5;

/// The same number for the same arguments, on any machine.
fn random(seed: u64, index: u64) -> u64 {
    xxh64(&index.to_le_bytes(), seed)
}

/// Records two usual runs for each slow one, in turn, so that any drift is on both sides.
fn record_pool(scene: &Scene, setting: impl Fn(u64) -> Option<(&'static str, String)>) {
    for run in 0..3 * SLOW_RUNS {
        let (name, line) = match run % 3 {
            2 => ("slow", format!("ladder {SLOW_RUNG}")),
            _ => ("base", "ladder".into()),
        };
        let setting = setting(run);
        let settings = Vec::from_iter(setting.iter().map(|(name, value)| (*name, value.as_str())));
        record(scene, &format!("{name}-{run}.kscope"), &workload(&line), &settings)
            .expect_status(0);
    }
}

fn pool(folder: &Path, prefix: &str, fewest: usize) -> Vec<String> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let traces = paths.filter(|path| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with(prefix) && name.ends_with(".kscope")
    });
    let mut traces = Vec::from_iter(traces.map(|path| path.display().to_string()));
    assert!(traces.len() >= fewest, "{folder:?} needs {fewest} traces named {prefix}*.kscope");
    traces.sort();
    traces
}

fn shuffled(pool: &[String], seed: u64) -> Vec<String> {
    let mut numbered = Vec::from_iter((0..).zip(pool));
    numbered.sort_by_key(|&(index, _)| random(seed, index));
    numbered.into_iter().map(|(_, trace)| trace.clone()).collect()
}

fn expect_rates(scene: &Scene, folder: &Path, draws: u64) {
    let (usual, slow) =
        (pool(folder, "base-", 2 * RUNS_A_SIDE), pool(folder, "slow-", RUNS_A_SIDE));
    let (mut false_alarms, mut caught) = (0, 0);
    for draw in 0..draws {
        let (usual, slow) = (shuffled(&usual, 2 * draw), shuffled(&slow, 2 * draw + 1));
        let against = |new: &[String]| {
            let sides = [usual[..RUNS_A_SIDE].into(), new[..RUNS_A_SIDE].into()];
            let outcome = diff(scene, &sides, &[GATE, ["--format", "json"]].concat());
            assert!(outcome.status < 2, "{outcome:?}");
            outcome
        };
        false_alarms += u64::from(against(&usual[RUNS_A_SIDE..]).status == 1);
        let slower = against(&slow);
        let is_named = row(&slower.json(), &format!("rung{SLOW_RUNG}"))["verdict"] == "regression";
        caught += u64::from(slower.status == 1 && is_named);
    }
    println!(
        "{draws} draws from {} usual and {} slow runs: {false_alarms} false alarms, {caught} slowdowns caught",
        usual.len(),
        slow.len()
    );
    assert!(100 * false_alarms <= draws && 100 * caught >= 95 * draws);
}

/// The driver's speed differs from run to run, by a normal draw with a deviation of 2%.
#[test]
fn null() {
    let scene = Scene::null();
    record_pool(&scene, |run| {
        let [a, b] = [0, 1].map(|index| random(run, index) as f64 / u64::MAX as f64);
        let normal = (-2.0 * a.ln()).sqrt() * (TAU * b).cos();
        Some(("NULLCL_STEP_NS", format!("{:.0}", 200.0 * (1.0 + 0.02 * normal))))
    });
    expect_rates(&scene, &scene.path(""), 100);
}

/// `KERNELSCOPE_TEST_RUNS` can name a folder that has the traces already, and then no GPU is needed.
#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn gpu() {
    let scene = Scene::gpu();
    let ready = env::var_os("KERNELSCOPE_TEST_RUNS").map(|it| std::path::absolute(it).unwrap());
    if ready.is_none() {
        record_pool(&scene, |_| None);
    }
    expect_rates(&scene, &ready.unwrap_or_else(|| scene.path("")), 1000);
}
