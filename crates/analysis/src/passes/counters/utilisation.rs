//! How much of the device the kernels of each line, each module and the steady steps use.

use super::Totals;
use super::formulas::Figure;
use super::groups::Group;
use super::lane::Lane;
use super::share::Amounts;
use crate::report::{Counters, ModuleUse, Report, SiteUse, Use, Utilisation};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const KEYS: [&str; 5] = [
    "dram_gb_per_s",
    "dram_share_of_peak",
    "tensor_share_of_peak",
    "compute_share_of_peak",
    "memory_share_of_peak",
];

/// A group's launches on all the devices that have a fit for the group.
struct Sum<'a> {
    total_ns: f64,
    amounts: Amounts,
    /// A device with faulty counters, or else any.
    lane: &'a Lane,
}

impl<'a> Sum<'a> {
    fn add(&mut self, other: &Self) {
        self.total_ns += other.total_ns;
        for (own, other) in self.amounts.iter_mut().zip(other.amounts) {
            *own = own.zip(other).map(|(a, b)| super::fit::Amount {
                value: a.value + b.value,
                // The devices run the same kernels, and so have much the same errors.
                variance: (a.variance.sqrt() + b.variance.sqrt()).powi(2),
                usual: a.usual + b.usual,
            });
        }
        if other.lane.sampled.occupancy.faulty_share().is_some() {
            self.lane = other.lane;
        }
    }

    fn figures(&self) -> Use {
        let rates = self
            .lane
            .sampled
            .rates(|it| Figure::solved(it, self.amounts[it as usize]?, self.total_ns, 1.0));
        let Counters {
            dram_gb_per_s,
            dram_share_of_peak,
            tensor_share_of_peak,
            compute_share_of_peak,
            memory_share_of_peak,
            mut errors,
            ..
        } = rates.figures(self.total_ns);
        errors.retain(|key, _| KEYS.contains(key));
        Use {
            kernel_ns: self.total_ns as u64,
            dram_gb_per_s,
            dram_share_of_peak,
            tensor_share_of_peak,
            compute_share_of_peak,
            memory_share_of_peak,
            errors,
        }
    }
}

/// `None` if no device has a fit.
pub(super) fn of(lanes: &[Lane], totals: &[Totals], report: &Report) -> Option<Utilisation> {
    let mut sums = BTreeMap::<Group, Sum<'_>>::new();
    for (lane, totals) in lanes.iter().zip(totals) {
        for (&group, &amounts) in totals {
            let sum = Sum { total_ns: lane.groups[&group].total_ns, amounts, lane };
            sums.entry(group).and_modify(|it| it.add(&sum)).or_insert(sum);
        }
    }
    let (mut all, table) = ((!sums.is_empty()).then(Utilisation::default)?, &report.stack_table);
    for (group, sum) in sums {
        match group {
            Group::Row(_) => {}
            Group::Site { site, is_backward: backward } => {
                let site = table.site(Some(site)).cloned();
                all.sites.extend(site.map(|site| SiteUse {
                    site,
                    backward,
                    figures: sum.figures(),
                }));
            }
            Group::Module(label) => {
                let module = table.label(Some(label)).map(String::from);
                all.modules
                    .extend(module.map(|module| ModuleUse { module, figures: sum.figures() }));
            }
            Group::Steps => all.steps = report.steps.as_ref().map(|_| sum.figures()),
        }
    }
    all.sites.sort_by_key(|it| Reverse(it.figures.kernel_ns));
    all.modules.sort_by_key(|it| Reverse(it.figures.kernel_ns));
    Some(all)
}
