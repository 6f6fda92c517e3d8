//! The steps, and the idle time by cause.

use super::grid::{Grid, widest};
use super::sites::start_of;
use super::{BOLD, COLUMNS, Length, Sink, at, write_note};
use crate::text::{fitted_apart, listed, padded, wrapped};
use kernelscope_analysis::report::{IdleCause, IdlePart, Report, SlowStep, StartUp, Steps};
use kernelscope_analysis::units::{count, counted, duration, percent};
use std::cmp::Reverse;
use std::io::{self, Write};

const LABEL_COLUMNS: usize = 30;
/// A summary leaves out the parts of a time that are below this share of it.
const LEAST_SHARE: f64 = 0.02;
/// A summary says what the samples lack if this share of the idle time has no cause or no line.
const NOTABLE_LACK: f64 = 0.1;
/// Warm-up is shown from this share of the steady steps' time.
const NOTABLE_WARM_UP: f64 = 0.25;

fn time(ns: u64) -> String {
    duration(ns as f64)
}

/// Such as `start-up 13.5 s (imports 9.8 s), then 300 steps`.
pub(super) fn phases(report: &Report) -> Option<String> {
    let steps = report.steps.as_ref()?;
    let ns = steps.start_up_ns?;
    let StartUp { imports_ns, compilation_ns, loading_kernels_ns } = report.idle.as_ref()?.start_up;
    let parts = [
        ("imports", imports_ns),
        ("compilation", compilation_ns),
        ("loading kernels", Some(loading_kernels_ns)),
    ];
    let parts = parts.map(|(name, part_ns)| {
        part_ns
            .filter(|&it| it as f64 >= 2.0 * LEAST_SHARE * ns as f64 && it != 0)
            .map(|it| format!("{name} {}", time(it)))
    });
    let parts = Some(listed(parts))
        .filter(|it| !it.is_empty())
        .map(|it| format!(" ({it})"))
        .unwrap_or_default();
    let warm_up =
        steps.warm_up_ns.filter(|&it| it as f64 >= NOTABLE_WARM_UP * steps.steady_ns as f64);
    let warm_up = warm_up.map(|it| format!(" ({} of warm-up)", time(it))).unwrap_or_default();
    Some(format!("start-up {}{parts}, then {}{warm_up}", time(ns), counted(steps.count, "step")))
}

pub(crate) fn describe(SlowStep { step, ns, cause, site, extra_ns, .. }: &SlowStep) -> String {
    format!(
        "step {} took {}: {} extra for {}{}",
        count(*step),
        time(*ns),
        time(*extra_ns),
        cause.words(),
        at(site.as_ref())
    )
}

pub(super) fn write_steps(out: &mut dyn Sink, report: &Report, length: Length) -> io::Result<()> {
    let Some(steps) = &report.steps else { return Ok(()) };
    let Steps {
        steady_count,
        first_steady,
        median_ns,
        p95_ns,
        steady_ns,
        busy_share,
        ref slow,
        ..
    } = *steps;
    let mean_ns = steps.each(steady_ns);
    // Times that are given for a step are means, so they add up to the mean step.
    let mean = Some(mean_ns)
        .filter(|ns| (ns / median_ns as f64 - 1.0).abs() > 0.05)
        .map(|ns| format!("mean {}", duration(ns)));
    let range = [("shortest", steps.min_ns), ("longest", steps.max_ns)];
    let [shortest, longest] =
        range.map(|(name, ns)| (length == Length::Full).then(|| format!("{name} {}", time(ns))));
    let which = match steady_count {
        1 => format!("in step {}", count(first_steady)),
        _ => format!(
            "({}) in steps {} to {}",
            listed([mean, Some(format!("p95 {}", time(p95_ns))), shortest, longest]),
            count(first_steady),
            count(steps.last_steady())
        ),
    };
    let busy = format!(
        "The GPU is busy for {} of it ({}).",
        duration(busy_share * mean_ns),
        percent(busy_share)
    );
    let whose = steps
        .rank
        .filter(|_| report.ranks.len() > 1)
        .map(|rank| format!(" of rank {rank}"))
        .unwrap_or_default();
    out.labelled(BOLD, "Step", &format!("{} {which}{whose}. {busy}", time(median_ns)))?;
    super::utilisation::write_of_steps(out, report)?;
    let extra_ns: f64 = slow.iter().map(|it| (it.ns - median_ns) as f64).sum();
    let most = if length == Length::Full {
        10
    } else {
        usize::from(extra_ns >= LEAST_SHARE * steady_ns as f64)
    };
    for (position, step) in slow.iter().take(most).enumerate() {
        let more = slow.len().saturating_sub(most) as u64;
        let more = (more != 0 && position + 1 == most)
            .then(|| format!("; {}", counted(more, "more slow step")));
        let text = describe(step) + &more.unwrap_or_default();
        if position == 0 { out.labelled(BOLD, "Slow", &text)? } else { out.continued(&text)? }
    }
    Ok(())
}

/// Turns a sum over the steady steps and over the devices into the figure of one step on one device.
pub(crate) struct PerStep {
    pub(crate) count: f64,
    /// What a table's title says of that.
    pub(crate) remark: String,
}

impl PerStep {
    pub(crate) fn of(report: &Report) -> Option<Self> {
        let Steps { devices, steady_count, .. } = *report.steps.as_ref()?;
        let remark =
            if devices == 1 { String::new() } else { format!(", mean of {} GPUs", count(devices)) };
        Some(Self { count: steady_count as f64 * devices as f64, remark })
    }
}

/// Writes the idle time of the steady steps, or else of the whole run, in about `most` rows.
pub(super) fn write_idle(
    out: &mut dyn Write,
    report: &Report,
    length: Length,
    most: usize,
) -> io::Result<()> {
    let Some(idle) = &report.idle else { return Ok(()) };
    let (ns_of, all_ns) = (
        |it: &IdlePart| it.steady_ns.unwrap_or(it.ns),
        idle.steady_ns.unwrap_or(idle.total_ns) as f64,
    );
    let mut parts = Vec::from_iter(idle.causes.iter().filter(|it| ns_of(it) != 0));
    parts.sort_by_key(|it| Reverse(ns_of(it)));
    let lacks = |it: &&&IdlePart| {
        it.cause == IdleCause::Unknown || it.site.is_none() && it.cause == IdleCause::HostCompute
    };
    let lacking_ns: f64 = parts.iter().filter(lacks).map(|it| ns_of(it) as f64).sum();
    let least = if length == Length::Full { 0.001 } else { LEAST_SHARE };
    let shown = parts
        .iter()
        .take(length.limit(most))
        .take_while(|it| ns_of(it) as f64 >= least * all_ns)
        .count();
    let hidden = parts.split_off(if shown + 1 == parts.len() {
        parts.len()
    } else {
        shown.max(1).min(parts.len())
    });
    if parts.is_empty() {
        return Ok(());
    }
    let each = |ns: f64| duration(ns / PerStep::of(report).map_or(1.0, |it| it.count));
    let labels =
        Vec::from_iter(parts.iter().map(|it| it.site.as_ref().map_or("", |site| &site.label)));
    let labels = fitted_apart(&labels, LABEL_COLUMNS);
    let (label, cause) =
        (widest(0, labels.iter()), widest(0, parts.iter().map(|it| it.cause.words())));
    let cells = [10, 7];
    let code = widest(0, parts.iter().flat_map(|it| &it.source))
        .min(COLUMNS - cells.iter().sum::<usize>() - label - cause - 4);
    let names = parts.iter().zip(labels).map(|(part, shown)| {
        let source = if code == 0 {
            String::new()
        } else {
            start_of(part.source.as_deref().unwrap_or_default(), code)
        };
        let columns = [(shown, label), (source, code), (part.cause.words().into(), cause)]
            .into_iter()
            .filter(|it| it.1 != 0);
        Vec::from_iter(columns.map(|(text, width)| padded(&text, width))).join("  ")
    });
    let title = format!(
        "GPU idle, by cause{}",
        PerStep::of(report).map(|it| it.remark).unwrap_or_default()
    );
    let names = Vec::from_iter(names);
    let grid = Grid { name: widest(title.len(), names.iter()), cells };
    writeln!(
        out,
        "\n{}",
        grid.heading(&title, &[if report.steps.is_some() { "a step" } else { "total" }, "share"])
    )?;
    for (name, ns) in names.iter().zip(parts.iter().map(|it| ns_of(it) as f64)) {
        writeln!(out, "{}", grid.line(name, &[each(ns), percent(ns / all_ns)]))?;
    }
    let hidden_ns: f64 = hidden.iter().map(|it| ns_of(it) as f64).sum();
    if length == Length::Full && !hidden.is_empty() || hidden_ns >= LEAST_SHARE * all_ns {
        write_note(
            out,
            &format!("… {}, {} in all", counted(hidden.len() as u64, "more row"), each(hidden_ns)),
        )?;
    }
    let missing = idle
        .missing
        .filter(|_| lacking_ns > if length == Length::Full { 0.0 } else { NOTABLE_LACK * all_ns });
    wrapped(missing.unwrap_or_default(), COLUMNS).iter().try_for_each(|line| write_note(out, line))
}
