//! What reports, comparisons and exports show of call stacks.

mod causes;
mod comparisons;
mod exports;
mod library;
mod pages;
mod profiles;
mod program;
mod summary;
mod totals;

use serde_json::{Value, json};

use crate::support::Scene;

/// A line of `step` in `/src/train.py`, as the JSON has it.
fn step(line: u32) -> Value {
    json!({"file": "/src/train.py", "line": line, "function": "step"})
}

/// The given fields of each row.
fn fields<'a>(rows: impl IntoIterator<Item = &'a Value>, keys: &[&str]) -> Value {
    rows.into_iter()
        .map(|row| keys.iter().map(|&key| row[key].clone()).collect::<Value>())
        .collect()
}

/// The report's table, with one space for each run of spaces.
fn table(scene: &Scene, arguments: &[&str]) -> String {
    let table = scene.kernelscope(&[&["report"], arguments].concat()).run().expect_status(0).stdout;
    assert!(table.lines().all(|line| line.chars().count() <= 100), "{table}");
    squeezed(&table)
}

fn squeezed(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

#[track_caller]
fn expect_text(output: &str, part: &str) {
    assert!(
        output.contains(part) || output.replace('\n', " ").contains(part),
        "no {part:?} in:\n{output}"
    );
}
