//! The commands for going deeper. Each runs as it is, in the folder in which the report was made.

use super::markup::code;
use crate::text::{shell_path, shell_quoted};
use kernelscope_analysis::report::Report;
use kernelscope_analysis::sites::Stack;
use kernelscope_analysis::window::{Edge, Request, StepChoice};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Past this many bytes, a pattern stands for the traces' paths if one can.
const SHORT_PATHS_BYTES: usize = 120;
/// The most bytes of paths and window in a command.
const MOST_ARGUMENT_BYTES: usize = 900;
const WITHOUT_COMMAND: &str = "For every row, run `kernelscope report` with the traces' paths.";

fn listed(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|it| shell_path(it))).join(" ")
}

/// A pattern such as `rank-*.kscope`, if the files that it matches are exactly `paths`.
fn pattern(paths: &[PathBuf]) -> Option<String> {
    let folder = paths.first()?.parent()?;
    let names =
        paths.iter().map(|it| it.file_name().filter(|_| it.parent() == Some(folder))?.to_str());
    let names: BTreeSet<&str> = names.collect::<Option<_>>()?;
    let (mut start, mut end) = (*names.first()?, *names.first()?);
    for name in &names {
        while !name.starts_with(start) {
            start = &start[..start.char_indices().last()?.0];
        }
    }
    for name in &names {
        while !name[start.len()..].ends_with(end) {
            end = &end[end.chars().next()?.len_utf8()..];
        }
    }
    let matches = |name: &str| {
        name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            && (!start.is_empty() || !name.starts_with('.'))
    };
    let files = Path::new(".").join(folder).read_dir().ok()?;
    let matched = files.flatten().filter(|it| matches(&it.file_name().to_string_lossy())).count();
    // Without an ending, the pattern would match the files that the commands write.
    let is_exact = !end.is_empty() && matched == names.len() && names.iter().all(|it| matches(it));
    let start = Path::new(if folder.as_os_str().is_empty() && start.is_empty() { "." } else { "" })
        .join(folder)
        .join(start);
    is_exact.then(|| format!("{}*{}", shell_path(&start), shell_quoted(end.as_bytes())))
}

fn option(name: &str, value: &str) -> String {
    // A value that begins with a dash would be taken for an option.
    let joint = if value.starts_with('-') { '=' } else { ' ' };
    format!(" --{name}{joint}{}", shell_quoted(value.as_bytes()))
}

/// The options that ask for `request`.
fn window(request: &Request) -> String {
    let edge = |name: &str, edge: &Option<Edge>| match edge {
        None => String::new(),
        Some(Edge::Time { ns }) if ns % 1_000_000 == 0 => {
            option(name, &format!("{}ms", ns / 1_000_000))
        }
        Some(Edge::Time { ns }) => option(name, &format!("{ns}ns")),
        Some(launch) => option(name, &launch.to_string()),
    };
    match request {
        Request::Between(from, to) => edge("from", from) + &edge("to", to),
        Request::Range(name) => option("range", name),
        Request::Steps(StepChoice::Steady) => option("steps", "steady"),
        Request::Steps(StepChoice::Numbers(first, last)) if first == last => {
            option("steps", &first.to_string())
        }
        Request::Steps(StepChoice::Numbers(first, last)) => {
            option("steps", &format!("{first}..{last}"))
        }
    }
}

/// Whether `path` names one of this process's open files, and so means nothing to another process.
fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdin", "/dev/fd", "/proc/self"].iter().any(|it| path.starts_with(it))
}

/// A line of Markdown for each command that has something to show, the most general first.
pub(super) fn lines(report: &Report, paths: &[PathBuf], request: Option<&Request>) -> Vec<String> {
    if paths.iter().any(|it| is_descriptor(it)) {
        return vec![WITHOUT_COMMAND.into()];
    }
    let line = |purpose: &str, arguments: String| {
        format!("{purpose}: {}", code(&format!("kernelscope report {arguments}")))
    };
    let all = listed(paths);
    let traces = (all.len() > SHORT_PATHS_BYTES).then(|| pattern(paths)).flatten().unwrap_or(all);
    let same = traces.clone() + &request.map(window).unwrap_or_default();
    if code(&same).len() > MOST_ARGUMENT_BYTES {
        let first = listed(&paths[..1]);
        let purpose = if paths.len() == 1 { "The whole run" } else { "The first trace alone" };
        return vec![match code(&first).len() <= MOST_ARGUMENT_BYTES {
            true => line(purpose, first),
            false => WITHOUT_COMMAND.into(),
        }];
    }

    let has_stack_with =
        |label: fn(&Stack) -> bool| report.stack_table.stacks().any(|it| label(it.1));
    let has_memory_finding = report.findings.iter().any(|it| it.id.contains("memory"));
    let options = [
        (true, "Every row", ""),
        (true, "The timeline, as a web page", " -o report.html"),
        (!report.sites.is_empty(), "Each line's kernels", " --by site"),
        (has_stack_with(|it| it.module.is_some()), "By module", " --by module"),
        (has_stack_with(|it| it.operator.is_some()), "By operator", " --by operator"),
        (!report.ranks.is_empty(), "By rank", " --by rank"),
        (has_memory_finding, "Allocations and transfers", " --memory"),
        (true, "Every figure, with whole names and paths", " --format json"),
    ];
    let wanted = options.into_iter().filter(|it| it.0);
    let mut lines =
        Vec::from_iter(wanted.map(|(_, purpose, more)| line(purpose, same.clone() + more)));
    if let Some(slow) = report.steps.as_ref().and_then(|it| it.slow.first()) {
        lines
            .insert(2, line("The slowest step", traces + &option("steps", &slow.step.to_string())));
    }
    lines
}
