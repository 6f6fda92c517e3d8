//! Operations with dependencies: checking and ordering them, and reporting how each ended.

use crate::engine::{Finished, Outcome, Payload};
use crate::error::{require, require_name};
use crate::work::{Decode, Job};
use crate::{Completed, Error, Result, Stream, Ticket, Work};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// Named operations, each of which is submitted once its dependencies have succeeded.
///
/// Nodes that share a buffer and have no dependency to order them take effect in the order in which
/// they were added.
///
#[doc = setting!()]
/// let mut encoder = runtime.encoder();
/// encoder.pipeline(&double)?.bind(0, x.in_out())?.dispatch([16, 1, 1], [64, 1, 1])?;
///
/// let mut graph = Graph::new();
/// graph.add("fill", &[], x.fill(1.0));
/// graph.add("double", &["fill"], encoder.end());
/// let read = graph.add("read", &["double"], x.download());
///
/// let report = runtime.group("workers")?.run(graph)?.wait()?.value;
/// assert_eq!((report.get(&read)?.value[0], report.levels), (2.0, 3));
/// assert_eq!(report.critical_path, ["fill", "double", "read"]);
/// # Ok::<(), Error>(())
/// ```
pub struct Graph {
    id: u64,
    nodes: Vec<Draft>,
}

struct Draft {
    name: Arc<str>,
    after: Vec<String>,
    job: Result<Box<Job>>,
}

/// A graph's node, by which its value is found in the [`GraphReport`].
#[derive(Debug)]
pub struct Node<T = ()> {
    graph: u64,
    index: usize,
    decode: Decode<T>,
}

/// A graph that has been checked.
pub(crate) struct Plan {
    graph: u64,
    pub(crate) names: Vec<Arc<str>>,
    /// Each node's dependencies.
    pub(crate) after: Vec<Vec<usize>>,
    /// All nodes, each after its dependencies.
    pub(crate) order: Vec<usize>,
    pub(crate) levels: usize,
}

impl Graph {
    /// An empty graph.
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), nodes: Vec::new() }
    }

    /// Adds `work` as the node `name`, to run `after` the nodes of those names, which may be added later.
    pub fn add<T>(&mut self, name: &str, after: &[&str], work: Work<T>) -> Node<T> {
        let after = after.iter().map(|&name| name.into()).collect();
        self.nodes.push(Draft { name: name.into(), after, job: work.job });
        Node { graph: self.id, index: self.nodes.len() - 1, decode: work.decode }
    }

    fn dependencies(&self) -> Result<Vec<Vec<usize>>> {
        let mut places = FxHashMap::default();
        for (index, Draft { name, .. }) in self.nodes.iter().enumerate() {
            require_name(name)?;
            require!(
                places.insert(&**name, index).is_none(),
                "two nodes are called {name:?}; rename one"
            );
        }
        let find = |node: &Draft, name: &String| {
            let unknown = || Error::UnknownDependency {
                node: node.name.to_string(),
                dependency: name.clone(),
            };
            places.get(name.as_str()).copied().ok_or_else(unknown)
        };
        self.nodes
            .iter()
            .map(|node| node.after.iter().map(|name| find(node, name)).collect())
            .collect()
    }

    fn plan(&self) -> Result<Plan> {
        let after = self.dependencies()?;
        let names: Vec<_> = self.nodes.iter().map(|node| node.name.clone()).collect();
        let mut links = DiGraph::<(), (), usize>::default();
        after.iter().for_each(|_| _ = links.add_node(()));
        for (node, after) in after.iter().enumerate() {
            links.extend_with_edges(after.iter().map(|&earlier| (earlier, node)));
        }
        let is_cycle =
            |it: &Vec<NodeIndex<usize>>| it.len() > 1 || links.contains_edge(it[0], it[0]);
        if let Some(mut cycle) = kosaraju_scc(&links).into_iter().find(is_cycle) {
            cycle.sort_unstable();
            return Err(Error::Cycle(
                cycle.iter().map(|it| names[it.index()].to_string()).collect(),
            ));
        }

        // petgraph's own sort does not keep the order of adding, which is part of a graph's meaning.
        let mut unmet: Vec<_> = after.iter().map(Vec::len).collect();
        let mut ready: BinaryHeap<_> =
            (0..after.len()).filter(|&it| unmet[it] == 0).map(Reverse).collect();
        let (mut order, mut levels) = (Vec::new(), vec![1; after.len()]);
        while let Some(Reverse(node)) = ready.pop() {
            order.push(node);
            for later in links.neighbors(node.into()).map(NodeIndex::index) {
                levels[later] = levels[later].max(levels[node] + 1);
                unmet[later] -= 1;
                ready.extend((unmet[later] == 0).then_some(Reverse(later)));
            }
        }
        Ok(Plan {
            graph: self.id,
            names,
            after,
            order,
            levels: levels.into_iter().max().unwrap_or(0),
        })
    }

    pub(crate) fn run(self, streams: Arc<[Stream]>) -> Result<Ticket<GraphReport>> {
        let (plan, first) = (self.plan()?, streams[0].clone());
        let jobs = self.nodes.into_iter().map(|node| {
            node.job.map_err(|error| match error {
                Error::InvalidArgument(why) => {
                    Error::InvalidArgument(format!("{:?}: {why}", node.name))
                }
                other => other,
            })
        });
        let receipt = first.shared().submit_graph(plan, jobs.collect::<Result<_>>()?, &streams)?;
        Ok(Ticket { receipt, decode: |finished| Ok(GraphReport::of(finished)) })
    }
}

impl Default for Graph {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.nodes.iter().map(|node| (&node.name, &node.after))).finish()
    }
}

/// A graph's plan, and where each node leaves its result.
pub(crate) struct GraphRun {
    pub(crate) plan: Plan,
    pub(crate) outcomes: Vec<Outcome>,
}

/// How one node of a graph ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeReport {
    /// The node's name.
    pub name: String,
    /// The node's times, or its error. If a dependency did not succeed, the error is
    /// [`Error::Cancelled`].
    pub outcome: Result<Completed>,
    /// The [stream](Stream::id) that the node was assigned to, unless the node was cancelled.
    pub stream_id: Option<u64>,
}

/// How a graph ended.
#[derive(Clone)]
#[non_exhaustive]
pub struct GraphReport {
    /// Every node, in the order in which they were added.
    pub nodes: Vec<NodeReport>,
    /// The number of nodes in the longest chain of dependencies.
    pub levels: usize,
    /// The chain of dependencies with the most device time, from its first node to its last.
    pub critical_path: Vec<String>,
    /// The total device time of the critical path. Untimed nodes add nothing. `None` if no node on
    /// the path was timed.
    pub critical_time: Option<Duration>,
    run: Option<Arc<GraphRun>>,
}

impl GraphReport {
    fn of(finished: &Finished) -> Self {
        let Payload::Graph(run) = &finished.payload else {
            let (nodes, critical_path) = (Vec::new(), Vec::new());
            return Self { nodes, levels: 0, critical_path, critical_time: None, run: None };
        };
        let plan = &run.plan;
        let nodes = plan.names.iter().zip(&run.outcomes).map(|(name, outcome)| NodeReport {
            name: name.to_string(),
            outcome: outcome.get().map_or(Err(Error::Closed), |it| it.completed(|_| Ok(()))),
            stream_id: outcome.get().and_then(|it| it.stream_id),
        });
        let nodes: Vec<_> = nodes.collect();

        // For each node: the time and the length of the longest chain to it, and the previous node
        // in that chain.
        let mut chains = vec![(None, 0, None); nodes.len()];
        for &node in &plan.order {
            let before = plan.after[node].iter().copied().max_by_key(|&it| chains[it]);
            let (time, length, _) = before.map_or((None, 0, None), |it| chains[it]);
            let own = nodes[node].outcome.as_ref().ok().and_then(|it| it.device_time);
            chains[node] =
                (time.into_iter().chain(own).reduce(Duration::saturating_add), length + 1, before);
        }
        let last = (0..nodes.len()).max_by_key(|&it| chains[it]);
        let path = std::iter::successors(last, |&node| chains[node].2);
        let mut critical_path: Vec<_> = path.map(|node| nodes[node].name.clone()).collect();
        critical_path.reverse();
        let critical_time = last.and_then(|it| chains[it].0);
        Self { nodes, levels: plan.levels, critical_path, critical_time, run: Some(run.clone()) }
    }

    /// The result of `node`, with its value.
    ///
    /// # Errors
    /// The node's own error, or the node belongs to another graph.
    pub fn get<T>(&self, node: &Node<T>) -> Result<Completed<T>> {
        let Some(run) = self.run.as_ref().filter(|run| run.plan.graph == node.graph) else {
            return Err(Error::InvalidArgument("the node is another graph's".into()));
        };
        run.outcomes[node.index].get().ok_or(Error::Closed)?.completed(node.decode)
    }

    /// Whether every node succeeded.
    pub fn succeeded(&self) -> bool {
        self.nodes.iter().all(|node| node.outcome.is_ok())
    }
}

impl fmt::Debug for GraphReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphReport")
            .field("nodes", &self.nodes)
            .field("levels", &self.levels)
            .field("critical_path", &self.critical_path)
            .finish_non_exhaustive()
    }
}
