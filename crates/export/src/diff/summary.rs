//! The sentences above a comparison's tables.

use super::rows::signed;
use kernelscope_analysis::compare::{Change, Comparison, Set, Verdict, Window};
use kernelscope_analysis::units::counted;

/// The runs and the window that were compared, each with a label.
pub(super) fn inputs(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let sides = [("Base", set(&comparison.base)), ("New", set(&comparison.new))];
    sides.into_iter().chain(comparison.window.iter().map(|it| ("Window", window(it)))).collect()
}

fn set(set: &Set) -> String {
    let list = |before: &str, items: &[String], after: &str| match items {
        [] => String::new(),
        _ => format!("{before}{}{after}", items.join(", ")),
    };
    [
        counted(set.runs as u64, "run"),
        list(" of ", &set.programs, ""),
        list(" on ", &set.devices, ""),
        list(" (driver ", &set.drivers, ")"),
    ]
    .concat()
}

fn window(window: &Window) -> String {
    let parts = [("range", &window.range), ("from", &window.from), ("to", &window.to)];
    let parts =
        parts.iter().filter_map(|(word, value)| Some(format!("{word} {}", value.as_ref()?)));
    format!("{} in each run", Vec::from_iter(parts).join(" "))
}

/// The comparison's result, in one line.
pub fn result(comparison: &Comparison) -> String {
    if let Some(obstacle) = &comparison.obstacle {
        return obstacle.clone();
    }
    let threshold = comparison.threshold_percent;
    let mut parts = vec![match comparison.count_of(Verdict::Regression) {
        0 => format!("no regression above {threshold}%"),
        some => format!("{} above {threshold}%", counted(some as u64, "regression")),
    }];
    let work = || comparison.operations.iter().filter(|it| it.is_judged());
    let with = |verdict| work().filter(|it| it.change.verdict == Some(verdict)).count();
    let on_both = work().filter(|it| it.change.base.is_some() && it.change.new.is_some());
    let others = [
        (comparison.count_of(Verdict::Improvement), "improvement", ""),
        (with(Verdict::Added), "operation", " added"),
        (with(Verdict::Removed), "operation", " removed"),
        (on_both.filter(|it| it.count_changed).count(), "count", " changed"),
        (
            comparison.count_of(Verdict::Uncertain),
            "change",
            " too noisy to judge without more runs",
        ),
    ];
    let others = others.iter().filter(|it| it.0 != 0);
    parts.extend(others.map(|&(number, noun, rest)| counted(number as u64, noun) + rest));
    let totals = [("device time", &comparison.total), ("wall time", &comparison.wall_time)];
    let totals = Vec::from_iter(totals.into_iter().filter_map(overall));
    match totals.is_empty() {
        true => parts.join(", "),
        false => format!("{}. Overall: {}", parts.join(", "), totals.join(", ")),
    }
}

fn overall((name, change): (&str, &Change)) -> Option<String> {
    let percent = change.change_percent?;
    let interval = change.change_low_percent.zip(change.change_high_percent);
    let is_noise = percent != 0.0 && interval.is_none_or(|(low, high)| low <= 0.0 && 0.0 <= high);
    Some(format!("{name} {}{}", signed(percent), if is_noise { " (within noise)" } else { "" }))
}
