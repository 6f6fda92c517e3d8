//! Which operations share a row, and which traces a run.

use crate::support::{compare, five, kernel, row, warnings};
use kernelscope_analysis::compare::{Comparison, Origin, Verdict, group_into_runs};
use kernelscope_analysis::report::{Operation, Variant};

fn on(device: &str, total_ns: u64) -> Operation {
    Operation { device: Some(device.into()), ..kernel("a", total_ns) }
}

fn variant(hash_digit: &str, global_size: u64, total_ns: u64) -> Operation {
    let variant = Variant {
        program_hash: Some(hash_digit.repeat(16)),
        build_options: None,
        global_size: Some(vec![global_size]),
        local_size: None,
    };
    Operation { variant: Some(variant), ..kernel("a", total_ns) }
}

fn labelled(comparison: &Comparison) -> Vec<(&str, Option<bool>, Verdict)> {
    let rows = comparison.operations.iter();
    rows.map(|it| (it.label.as_deref().unwrap(), it.program_changed, it.change.verdict.unwrap()))
        .collect()
}

#[test]
fn operations_pair_across_devices_of_other_names() {
    let comparison = compare(&five([on("old", 1000)]), &five([on("one", 700), on("two", 500)]));
    let row = row(&comparison, "a");
    assert_eq!((&row.device, row.change.change_percent), (&None, Some(20.0)));
    assert_eq!(warnings(&comparison), ["devices_differ"]);
    assert!(comparison.warnings[0].message.contains("Base: old. New: one and two."));
}

#[test]
fn models_keep_their_rows_whatever_their_hosts_and_numbers() {
    let base = five([on("cpu", 9000), on("gpu #0", 100), on("gpu #1", 100)]);
    let mut new = five([on("cpu", 9000), on("gpu on node7", 150), on("gpu on node8", 150)]);
    new.iter_mut().for_each(|run| {
        run.recordings.push(run.recordings[0].clone());
        run.recordings[1].host = Some("node8".into());
    });
    let comparison = compare(&base, &new);
    let rows =
        comparison.operations.iter().map(|it| (it.device.as_deref(), it.change.change_percent));
    assert_eq!(Vec::from_iter(rows), [(Some("cpu"), Some(0.0)), (Some("gpu"), Some(50.0))]);
    assert_eq!(comparison.new.devices, ["2 × gpu", "cpu"]);
    assert_eq!(warnings(&comparison), ["ranks_differ"]);
}

#[test]
fn an_edited_program_pairs_with_what_it_was() {
    let base = five([variant("1", 64, 1000), variant("1", 128, 2000), variant("1", 32, 500)]);
    let new = five([variant("2", 64, 1200), variant("2", 128, 2000)]);
    let rows = [
        ("program 222222, global 64", Some(true), Verdict::Regression),
        ("program 111111, global 32", Some(false), Verdict::Removed),
        ("program 222222, global 128", Some(true), Verdict::WithinThreshold),
    ];
    assert_eq!(labelled(&compare(&base, &new)), rows);
}

#[test]
fn a_program_that_stayed_is_not_taken_for_the_edited_one() {
    let base = five([variant("1", 64, 1000), variant("5", 64, 9000)]);
    let new = five([variant("5", 64, 9000), variant("9", 64, 500)]);
    let rows = [
        ("program 999999", Some(true), Verdict::Improvement),
        ("program 555555", Some(false), Verdict::WithinThreshold),
    ];
    assert_eq!(labelled(&compare(&base, &new)), rows);
}

#[test]
fn a_short_name_stands_for_one_kernel_over_all_runs() {
    let named = |name: &str| Operation { short_name: Some(name[..1].into()), ..kernel(name, 1000) };
    let [base, new] = ["b<float>", "b<half>"].map(|name| five([named("a<int>"), named(name)]));
    let comparison = compare(&base, &new);
    let shown = ["a<int>", "b<half>"].map(|name| row(&comparison, name).short_name.as_deref());
    assert_eq!(shown, [Some("a"), None]);
}

#[test]
fn the_nth_traces_of_the_ranks_are_one_run() {
    let runs = |traces: &[(Option<u64>, u64)]| {
        let origins = traces.iter().map(|&(rank, start_unix_ns)| Origin { rank, start_unix_ns });
        group_into_runs(&Vec::from_iter(origins)).map_err(|error| error.to_string())
    };
    // The second host's clock is ahead by more than a job lasts.
    let jobs = [(Some(0), 20), (Some(0), 10), (Some(1), 110), (Some(1), 120)];
    assert_eq!(runs(&jobs), Ok(vec![vec![1, 2], vec![0, 3]]));
    assert_eq!(runs(&[(None, 1), (Some(0), 2), (Some(0), 3)]), Ok(vec![vec![0], vec![1], vec![2]]));
    assert!(
        runs(&jobs[..3]).unwrap_err().starts_with("rank 0 has 2 traces and rank 1 has 1 trace")
    );
}
