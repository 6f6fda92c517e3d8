//! The report as one web page that needs no other file. docs/html.md describes the page.
//!
//! The page's source is in `page/`, and its data is JSON. The profiled program's text appears only in that JSON.

mod assets;
mod data;
mod lanes;
mod operations;
mod values;

use html_timeline::HtmlTimeline;
use kernelscope_analysis::By;
use kernelscope_analysis::html_timeline;
use kernelscope_analysis::report::Report;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};

/// The limit on the data, which keeps the whole file under 10 MB.
const MAX_DATA_BYTES: usize = 9_600_000;

/// Writes the page. `timeline` must come from the same traces as `report`, whose rows are split by `by`.
pub fn write(
    out: &mut dyn Write,
    report: &Report,
    timeline: HtmlTimeline,
    by: By,
) -> io::Result<()> {
    let data = data::json(report, timeline, by, MAX_DATA_BYTES)?;
    let nonce = nonce(&data);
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
        script = assets::script(),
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
