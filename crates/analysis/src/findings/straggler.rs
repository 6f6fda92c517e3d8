//! One rank is late for the collectives, and the others wait.

use super::{Context, Rule, Verdict};
use crate::report::{Delay, Difference, Finding, IdleCause, Straggler, listed_ranks};
use crate::units::{count, counted, sentence};

/// Without steps, a rank that is late less often may only have taken longer to set up.
const LEAST_TIMES: u64 = 3;

#[derive(Default)]
pub(super) struct LateRank;

fn difference<'a>(context: &Context<'a>) -> Option<&'a Difference> {
    let known = |it: &&Difference| it.cause != Delay::Idle(IdleCause::Unknown);
    context.report.straggler.as_ref()?.difference.as_ref().filter(known)
}

impl Rule for LateRank {
    const ID: &str = "straggler";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Speed this rank up, or share its extra work among the ranks. A faster network would not help.";

    fn remedy(&self, context: &Context<'_>) -> String {
        match difference(context).map(|it| it.cause) {
            Some(Delay::DeviceWork) => "Give the ranks equal work, for example batches of equal length. If they have equal work, \
                                        check this rank's GPU for throttling and for other programs.".into(),
            Some(Delay::Idle(IdleCause::Descheduled)) => "Give each rank processors of its own, and check its host for other programs.".into(),
            Some(Delay::Idle(IdleCause::GarbageCollection)) => "Call gc.disable(), and gc.collect() in the same step on every rank.".into(),
            _ => Self::REMEDY.into(),
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let report = context.report;
        let Straggler { late, usual, ref others, excess_ns, times, .. } =
            *report.straggler.as_ref()?;
        let is_judged =
            context.steady.is_some() || report.steps.is_none() && times.0 >= LEAST_TIMES;
        let mut evidence = format!(
            "{} is late for {} of {}, and the other ranks wait {}.",
            sentence(report.ranks[late].described()),
            count(times.0),
            counted(times.1, "collective"),
            context.time_each(excess_ns),
        );
        let usual = report.ranks[usual].described();
        evidence += &match difference(context) {
            Some(Difference { cause, ns, site }) => format!(
                " It spends {} more than {usual} on {}{}.",
                context.time_each(*ns),
                if *cause == Delay::DeviceWork { "kernels and copies" } else { cause.words() },
                site.as_ref().map(|it| format!(", at {}", it.described())).unwrap_or_default(),
            ),
            None => match &report.straggler.as_ref()?.difference {
                Some(idle) => format!(
                    " Its GPU has no work for {} more than that of {usual}, and the trace does not show why.",
                    context.time_each(idle.ns)
                ),
                None => " The trace does not show what it does instead.".into(),
            },
        };
        if !others.is_empty() {
            let verb = if others.len() == 1 { "is" } else { "are" };
            evidence += &format!(
                " {} {verb} about as late.",
                sentence(listed_ranks(others.iter().map(|&at| &report.ranks[at])))
            );
        }
        let size = report
            .collectives
            .iter()
            .filter_map(|it| it.ranks)
            .max()
            .filter(|&it| it > report.ranks.len() as u64);
        if let Some(size) = size {
            let traced = count(report.ranks.len() as u64);
            evidence += &format!(
                " Only {traced} of {} ranks are traced here, and another may be later still.",
                count(size)
            );
        }
        is_judged.then_some(Verdict {
            evidence,
            focus: context.focus(|it| it.communicates),
            saving_ns: Some(excess_ns),
            site: None,
        })
    }

    fn complete(finding: &mut Finding, context: &Context<'_>) {
        finding.rank =
            context.report.straggler.as_ref().and_then(|it| context.report.ranks[it.late].rank);
        finding.site = difference(context).and_then(|it| it.site.clone());
    }
}
