//! Names a process's cause, in words that claim no more than was measured.

use super::graph::{Graph, is_open_wait};
use super::model::Cause;
use super::remains::{Item, Model, Remains};
use super::suspects;
use crate::units::{counted, duration};
use kernelscope_trace::{Kind, State};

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

fn own_code(has_queues: bool) -> String {
    let example = if has_queues { "clSetKernelArg or a query" } else { "a query" };
    format!("in the program's own code, or in a call that is not recorded, such as {example}")
}

fn time(ns: u64) -> String {
    duration(ns as f64)
}

/// The cause, and its explanation, where nothing was unfinished.
pub(super) fn of_nothing(fate: Fate, has_queues: bool) -> (Cause, String) {
    match fate {
        Fate::Crashed(signal) => (
            Cause::CrashInProgram,
            format!(
                "{signal} came with no recorded call open and no command unfinished, so it arose {}.",
                own_code(has_queues)
            ),
        ),
        Fate::Live => (
            Cause::NothingOutstanding,
            "No recorded call is open and no command is unfinished.".into(),
        ),
        Fate::Ended => (
            Cause::NothingOutstanding,
            "No recorded call was open and no command was unfinished.".into(),
        ),
    }
}

/// `calls` are the open ones, with the most telling first.
pub(super) fn of<'a>(
    graph: &Graph<'a>,
    calls: &[usize],
    fate: Fate,
    is_synced: bool,
) -> Verdict<'a> {
    let Fate::Crashed(signal) = fate else { return of_hang(graph, calls, fate) };
    let (remains, items) = (graph.remains, &graph.remains.items);
    let (cause, mut message) = crash(graph, calls.iter().map(|&index| &items[index]), signal);
    let mut suspects = suspects::of_crash(remains);
    if let Some(sentence) = suspects::sentence(remains, &suspects, "command", is_synced) {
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
    let (remains, items) = (graph.remains, &graph.remains.items);
    let pending = (0..items.len()).filter(|&index| items[index].is_pending());
    // A call that has only just begun explains less than the commands do.
    let chosen = calls.iter().copied().find(|&index| graph.is_telling(&items[index]));
    let chosen = chosen.or_else(|| pending.max_by_key(|&index| graph.blame(index)));
    let Some(chosen) = chosen.or(calls.first().copied()) else {
        let (cause, message) = of_nothing(fate, remains.has_model(Model::Queues));
        return Verdict { cause, message, suspects: Vec::new() };
    };
    let (root, cause) = graph.root(chosen);
    let mut message = match cause {
        Cause::Unseen if is_open_wait(&items[chosen]) => format!(
            "{} is the oldest awaited command that was not seen to end. That does not show a hang: it may \
             have finished unseen, and the wait be for a later one.",
            subject(remains, root)
        ),
        _ => explain(graph, root, cause, fate),
    };
    let suspects = suspects::of_hang(graph, root, cause);
    let gate = graph.gates_before(root).last().map(|index| &items[index]);
    if let Some(gate) = gate.filter(|_| !suspects.is_empty()) {
        message += &format!(
            " But {} came earlier, and its end is not recorded, so that call may be what holds up the stream.",
            subject(remains, gate)
        );
    }
    let mut rivals = graph.roots(Cause::Running).map(|index| &items[index]);
    match cause {
        Cause::NotStarted => message.extend(rivals.next().map(|rival| {
            format!(" {} was running meanwhile, and may hold the device.", subject(remains, rival))
        })),
        Cause::Running => message.extend(
            Some(rivals.count() as u64 - 1)
                .filter(|&it| it != 0)
                .map(|more| format!(" The same holds for {}.", counted(more, "other command"))),
        ),
        _ => {}
    }
    Verdict { cause, message, suspects }
}

fn queue_noun(item: &Item) -> &'static str {
    if item.on_streams { "stream" } else { "queue" }
}

fn on_queue(item: &Item) -> String {
    item.queue.map(|id| format!(" on {} {}", queue_noun(item), id.get())).unwrap_or_default()
}

/// A command, at the start of a sentence.
pub(super) fn subject(remains: &Remains, item: &Item) -> String {
    let kind = if item.kind == Kind::Kernel { "Kernel " } else { "" };
    let name = remains.short_name(item).unwrap_or(remains.name(item.name));
    format!("{kind}{name}{}", on_queue(item))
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
        if let Some(build) = graph.remains.items.iter().find(|it| it.kind == Kind::Compile) {
            let call = graph.remains.name(build.call);
            let message = format!(
                "{signal} came while a build that {call} had begun went on in the background. Which thread raised it is not known."
            );
            return (Cause::CrashInBuild, message);
        }
        let message = format!(
            "{signal} came with no recorded call open, so it arose {}, or on a thread of the driver's.",
            own_code(graph.remains.has_model(Model::Queues))
        );
        return (Cause::CrashOutsideCalls, message);
    };
    let (cause, thread, name) = (cause_of(call), call.thread, graph.remains.name(call.call));
    let hint = match cause {
        Cause::CrashInBuild => "Suspect the driver's compiler, or the call's arguments.",
        Cause::CrashInWait if call.on_streams => "Suspect another thread, or the driver.",
        Cause::CrashInWait => {
            "On a CPU device, a kernel or a transfer that goes out of bounds can do that."
        }
        _ if call.is_unfinished_work() && !call.on_streams => {
            "Suspect the call's arguments, the driver, or on a CPU device the command itself."
        }
        _ => "Suspect the call's arguments, a callback that it ran, or the driver.",
    };
    let doing = if cause == Cause::CrashInWait { "waited in" } else { "was inside" };
    (
        cause,
        format!(
            "{signal} came while thread {thread} {doing} {name}. {hint} Which thread raised it is not known."
        ),
    )
}

fn explain(graph: &Graph<'_>, root: &Item, cause: Cause, fate: Fate) -> String {
    let (has, is) = if fate == Fate::Live { ("has", "is") } else { ("had", "was") };
    let (thread, name) = (root.thread, graph.remains.name(root.name));
    let (what, queue) = (subject(graph.remains, root), on_queue(root));
    let still = time(graph.still_ns(root).unwrap_or(0));
    match cause {
        Cause::UserEvent => format!(
            "Work {is} held up by a user event that thread {thread} created and nobody {has} completed with clSetUserEventStatus."
        ),
        Cause::Running if root.on_streams => format!(
            "{what} {is} the oldest unfinished command on its stream, where nothing {has} finished for {still}."
        ),
        Cause::Running => format!(
            "{what} was still running when last checked, and nothing on its queue had ended for {still}. It is a long one, or never ends."
        ),
        Cause::Unflushed => format!(
            "{what} was never flushed, and the driver had not submitted it after {still}. Call clFlush on its queue before \
             polling it or waiting for it from elsewhere."
        ),
        Cause::NotStarted => format!(
            "{what} was flushed and waits for nothing that was recorded, but the driver had not {} it after {still}.",
            if root.is_in(State::Submitted) { "started" } else { "submitted" }
        ),
        Cause::Progressing => format!(
            "Commands{queue} were still ending when last checked: there is no sign of a hang."
        ),
        Cause::Building if root.on_streams => {
            format!("Thread {thread} {is} inside {name}, which loads or compiles device code.")
        }
        Cause::Building => {
            format!("A build that thread {thread} began with {name} {has} not ended.")
        }
        Cause::InDriver => format!(
            "Thread {thread} {is} inside {}, and no earlier command {is} known to hold it up.",
            graph.remains.name(root.call)
        ),
        _ => format!(
            "{what} {has} not been seen to end, which is no sign of a hang: it may have finished since it was {}.{}",
            if root.checked_ns().is_some() { "last checked" } else { "enqueued" },
            if graph.is_unflushed(root) {
                " It was never flushed, so the driver need not have started it."
            } else {
                ""
            }
        ),
    }
}
