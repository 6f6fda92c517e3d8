//! The allocations that a graph both makes and frees. CUPTI does not record these allocations, so the agent reads them
//! from the graph's nodes when the graph is instantiated, and records them at each launch.

use super::Cuda;
use super::arguments::Arguments;
use super::driver::{Driver, GraphNode};
use super::generated::CUgraph;
use super::tracker::tracker;
use kernelscope_record::Kind;
use rustc_hash::FxHashMap;

/// An allocation node or a free node.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct MemoryNode {
    pub(super) kind: Kind,
    pub(super) address: u64,
    pub(super) bytes: u64,
    /// The ordinal of the device that holds the memory.
    pub(super) device: Option<u32>,
}

/// The memory nodes that CUPTI does not record, by the handle of their executable graph.
pub(super) type GraphMemory = FxHashMap<usize, Vec<MemoryNode>>;

/// The allocation and free nodes of a graph and its child graphs, in the order in which they were added.
///
/// # Safety
/// The graph must be alive, and no other thread may be changing it.
unsafe fn memory_nodes(driver: &Driver, graph: CUgraph) -> Vec<GraphNode> {
    let flatten = |node| match node {
        // SAFETY: the caller guarantees this. A child graph belongs to its node.
        GraphNode::Child(child) => unsafe { memory_nodes(driver, child) },
        other => vec![other],
    };
    // SAFETY: the caller guarantees this.
    unsafe { driver.graph_nodes(graph) }.into_iter().flat_map(flatten).collect()
}

/// The allocations that a later node frees, with those frees. A graph can use an address more than once.
fn paired(nodes: &[GraphNode]) -> Vec<MemoryNode> {
    let (mut held, mut pairs) = (FxHashMap::default(), vec![None; nodes.len()]);
    for (position, &node) in nodes.iter().enumerate() {
        match node {
            GraphNode::Allocate { address, bytes, device } => {
                let allocation = MemoryNode { kind: Kind::Allocate, address, bytes, device };
                held.insert(address, (position, allocation));
            }
            GraphNode::Free { address } => {
                if let Some((earlier, allocation)) = held.remove(&address) {
                    pairs[earlier] = Some(allocation);
                    pairs[position] = Some(MemoryNode { kind: Kind::Free, ..allocation });
                }
            }
            GraphNode::Child(_) => {}
        }
    }
    pairs.into_iter().flatten().collect()
}

/// Reads the graph that a successful call has just instantiated, or updated an executable graph from.
pub(super) fn read(cuda: &Cuda, call: Arguments<'_>) -> Option<()> {
    // An update changes a node's parameters, but adds no node.
    if call.executable_graph().is_some_and(|it| !tracker().graph_memory.contains_key(&it)) {
        return None;
    }
    // SAFETY: the driver has just read the graph, in a call that has not returned to the program.
    let nodes = paired(&unsafe { memory_nodes(&cuda.driver, call.source_graph()?) });
    let known = &mut tracker().graph_memory;
    if !(nodes.is_empty() && known.is_empty()) {
        // The driver reuses the handles of graphs that were destroyed with their context.
        let handle = call.executable_graph().or_else(|| call.new_executable_graph())?;
        known.remove(&handle);
        known.extend((!nodes.is_empty()).then_some((handle, nodes)));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_outlives_the_graph_or_came_from_another_is_left_to_cupti() {
        let allocate = |address, bytes| GraphNode::Allocate { address, bytes, device: Some(0) };
        let free = |address| GraphNode::Free { address };
        let nodes = [
            free(9),
            allocate(1, 10),
            allocate(2, 20),
            free(1),
            allocate(1, 30),
            free(1),
            allocate(1, 40),
        ];
        assert_eq!(
            Vec::from_iter(paired(&nodes).iter().map(|it| (it.kind, it.bytes))),
            [(Kind::Allocate, 10), (Kind::Free, 10), (Kind::Allocate, 30), (Kind::Free, 30)]
        );
    }
}
