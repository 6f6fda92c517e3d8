//! A framework's compiler runs before the steady state, and its results could come from a cache.

use super::tallies::{SiteShares, time};
use super::{Context, Rule, Verdict};
use crate::report::IdleCause;
use kernelscope_trace::Kind;

/// Even with a warm cache, a compiler takes some time to find its results.
const LEAST_NS: u64 = 500_000_000;

#[derive(Default)]
pub(super) struct ColdCache;

impl Rule for ColdCache {
    const ID: &str = "cold_cache";
    const TOPIC: &str = "compiling";
    const REMEDY: &str = "Run it again. If the compiler's cache is on, the next run compiles less.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let mut shares = SiteShares::default();
        let idle = context.report.idle.as_ref().filter(|_| context.steady.is_none())?;
        for part in idle.causes.iter().filter(|it| it.cause == IdleCause::Compilation) {
            shares.add(
                part.site_number,
                part.framework_ns.saturating_sub(part.steady_ns.unwrap_or(0)),
            );
        }
        let ns = shares.iter().map(|it| it.1).reduce(u64::saturating_add)? / context.devices();
        let when = if context.report.steps.is_some() { ", outside the steady steps" } else { "" };
        let evidence =
            format!("The GPU idled for {} while code was traced and compiled{when}.", time(ns));
        (ns >= LEAST_NS).then(|| Verdict {
            evidence,
            focus: context.focus(|it| it.kind == Kind::Compile).and_idle(&[IdleCause::Compilation]),
            saving_ns: Some(ns),
            site: shares.largest(),
        })
    }
}
