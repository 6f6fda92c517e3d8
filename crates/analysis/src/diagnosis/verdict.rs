//! Names a process's cause, in words that claim no more than was measured.

use super::graph::{Graph, is_open_wait};
use super::outstanding::{Item, Outstanding};
use super::suspects;
use crate::report::Cause;
use crate::units::{counted, duration};
use kernelscope_trace::{Api, Kind, State};

const UNKNOWN_THREAD: &str = "The thread that raised the signal is not known.";

/// What is known of a process's end.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Fate {
    Live,
    /// A signal that a fault or an abort raises ended the program.
    Crashed(&'static str),
    Ended,
}

impl Fate {
    /// By Linux's numbers, since only there is a program's end recorded.
    pub(super) fn of_signal(signal: u8) -> Self {
        Self::Crashed(match signal {
            4 => "SIGILL",
            5 => "SIGTRAP",
            6 => "SIGABRT",
            7 => "SIGBUS",
            8 => "SIGFPE",
            11 => "SIGSEGV",
            31 => "SIGSYS",
            _ => return Self::Ended,
        })
    }
}

/// A cause, its explanation, and the commands that could be behind it.
pub(super) struct Verdict<'a> {
    pub(super) cause: Cause,
    pub(super) message: String,
    pub(super) suspects: Vec<&'a Item>,
}

fn own_code(api: &Api) -> String {
    let examples = api.unrecorded_calls;
    format!("the program's own code, or a call that is not recorded, such as {examples}")
}

/// The cause, and its explanation, where nothing was unfinished.
pub(super) fn of_nothing(fate: Fate, api: &Api) -> (Cause, String) {
    let is = if fate == Fate::Live { "is" } else { "was" };
    let Fate::Crashed(signal) = fate else {
        let message = format!("No recorded call {is} open and no command {is} unfinished.");
        return (Cause::NothingOutstanding, message);
    };
    let what = format!("{signal} came with no recorded call open and no command unfinished");
    (Cause::CrashInProgram, format!("{what}. Look in {}.", own_code(api)))
}

/// `calls` are the open ones, with the highest ranked first.
pub(super) fn of<'a>(
    graph: &Graph<'a>,
    calls: &[usize],
    fate: Fate,
    is_synced: bool,
) -> Verdict<'a> {
    let Fate::Crashed(signal) = fate else { return of_hang(graph, calls, fate) };
    let (work, items) = (graph.work, &graph.work.items);
    let (cause, mut message) = crash(graph, calls.iter().map(|&index| &items[index]), signal);
    let mut suspects = suspects::of_crash(work);
    if let Some(sentence) = suspects::sentence(work, &suspects, "command", is_synced) {
        message += &format!(" {sentence}");
    } else if graph.roots(Cause::Running).next().is_some() {
        // A watchdog, such as NCCL's, aborts a program that hangs.
        let hang = of_hang(graph, calls, Fate::Ended);
        if hang.cause == Cause::Running {
            message += &format!(" {}", hang.message);
            suspects = hang.suspects;
        }
    }
    Verdict { cause, message, suspects }
}

fn of_hang<'a>(graph: &Graph<'a>, calls: &[usize], fate: Fate) -> Verdict<'a> {
    let (work, items) = (graph.work, &graph.work.items);
    let pending = (0..items.len()).filter(|&index| items[index].is_pending());
    // A call that has only just begun explains less than the commands do.
    let chosen = calls.iter().copied().find(|&index| graph.may_show_hang(&items[index]));
    let chosen = chosen.or_else(|| pending.max_by_key(|&index| graph.rank(index)));
    let Some(chosen) = chosen.or(calls.first().copied()) else {
        let (cause, message) = of_nothing(fate, Api::common(work.queue_apis()));
        return Verdict { cause, message, suspects: Vec::new() };
    };
    let (root, cause) = graph.root(chosen);
    let mut message = match cause {
        Cause::Unseen if is_open_wait(&items[chosen]) => format!(
            "{} is the oldest awaited command that was still pending. The command may have finished since, \
             and the thread may be waiting for a later command, so this is no sign of a hang.",
            subject(work, root)
        ),
        _ => explain(graph, root, cause, fate),
    };
    let suspects = suspects::of_hang(graph, root, cause);
    let gate = graph.gates_before(root).last().map(|index| &items[index]);
    if let Some(gate) = gate.filter(|_| !suspects.is_empty()) {
        message += &format!(
            " But {} came earlier and its end is not recorded, so that call may be blocking the {}.",
            subject(work, gate),
            work.words(gate).queue
        );
    }
    let mut running = graph.roots(Cause::Running).map(|index| &items[index]);
    match cause {
        Cause::NotStarted => message.extend(running.next().map(|other| {
            let other = subject(work, other);
            format!(" {other} was running meanwhile, and may be occupying the device.")
        })),
        Cause::Running => message.extend(
            Some(running.count() as u64 - 1)
                .filter(|&it| it != 0)
                .map(|more| format!(" The same holds for {}.", counted(more, "other command"))),
        ),
        _ => {}
    }
    Verdict { cause, message, suspects }
}

fn on_queue(work: &Outstanding, item: &Item) -> String {
    let noun = work.words(item).queue;
    item.queue.map(|id| format!(" on {noun} {}", id.get())).unwrap_or_default()
}

/// A command, at the start of a sentence.
pub(super) fn subject(work: &Outstanding, item: &Item) -> String {
    let kind = if item.kind == Kind::Kernel { "Kernel " } else { "" };
    let name = work.short_name(item).unwrap_or(work.name(item.name));
    format!("{kind}{name}{}", on_queue(work, item))
}

fn crash<'a>(
    graph: &Graph<'_>,
    calls: impl Iterator<Item = &'a Item>,
    signal: &str,
) -> (Cause, String) {
    let cause_of = |item: &Item| match item.kind {
        Kind::Compile => Cause::CrashInBuild,
        _ if is_open_wait(item) => Cause::CrashInWait,
        _ => Cause::CrashInCall,
    };
    let Some(call) = calls.max_by_key(|it| (cause_of(it), it.begin_ns)) else {
        if let Some(build) = graph.work.items.iter().find(|it| it.kind == Kind::Compile) {
            let call = graph.work.name(build.call);
            let message = format!(
                "{signal} came during a background build that {call} had started. {UNKNOWN_THREAD}"
            );
            return (Cause::CrashInBuild, message);
        }
        let message = format!(
            "{signal} came with no recorded call open. Look in {}, or a driver thread.",
            own_code(Api::common(graph.work.queue_apis()))
        );
        return (Cause::CrashOutsideCalls, message);
    };
    let (cause, thread, name) = (cause_of(call), call.thread, graph.work.name(call.call));
    let hint = match cause {
        Cause::CrashInBuild => "Suspect the driver's compiler, or the call's arguments.",
        Cause::CrashInWait if call.on_streams => "Suspect another thread, or the driver.",
        Cause::CrashInWait => {
            "On a CPU device, suspect a kernel or a transfer that goes out of bounds."
        }
        _ if call.is_unfinished_work() && !call.on_streams => {
            "Suspect the call's arguments, the driver, or on a CPU device the command itself."
        }
        _ => "Suspect the call's arguments, a callback that ran inside the call, or the driver.",
    };
    let doing = if cause == Cause::CrashInWait { "waited in" } else { "was inside" };
    (cause, format!("{signal} came while thread {thread} {doing} {name}. {hint} {UNKNOWN_THREAD}"))
}

fn explain(graph: &Graph<'_>, root: &Item, cause: Cause, fate: Fate) -> String {
    let (has, is) = if fate == Fate::Live { ("has", "is") } else { ("had", "was") };
    let (thread, name) = (root.thread, graph.work.name(root.name));
    let (what, queue) = (subject(graph.work, root), on_queue(graph.work, root));
    let still = duration(graph.stall_ns(root).unwrap_or(0) as f64);
    let Api { flush_call, complete_event_call, .. } = Api::common(graph.work.queue_apis());
    match cause {
        Cause::UserEvent => format!(
            "Work {is} held up by a user event that thread {thread} created and no thread {has} completed. Complete the event with {complete_event_call}."
        ),
        Cause::Running if root.on_streams => format!(
            "{what} {is} the oldest unfinished command on its {}, where nothing {has} finished for {still}.",
            graph.work.words(root).queue
        ),
        Cause::Running => format!(
            "{what} was still running when last checked, and nothing on its queue had ended for {still}. The command is very slow, or never ends."
        ),
        Cause::Unflushed => format!(
            "{what} was never flushed, and the driver had not submitted the command after {still}. Call {flush_call} on the \
             queue before polling the command's event or waiting for that event on another queue."
        ),
        Cause::NotStarted => format!(
            "{what} was flushed and waits for nothing that was recorded, but the driver had not {} the command after {still}.",
            if root.is_in(State::Submitted) { "started" } else { "submitted" }
        ),
        Cause::Progressing => format!(
            "Commands{queue} were still completing when last checked, so there is no sign of a hang."
        ),
        Cause::Building if root.on_streams => {
            format!("Thread {thread} {is} inside {name}, which loads or compiles device code.")
        }
        Cause::Building => {
            format!("A build that thread {thread} began with {name} {has} not ended.")
        }
        Cause::InDriver => format!(
            "Thread {thread} {is} inside {}, and no earlier command {is} known to block the call.",
            graph.work.name(root.call)
        ),
        _ => format!(
            "{what} {is} still pending. The command may have finished since it was {}, so this is no sign of a hang.{}",
            if root.checked_ns().is_some() { "last checked" } else { "enqueued" },
            if graph.is_unflushed(root) {
                " The queue was never flushed, so the driver may not have started the command."
            } else {
                ""
            }
        ),
    }
}
