//! The bandwidth of transfers against their size.

use crate::outputs::timeline::Entry;
use kernelscope_trace::Kind;
use std::collections::BTreeMap;

const CLASSES_PER_DOUBLING: f64 = 4.0;

/// The timed transfers of one direction and of nearly one size.
#[derive(Clone, Copy, Debug)]
pub struct Bandwidth {
    /// The direction.
    pub kind: Kind,
    /// How many were timed.
    pub timed: u64,
    /// The smallest and the largest.
    pub sizes_bytes: (u64, u64),
    /// The bandwidths of the slowest and the fastest.
    pub extremes_gb_per_s: (f64, f64),
    /// Whether some of the transfers are samples that stand for skipped transfers.
    pub estimated: bool,
    /// The weights, the bytes and the nanoseconds.
    sums: [f64; 3],
}

impl Bandwidth {
    /// Their mean size.
    pub fn mean_bytes(&self) -> f64 {
        self.sums[1] / self.sums[0]
    }

    /// Their bytes over their time.
    pub fn gb_per_s(&self) -> f64 {
        self.sums[1] / self.sums[2]
    }
}

#[derive(Debug, Default)]
pub(super) struct Bandwidths(BTreeMap<(Kind, u32), Bandwidth>);

impl Bandwidths {
    #[inline]
    pub(super) fn add(&mut self, entry: &Entry<'_>, ns: u64) {
        let kind = entry.kind;
        // A batch does not say how large each of its copies was.
        if !kind.is_transfer() || entry.event.copies().is_some() {
            return;
        }
        let Some((bytes @ 1.., rate)) = entry.bytes().zip(entry.gb_per_s()) else { return };
        let class = ((bytes as f64).log2() * CLASSES_PER_DOUBLING) as u32;
        let it = self.0.entry((kind, class)).or_insert(Bandwidth {
            kind,
            timed: 0,
            sizes_bytes: (bytes, bytes),
            extremes_gb_per_s: (rate, rate),
            estimated: false,
            sums: [0.0; 3],
        });
        it.timed += 1;
        it.sizes_bytes = (it.sizes_bytes.0.min(bytes), it.sizes_bytes.1.max(bytes));
        it.extremes_gb_per_s = (it.extremes_gb_per_s.0.min(rate), it.extremes_gb_per_s.1.max(rate));
        it.estimated |= entry.weight() > 1;
        for (sum, value) in it.sums.iter_mut().zip([1, bytes, ns]) {
            *sum += f64::from(entry.weight()) * value as f64;
        }
    }

    pub(super) fn finish(self) -> Vec<Bandwidth> {
        self.0.into_values().collect()
    }
}
