//! Tells of the program's descendants that crashed or were killed.

use crate::units::count;
use kernelscope_trace::{Children, Exit, KilledChild, Trace};

/// A sentence for each listed process, and one for the rest.
pub fn describe_killed(children: &Children) -> Option<String> {
    let sentence = |child: &KilledChild| {
        format!("Signal {} ended {} (process {}).", child.signal, child.name, child.pid)
    };
    let mut sentences: Vec<String> = children.listed.iter().map(sentence).collect();
    let unlisted = children.killed.saturating_sub(children.listed.len() as u64);
    if unlisted != 0 {
        sentences
            .push(format!("Signals ended {} more of the program's processes.", count(unlisted)));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// There is none if one signal ended the program and its children, as Ctrl-C does: the program has its own warning.
pub(crate) fn warning(trace: &Trace) -> Option<String> {
    let (children, own) = (&trace.ending().children, trace.ending().exit.and_then(Exit::signal));
    let is_news = own.is_none() || children.listed.iter().any(|it| Some(it.signal) != own);
    describe_killed(children).filter(|_| is_news)
}
