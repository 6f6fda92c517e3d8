//! What a fit solves for, and how much of each unknown a sample holds.
//!
//! An unknown is a rate: a counter's events for each nanosecond of its classes' mean duration.

use super::classes::{ClassId, Classes};
use super::kept::{Command, KeptSample};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::f64::consts::PI;

/// The time of a fit grows with the cube of the unknowns. These limit the classes with a rate of their own, the kernels
/// whose other classes share a rate, and the terms of all shapes.
const MOST_OWN: usize = 384;
const MOST_SHARED: usize = 128;
const MOST_SHAPE_TERMS: usize = 384;
/// A class in fewer samples than this shares its kernel's rate.
const LEAST_SAMPLES: u64 = 8;
/// A kernel's work is not spread evenly over its time, which would pass for its neighbours' work. So a class also gets a
/// *shape*: cosine terms, which add up to nothing over a whole launch. It has two terms for each of these durations that it exceeds.
const SHAPED_NS: [f64; 3] = [20_000.0, 80_000.0, 320_000.0];

/// What the device counts while no command runs.
const BACKGROUND: usize = 0;
/// The rate of the classes past every limit, which gives no figures.
pub(super) const REST: usize = 1;

/// For some unknowns, the nanoseconds by which each is multiplied.
pub(super) type Terms = Vec<(usize, f64)>;

#[derive(Clone, Copy, Debug)]
struct Place {
    rate: usize,
    /// How many terms of a shape follow the rate.
    shape_terms: usize,
}

#[derive(Debug)]
pub(super) struct Unknowns<'a> {
    pub(super) classes: &'a Classes,
    places: FxHashMap<ClassId, Place>,
    /// The rate that a kernel's rare classes share.
    shared: FxHashMap<u64, usize>,
    /// For each unknown, whether it is a command's rate.
    pub(super) is_rate: Vec<bool>,
}

impl<'a> Unknowns<'a> {
    pub(super) fn new(classes: &'a Classes, samples: &[&KeptSample]) -> Self {
        let mut seen = BTreeMap::<ClassId, (u64, f64)>::new();
        for sample in samples {
            for &Command { class, from_ns, to_ns } in &sample.commands {
                let (times, ns) = seen.entry(class).or_default();
                *times += 1;
                *ns += f64::from(to_ns.min(sample.length_ns) - from_ns.max(0.0)).max(0.0);
            }
        }
        let mut seen = Vec::from_iter(seen);
        seen.sort_by(|a, b| b.1.1.total_cmp(&a.1.1));
        let (mut is_rate, mut places, mut shared) =
            (vec![false, true], FxHashMap::default(), FxHashMap::default());
        let mut add = |shape_terms: usize| {
            is_rate.push(true);
            is_rate.resize(is_rate.len() + shape_terms, false);
            is_rate.len() - shape_terms - 1
        };
        let mut spare_terms = MOST_SHAPE_TERMS;
        for (class, (times, _)) in seen {
            if times >= LEAST_SAMPLES && places.len() < MOST_OWN {
                let wanted = 2 * SHAPED_NS.partition_point(|&ns| ns < classes[class].mean_ns());
                let shape_terms = wanted.min(spare_terms);
                spare_terms -= shape_terms;
                places.insert(class, Place { rate: add(shape_terms), shape_terms });
            } else if shared.len() < MOST_SHARED {
                shared.entry(classes[class].kernel).or_insert_with(|| add(0));
            }
        }
        Self { classes, places, shared, is_rate }
    }

    /// The unknown that is a class's rate, and whether the class has that rate to itself.
    pub(super) fn rate_of(&self, class: ClassId) -> (usize, bool) {
        let shared =
            || (self.shared.get(&self.classes[class].kernel).copied().unwrap_or(REST), false);
        self.places.get(&class).map_or_else(shared, |place| (place.rate, true))
    }

    /// A sample's terms, if its commands ran `shift_ns` later than the trace says.
    pub(super) fn terms(&self, sample: &KeptSample, shift_ns: f64) -> Terms {
        let (length_ns, mut terms) = (f64::from(sample.length_ns), Terms::new());
        let (mut idle_ns, mut busy_until_ns) = (length_ns, 0f64);
        for command in &sample.commands {
            let [from_ns, to_ns] =
                [command.from_ns, command.to_ns].map(|ns| f64::from(ns) + shift_ns);
            let (first_ns, last_ns) = (from_ns.max(0.0), to_ns.min(length_ns));
            if first_ns >= last_ns {
                continue;
            }
            idle_ns -= (last_ns - first_ns.max(busy_until_ns)).max(0.0);
            busy_until_ns = busy_until_ns.max(last_ns);
            // How far the command had come at the sample's start and at its end, from 0 to 1.
            let [begun, done] = [first_ns, last_ns].map(|ns| (ns - from_ns) / (to_ns - from_ns));
            let mean_ns = self.classes[command.class].mean_ns();
            terms.push((self.rate_of(command.class).0, (done - begun) * mean_ns));
            if let Some(place) = self.places.get(&command.class).filter(|_| done - begun < 1.0) {
                terms.extend((1..=place.shape_terms).map(|term| {
                    let turn = PI * term as f64;
                    (
                        place.rate + term,
                        ((turn * done).sin() - (turn * begun).sin()) / turn * mean_ns,
                    )
                }));
            }
        }
        terms.push((BACKGROUND, idle_ns));
        terms.sort_by_key(|it| it.0);
        terms
            .chunk_by(|a, b| a.0 == b.0)
            .map(|same| (same[0].0, same.iter().map(|it| it.1).sum()))
            .collect()
    }
}
