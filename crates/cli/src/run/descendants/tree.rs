//! Lists the launcher's descendants.

use crate::run::procfs::{self, Stat};
use std::collections::{BTreeSet, HashSet};

#[derive(Debug)]
pub(super) struct Tree {
    launcher: u32,
    members: BTreeSet<u32>,
    others: HashSet<u32>,
}

impl Tree {
    /// The processes that exist now, and their children, are not counted.
    pub(super) fn new() -> Self {
        Self {
            launcher: std::process::id(),
            members: BTreeSet::new(),
            others: procfs::pids().collect(),
        }
    }

    /// The descendants. Only a new process is asked for its parent.
    pub(super) fn list(&mut self) -> &BTreeSet<u32> {
        let present: BTreeSet<u32> = procfs::pids().collect();
        // A parent usually has the lower id. A child whose parent is not yet placed waits for the next listing.
        for &pid in &present {
            if self.members.contains(&pid) || self.others.contains(&pid) {
                continue;
            }
            let Some(Stat { parent, .. }) = Stat::of(pid) else { continue };
            if parent == self.launcher || self.members.contains(&parent) {
                self.members.insert(pid);
            } else if parent == 0 || self.others.contains(&parent) {
                self.others.insert(pid);
            }
        }
        self.members.retain(|pid| present.contains(pid));
        self.others.retain(|pid| present.contains(pid));
        &self.members
    }
}
