//! Decides which operations of the two sides share a row.

use super::places::Places;
use super::samples::{Key, Keys};
use crate::passes::rows::labels;
use crate::report::Launch;
use std::collections::BTreeMap;

#[derive(Debug)]
pub(super) struct Row {
    pub(super) key: Key,
    pub(super) label: Option<String>,
    pub(super) program_changed: Option<bool>,
}

#[derive(Debug)]
pub(super) struct Pairing {
    pub(super) rows: Vec<Row>,
    /// The position of each key's row, by the key's number.
    pub(super) row_of: Vec<usize>,
}

/// The keys that differ at most in their device.
#[derive(Default)]
struct Program {
    numbers: Vec<usize>,
    sides: [bool; 2],
}

/// Unless `by_model`, an operation has one row for all devices, since no device has a counterpart.
pub(super) fn pair(keys: Keys, places: &Places, by_model: bool) -> Pairing {
    let mut pairing = Pairing { rows: Vec::new(), row_of: vec![0; keys.len()] };
    let mut shapes = BTreeMap::<Key, BTreeMap<Option<String>, Program>>::new();
    for (mut key, (number, [base, new])) in keys {
        key.model = key.model.filter(|_| by_model);
        key.place = key.place.map(|place| places.shared(place));
        let hash = key.variant.as_mut().and_then(|it| it.program_hash.take());
        let program = shapes.entry(key).or_default().entry(hash).or_default();
        program.numbers.push(number);
        program.sides = [program.sides[0] || base, program.sides[1] || new];
    }
    for (shape, programs) in shapes {
        let only = |sides| programs.iter().find(|it| it.1.sides == sides).map(|it| it.0.clone());
        // One edit changes the hash of every kernel in the program. So where programs both went and
        // came, under the same name, options and sizes, they are taken for one that was edited.
        let edited = only([true, false]).and(only([false, true]));
        let edited = edited.map(|hash| pairing.add_row(&shape, hash, true));
        for (hash, program) in programs {
            let row = edited.filter(|_| program.sides != [true, true]);
            let row = row.unwrap_or_else(|| pairing.add_row(&shape, hash, false));
            program.numbers.into_iter().for_each(|number| pairing.row_of[number] = row);
        }
    }
    pairing.add_labels();
    pairing
}

impl Pairing {
    fn add_row(&mut self, shape: &Key, hash: Option<String>, program_changed: bool) -> usize {
        let mut key = shape.clone();
        let program_changed = key.variant.as_mut().map(|variant| {
            variant.program_hash = hash;
            program_changed
        });
        self.rows.push(Row { key, label: None, program_changed });
        self.rows.len() - 1
    }

    /// A report's own labels tell apart only the variants of its run.
    fn add_labels(&mut self) {
        let rows = self.rows.iter().map(|Row { key, .. }| labels::Row {
            name: &key.name,
            variant: key.variant.as_ref(),
            launch: key.grid_and_block.map(|(grid, block)| Launch {
                grid: Some(grid),
                block: Some(block),
                ..Launch::default()
            }),
            remainder: key.remainder,
        });
        let labels = labels::of_variants(&Vec::from_iter(rows));
        for (row, label) in self.rows.iter_mut().zip(labels) {
            row.label = Some(label).filter(|label| !label.is_empty());
        }
    }
}
