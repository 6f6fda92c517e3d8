//! The device idles while the host does one kind of thing. Each rule here is a cause of idle time that has its own remedy.

use super::{Context, Rule, Verdict};
use crate::report::{Focus, IdleCause};

/// `doing` follows "while".
fn verdict(context: &Context<'_>, cause: IdleCause, doing: &str) -> Option<Verdict> {
    let idle = context.idle(&[cause])?;
    let evidence = format!("The GPU idles for {} while {doing}.", context.time_each(idle.ns));
    Some(Verdict {
        evidence,
        focus: Focus::on_idle(&[cause]),
        saving_ns: Some(idle.ns),
        site: idle.site,
    })
}

#[derive(Default)]
pub(super) struct DataLoading;

impl Rule for DataLoading {
    const ID: &str = "data_loading";
    const REMEDY: &str = "Load the next batches in other threads or processes while the GPU works, or prepare the data once.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        verdict(context, IdleCause::DataLoading, "the program loads data")
    }
}

#[derive(Default)]
pub(super) struct GarbageCollection;

impl Rule for GarbageCollection {
    const ID: &str = "garbage_collection";
    const REMEDY: &str = "Call gc.freeze() after set-up, so that collections skip the objects that exist by then. Or call \
                          gc.disable(), and gc.collect() less often.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        verdict(context, IdleCause::GarbageCollection, "Python's garbage collector runs")
    }
}

#[derive(Default)]
pub(super) struct Recompilation;

impl Rule for Recompilation {
    const ID: &str = "recompilation";
    const TOPIC: &str = "compiling";
    const REMEDY: &str = "Compile each kernel once, before the loop. Pass what changes as an argument, and use few sizes.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        context.steady?;
        verdict(context, IdleCause::Compilation, "code is compiled or loaded, even after warm-up")
    }
}

#[derive(Default)]
pub(super) struct HostBlocked;

/// Each way of being blocked, with its words and its remedy.
const BLOCKS: [(IdleCause, &str, &str); 4] = [
    (
        IdleCause::Io,
        "reads, writes, or waits for another process",
        "Move the input and output to another thread, or do less of it in the loop.",
    ),
    (IdleCause::Sleep, "sleeps", "Remove the sleep, or queue the next work before it."),
    (
        IdleCause::Lock,
        "waits for a lock or for another thread",
        "Speed up the threads or workers that are waited for, add more, or let them work ahead.",
    ),
    (
        IdleCause::Descheduled,
        "has no processor",
        "Give the job more processors, or run fewer busy threads and processes beside it, for example with OMP_NUM_THREADS.",
    ),
];

fn largest_block(context: &Context<'_>) -> Option<(IdleCause, &'static str, &'static str)> {
    BLOCKS.into_iter().max_by_key(|block| context.idle(&[block.0]).map(|it| it.ns))
}

impl Rule for HostBlocked {
    const ID: &str = "host_blocked";
    const REMEDY: &str = "";

    fn remedy(&self, context: &Context<'_>) -> String {
        let Some((cause, _, remedy)) = largest_block(context) else { return Self::REMEDY.into() };
        let gil =
            " If the lock is the GIL, move the Python threads that compute to another process.";
        remedy.to_owned() + if cause == IdleCause::Lock && context.has_python() { gil } else { "" }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (cause, doing, _) = largest_block(context)?;
        verdict(context, cause, &format!("the thread that feeds it {doing}"))
    }
}
