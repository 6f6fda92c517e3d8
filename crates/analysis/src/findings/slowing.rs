//! A kernel that takes longer late in the run than early, at the same size.

use super::tallies::time;
use super::{Context, Rule, Verdict};
use crate::base::{Sum, slot};
use crate::report::Focus;
use crate::resolve::ResolvedEvent;
use crate::sites::SiteNumber;
use crate::units::count;

const STRETCHES: usize = 16;
const LEAST_LAUNCHES: u64 = 64;
const FACTOR: f64 = 1.3;
/// A tiny kernel changes by more than that factor with the state of the caches alone.
const LEAST_RISE_NS: u64 = 10_000;

/// The launches so far, in stretches of equal number. When all are full, neighbours merge.
#[derive(Default)]
struct Variant {
    row: u32,
    /// A stretch holds two to the power of this.
    scale: u32,
    launches: u64,
    total: Sum,
    /// The site of all the launches. A slowdown that several sites share is no one site's.
    site: Option<SiteNumber>,
    /// The shortest launch of each, which a busy machine does not lengthen as it does a mean.
    shortest_ns: [u64; STRETCHES],
}

struct Trend {
    early_ns: u64,
    late_ns: u64,
    /// What the stretches' shortest launches alone show to be lost, and the most that can be.
    least_ns: u64,
    most_ns: u64,
}

impl Variant {
    /// The change, if every stretch of the last quarter is slower than every one of the first.
    fn trend(&self) -> Option<Trend> {
        let full = &self.shortest_ns[..(self.launches >> self.scale) as usize];
        let (first, last) = (&full[..full.len() / 4], &full[full.len() - full.len() / 4..]);
        let (early_ns, late_ns) = (*first.iter().max()?, *last.iter().min()?);
        let lost =
            full.iter().map(|ns| ns.saturating_sub(early_ns).saturating_mul(1 << self.scale));
        let best_ns = first.iter().min()?.saturating_mul(self.launches);
        let is_slower = late_ns as f64 > FACTOR * early_ns as f64
            && late_ns.saturating_sub(early_ns) >= LEAST_RISE_NS;
        (self.launches >= LEAST_LAUNCHES && is_slower).then(|| Trend {
            early_ns,
            late_ns,
            least_ns: lost.fold(0, u64::saturating_add),
            most_ns: self.total.0.saturating_sub(best_ns),
        })
    }
}

#[derive(Default)]
pub(super) struct Slowing {
    variants: Vec<Variant>,
}

impl Rule for Slowing {
    const ID: &str = "slowing";
    const IS_OF_WHOLE_RUN: bool = true;
    const REMEDY: &str =
        "Check whether each launch gets more work, or the device is hot or shared.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let Some((variant, ns)) = event.setting.variant.zip(event.duration_ns()) else { return };
        let it = slot(&mut self.variants, variant);
        if it.launches >> it.scale == STRETCHES as u64 {
            for at in 0..STRETCHES / 2 {
                it.shortest_ns[at] = it.shortest_ns[2 * at].min(it.shortest_ns[2 * at + 1]);
            }
            it.scale += 1;
        }
        let shortest_ns = &mut it.shortest_ns[(it.launches >> it.scale) as usize];
        let opens = it.launches.trailing_zeros() >= it.scale;
        *shortest_ns = if opens { ns } else { ns.min(*shortest_ns) };
        (it.row, it.launches) = (row, it.launches + 1);
        it.total += ns;
        it.site = event.callers.site.filter(|&site| it.launches == 1 || it.site == Some(site));
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let slowed = || {
            self.variants
                .iter()
                .filter(|it| !context.communicates(it.row))
                .filter_map(|it| Some((it, it.trend()?)))
        };
        let (worst, trend) = slowed().max_by_key(|(_, trend)| trend.least_ns)?;
        let evidence = format!(
            "{} slowed down over {} same-size launches: the fastest took {} early in the run, and {} late.",
            context.name(worst.row)?,
            count(worst.launches),
            time(trend.early_ns),
            time(trend.late_ns),
        );
        let saving_ns = slowed().map(|(_, trend)| trend.most_ns).reduce(u64::saturating_add);
        (context.has_timeline() && context.matters(trend.least_ns)).then_some(Verdict {
            evidence,
            focus: Focus::on_rows([worst.row]).longest(),
            saving_ns,
            site: worst.site,
        })
    }
}
