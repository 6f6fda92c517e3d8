//! The commands that could have caused a hang, a crash or a fault.

use super::graph::Graph;
use super::outstanding::{Item, Outstanding};
use super::verdict::subject;
use crate::report::{Cause, Diagnosis, Suspect, SuspectName};
use crate::units::counted;
use kernelscope_trace::QueueId;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

/// Past this many, only the first suspect of each name is listed.
const MOST_SUSPECTS: usize = 256;

/// The suspects of a hang whose chain ends at `root`, in launch order.
pub(super) fn of_hang<'a>(graph: &Graph<'a>, root: &'a Item, cause: Cause) -> Vec<&'a Item> {
    let is_held_back = cause == Cause::Unseen && root.on_streams;
    let causes: &[Cause] = match cause {
        _ if is_held_back => &[Cause::Running],
        Cause::Running => &[Cause::Running],
        Cause::NotStarted => &[Cause::NotStarted, Cause::Running],
        Cause::Unflushed => &[Cause::Unflushed],
        _ => &[],
    };
    let items = &graph.work.items;
    let roots: Vec<_> = causes.iter().flat_map(|&cause| graph.roots(cause)).collect();
    let is_stuck_call = cause == Cause::InDriver && graph.may_show_hang(root);
    let gated = roots.iter().map(|&index| &items[index]).chain(is_stuck_call.then_some(root));
    let gates = gated.flat_map(|item| graph.gates_before(item));
    // Behind a running command, the recorder cannot learn whether later commands on other streams have finished.
    let is_unknown = |&index: &usize| {
        let item = &items[index];
        item.on_streams && item.is_pending() && graph.root(index).1 == Cause::Unseen
    };
    let unknown = (0..items.len()).filter(is_unknown).filter(|_| !roots.is_empty());
    let all: BTreeSet<_> = roots.iter().copied().chain(gates).chain(unknown).collect();
    all.into_iter().map(|index| &items[index]).collect()
}

/// The suspects of a signal. A kernel on a CPU raises one itself, and some drivers abort on a
/// GPU's fault. A device with streams reports its faults as errors, so it has no part in a crash.
pub(super) fn of_crash(work: &Outstanding) -> Vec<&Item> {
    work.items.iter().filter(|it| it.is_unfinished_work() && !it.on_streams).collect()
}

/// Names the only suspect of a crash or a fault, or says how to find the culprit among several.
pub(super) fn sentence(
    work: &Outstanding,
    suspects: &[&Item],
    noun: &str,
    is_synced: bool,
) -> Option<String> {
    let advice = match is_synced {
        true => "",
        false => " Run again with `kernelscope run --sync` to narrow the suspects down to one.",
    };
    match suspects {
        [] => None,
        [only] => Some(format!("{} was the only unfinished {noun}.", subject(work, only))),
        _ => Some(format!(
            "{} had not been seen to finish, and any of them could be the cause.{advice}",
            counted(suspects.len() as u64, noun)
        )),
    }
}

/// Adds suspects to a diagnosis.
pub(super) fn list(
    diagnosis: &mut Diagnosis,
    work: &Outstanding,
    suspects: &[&Item],
    until_ns: u64,
) {
    let mut positions = FxHashMap::default();
    for item in suspects {
        let (name, kind) = (work.name(item.name), item.kind.name());
        let names = &mut diagnosis.suspect_names;
        let position = *positions.entry((name, kind)).or_insert_with(|| {
            let short_name = work.short_name(item).map(Into::into);
            names.push(SuspectName { name: name.into(), short_name, kind, count: 0 });
            names.len() - 1
        });
        names[position].count += 1;
        if names[position].count > 1 && diagnosis.suspects.len() >= MOST_SUSPECTS {
            diagnosis.suspects_omitted += 1;
            continue;
        }
        diagnosis.suspects.push(Suspect {
            name: name.into(),
            kind,
            queue: item.queue.map(QueueId::get),
            thread: item.thread,
            age_ns: until_ns.saturating_sub(item.begin_ns),
            site: work.site(item),
        });
    }
}
