//! What a reader must know about the measurement before trusting the figures.

mod causes;

use crate::report::{Note, Report};
use crate::rotation::is_rotated;
use crate::units::{count, counted, duration, significant};
use kernelscope_trace::{Exit, Trace, UntimedCause};
use std::collections::{BTreeMap, BTreeSet};

/// A clock that is further off than this is in the wrong unit; it is not drifting.
pub(crate) const MAX_DRIFT_PPM: f64 = 10_000.0;

/// Starting to record takes up to this long, which no budget can save.
const NOTICEABLE_NS: f64 = 2e6;

/// What was noticed among the events, beyond what the report's rows show.
#[derive(Debug, Default)]
pub(crate) struct Anomalies {
    pub(crate) out_of_order: u64,
    untimed: BTreeMap<Option<UntimedCause>, u64>,
    pub(crate) past_size_limit: u64,
    /// The codes with which commands failed, where a driver gave one.
    pub(crate) failures: BTreeSet<i32>,
    /// For each device, the time by which skipped commands outlasted their estimates.
    pub(crate) unaccounted_ns: BTreeMap<String, u64>,
    pub(crate) merged: crate::summary::merged::Merged,
    extensions: BTreeMap<String, u64>,
}

impl Anomalies {
    pub(crate) fn add_untimed(&mut self, cause: Option<UntimedCause>, commands: u64) {
        let total = self.untimed.entry(cause).or_default();
        *total = total.saturating_add(commands);
    }

    pub(crate) fn add_extension(&mut self, name: String, calls: u64) {
        let total = self.extensions.entry(name).or_default();
        *total = total.saturating_add(calls);
    }
}

type TraceRule = fn(&Trace) -> Option<String>;
type RunRule = fn(&Report, &Anomalies) -> Option<String>;

const TRACE_RULES: &[(&str, TraceRule)] = &[
    ("killed", killed),
    ("killed", crate::killed::warning),
    ("cuda_unflushed", cuda_unflushed),
    ("device_launches", device_launches),
    ("in_progress", in_progress),
    ("cut_short", cut_short),
    ("damaged", damaged),
    ("recorder_failed", recorder_failed),
    ("dropped", dropped),
    ("over_budget", over_budget),
    ("regions_remain", regions_remain),
    ("unknown_events", unknown_events),
    ("counters_missing", counters_missing),
];

const RUN_RULES: &[(&str, RunRule)] = &[
    ("start_discarded", start_discarded),
    ("invalid_timestamps", invalid_timestamps),
    ("failed_commands", failed_commands),
    ("timestamp_order", timestamp_order),
    ("clock_scale", clock_scale),
    ("kernel_limit", |_, anomalies| anomalies.merged.warning()),
    ("unaccounted_time", unaccounted_time),
    ("budget_ignored", budget_ignored),
    ("sync", sync),
    ("untimed", untimed),
    ("extension_enqueues", extension_enqueues),
];

pub(crate) fn all(traces: &[Trace], report: &Report, anomalies: &Anomalies) -> Vec<Note> {
    let mut notes = Vec::new();
    for trace in traces {
        let which =
            if traces.len() > 1 { format!("{}: ", trace.path().display()) } else { String::new() };
        let note = |&(id, rule): &(_, TraceRule)| {
            Some(Note { id, message: format!("{which}{}", rule(trace)?) })
        };
        notes.extend(TRACE_RULES.iter().filter_map(note));
    }
    notes.extend(
        RUN_RULES
            .iter()
            .filter_map(|&(id, rule)| Some(Note { id, message: rule(report, anomalies)? })),
    );
    notes.extend(size_limit(traces, anomalies).map(|message| Note { id: "size_limit", message }));
    // No budget applies to CUDA, so none has been missed there.
    let has_only_cuda = report.has_cuda() && report.devices.iter().all(|it| it.api == "cuda");
    notes.retain(|note| note.id != "over_budget" || !has_only_cuda);
    notes.extend(no_gpu_work(traces, report).map(|message| Note { id: "no_gpu_work", message }));
    notes
}

fn killed(trace: &Trace) -> Option<String> {
    let signal = trace.ending().exit.and_then(Exit::signal)?;
    let kept = if trace.ending().unflushed == 0 && !is_rotated(trace) {
        " Every command that it saw finish is in the trace."
    } else {
        ""
    };
    Some(format!("Signal {signal} ended the program.{kept}"))
}

fn cuda_unflushed(trace: &Trace) -> Option<String> {
    let processes =
        Some(trace.ending().unflushed).filter(|&it| it != 0 && !trace.condition().live)?;
    Some(format!(
        "{} ended without `exit` before CUPTI had given the times of the last CUDA commands. Those commands \
         are counted as unfinished, so total times can be too low. The kernels inside a last graph launch, and \
         the last allocations, may be missing.",
        counted(processes, "process")
    ))
}

fn device_launches(trace: &Trace) -> Option<String> {
    let processes = Some(trace.ending().device_launches).filter(|&it| it != 0)?;
    Some(format!(
        "{} loaded GPU code that uses CUDA's device runtime, or made a graph that kernels can launch. \
         Any work launched by the device is not included in the counts and has no rows. A parent kernel's time \
         lasts until its child kernels end.",
        counted(processes, "process")
    ))
}

fn budget_ignored(report: &Report, _: &Anomalies) -> Option<String> {
    (report.overhead?.budget_percent.is_some() && report.has_cuda()).then(|| {
        "--max-overhead does not apply to CUDA, where CUPTI times every launch or none. All were timed."
            .into()
    })
}

fn sync(report: &Report, _: &Anomalies) -> Option<String> {
    report.has_sync().then(|| {
        "These times were measured with a wait after each launch (--sync), which slows the program and \
         keeps commands from overlapping. Findings about waiting and overlap are left out."
            .into()
    })
}

fn in_progress(trace: &Trace) -> Option<String> {
    let who = match trace.ending().exit {
        Some(_) => "Processes that the program left running are still being recorded",
        None => "The recording is still running",
    };
    trace.condition().live.then(|| format!("{who}; these are the figures so far."))
}

fn cut_short(trace: &Trace) -> Option<String> {
    let condition = trace.condition();
    condition.cut_short.then(|| match condition.merged_regions {
        true => "kernelscope was killed before the program ended; this is what had been recorded."
            .into(),
        false => {
            "The trace stops before the end of the recording, and the figures cover the part that is there. \
             If `kernelscope run` made the trace and left a .regions folder, put that folder beside the trace."
                .into()
        }
    })
}

fn damaged(trace: &Trace) -> Option<String> {
    let condition = trace.condition();
    let parts = [
        (condition.damaged_bytes, "unreadable byte"),
        (condition.damaged_regions, "unreadable region"),
        (condition.lost_events, "lost event"),
    ];
    let parts: Vec<String> =
        parts.iter().filter(|it| it.0 != 0).map(|&(number, noun)| counted(number, noun)).collect();
    condition.is_damaged().then(|| {
        format!("The trace is damaged ({}); the figures cover the rest.", parts.join(", "))
    })
}

fn recorder_failed(trace: &Trace) -> Option<String> {
    let failure = trace.ending().failure.as_ref()?;
    Some(format!("Part of the program was not recorded, and ran on as usual: {failure}"))
}

fn dropped(trace: &Trace) -> Option<String> {
    let ending = trace.ending();
    let known =
        ending.dropped_by_cause.iter().map(|(&cause, &events)| (causes::of_loss(cause), events));
    (ending.dropped != 0).then(|| {
        format!(
            "Dropped {}, so counts and totals are too low. {}",
            counted(ending.dropped, "event"),
            causes::explain(known, ending.dropped, "event")
        )
    })
}

fn over_budget(trace: &Trace) -> Option<String> {
    let (recording, cost) = (trace.recording()?, trace.ending().cost?);
    let budget = recording.max_overhead_ppm? as f64 / 1e6;
    let wall_ns = trace.ending().end_ns?.saturating_sub(recording.start_ns) as f64;
    let required_ns = cost.low_ns.saturating_sub(cost.optional_ns) as f64;
    // Threads pay side by side, so their sum can pass the wall time.
    let slowdown = required_ns / (wall_ns - cost.low_ns as f64).max(wall_ns / 2.0);
    (slowdown > budget && required_ns > NOTICEABLE_NS).then(|| {
        format!(
            "The budget of {}% could not be kept: counting every command, and timing those that must be timed (first \
             launches, long kernels, and commands with the program's own event), took about {}% by itself.",
            (budget * 1e6).round() / 1e4,
            significant(100.0 * slowdown)
        )
    })
}

fn start_discarded(report: &Report, _: &Anomalies) -> Option<String> {
    let discarded = report.discarded?;
    Some(format!(
        "The start of the run was discarded to keep within --max-size: {}. The trace is whole from {} \
         on, and the figures cover nothing earlier. Peak memory, leaks and first launches are not known.",
        counted(discarded.events, "event"),
        duration(discarded.whole_from_ns as f64)
    ))
}

fn size_limit(traces: &[Trace], anomalies: &Anomalies) -> Option<String> {
    let has_max_size =
        |trace: &Trace| trace.recording().is_some_and(|it| it.max_size_bytes.is_some());
    let limit =
        if traces.iter().any(has_max_size) { "--max-size" } else { "the runtime's session_events" };
    (anomalies.past_size_limit != 0).then(|| {
        format!(
            "The trace reached its limit ({limit}), and has only counts and bytes for the last {}. Times, \
             busy time and peak memory cover what came before.",
            counted(anomalies.past_size_limit, "event")
        )
    })
}

fn unaccounted_time(_: &Report, anomalies: &Anomalies) -> Option<String> {
    let times: Vec<String> = anomalies
        .unaccounted_ns
        .iter()
        .map(|(device, &ns)| format!("{} on {device}", duration(ns as f64)))
        .collect();
    (!times.is_empty()).then(|| {
        format!(
            "Commands that --max-overhead skipped held up their queue for longer than the estimates \
             allow, by at least {}. Sampling probably missed some slow launches, so a kernel's total and \
             interval are too low. Record without --max-overhead to find that kernel.",
            times.join(" and ")
        )
    })
}

fn regions_remain(trace: &Trace) -> Option<String> {
    let condition = trace.condition();
    (condition.merged_regions && !condition.live)
        .then(|| "Part of the recording is in the .regions folder beside the trace; keep the two together.".into())
}

fn unknown_events(trace: &Trace) -> Option<String> {
    let unknown = Some(trace.condition().unknown_events).filter(|&unknown| unknown != 0)?;
    Some(format!(
        "Left out {} of kinds that only a newer kernelscope knows.",
        counted(unknown, "event")
    ))
}

fn counters_missing(trace: &Trace) -> Option<String> {
    Some(trace.missing().join(" ")).filter(|message| !message.is_empty())
}

fn invalid_timestamps(report: &Report, _: &Anomalies) -> Option<String> {
    let invalid = report.operations.iter().map(|it| it.invalid).fold(0, u64::saturating_add);
    (invalid != 0).then(|| {
        format!(
            "The driver gave missing or impossible timestamps for {}, which the statistics leave out.",
            counted(invalid, "command")
        )
    })
}

fn failed_commands(report: &Report, anomalies: &Anomalies) -> Option<String> {
    let failed = report.operations.iter().map(|it| it.failed).fold(0, u64::saturating_add);
    let name = |&code: &i32| match code {
        -4 => "CL_MEM_OBJECT_ALLOCATION_FAILURE".into(),
        -5 => "CL_OUT_OF_RESOURCES".into(),
        -6 => "CL_OUT_OF_HOST_MEMORY".into(),
        -14 => "CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST".into(),
        code => format!("code {code}"),
    };
    let codes: Vec<String> = anomalies.failures.iter().take(8).map(name).collect();
    (!codes.is_empty()).then(|| {
        format!(
            "{} ended in an error ({}), and gave no time.",
            counted(failed, "command"),
            codes.join(", ")
        )
    })
}

fn timestamp_order(_: &Report, anomalies: &Anomalies) -> Option<String> {
    (anomalies.out_of_order != 0).then(|| {
        format!(
            "The driver says that {} started before being queued or submitted. The durations are kept; \
             the latencies are not.",
            counted(anomalies.out_of_order, "command")
        )
    })
}

fn clock_scale(report: &Report, _: &Anomalies) -> Option<String> {
    let sentences = report.devices.iter().filter_map(|device| {
        let rate = 1.0 + device.clock_drift_ppm.filter(|ppm| ppm.abs() > MAX_DRIFT_PPM)? / 1e6;
        Some(match rate > 0.0 {
            true => format!(
                "The clock of {} runs at {} times the host's, so its driver does not report nanoseconds. \
                 Times are shown as reported: multiply them by {}.",
                device.name,
                significant(rate),
                significant(1.0 / rate)
            ),
            false => format!("The clock of {} does not advance, so none of its times can be used.", device.name),
        })
    });
    Some(sentences.collect::<Vec<_>>().join(" ")).filter(|message| !message.is_empty())
}

fn untimed(_: &Report, anomalies: &Anomalies) -> Option<String> {
    let total = anomalies.untimed.values().copied().fold(0, u64::saturating_add);
    let known = anomalies.untimed.iter();
    let known =
        known.filter_map(|(&cause, &commands)| Some((causes::of_untimed(cause?), commands)));
    (total != 0).then(|| {
        format!(
            "Counted {} without timing, so totals are too low. {}",
            counted(total, "command"),
            causes::explain(known, total, "command")
        )
    })
}

fn extension_enqueues(_: &Report, anomalies: &Anomalies) -> Option<String> {
    let calls: Vec<String> = anomalies
        .extensions
        .iter()
        .map(|(name, &calls)| format!("{name} ({})", count(calls)))
        .collect();
    (!calls.is_empty()).then(|| {
        format!(
            "These calls were counted but not timed, because kernelscope does not know their extensions: {}.",
            calls.join(", ")
        )
    })
}

fn no_gpu_work(traces: &[Trace], report: &Report) -> Option<String> {
    let is_whole = |trace: &Trace| {
        let condition = trace.condition();
        let ending = trace.ending();
        !condition.cut_short
            && !condition.is_damaged()
            && !is_rotated(trace)
            && ending.dropped == 0
            && ending.failure.is_none()
            && ending.unflushed == 0
            && ending.children.killed == 0
            && (!condition.live || ending.exit.is_some())
    };
    if report.operations.iter().any(|it| it.on_device) || !traces.iter().all(is_whole) {
        return None;
    }
    Some(match traces.iter().all(|trace| trace.ending().drivers_hooked == Some(0)) {
        true => "No GPU work was recorded: no process was seen to load an OpenCL or CUDA driver. If the program \
                 did use a GPU, check that its children inherit its environment (`env -i`, `sudo` and containers \
                 clear it), and run `kernelscope devices` to check the drivers and the loader."
            .into(),
        false => "The program used no GPU: it loaded a driver, but enqueued no command.".into(),
    })
}
