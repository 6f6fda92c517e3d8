//! The GPU computes nothing while the ranks exchange data.

use super::{Context, Rule, Verdict};
use crate::report::Exposure;

/// A step's last gradients can never be hidden, so this rule needs a larger share of the time than others.
const LEAST_SHARE: f64 = 0.1;

#[derive(Default)]
pub(super) struct ExposedCommunication;

impl Rule for ExposedCommunication {
    const ID: &str = "exposed_communication";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Start each collective on another {queue} as soon as its data is ready, and wait for it only where its \
                          result is needed. Or send less, in a smaller data type.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let report = context.report;
        let Exposure { rank, moving_ns, spare_compute_ns } =
            report.exposure.filter(|_| context.steady.is_some() || report.steps.is_none())?;
        let unmatched = report
            .collectives
            .iter()
            .filter(|it| it.transfer_ns.is_none() || 2 * it.matched < it.launches);
        let may_wait = unmatched.filter_map(|it| it.total_ns).fold(0, u64::saturating_add)
            / report.ranks.len() as u64
            > moving_ns / 10;
        let caveat = if may_wait {
            " The communication could not be matched across all its ranks, so it may be waiting for a late rank."
        } else {
            ""
        };
        let evidence = format!(
            "On {}, kernels communicate for {} while none computes, and compute for {} while none communicates.{caveat}",
            report.ranks[rank].described(),
            context.time_each(moving_ns),
            context.time_each(spare_compute_ns),
        );
        let saving_ns = moving_ns.min(spare_compute_ns);
        let site = context.site_of(report.operations.iter().filter(|it| it.communicates));
        (saving_ns as f64 >= LEAST_SHARE * context.span_ns()? as f64).then_some(Verdict {
            evidence,
            focus: context.focus(|it| it.communicates),
            saving_ns: Some(saving_ns),
            site,
        })
    }
}
