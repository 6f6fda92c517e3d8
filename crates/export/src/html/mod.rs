//! The report, or a comparison, as one web page that needs no other file. docs/html.md describes the page.
//!
//! The page's source is in `page/`, and its data is JSON. The profiled program's text appears only in that JSON.

mod answer;
mod assets;
mod data;
mod marks;
mod operations;
mod stacks;
mod values;

pub use stacks::Stacks;

use html_timeline::HtmlTimeline;
use kernelscope_analysis::By;
use kernelscope_analysis::html_timeline;
use kernelscope_analysis::report::Report;
use serde_json::{Value, json};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

/// The limit on the data, which keeps the whole file under 10 MB.
const MAX_DATA_BYTES: usize = 9_600_000;
const COMPARISON_COLUMNS: usize = 1024;

/// Writes the page. `timeline` must come from the same traces as `report`, whose rows are split by `by`.
pub fn write(
    out: &mut dyn Write,
    report: &Report,
    timeline: HtmlTimeline,
    by: By,
) -> io::Result<()> {
    write_page(out, assets::REPORT, &data::json(report, timeline, by, MAX_DATA_BYTES)?)
}

/// Writes the page of a comparison. `page/types.d.ts` declares `comparison`.
pub(crate) fn write_comparison(
    out: &mut dyn Write,
    mut comparison: Value,
    stacks: &Stacks,
) -> io::Result<()> {
    values::tidy(&mut comparison, COMPARISON_COLUMNS);
    let data = json!({"comparison": comparison, "stacks": stacks.pack()?});
    write_page(out, assets::COMPARISON, &values::embedded(&data))
}

fn write_page(out: &mut dyn Write, modules: &[&str], data: &str) -> io::Result<()> {
    let nonce = nonce(data);
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; base-uri 'none'; \
         form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    write!(
        out,
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="kernelscope {version}">
<title>kernelscope report</title>
<style nonce="{nonce}">
{styles}</style>
</head>
<body>
<noscript>This report is drawn by JavaScript, all of which is in this file.</noscript>
<script type="application/json" id="data">{data}</script>
<script nonce="{nonce}">
/*
{licence}*/
{library}</script>
<script type="module" nonce="{nonce}">
{script}</script>
</body>
</html>
"#,
        version = env!("CARGO_PKG_VERSION"),
        styles = assets::STYLES.concat(),
        licence = assets::CHART_LICENCE,
        library = assets::CHART_LIBRARY,
        script = assets::script(modules),
    )
}

/// The nonce is a hash of the data, so the data cannot contain the nonce, and the same traces give the same file.
fn nonce(data: &str) -> String {
    let half = |salt: u8| {
        let mut hasher = DefaultHasher::new();
        (salt, data).hash(&mut hasher);
        hasher.finish()
    };
    format!("{:016x}{:016x}", half(0), half(1))
}
