//! The sentences above a comparison's tables.

use super::rows::signed;
use kernelscope_analysis::compare::{Change, Comparison, NewSyncs, Set, Verdict, Window};
use kernelscope_analysis::units::counted;

/// The runs and the window that were compared, each with a label.
pub(super) fn inputs(comparison: &Comparison) -> Vec<(&'static str, String)> {
    let sides = [("Base", set(&comparison.base)), ("New", set(&comparison.new))];
    let window = comparison.window.iter().map(|it| ("Window", window(it)));
    sides
        .into_iter()
        .chain(window)
        .chain(new_syncs(comparison).map(|text| ("Waits", text)))
        .collect()
}

/// The sites that have come to wait in every step, in one line, if they were asked for.
pub fn new_syncs(comparison: &Comparison) -> Option<String> {
    let NewSyncs { obstacle, sites } = comparison.new_syncs.as_ref()?;
    let sites = Vec::from_iter(sites.iter().map(|it| {
        format!(
            "{} ({} a step)",
            it.site.described(),
            counted(it.waits_per_step.round() as u64, "wait")
        )
    }));
    Some(match obstacle {
        Some(obstacle) => format!("cannot look for new waits: {obstacle}"),
        None if sites.is_empty() => "no new line waits for the device in every step".into(),
        None => format!("now waiting for the device in every step: {}", sites.join(", ")),
    })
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
    if let Some([first, last]) = window.steps {
        let others = if window.with_others {
            ", and the operations that occur in none of those"
        } else {
            ""
        };
        return format!("steps {first} to {last} in each run{others}");
    }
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
