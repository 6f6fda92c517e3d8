//! A comparison as a web page: the table's sentences and rows, and a differential flame graph.

use super::rows::{self, HEADINGS, Section};
use super::summary;
use crate::html::{self, Stacks};
use crate::text::shortened;
use kernelscope_analysis::compare::Comparison;
use serde_json::{Value, json};
use std::io::{self, Write};

/// The most rows of a section, which keeps the page under 10 MB. The most notable rows come first.
const MOST_ROWS: usize = 1000;
const NAME_COLUMNS: usize = 200;

/// Writes the page. `stacks` must have the runs that were compared.
pub fn write(out: &mut dyn Write, comparison: &Comparison, stacks: &Stacks) -> io::Result<()> {
    let programs = comparison.new.programs.join(", ");
    let shown = json!({
        "programs": programs,
        "inputs": summary::inputs(comparison),
        "result": summary::result(comparison),
        "regressions": comparison.regressions,
        "warnings": Value::from_iter(comparison.warnings.iter().map(|it| it.message.as_str())),
        "headings": HEADINGS,
        "sections": Value::from_iter(rows::sections(comparison).iter().map(section)),
        "footnote": rows::footnote(comparison),
    });
    html::write_comparison(out, shown, stacks)
}

fn section(section: &Section) -> Value {
    let rows = section.rows.iter().take(MOST_ROWS).map(|row| {
        json!({
            "name": shortened(&row.name, NAME_COLUMNS),
            "label": row.label.as_ref().map(|it| shortened(it, NAME_COLUMNS / 2)),
            "cells": row.cells,
            "verdict": row.verdict_word(),
            "remarks": row.remarks,
            "change_ns": row.change_ns,
        })
    });
    json!({"title": section.title, "rows": Value::from_iter(rows), "count": section.rows.len()})
}
