//! Ranks wait for a different rank in each collective.

use super::{Context, Rule, Verdict};

/// Some rank is always the last, so waiting with no late rank needs a larger share of the time than other findings.
const LEAST_WAITING: f64 = 0.1;

#[derive(Default)]
pub(super) struct Imbalance;

impl Rule for Imbalance {
    const ID: &str = "rank_imbalance";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Give the ranks equal work in each step, for example by batching samples of similar length. Or \
                          communicate less often, so that differences even out.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let (report, steps) = (context.report, context.steady?);
        let wait_ns = report.mean_rank_wait_ns?;
        let is_one_ranks = report.straggler.as_ref().is_some_and(|it| it.excess_ns >= wait_ns / 2);
        let evidence = format!(
            "The mean rank waits {} for later ranks, and no single rank is the late one.",
            context.time_each(wait_ns)
        );
        let is_large = wait_ns as f64 >= LEAST_WAITING * steps.steady_ns as f64;
        (is_large && !is_one_ranks).then_some(Verdict {
            evidence,
            focus: context.focus(|it| it.communicates),
            saving_ns: Some(wait_ns),
            site: None,
        })
    }
}
