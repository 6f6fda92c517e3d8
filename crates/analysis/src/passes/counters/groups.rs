//! The sets of launches that get figures: a row's, a line's, a module's, and those of the steady steps.

use super::classes::ClassId;
use crate::sites::{LabelNumber, SiteNumber};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Group {
    Row(u32),
    Site { site: SiteNumber, is_backward: bool },
    Module(LabelNumber),
    Steps,
}

/// A group's launches on one device.
#[derive(Debug, Default)]
pub(super) struct Members {
    /// How many launches of each class the group has. `None` is for those without a class.
    pub(super) launches: BTreeMap<Option<ClassId>, f64>,
    pub(super) total_ns: f64,
    /// How many runs of launches the group has, with no other command between them.
    pub(super) runs: f64,
    /// The number of the latest launch among the device's commands.
    latest: Option<u64>,
}

impl Members {
    /// `number` counts the device's commands from 1.
    pub(super) fn add(&mut self, class: Option<ClassId>, ns: f64, number: u64) {
        *self.launches.entry(class).or_default() += 1.0;
        self.total_ns += ns;
        self.runs += f64::from(self.latest.replace(number) != Some(number - 1));
    }
}
