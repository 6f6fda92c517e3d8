//! The process's module trees, and the path that they give to a chain of running modules.

use super::dicts::Objects;
use super::tree::{MOST_MODULES, Tree};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

/// Shared, because the backward pass runs on threads of its own.
pub(super) static MODELS: Mutex<Models> = Mutex::new(Models {
    trees: FxHashMap::with_hasher(FxBuildHasher),
    modules: 0,
    unregistered: FxHashMap::with_hasher(FxBuildHasher),
});
/// How many times a tree has been found changed.
pub(super) static CHANGES: AtomicU64 = AtomicU64::new(0);

/// Nothing says when a model is freed, so trees are forgotten when there are this many. So are pairs of classes.
const MOST_KEYS: usize = 256;
/// Trees are also forgotten when all but the largest have this many modules together.
const MOST_OTHER_MODULES: usize = MOST_MODULES / 4;

pub(super) struct Models {
    /// By the root's address.
    trees: FxHashMap<usize, Tree>,
    /// The modules of all trees.
    modules: usize,
    /// How often a module of the first class has called an unregistered module of the second. Some models make such a
    /// module for each call, so the tree is searched for it ever more rarely.
    unregistered: FxHashMap<[usize; 2], u64>,
}

impl Models {
    /// The path of the first of the `running` modules, each of which was called by the next.
    ///
    /// A module that is not registered under the outer ones is named by its class, after its caller's path.
    pub(super) fn path(
        &mut self,
        objects: &mut Objects<'_>,
        running: &[usize],
        is_checkpointed: bool,
    ) -> Option<String> {
        let (&outermost, &innermost) = (running.last()?, running.first()?);
        let model = is_checkpointed.then(|| self.model_of(objects, outermost)).flatten();
        let (mut root, mut rest) = (model.unwrap_or(outermost), running);
        let mut names = Vec::new();
        loop {
            let registered = self.innermost_registered(objects, root, rest);
            names.extend(
                self.trees.get(&root).map(|tree| tree.names(rest[registered])).unwrap_or_default(),
            );
            rest = &rest[..registered];
            let Some(&unregistered) = rest.last() else { break };
            names.push(objects.class_name(unregistered)?);
            root = unregistered;
        }
        if names.is_empty() { objects.class_name(innermost) } else { Some(names.join(".")) }
    }

    /// The root of the largest known tree that has this module. Checkpointing calls the module without its ancestors.
    fn model_of(&mut self, objects: &mut Objects<'_>, module: usize) -> Option<usize> {
        let trees =
            self.trees.iter().filter(|&(&root, tree)| root != module && tree.contains(module));
        let roots: Vec<_> = trees.map(|(&root, _)| root).collect();
        let sized = roots.into_iter().filter_map(|root| {
            let is_current = self.trees.get_mut(&root)?.confirm(objects, module);
            let tree = if is_current {
                &self.trees[&root]
            } else {
                self.store(root, Tree::read(objects, root))
            };
            tree.contains(module).then(|| (tree.len(), root))
        });
        sized.max().map(|(_, root)| root)
    }

    /// The index of the first of `running` that is registered under `root`. The last one is known to be.
    fn innermost_registered(
        &mut self,
        objects: &mut Objects<'_>,
        root: usize,
        running: &[usize],
    ) -> usize {
        if running[0] == root {
            return 0;
        }
        let first_in = |tree: &Tree| running.iter().position(|&module| tree.contains(module));
        let known = self
            .trees
            .get_mut(&root)
            .and_then(|tree| first_in(tree).filter(|&index| tree.confirm(objects, running[index])));
        let mut classes = |index: usize| {
            Some([objects.class(running[index])?, objects.class(running[index.checked_sub(1)?])?])
        };
        let missed = match known {
            Some(0) => return 0,
            Some(index) => classes(index),
            None => None,
        };
        if let Some((index, calls)) =
            known.zip(missed.and_then(|classes| self.unregistered.get_mut(&classes)))
        {
            *calls += 1;
            if !calls.is_power_of_two() {
                return index;
            }
        }
        let tree = self.store(root, Tree::read(objects, root));
        let (index, is_whole) = (first_in(tree).unwrap_or(running.len() - 1), tree.is_whole);
        if let Some(classes) = missed {
            if known == Some(index) && is_whole {
                self.unregistered.entry(classes).or_insert(1);
            } else {
                self.unregistered.remove(&classes);
            }
        }
        index
    }

    fn store(&mut self, root: usize, tree: Tree) -> &Tree {
        if let Some(old) = self.trees.remove(&root) {
            self.modules -= old.len();
            if old.hash != tree.hash {
                CHANGES.fetch_add(1, Ordering::Relaxed);
            }
        }
        let largest = self.trees.values().map(Tree::len).max().unwrap_or(0);
        if self.trees.len() >= MOST_KEYS || self.modules - largest > MOST_OTHER_MODULES {
            // The largest tree is the dearest to read again.
            let kept = self.trees.drain().max_by_key(|(_, tree)| tree.len());
            self.trees.extend(kept);
            self.modules = largest;
        }
        if self.unregistered.len() >= MOST_KEYS {
            self.unregistered.clear();
        }
        self.modules += tree.len();
        self.trees.entry(root).or_insert(tree)
    }
}
