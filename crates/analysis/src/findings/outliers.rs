//! A few launches that take far longer than others of the same kernel and size.

use super::tallies::{SiteShares, time};
use super::{Context, Rule, Verdict};
use crate::base::{Sum, slot};
use crate::report::Focus;
use crate::resolve::ResolvedEvent;
use crate::units::count;

/// The launches from which the usual duration is first learnt. Cold caches slow them.
const LEARNING: u64 = 5;
const FACTOR: u64 = 5;
/// An interrupt can make a tiny kernel five times as long.
const LEAST_EXCESS_NS: u64 = 100_000;
/// If more than one launch in this many is long, that is how the kernel behaves.
const RARITY: u64 = 20;

#[derive(Default)]
struct Variant {
    row: u32,
    launches: u64,
    /// Follows the median, a small step for each launch.
    usual_ns: u64,
    outliers: u64,
    /// The longest of those, and what was usual then.
    worst_ns: (u64, u64),
    excess: Sum,
    sites: SiteShares,
}

#[derive(Default)]
pub(super) struct Outliers {
    variants: Vec<Variant>,
}

impl Rule for Outliers {
    const ID: &str = "outliers";
    const IS_OF_WHOLE_RUN: bool = true;
    const REMEDY: &str = "Find the slow launches with `kernelscope export`. Check their input data, and whether \
                          anything else used the device at the time.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, row: u32) {
        let Some((variant, ns)) = event.setting.variant.zip(event.duration_ns()) else { return };
        let it = slot(&mut self.variants, variant);
        it.launches += 1;
        if it.launches <= LEARNING {
            (it.row, it.usual_ns) = (row, if it.launches == 1 { ns } else { ns.min(it.usual_ns) });
            return;
        }
        let (usual_ns, step_ns) = (it.usual_ns, it.usual_ns / 16 + 1);
        // Time for which an earlier command was still running or queued is not lost to this one.
        let alone_ns =
            event.ran_ns.map_or(0, |it| it.1.saturating_sub(event.setting.device_free_ns)).min(ns);
        if alone_ns.saturating_sub(usual_ns) >= LEAST_EXCESS_NS && alone_ns / FACTOR >= usual_ns {
            it.outliers += 1;
            it.worst_ns = it.worst_ns.max((ns, usual_ns));
            it.excess += ns - usual_ns;
            it.sites.add(event.callers.site, ns - usual_ns);
        }
        it.usual_ns = ns.clamp(usual_ns.saturating_sub(step_ns), usual_ns.saturating_add(step_ns));
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let rare = || {
            self.variants.iter().filter(|it| {
                (1..=it.launches / RARITY).contains(&it.outliers) && !context.communicates(it.row)
            })
        };
        let worst = rare().max_by_key(|it| it.excess.0)?;
        let evidence = format!(
            "{} of {} same-size launches of {} took over {FACTOR} times as long as usual: up to {}, against the usual {}.",
            count(worst.outliers),
            count(worst.launches),
            context.name(worst.row)?,
            time(worst.worst_ns.0),
            time(worst.worst_ns.1),
        );
        let saving_ns = rare().map(|it| it.excess.0).reduce(u64::saturating_add);
        (context.has_timeline() && context.matters(worst.excess.0)).then_some(Verdict {
            evidence,
            focus: Focus::on_rows([worst.row]).longest(),
            saving_ns,
            site: worst.sites.largest(),
        })
    }
}
