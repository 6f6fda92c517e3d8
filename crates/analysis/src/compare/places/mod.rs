//! Recognises a site or a thread in other runs, where its path, its line or its id may differ.

mod files;
mod signature;
mod sites;
mod threads;

use super::Side;
use super::model::Where;
use crate::report::{Operation, Report};
use sites::Sites;
use threads::Threads;

/// What a row is split by, besides its variant.
#[derive(Clone, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(super) enum Place {
    Site(usize),
    Thread(usize),
    Operator(String),
    Module(String),
}

/// The sites and the threads of all runs.
#[derive(Debug, Default)]
pub(super) struct Places {
    sites: Sites,
    threads: Threads,
}

impl Places {
    /// Adds a run, and gives each row's place.
    pub(super) fn add(&mut self, side: Side, report: &Report) -> Vec<Option<Place>> {
        let (sites, threads) = (self.sites.add(side, report), self.threads.add(report));
        let place = |(row, (site, thread)): (&Operation, (Option<usize>, Option<usize>))| {
            let named = || {
                row.operator.clone().map(Place::Operator).or(row.module.clone().map(Place::Module))
            };
            site.map(Place::Site).or(thread.map(Place::Thread)).or_else(named)
        };
        report.operations.iter().zip(sites.into_iter().zip(threads)).map(place).collect()
    }

    /// Pairs the sites of the two sides, once all runs have been added.
    pub(super) fn pair(&mut self) {
        self.sites.pair();
    }

    /// The one place that stands for a place and for its counterpart on the other side.
    pub(super) fn shared(&self, place: Place) -> Place {
        if let Place::Site(number) = place { Place::Site(self.sites.shared(number)) } else { place }
    }

    /// A shared place's label, and its keys in the JSON.
    pub(super) fn describe(&self, place: &Place) -> (String, Where) {
        let none = Where::default();
        match place {
            &Place::Site(number) => self.sites.describe(number),
            &Place::Thread(number) => {
                (self.threads.label(number), Where { thread: Some(number + 1), ..none })
            }
            Place::Operator(name) => (name.clone(), Where { operator: Some(name.clone()), ..none }),
            Place::Module(name) => (name.clone(), Where { module: Some(name.clone()), ..none }),
        }
    }
}
