//! Finds what a late rank does instead, from a report of that rank alone and a report of a usual rank.
//!
//! The moments just before a late arrival say little, since the delay can lie anywhere in the step.

use crate::report::{Delay, Difference, IdleCause, Report};
use crate::sites::Site;
use std::collections::BTreeMap;

/// A cause or a site explains a time if it accounts for one part in this many.
const NOTABLE: f64 = 3.0;

/// Reports have their own labels for sites.
type Place<'a> = Option<(&'a Option<String>, Option<u32>, &'a Option<String>)>;

/// A rank's time outside communication, with its cause and its site: in a steady step, or else in all.
fn parts(report: &Report, is_by_step: bool) -> impl Iterator<Item = (Delay, Option<&Site>, f64)> {
    let steps = report.steps.as_ref().filter(|_| is_by_step);
    let idle = report
        .idle
        .iter()
        .flat_map(|it| &it.causes)
        .filter(|it| !matches!(it.cause, IdleCause::StartUp | IdleCause::Shutdown));
    let idle = idle.map(move |it| {
        let ns = steps.map_or(it.ns as f64, |steps| steps.each(it.steady_ns.unwrap_or(0)));
        (Delay::Idle(it.cause), it.site.as_ref(), ns)
    });
    let rows = report.operations.iter().filter(|it| it.is_device_work() && !it.communicates);
    idle.chain(rows.flat_map(move |row| {
        let total_ns = row.total_ns.unwrap_or(0).max(1);
        let ns = steps.map_or(total_ns as f64, |steps| steps.each(row.steady_ns.unwrap_or(0)));
        let table = &report.stack_table;
        let placed = row.stacks.iter().map(move |it| {
            (
                table.site(it.stack.and_then(|stack| table.stack(stack).site)),
                it.device_ns as f64 / total_ns as f64,
            )
        });
        let all = placed.chain(row.stacks.is_empty().then_some((None, 1.0)));
        all.map(move |(site, share)| (Delay::DeviceWork, site, ns * share))
    }))
}

/// What most of `late_ns` goes to. That time, and the result, are over `steps` steady steps, or else over the whole report.
pub(super) fn difference(
    late: &Report,
    usual: &Report,
    late_ns: u64,
    steps: Option<u64>,
) -> Option<Difference> {
    let steps = steps.filter(|_| late.steps.is_some() && usual.steps.is_some());
    let mut extra = BTreeMap::<Delay, BTreeMap<Place<'_>, (f64, Option<&Site>)>>::new();
    for (report, sign) in [(late, 1.0), (usual, -1.0)] {
        for (cause, site, ns) in parts(report, steps.is_some()) {
            let place = site.map(|it| (&it.file, it.line, &it.function));
            extra.entry(cause).or_default().entry(place).or_insert((0.0, site)).0 +=
                sign * ns * steps.unwrap_or(1) as f64;
        }
    }
    let totals = extra
        .iter()
        .map(|(&cause, sites)| (cause, sites, sites.values().map(|it| it.0).sum::<f64>()));
    let (cause, sites, ns) = totals.max_by(|a, b| a.2.total_cmp(&b.2))?;
    let largest =
        sites.values().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|it| NOTABLE * it.0 >= ns);
    (NOTABLE * ns >= late_ns as f64).then(|| Difference {
        cause,
        ns: ns as u64,
        site: largest.and_then(|it| it.1.cloned()),
    })
}
