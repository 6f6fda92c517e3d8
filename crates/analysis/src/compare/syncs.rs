//! Finds the sites that wait for the device in every step of the new runs, and did not in the base runs.

use super::Side;
use super::model::{NewSync, NewSyncs};
use super::places::{Place, Places};
use crate::report::Report;
use std::collections::{BTreeMap, BTreeSet};

/// A site waits in every step if it waits at least this often, on average.
const LEAST_WAITS: f64 = 0.9;

#[derive(Debug, Default)]
pub(super) struct Syncs {
    places: Places,
    /// For each side and run, the waits in a step by site.
    runs: [Vec<BTreeMap<Place, f64>>; 2],
    obstacle: Option<String>,
}

impl Syncs {
    /// Adds a run whose rows are split by site.
    pub(super) fn add(&mut self, side: Side, report: &Report) {
        let path = report.recordings.first().map_or("", |it| &it.path);
        let Some(steps) = &report.steps else {
            self.obstacle.get_or_insert(format!("{path} has no steps"));
            return;
        };
        if steps.each(steps.without_site.waits) >= LEAST_WAITS || steps.sites.is_empty() {
            self.obstacle.get_or_insert(format!("{path} lacks call stacks"));
        }
        let places = report.operations.iter().zip(self.places.add(side, report));
        let places =
            BTreeMap::from_iter(places.filter_map(|(row, place)| row.site.as_ref().zip(place)));
        let waits = steps
            .sites
            .iter()
            .filter_map(|it| Some((places.get(&it.site)?.clone(), steps.each(it.all.waits))));
        self.runs[side as usize].push(waits.filter(|it| it.1 >= LEAST_WAITS).collect());
    }

    /// `unsound` says why the runs cannot be judged at all.
    pub(super) fn compare(mut self, unsound: Option<String>) -> NewSyncs {
        if let Some(obstacle) = unsound.or(self.obstacle) {
            return NewSyncs { obstacle: Some(obstacle), sites: Vec::new() };
        }
        self.places.pair();
        let [base, new] = self.runs;
        let known = BTreeSet::from_iter(
            base.into_iter().flatten().map(|(place, _)| self.places.shared(place)),
        );
        let sites = new.first().into_iter().flatten().filter_map(|(place, _)| {
            let waits = new.iter().map(|run| run.get(place)).sum::<Option<f64>>()?;
            let shared =
                Some(self.places.shared(place.clone())).filter(|it| !known.contains(it))?;
            Some(NewSync {
                site: self.places.describe(&shared).1.site?,
                waits_per_step: waits / new.len() as f64,
            })
        });
        NewSyncs { obstacle: None, sites: sites.collect() }
    }
}
