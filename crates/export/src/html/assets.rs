//! The page's styles and scripts, which are embedded without bundling or minifying.

/// uPlot, unchanged from its npm package.
pub(super) const CHART_LIBRARY: &str = include_str!("vendor/uPlot.iife.min.js");
pub(super) const CHART_LICENCE: &str = include_str!("vendor/LICENSE");

pub(super) const STYLES: [&str; 4] = [
    include_str!("vendor/uPlot.min.css"),
    include_str!("page/theme.css"),
    include_str!("page/layout.css"),
    include_str!("page/flame/flame.css"),
];

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        [$(include_str!(concat!("page/", $name, ".js"))),*]
    };
}

/// What both pages begin with. Each module comes after the modules that it imports.
const SHARED: &[&str] = &modules![
    "units",
    "names",
    "dom",
    "address",
    "theme",
    "embedded",
    "frame",
    "stacks",
    "flame/tree",
    "flame/boxes",
    "flame/section",
];

pub(super) const COMPARISON: &[&str] = &modules!["comparison"];

pub(super) const REPORT: &[&str] = &modules![
    "data",
    "charts",
    "diagnosis",
    "timeline/unpack",
    "timeline/marks",
    "timeline/steps",
    "timeline/strips",
    "timeline/highlight",
    "timeline/view",
    "timeline/paint-labels",
    "timeline/paint-lanes",
    "timeline/paint-tracks",
    "timeline/paint",
    "timeline/describe",
    "timeline/detail",
    "timeline/keys",
    "timeline/pointer",
    "timeline/evidence",
    "timeline/address",
    "timeline/section",
    "findings",
    "lines",
    "summary",
    "steps",
    "ranks",
    "sparks",
    "operation",
    "operations",
    "utilisation",
    "limits",
    "transfers",
    "memory",
    "run",
    "main",
];

/// Joins the modules into one script, because an inline script cannot be imported. The modules then share
/// a scope, so their top-level names must be unique.
pub(super) fn script(modules: &[&str]) -> String {
    let (mut script, mut in_import) = (String::new(), false);
    for line in SHARED.iter().chain(modules).flat_map(|module| module.lines()) {
        if in_import || line.starts_with("import ") {
            in_import = !line.ends_with(';');
        } else {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
    }
    script
}
