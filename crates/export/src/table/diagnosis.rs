//! Why a program hangs, crashed or faulted: the suspects, each thread's open call, and what it waits for.

use super::{BOLD, Length, RED, Sink, YELLOW, at, write_more};
use crate::text::{cut, told_apart};
use kernelscope_analysis::report::{
    Cause, Chain, Diagnosis, OpenCall, Report, Step, SuspectName, Via,
};
use kernelscope_analysis::units::{count, counted, duration};
use std::collections::BTreeSet;
use std::io;

const NAME_COLUMNS: usize = 40;
const SUSPECT_COLUMNS: usize = 76;
/// How many of each a brief summary shows.
const BRIEF_DIAGNOSES: usize = 2;
const BRIEF_CALLS: usize = 3;
const BRIEF_QUEUES: usize = 4;
const BRIEF_SUSPECTS: usize = 20;

/// The diagnoses of faults, which are the first, and then the others.
fn split(report: &Report) -> (&[Diagnosis], &[Diagnosis]) {
    report.diagnoses.split_at(report.diagnoses.partition_point(|it| it.cause == Cause::DeviceFault))
}

/// Writes the faults, which open a summary.
pub(super) fn write_faults(out: &mut dyn Sink, report: &Report, length: Length) -> io::Result<()> {
    let (faults, most) = (split(report).0, length.limit(BRIEF_DIAGNOSES));
    for diagnosis in faults.iter().take(most) {
        write_one(out, report, diagnosis, length)?;
        writeln!(out)?;
    }
    if faults.len() > most {
        write_more(out, "Fault", (faults.len() - most) as u64, "more fault")?;
        writeln!(out)?;
    }
    Ok(())
}

/// Writes the other diagnoses.
pub(super) fn write(out: &mut dyn Sink, report: &Report, length: Length) -> io::Result<()> {
    let (others, most) = (split(report).1, length.limit(BRIEF_DIAGNOSES));
    for diagnosis in others.iter().take(most) {
        writeln!(out)?;
        write_one(out, report, diagnosis, length)?;
    }
    let more = others.len().saturating_sub(most) as u64 + report.diagnoses_omitted;
    write_more(out, "", more, "more process")
}

fn write_one(
    out: &mut dyn Sink,
    report: &Report,
    diagnosis: &Diagnosis,
    length: Length,
) -> io::Result<()> {
    write_cause(out, report, diagnosis)?;
    write_suspects(out, diagnosis, length.limit(BRIEF_SUSPECTS))?;
    write_details(out, diagnosis, length)
}

fn write_suspects(out: &mut dyn Sink, diagnosis: &Diagnosis, most: usize) -> io::Result<()> {
    // The message names the suspect of a hang.
    if diagnosis.suspects.len() <= 1 && !diagnosis.cause.is_failure() {
        return Ok(());
    }
    let names = &diagnosis.suspect_names;
    let shown = || {
        names
            .iter()
            .take(most)
            .map(|it| (it.short_name.as_deref().unwrap_or(&it.name), it.short_name.is_some()))
    };
    let forms = told_apart(shown(), SUSPECT_COLUMNS);
    for (index, (suspect, (name, is_short))) in names.iter().zip(shown()).enumerate() {
        let label = match index {
            0 if diagnosis.suspects.len() == 1 => "Suspect",
            0 => "Suspects",
            _ => "",
        };
        let name = forms.get(name).cloned().unwrap_or_else(|| cut(name, is_short, SUSPECT_COLUMNS));
        out.labelled(
            BOLD,
            label,
            &format!("{} × {name}{}", count(suspect.count), places(diagnosis, suspect)),
        )?;
    }
    write_more(out, "", names.len().saturating_sub(most) as u64, "more name")
}

/// Where the listed suspects of one name were launched: the site of the first, and how many other sites there are.
fn places(diagnosis: &Diagnosis, name: &SuspectName) -> String {
    let own = diagnosis.suspects.iter().filter(|it| (&it.name, it.kind) == (&name.name, name.kind));
    let mut sites = own.filter_map(|suspect| suspect.site.as_ref());
    let first = sites.next();
    match BTreeSet::from_iter(sites.filter(|&site| Some(site) != first)).len() as u64 {
        0 => at(first),
        others => format!("{} and {}", at(first), counted(others, "other site")),
    }
}

fn write_cause(out: &mut dyn Sink, report: &Report, diagnosis: &Diagnosis) -> io::Result<()> {
    let (style, label) = match diagnosis.cause {
        Cause::DeviceFault => (RED.bold(), "Fault"),
        cause if cause.is_failure() => (RED.bold(), "Crash"),
        cause if cause.is_hold_up() => (YELLOW.bold(), "Held up"),
        _ if diagnosis.live => (BOLD, "Now"),
        _ => (BOLD, "At end"),
    };
    let is_one_of_several = report.recordings.iter().map(|it| it.processes).sum::<u64>() > 1;
    let trace = (report.recordings.len() > 1 && diagnosis.collective.is_none())
        .then(|| format!("{}: ", diagnosis.path));
    let process = diagnosis.pid.filter(|_| is_one_of_several).map(|pid| format!("Process {pid}: "));
    let place: String = trace.into_iter().chain(process).collect();
    out.labelled(style, label, &format!("{place}{}", diagnosis.message))
}

fn write_details(out: &mut dyn Sink, diagnosis: &Diagnosis, length: Length) -> io::Result<()> {
    let (most_calls, most_queues) = (length.limit(BRIEF_CALLS), length.limit(BRIEF_QUEUES));
    let past = |ns: u64| {
        format!("{} {}", duration(ns as f64), if diagnosis.live { "ago" } else { "before the end" })
    };
    let mut shown: Vec<Vec<String>> = Vec::new();
    for call in diagnosis.open_calls.iter().take(most_calls) {
        // After a crash, the oldest command is no more suspect than the others.
        let is_shown = !diagnosis.cause.is_failure() || call.waits_for.cause == Cause::UserEvent;
        let lines = if is_shown { lines(&call.waits_for, &past) } else { Vec::new() };
        let is_repeat = !lines.is_empty() && shown.last() == Some(&lines);
        let same = if is_repeat { ", with the same wait chain" } else { "" };
        let text = format!("{}, called {}{same}", called(call), past(call.open_ns));
        out.labelled(BOLD, "Thread", &text)?;
        if !is_repeat {
            lines.iter().try_for_each(|line| out.continued(line))?;
            shown.push(lines);
        }
    }
    let more = diagnosis.open_calls.len().saturating_sub(most_calls) as u64;
    write_more(out, "Thread", more + diagnosis.open_calls_omitted, "more open call")?;
    if diagnosis.cause.is_failure() {
        return Ok(());
    }
    for queue in diagnosis.queues.iter().take(most_queues) {
        let chain = &queue.oldest_command;
        let lines = lines(chain, &past);
        let (Some(oldest), Some((first, rest))) = (chain.steps.first(), lines.split_first()) else {
            continue;
        };
        let (total, enqueued) = (count(queue.unfinished_commands), past(oldest.age_ns));
        let text = format!("of {total} unfinished, enqueued {enqueued}: {first}");
        out.labelled(BOLD, "Oldest", &text)?;
        if !shown.iter().any(|lines| lines.ends_with(rest)) {
            rest.iter().try_for_each(|line| out.continued(line))?;
            shown.push(lines);
        }
    }
    let more = diagnosis.queues.len().saturating_sub(most_queues) as u64;
    let mut steps = diagnosis.queues.iter().flat_map(|it| &it.oldest_command.steps);
    let noun = if steps.all(|it| it.stream) { "more stream" } else { "more queue" };
    write_more(out, "Oldest", more + diagnosis.queues_omitted, noun)
}

pub(super) fn on_queue(queue: Option<u32>, is_stream: bool) -> String {
    let noun = if is_stream { "stream" } else { "queue" };
    queue.map(|queue| format!(" on {noun} {queue}")).unwrap_or_default()
}

fn shown_name(name: &str, short_name: Option<&str>) -> String {
    cut(short_name.unwrap_or(name), short_name.is_some(), NAME_COLUMNS)
}

fn called(call: &OpenCall) -> String {
    let kernel = call.kernel.as_ref().map(|name| shown_name(name, call.short_kernel.as_deref()));
    let kernel = kernel.map(|name| format!(" of {name}")).unwrap_or_default();
    let (queue, place) = (on_queue(call.queue, call.stream), at(call.site.as_ref()));
    format!("{} in {}{kernel}{queue}{place}", call.thread, call.call)
}

/// A line for each step.
fn lines(chain: &Chain, past: &dyn Fn(u64) -> String) -> Vec<String> {
    let mut lines: Vec<_> = chain.steps.iter().map(|step| line(step, past)).collect();
    if chain.steps_omitted != 0 {
        let omitted = format!("… {}", counted(chain.steps_omitted, "more command"));
        lines.insert(lines.len().saturating_sub(1), omitted);
    }
    lines
}

fn line(step: &Step, past: &dyn Fn(u64) -> String) -> String {
    let link = match step.via {
        None => "",
        Some(Via::WaitList | Via::Device) => "→ waits for ",
        Some(Via::Queue) => "→ is behind ",
        Some(Via::Barrier) => "→ is behind the barrier ",
        Some(Via::SameDevice) => "→ is probably behind ",
    };
    let place = at(step.site.as_ref());
    let state = match (step.state, step.checked_ago_ns) {
        ("not_completed", _) => {
            let (thread, created) = (step.thread, past(step.age_ns));
            return format!(
                "{link}a user event that thread {thread} created {created}{place}, not completed"
            );
        }
        ("in_call", _) => format!("still in its call on thread {}", step.thread),
        ("not_followed", _) => "whose state is not tracked".into(),
        (_, Some(ns)) if step.stream => format!("unfinished when checked {}", past(ns)),
        (state, Some(ns)) => format!("{state} when checked {}", past(ns)),
        (_, None) => "not checked since its enqueue".into(),
    };
    let kind = if step.kind == "kernel" { "kernel " } else { "" };
    let name = shown_name(&step.name, step.short_name.as_deref());
    format!("{link}{kind}{name}{}{place}, {state}", on_queue(step.queue, step.stream))
}
