//! The modules that are registered under one root, as `named_modules()` lists them.

use super::dicts::{Child, Children, Objects};
use super::memory::Witness;
use crate::stacks::python::raw::mix;
use rustc_hash::FxHashMap;
use xxhash_rust::xxh64::xxh64;

/// A tree leaves out the modules beyond this many.
pub(super) const MOST_MODULES: usize = 1 << 16;

/// The attributes in which PyTorch's wrappers keep the module that they wrap. A path leaves these out, so that it is the
/// same with and without the wrapper.
const WRAPPED: [&str; 3] = ["_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"];
/// The wrappers that keep it in `module`.
const PARALLEL_WRAPPERS: [&str; 2] = ["DistributedDataParallel", "DataParallel"];

struct Node {
    /// The root has none.
    parent: Option<usize>,
    /// The root and a wrapped module have none.
    name: Option<String>,
    /// The words of the module's entry in its parent.
    entry: Option<[Witness; 3]>,
    /// The words that lead to the module's children.
    route: Vec<Witness>,
    children_hash: u64,
}

pub(super) struct Tree {
    /// By the module's address.
    nodes: FxHashMap<usize, Node>,
    /// A hash of all names and addresses.
    pub(super) hash: u64,
    /// False if another thread kept changing a module while it was read, so that children may be missing.
    pub(super) is_whole: bool,
}

impl Tree {
    /// A module that is registered twice keeps the first of its paths.
    pub(super) fn read(objects: &mut Objects<'_>, root: usize) -> Self {
        objects.memory.forget();
        let mut tree = Self { nodes: FxHashMap::default(), hash: 0, is_whole: true };
        let mut pending = Vec::new();
        tree.add(objects, root, None, &mut pending);
        while let Some((parent, child)) = pending.pop()
            && tree.nodes.len() < MOST_MODULES
        {
            if !tree.contains(child.module) {
                tree.add(objects, child.module, Some((parent, child)), &mut pending);
            }
        }
        tree
    }

    fn add(
        &mut self,
        objects: &mut Objects<'_>,
        module: usize,
        registered: Option<(usize, Child)>,
        pending: &mut Vec<(usize, Child)>,
    ) {
        let Children { route, children } = self.read_children(objects, module);
        let mut node = Node {
            parent: None,
            name: None,
            entry: None,
            route,
            children_hash: hash_of(&children),
        };
        if let Some((parent, Child { name, entry, .. })) = registered {
            let is_parallel = |class: String| PARALLEL_WRAPPERS.contains(&class.as_str());
            let is_wrapped = WRAPPED.contains(&name.as_str())
                || name == "module" && objects.class_name(parent).is_some_and(is_parallel);
            (node.parent, node.name, node.entry) =
                (Some(parent), (!is_wrapped).then_some(name), Some(entry));
        }
        self.hash = mix(self.hash, node.children_hash);
        self.nodes.insert(module, node);
        pending.extend(children.into_iter().rev().map(|child| (module, child)));
    }

    fn read_children(&mut self, objects: &mut Objects<'_>, module: usize) -> Children {
        for _ in 0..2 {
            let children = objects.children(module);
            if objects.memory.holds(&children.route) {
                return children;
            }
            objects.memory.forget();
        }
        self.is_whole = false;
        objects.children(module)
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn contains(&self, module: usize) -> bool {
        self.nodes.contains_key(&module)
    }

    /// The module and its ancestors, from the module to the root.
    fn lineage(&self, module: usize) -> impl Iterator<Item = (&usize, &Node)> {
        std::iter::successors(self.nodes.get_key_value(&module), |(_, node)| {
            self.nodes.get_key_value(&node.parent?)
        })
    }

    /// The parts of the module's path, from the root down.
    pub(super) fn names(&self, module: usize) -> Vec<String> {
        let mut names: Vec<_> =
            self.lineage(module).filter_map(|(_, node)| node.name.clone()).collect();
        names.reverse();
        names
    }

    /// Whether the module is still where the tree has it.
    pub(super) fn confirm(&mut self, objects: &mut Objects<'_>, module: usize) -> bool {
        self.contains(module)
            && (self.holds(objects, module)
                || self.reroute(objects, module) && self.holds(objects, module))
    }

    fn holds(&self, objects: &mut Objects<'_>, module: usize) -> bool {
        let witnesses = self
            .lineage(module)
            .flat_map(|(_, node)| node.route.iter().chain(node.entry.iter().flatten()));
        objects.memory.holds(&witnesses.copied().collect::<Vec<_>>())
    }

    /// A module's dict moves as attributes come and go, which is no reason to read the whole tree again.
    fn reroute(&mut self, objects: &mut Objects<'_>, module: usize) -> bool {
        objects.memory.forget();
        let lineage: Vec<_> = self.lineage(module).map(|(&module, _)| module).collect();
        lineage.into_iter().all(|module| {
            let Children { route, children } = objects.children(module);
            let node =
                self.nodes.get_mut(&module).filter(|node| node.children_hash == hash_of(&children));
            node.map(|node| node.route = route).is_some()
        })
    }
}

fn hash_of(children: &[Child]) -> u64 {
    children
        .iter()
        .fold(0, |hash, child| xxh64(child.name.as_bytes(), mix(hash, child.module as u64)))
}
