//! The warnings of a trace that was converted from another profiler's file.

use crate::units::counted;
use kernelscope_trace::Trace;

pub(super) fn cut_short(trace: &Trace) -> Option<String> {
    let import = trace.ending().import.as_ref().filter(|it| it.is_cut_short)?;
    Some(format!(
        "The file of {} is cut short, and the figures cover the part that is there. The file is not in the order of \
         time, so commands can be missing anywhere, and steps and idle time are left out. Copy or export it again.",
        import.source
    ))
}

pub(super) fn damaged(trace: &Trace) -> Option<String> {
    let import = trace.ending().import.as_ref().filter(|it| it.lost_events != 0)?;
    Some(format!(
        "The file of {} has {} that could not be read, so counts and totals are too low.",
        import.source,
        counted(import.lost_events, "event")
    ))
}

/// The importers' notes. A note that all traces share is given once, and any other with its trace's path.
pub(super) fn notes(traces: &[Trace]) -> impl Iterator<Item = String> {
    fn of(trace: &Trace) -> &[String] {
        trace.ending().import.as_ref().map_or(&[], |it| &it.notes)
    }
    let first = traces.first().map_or(&[][..], of);
    let common = Vec::from_iter(
        first.iter().filter(|note| traces.iter().all(|it| of(it).contains(note))).cloned(),
    );
    let own = traces.iter().flat_map(|trace| {
        let notes = of(trace).iter().filter(|note| !common.contains(note));
        notes.map(|note| format!("{}: {note}", trace.path().display()))
    });
    let own = Vec::from_iter(own);
    common.into_iter().chain(own)
}
