//! What a reader must know about the measurement before trusting the figures.

mod causes;
mod imported;
pub(crate) mod killed;
mod merged;

pub(crate) use merged::Merged;

use crate::base::Sum;
use crate::clock::MAX_DRIFT_PPM;
use crate::report::{Note, Report};
use crate::resolve::recording::is_intact;
use crate::rotation::is_rotated;
use crate::units::{count, counted, duration, percent, significant};
use kernelscope_trace::api::table::{APIS, DEVICE_LAUNCHES, UNFLUSHED, UNFLUSHED_ID};
use kernelscope_trace::{Api, Exit, Trace, UntimedCause};
use std::collections::{BTreeMap, BTreeSet};

/// Starting to record takes up to this long, and no budget can save that time.
const NOTICEABLE_NS: f64 = 2e6;

/// What was noticed among the events, beyond what the report's rows show.
#[derive(Debug, Default)]
pub(crate) struct Anomalies {
    pub(crate) out_of_order: u64,
    pub(crate) untimed: BTreeMap<Option<UntimedCause>, Sum>,
    pub(crate) past_size_limit: u64,
    /// The codes with which commands failed, where a driver gave one, and their names.
    pub(crate) failures: BTreeSet<(i32, String)>,
    /// For each device, the time by which skipped commands outlasted their estimates.
    pub(crate) unaccounted_ns: BTreeMap<String, u64>,
    pub(crate) merged: Merged,
    /// For each device whose counters were faulty, the share of its busy samples that were impossible.
    pub(crate) faulty_counters: BTreeMap<String, f64>,
    pub(crate) extensions: BTreeMap<String, Sum>,
}

type TraceRule = fn(&Trace) -> Option<String>;
type RunRule = fn(&Report, &Anomalies) -> Option<String>;

const TRACE_RULES: &[(&str, TraceRule)] = &[
    ("killed", killed),
    ("killed", killed::warning),
    (UNFLUSHED_ID, unflushed),
    ("device_launches", device_launches),
    ("in_progress", in_progress),
    ("cut_short", cut_short),
    ("cut_short", imported::cut_short),
    ("damaged", damaged),
    ("damaged", imported::damaged),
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
    ("counters_faulty", counters_faulty),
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
    // A budget saves timing events, so it cannot be missed where the recorder adds none.
    let adds_events = report.devices.iter().any(|it| it.abilities.event_cost_ns.is_some());
    notes.retain(|note| note.id != "over_budget" || adds_events || report.always_timed().is_none());
    notes.extend(imported::notes(traces).map(|message| Note { id: "imported", message }));
    notes.extend(no_gpu_work(traces, report).map(|message| Note { id: "no_gpu_work", message }));
    notes
}

fn killed(trace: &Trace) -> Option<String> {
    let signal = trace.ending().exit.and_then(Exit::signal)?;
    let kept = if trace.ending().unflushed == 0 && !is_rotated(trace) {
        " Every command that the program saw finish is in the trace."
    } else {
        ""
    };
    Some(format!("Signal {signal} ended the program.{kept}"))
}

fn unflushed(trace: &Trace) -> Option<String> {
    let processes =
        Some(trace.ending().unflushed).filter(|&it| it != 0 && !trace.condition().live)?;
    Some(format!(
        "{} {UNFLUSHED}, without calling `exit`. The last commands are counted as unfinished, so total \
         times can be too low. The kernels of the last graph launch, and the last allocations, may be missing.",
        counted(processes, "process")
    ))
}

fn device_launches(trace: &Trace) -> Option<String> {
    let processes = Some(trace.ending().device_launches).filter(|&it| it != 0)?;
    Some(format!(
        "{} {DEVICE_LAUNCHES}. Any work launched by the device is not included in the counts and has no \
         rows. A parent kernel's time lasts until its child kernels end.",
        counted(processes, "process")
    ))
}

fn budget_ignored(report: &Report, _: &Anomalies) -> Option<String> {
    let device = report.overhead?.budget_percent.and(report.always_timed())?;
    let api = Api::each_in(&device.api).next().map_or(&*device.name, |api| api.title);
    Some(format!("--max-overhead does not apply to {api}, so every {api} launch was timed."))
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
        true => "kernelscope was killed before the program ended. The figures cover what had been recorded."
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
    // The cost is a sum over threads, so the cost can exceed the wall time.
    let slowdown = required_ns / (wall_ns - cost.low_ns as f64).max(wall_ns / 2.0);
    (slowdown > budget && required_ns > NOTICEABLE_NS).then(|| {
        format!(
            "The budget of {}% could not be kept. Counting every command and timing the required ones (first \
             launches, long kernels, and commands with the program's own event) took about {}%. Raise --max-overhead.",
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
             busy time and peak memory cover only the earlier events. Raise the limit to time every event.",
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
            "Commands that --max-overhead skipped took longer than estimated, by at least {}. Sampling \
             probably missed some slow launches, so a kernel's total and interval are too low. Record \
             without --max-overhead to find that kernel.",
            times.join(" and ")
        )
    })
}

fn regions_remain(trace: &Trace) -> Option<String> {
    if let Some(backup) = trace.backup() {
        return Some(format!(
            "The trace was deleted or overwritten, so the figures are from its backup, {}. Keep that folder.",
            backup.display()
        ));
    }
    let condition = trace.condition();
    (condition.merged_regions && !condition.live)
        .then(|| "Part of the recording is in the .regions folder beside the trace; keep the folder and the trace together.".into())
}

fn unknown_events(trace: &Trace) -> Option<String> {
    let unknown = Some(trace.condition().unknown_events).filter(|&unknown| unknown != 0)?;
    Some(format!(
        "Left out {} of kinds that only a newer kernelscope knows. Upgrade to read the whole trace.",
        counted(unknown, "event")
    ))
}

fn counters_faulty(_: &Report, anomalies: &Anomalies) -> Option<String> {
    let (device, &share) = anomalies.faulty_counters.first_key_value()?;
    let others = Some(anomalies.faulty_counters.len() as u64 - 1).filter(|&it| it != 0);
    Some(format!(
        "On {device}{}, {} of the busy samples show a higher occupancy than the kernels can reach. Either the \
         multiprocessors' counters were faulty, or work that is not in the trace ran beside the kernels. Instructions, \
         occupancy and the compute figures are left out. Record again, on a GPU that nothing else uses.",
        others.map(|it| format!(" and {}", counted(it, "more device"))).unwrap_or_default(),
        percent(share),
    ))
}

fn counters_missing(trace: &Trace) -> Option<String> {
    Some(trace.missing().join(" ")).filter(|message| !message.is_empty())
}

fn invalid_timestamps(report: &Report, _: &Anomalies) -> Option<String> {
    let invalid = report.operations.iter().map(|it| it.invalid).fold(0, u64::saturating_add);
    (invalid != 0).then(|| {
        format!(
            "The driver gave missing or impossible timestamps for {}. The statistics leave those commands out.",
            counted(invalid, "command")
        )
    })
}

fn failed_commands(report: &Report, anomalies: &Anomalies) -> Option<String> {
    let failed = report.operations.iter().map(|it| it.failed).fold(0, u64::saturating_add);
    let codes = Vec::from_iter(anomalies.failures.iter().take(8).map(|(_, name)| name.as_str()));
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
            "The driver says that {} started before being queued or submitted. The statistics keep \
             the durations of those commands, but not their latencies.",
            counted(anomalies.out_of_order, "command")
        )
    })
}

fn clock_scale(report: &Report, _: &Anomalies) -> Option<String> {
    let sentences = report.devices.iter().filter_map(|device| {
        let rate = 1.0 + device.clock_drift_ppm.filter(|ppm| ppm.abs() > MAX_DRIFT_PPM)? / 1e6;
        Some(match rate > 0.0 {
            true => format!(
                "The clock of {} runs at {} times the host's, so the driver does not report nanoseconds. \
                 Times are shown as reported: multiply them by {}.",
                device.name,
                significant(rate),
                significant(1.0 / rate)
            ),
            false => format!("The clock of {} does not advance, so the device's times cannot be used.", device.name),
        })
    });
    Some(sentences.collect::<Vec<_>>().join(" ")).filter(|message| !message.is_empty())
}

fn untimed(_: &Report, anomalies: &Anomalies) -> Option<String> {
    let total = anomalies.untimed.values().map(|it| it.0).fold(0, u64::saturating_add);
    let known = anomalies.untimed.iter();
    let known =
        known.filter_map(|(&cause, &commands)| Some((causes::of_untimed(cause?), commands.0)));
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
        .map(|(name, &calls)| format!("{name} ({})", count(calls.0)))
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
        is_intact(trace)
            && !is_rotated(trace)
            && (!trace.condition().live || trace.ending().exit.is_some())
    };
    if report.operations.iter().any(|it| it.on_device) || !traces.iter().all(is_whole) {
        return None;
    }
    let apis = Vec::from_iter(APIS.iter().filter(|it| it.has_backend).map(|it| it.title));
    Some(match traces.iter().all(|trace| trace.ending().drivers_hooked == Some(0)) {
        true => format!(
            "No GPU work was recorded: no process was seen to load an {} driver. If the program did use \
             a GPU, check that child processes inherit the environment (`env -i`, `sudo` and containers clear \
             it), and run `kernelscope devices` to check the drivers and the loader.",
            apis.join(" or ")
        ),
        false => "The program used no GPU: it loaded a driver, but enqueued no command.".into(),
    })
}
