//! Small running figures that rules share.

use super::Context;
use crate::base::{Sum, slot};
use crate::report::Focus;
use crate::sites::SiteNumber;
use crate::units::{counted, duration};

/// A time in the units that people read.
pub(super) fn time(ns: u64) -> String {
    duration(ns as f64)
}

/// How much of something each site accounts for. Work without a site is first.
#[derive(Default)]
pub(super) struct SiteShares(Vec<(Option<SiteNumber>, Sum)>);

impl SiteShares {
    #[inline]
    pub(super) fn add(&mut self, site: Option<SiteNumber>, amount: u64) {
        let share = slot(&mut self.0, site.map_or(0, SiteNumber::get));
        share.0 = site;
        share.1 += amount;
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Option<SiteNumber>, u64)> {
        self.0.iter().map(|&(site, amount)| (site, amount.0)).filter(|share| share.1 != 0)
    }

    /// The site with the largest amount, unless more has no site.
    pub(super) fn largest(&self) -> Option<SiteNumber> {
        self.iter().max_by_key(|&(site, amount)| (amount, std::cmp::Reverse(site)))?.0
    }
}

/// How much of something each operation and each site is to blame for.
#[derive(Default)]
pub(super) struct Blame {
    rows: Vec<Sum>,
    sites: SiteShares,
}

impl Blame {
    #[inline]
    pub(super) fn add(&mut self, row: u32, site: Option<SiteNumber>, amount: u64) {
        *slot(&mut self.rows, row) += amount;
        self.sites.add(site, amount);
    }

    pub(super) fn site(&self) -> Option<SiteNumber> {
        self.sites.largest()
    }

    /// The operations that have any amount.
    pub(super) fn focus(&self) -> Focus {
        Focus::on_rows((0..).zip(&self.rows).filter(|it| it.1.0 != 0).map(|it| it.0))
    }

    pub(super) fn total(&self) -> u64 {
        self.rows.iter().fold(0, |total, it| it.0.saturating_add(total))
    }

    /// The name of the operation with the largest amount, and how many other operations have any.
    pub(super) fn names(&self, context: &Context<'_>) -> Option<String> {
        let blamed = || self.rows.iter().enumerate().filter(|(_, amount)| amount.0 != 0);
        let name = context.name(blamed().max_by_key(|(_, amount)| amount.0)?.0 as u32)?;
        Some(match blamed().count() as u64 - 1 {
            0 => name,
            others => format!("{name} and {}", counted(others, "other")),
        })
    }
}

/// The median of a series, at most 3% too low. Unlike a mean, it ignores a busy machine's pauses.
pub(super) struct Median {
    /// By the exponent and the first five bits of the fraction.
    counts: Box<[u64; 1 << 11]>,
}

impl Default for Median {
    fn default() -> Self {
        Self { counts: Box::new([0; 1 << 11]) }
    }
}

impl Median {
    #[inline]
    pub(super) fn add(&mut self, ns: u64) {
        let shift = (ns | 32).ilog2() - 5;
        self.counts[(32 * u64::from(shift) + (ns >> shift)) as usize % (1 << 11)] += 1;
    }

    pub(super) fn get(&self) -> Option<u64> {
        let (all, mut seen) = (self.counts.iter().sum::<u64>(), 0);
        let middle = self.counts.iter().position(|count| {
            seen += count;
            2 * seen > all
        })?;
        let shift = (middle as u64 / 32).saturating_sub(1);
        Some((middle as u64 - 32 * shift) << shift)
    }
}

/// A sentence on the rest of the `kernels` that a finding names one of.
pub(super) fn others(kernels: usize) -> String {
    match kernels {
        ..=1 => String::new(),
        _ => format!(" The same goes for {}.", counted(kernels as u64 - 1, "more kernel")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_median_is_close_at_every_scale() {
        assert_eq!(Median::default().get(), None);
        for middle in [1, 7, 5500, 123_456_789, 1 << 61] {
            let mut median = Median::default();
            [0, middle, u64::MAX].into_iter().for_each(|ns| median.add(ns));
            assert!((middle - middle / 32..=middle).contains(&median.get().unwrap()), "{middle}");
        }
    }
}
