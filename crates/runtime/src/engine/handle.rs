//! A caller's handle to a resource, and the data that is tracked for each resource.

use super::{Core, Locked, Shared};
use crate::{Resource, ResourceKind, lock};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Keeps a resource alive. Operations hold handles to the resources that they use.
pub(crate) struct Handle {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: u64,
    /// The resource's key in the core's table for its kind.
    pub(crate) key: usize,
    kind: ResourceKind,
}

pub(super) struct Tracked {
    pub(super) resource: Resource,
    pub(super) last_used: Duration,
    /// Whether the resource is internal to the runtime, and so left out of the statistics.
    pub(super) is_hidden: bool,
}

impl Handle {
    pub(crate) fn rename(&self, name: &str) {
        self.shared.lock().tracked(self.kind, self.key).resource.name = name.into();
    }

    pub(crate) fn hide(&self) {
        self.shared.lock().tracked(self.kind, self.key).is_hidden = true;
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        lock(&self.shared.released).push((self.kind, self.key));
        match self.shared.core.try_lock() {
            Ok(core) => Locked(Some(core)).reap(&self.shared),
            Err(_) => self.shared.notifier.wake_supervisor(),
        }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.id)
    }
}

impl Shared {
    /// Begins to track a resource, which `insert` puts in its table.
    pub(super) fn track(
        self: &Arc<Self>,
        core: &mut Core,
        (kind, name, size_bytes): (ResourceKind, Option<&str>, Option<u64>),
        insert: impl FnOnce(&mut Core, Tracked) -> usize,
    ) -> Handle {
        core.tick();
        let id = self.next_id();
        let name = name.map_or_else(|| format!("{} {id}", kind.name()), Into::into);
        let tracked = Tracked {
            resource: Resource { id, kind, name, size_bytes },
            last_used: core.now,
            is_hidden: false,
        };
        let key = insert(core, tracked);
        if kind != ResourceKind::Event {
            self.log.resource_tracked(id, kind.name(), size_bytes);
        }
        Handle { shared: self.clone(), id, key, kind }
    }
}

impl Core {
    fn tracked(&mut self, kind: ResourceKind, key: usize) -> &mut Tracked {
        match kind {
            ResourceKind::Buffer | ResourceKind::Texture => &mut self.memories[key].tracked,
            ResourceKind::Pipeline => &mut self.pipelines[key].tracked,
            ResourceKind::Library => &mut self.libraries[key].tracked,
            ResourceKind::Queue => &mut self.streams.all[key].tracked,
            ResourceKind::Event => &mut self.events.live[key].tracked,
        }
    }

    /// The callers' resources.
    pub(super) fn all_tracked(&self) -> impl Iterator<Item = &Tracked> {
        let memories = self.memories.iter().map(|(_, it)| &it.tracked);
        let all = memories
            .chain(self.pipelines.iter().map(|(_, it)| &it.tracked))
            .chain(self.libraries.iter().map(|(_, it)| &it.tracked))
            .chain(
                self.streams.all.iter().filter(|(_, it)| !it.is_dropped).map(|(_, it)| &it.tracked),
            )
            .chain(self.events.live.iter().map(|(_, it)| &it.tracked));
        all.filter(|it| !it.is_hidden)
    }

    /// Releases the resources whose last handles have been dropped.
    pub(super) fn reap(&mut self, shared: &Shared) {
        let released = std::mem::take(&mut *lock(&shared.released));
        for (kind, key) in released {
            let id = self.tracked(kind, key).resource.id;
            match kind {
                ResourceKind::Buffer | ResourceKind::Texture => self.release_memory(key),
                ResourceKind::Pipeline => drop(self.pipelines.remove(key)),
                ResourceKind::Library => self.release_library(key),
                ResourceKind::Queue => self.release_stream(key),
                ResourceKind::Event => self.release_event(key),
            }
            if kind != ResourceKind::Event {
                self.log.resource_untracked(id);
            }
        }
    }
}
