//! The page's styles and scripts, which are embedded without bundling or minifying.

/// uPlot, unchanged from its npm package.
pub(super) const CHART_LIBRARY: &str = include_str!("vendor/uPlot.iife.min.js");
pub(super) const CHART_LICENCE: &str = include_str!("vendor/LICENSE");

pub(super) const STYLES: [&str; 3] = [
    include_str!("vendor/uPlot.min.css"),
    include_str!("page/theme.css"),
    include_str!("page/layout.css"),
];

macro_rules! modules {
    ($($name:literal),* $(,)?) => {
        [$(include_str!(concat!("page/", $name, ".js"))),*]
    };
}

/// Each module comes after the modules that it imports.
const MODULES: &[&str] = &modules![
    "units",
    "names",
    "dom",
    "theme",
    "data",
    "charts",
    "diagnosis",
    "summary",
    "timeline/model",
    "timeline/view",
    "timeline/paint-labels",
    "timeline/paint-lanes",
    "timeline/paint-tracks",
    "timeline/paint",
    "timeline/describe",
    "timeline/detail",
    "timeline/keys",
    "timeline/pointer",
    "timeline/section",
    "sparks",
    "operation",
    "operations",
    "limits",
    "transfers",
    "memory",
    "run",
    "main",
];

/// Joins the modules into one script, because an inline script cannot be imported. The modules then share
/// a scope, so their top-level names must be unique.
pub(super) fn script() -> String {
    let (mut script, mut in_import) = (String::new(), false);
    for line in MODULES.iter().flat_map(|module| module.lines()) {
        if in_import || line.starts_with("import ") {
            in_import = !line.ends_with(';');
        } else {
            script.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
        }
    }
    script
}
