//! Gives each replayed node of a graph the stack at which the node was captured.
//!
//! A node gets the stack of the thread that creates the node, and a clone gets its original's. An instantiation clones
//! every node, and an activity record has the id of such a clone. The driver renumbers the nodes of child graphs
//! during the instantiation, so nodes are followed by their handles, and their ids are read as late as possible.

use super::Cuda;
use super::arguments::Arguments;
use super::callbacks::Thread;
use super::generated::*;
use super::tracker::tracker;
use crate::{recorder, stacks};
use kernelscope_record::{EventId, NameId, StackId};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// How many nodes of destroyed executable graphs are kept, for records that CUPTI has not delivered yet.
const MOST_RETIRED: usize = 1 << 15;
/// How many stacks a node keeps, for launches that were made before its latest updates.
const MOST_VERSIONS: usize = 8;
const MOST_NAMES: usize = 1 << 16;

/// A node's stack in the launches after the call `since`.
#[derive(Clone, Copy)]
struct Version {
    since: Option<EventId>,
    stack: Option<StackId>,
}

/// The nodes that the instantiation in progress on a thread has cloned.
#[derive(Default)]
pub(super) struct Instantiation {
    alive: FxHashMap<usize, StackId>,
    /// The ids of clones that the driver has replaced. Activity records have those ids.
    replaced: Vec<(u64, StackId)>,
}

#[derive(Default)]
pub(super) struct GraphStacks {
    by_handle: FxHashMap<usize, StackId>,
    by_id: FxHashMap<u64, Vec<Version>>,
    /// The ids of each executable graph's nodes.
    executables: FxHashMap<usize, Vec<u64>>,
    retired: VecDeque<u64>,
    /// The names that nodes are recorded with, by the launch's name and the node's stack.
    names: FxHashMap<(NameId, StackId), Option<NameId>>,
}

impl GraphStacks {
    fn instantiate(&mut self, executable: usize, nodes: Vec<(u64, StackId)>) {
        // The driver reuses the handles of graphs that were destroyed with their context.
        self.retire(executable);
        for &(id, stack) in &nodes {
            self.by_id.insert(id, vec![Version { since: None, stack: Some(stack) }]);
        }
        self.executables.insert(executable, nodes.into_iter().map(|it| it.0).collect());
    }

    fn update(&mut self, id: u64, version: Version) {
        let Some(versions) = self.by_id.get_mut(&id) else { return };
        if versions.last().is_none_or(|latest| latest.stack != version.stack) {
            versions.drain(..(versions.len() + 1).saturating_sub(MOST_VERSIONS));
            versions.push(version);
        }
    }

    /// For a CUPTI that does not say which nodes an update has changed.
    pub(super) fn forget(&mut self, executable: usize, since: EventId) {
        for id in self.executables.get(&executable).cloned().unwrap_or_default() {
            self.update(id, Version { since: Some(since), stack: None });
        }
    }

    pub(super) fn retire(&mut self, executable: usize) {
        for id in self.retired.drain(..self.retired.len().saturating_sub(MOST_RETIRED)) {
            self.by_id.remove(&id);
        }
        self.retired.extend(self.executables.remove(&executable).unwrap_or_default());
    }

    fn stack_of(&self, node: u64, launch: EventId) -> Option<StackId> {
        self.by_id.get(&node)?.iter().rfind(|it| it.since < Some(launch))?.stack
    }

    /// The name of the call `launch`, which is called `call`, with the stack of one of the launched nodes.
    pub(super) fn name_for(&mut self, node: u64, launch: EventId, call: NameId) -> Option<NameId> {
        let stack = self.stack_of(node, launch)?;
        if self.names.len() >= MOST_NAMES {
            self.names.clear();
        }
        *self.names.entry((call, stack)).or_insert_with(|| recorder::stacks::call_from(call, stack))
    }
}

/// Handles a callback about a node.
///
/// # Safety
/// `graph` must be what CUPTI has passed with `callback`.
pub(super) unsafe fn on_node(
    cuda: &Cuda,
    thread: &Thread,
    callback: u32,
    graph: &CUpti_GraphData,
) -> Option<()> {
    let (node, original) = (graph.node.addr(), graph.originalNode.addr());
    let instantiation = &mut *thread.instantiation.try_borrow_mut().ok()?;
    // SAFETY: a callback's nodes are alive.
    let id_of = |node| unsafe { cuda.cupti.node_id(node) };
    match (callback, instantiation) {
        (CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, None) => {
            let stack = stacks::current()?;
            tracker().graph_stacks.by_handle.insert(node, stack);
        }
        (CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, instantiation) => {
            let by_handle = &mut tracker().graph_stacks.by_handle;
            by_handle.remove(&node);
            let stack = *by_handle.get(&original)?;
            by_handle.insert(node, stack);
            instantiation.as_mut()?.alive.insert(node, stack);
        }
        (CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING, instantiation) => {
            tracker().graph_stacks.by_handle.remove(&node);
            let Instantiation { alive, replaced } = instantiation.as_mut()?;
            let stack = alive.remove(&node)?;
            replaced.push((id_of(graph.node)?, stack));
        }
        // `node` is in the graph that the update copies from, and `originalNode` is in the executable graph.
        (CUPTI_CBID_RESOURCE_GRAPH_NODE_UPDATED, _) if original != 0 => {
            let (id, tracker) = (id_of(graph.originalNode)?, &mut *tracker());
            let stack = tracker.graph_stacks.by_handle.get(&node).copied();
            let since = Some(EventId::correlated(tracker.in_flight.call_count()));
            tracker.graph_stacks.update(id, Version { since, stack });
        }
        _ => {}
    }
    None
}

/// Ends the thread's instantiation, with the call that has `made` an executable graph, unless it failed.
pub(super) fn end_instantiation(
    cuda: &Cuda,
    thread: &Thread,
    made: Option<Arguments<'_>>,
) -> Option<()> {
    let Instantiation { alive, replaced: mut nodes } = thread.instantiation.take()?;
    let made = made?;
    nodes.extend(alive.into_iter().filter_map(|(handle, stack)| {
        // SAFETY: the node belongs to the new graph, which the program has not been given yet.
        Some((unsafe { cuda.cupti.node_id(std::ptr::with_exposed_provenance_mut(handle)) }?, stack))
    }));
    if !nodes.is_empty() {
        tracker().graph_stacks.instantiate(made.new_executable_graph()?, nodes);
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_launch_keeps_the_stacks_from_before_later_updates() {
        let (mut graphs, call) = (GraphStacks::default(), EventId::correlated);
        graphs.instantiate(1, vec![(7, StackId::new(1).unwrap())]);
        for update in 1..=10 {
            graphs.update(
                7,
                Version { since: Some(call(10 * update)), stack: StackId::new(update as u32 + 1) },
            );
        }
        let found =
            [5, 25, 35, 95, 105].map(|launch| graphs.stack_of(7, call(launch)).map(StackId::get));
        assert_eq!(found, [None, None, Some(4), Some(10), Some(11)]);
        graphs.forget(1, call(200));
        assert_eq!([199, 201].map(|it| graphs.stack_of(7, call(it))), [StackId::new(11), None]);
    }

    #[test]
    fn a_destroyed_graph_is_remembered_only_for_a_while() {
        let (mut graphs, stack) = (GraphStacks::default(), StackId::new(1).unwrap());
        for graph in 0..1000 {
            graphs.instantiate(1, Vec::from_iter((0..100).map(|node| (graph << 32 | node, stack))));
            graphs.retire(1);
        }
        let launch = EventId::correlated(1);
        assert_eq!([0, 999 << 32].map(|node| graphs.stack_of(node, launch)), [None, Some(stack)]);
        assert!(graphs.by_id.len() <= MOST_RETIRED + 100);
    }
}
