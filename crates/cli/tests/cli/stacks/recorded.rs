//! Counts a trace's events by their stacks.

use std::collections::BTreeMap;

use kernelscope_trace::{Batch, Kind, Owner, StackIndex, Stacks, Trace};

use crate::support::{Scene, TRACE};

/// An event's name and its stacks.
pub(super) struct Call<'a> {
    pub(super) kind: Kind,
    pub(super) name: String,
    pub(super) stack: Option<StackIndex>,
    pub(super) replay: Option<StackIndex>,
    pub(super) stacks: &'a Stacks,
}

impl Call<'_> {
    /// The innermost function of the user's in a stack.
    pub(super) fn caller(&self, stack: Option<StackIndex>) -> Option<String> {
        self.stacks.frames_of(stack?).rfind(|it| it.owner == Owner::User)?.function.clone()
    }
}

/// How many events have each description. Events without a description are left out.
pub(super) fn count(
    scene: &Scene,
    describe: impl Fn(&Call<'_>) -> Option<String>,
) -> BTreeMap<String, u64> {
    let (mut trace, mut batch) = (Trace::open(scene.path(TRACE)).unwrap(), Batch::default());
    let (stacks, mut counts) = (trace.stacks().clone(), BTreeMap::new());
    while trace.read(&mut batch).unwrap() {
        for event in batch.events() {
            let ids = event.call().map(|call| batch.dictionary.stacks_of(call)).unwrap_or_default();
            let [stack, replay] = [ids.stack, ids.replay].map(|id| stacks.find(batch.process, id?));
            let name = event.name().and_then(|id| batch.dictionary.text_of(id)).unwrap_or_default();
            let call = Call { kind: event.kind().unwrap(), name, stack, replay, stacks: &stacks };
            if let Some(description) = describe(&call) {
                *counts.entry(description).or_default() += event.count();
            }
        }
    }
    counts
}

pub(super) fn counts<const N: usize>(expected: [(&str, u64); N]) -> BTreeMap<String, u64> {
    expected.map(|(description, count)| (description.into(), count)).into()
}
