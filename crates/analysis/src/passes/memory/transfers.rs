//! Adds up transfers by direction and size class, and by access pattern.

use super::{Item, sum};
use crate::outcome::Outcome;
use crate::report::{AccessPatterns, Transfers};
use crate::resolve::access::Pattern;
use kernelscope_trace::Kind;
use std::collections::BTreeMap;

/// The size at which each class begins.
const FROM_BYTES: [u64; 6] = [0, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 256 << 20];
/// The class of transfers that were counted or timed together, or whose size was not recorded.
const UNKNOWN: usize = FROM_BYTES.len();

#[derive(Debug)]
struct Class {
    row: Transfers,
    /// The bytes and the time of the transfers that have both, each counted by its weight.
    moved: (f64, f64),
}

impl Class {
    fn new(kind: Kind, class: usize) -> Self {
        let row = Transfers {
            kind,
            size_from_bytes: FROM_BYTES.get(class).copied(),
            size_below_bytes: FROM_BYTES.get(class + 1).copied(),
            count: 0,
            timed: 0,
            bytes: Some(0),
            total_ns: None,
            gb_per_s: None,
            estimated: false,
        };
        Self { row, moved: (0.0, 0.0) }
    }
}

#[derive(Debug, Default)]
pub(super) struct Classes {
    classes: BTreeMap<(Kind, usize), Class>,
    patterns: Option<AccessPatterns>,
}

impl Classes {
    pub(super) fn add(&mut self, item: &Item, pattern: Option<Pattern>) {
        let (count, bytes) = (item.stored.count(), item.stored.detail().bytes());
        let size = bytes.filter(|_| count == 1);
        let class = size.map_or(UNKNOWN, |size| FROM_BYTES.partition_point(|&it| it <= size) - 1);
        let Class { row, moved } = self
            .classes
            .entry((item.event.kind, class))
            .or_insert_with(|| Class::new(item.event.kind, class));
        (row.count, row.bytes) = (row.count.saturating_add(count), sum(row.bytes, bytes));
        if let Outcome::Timed(timing) = item.event.outcome {
            let (ns, weight) = (timing.duration_ns, item.stored.status().weight());
            row.timed = row.timed.saturating_add(count);
            row.total_ns = Some(row.total_ns.unwrap_or(0).saturating_add(ns));
            row.estimated |= weight > 1;
            if let Some(bytes) = bytes {
                moved.0 += f64::from(weight) * bytes as f64;
                moved.1 += f64::from(weight) * ns as f64;
            }
        }
        let patterns = self.patterns.get_or_insert_default();
        let tally = match pattern {
            Some(Pattern::Sequential) => &mut patterns.sequential,
            Some(Pattern::Strided) => &mut patterns.strided,
            Some(Pattern::Random) => &mut patterns.random,
            Some(Pattern::Scattered) | None => &mut patterns.unknown,
        };
        *tally = tally.saturating_add(count);
    }

    pub(super) fn finish(self) -> (Vec<Transfers>, Option<AccessPatterns>) {
        let rows = self.classes.into_values().map(|Class { row, moved: (bytes, ns) }| Transfers {
            gb_per_s: (ns > 0.0).then(|| bytes / ns),
            ..row
        });
        (rows.collect(), self.patterns)
    }
}
