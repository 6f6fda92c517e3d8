//! Lists the launcher's descendants.

use crate::run::procfs::{self, Stat};
use crate::run::system;
use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

/// The longest time between listings. A sandbox's `/proc` may never show a change in the latest
/// pid.
const LIST_EVERY: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct Tree {
    launcher: u32,
    members: BTreeSet<u32>,
    others: HashSet<u32>,
    /// The latest pid at the last listing, and how many listings in a row have found the same pid.
    latest_pid: Option<u32>,
    repeats: u32,
    listed: Instant,
}

impl Tree {
    /// The processes that exist now, and their children, are not counted.
    pub(super) fn new() -> Self {
        Self {
            launcher: std::process::id(),
            members: BTreeSet::new(),
            others: procfs::pids().collect(),
            latest_pid: None,
            repeats: 0,
            listed: Instant::now(),
        }
    }

    /// The descendants, possibly including some that have just ended.
    pub(super) fn list(&mut self) -> &BTreeSet<u32> {
        // The launcher adopts orphans, though its copy in the background does not.
        if std::process::id() == self.launcher && !system::has_children() {
            self.members.clear();
            return &self.members;
        }
        let latest_pid = procfs::latest_pid().filter(|&pid| pid != 0);
        let is_same = std::mem::replace(&mut self.latest_pid, latest_pid) == latest_pid;
        self.repeats =
            if is_same && latest_pid.is_some() { self.repeats.saturating_add(1) } else { 0 };
        // A process gets its id a moment before it shows in `/proc`.
        if self.repeats < 2 || self.listed.elapsed() >= LIST_EVERY {
            self.listed = Instant::now();
            self.update();
        }
        &self.members
    }

    /// Reads the parent only of processes that are new.
    fn update(&mut self) {
        let present: BTreeSet<u32> = procfs::pids().collect();
        // A parent usually has the lower id. A child whose parent is not classified yet waits for
        // the next listing.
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
    }
}
