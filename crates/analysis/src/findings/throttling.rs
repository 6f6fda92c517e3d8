//! A device's clock is held down by its power or its temperature.

use super::tallies::time;
use super::{Context, Rule, Verdict};
use kernelscope_trace::Kind;

#[derive(Default)]
pub(super) struct Throttling;

impl Rule for Throttling {
    const ID: &str = "throttling";
    const IS_OF_WHOLE_RUN: bool = true;
    const REMEDY: &str = "Improve the cooling, or raise the power limit with `nvidia-smi -pl`. To compare \
                          runs, lock the clock lower with `nvidia-smi -lgc`.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let slowed = context.report.devices.iter().filter_map(|device| {
            let sensors = device.sensors.as_ref().filter(|it| !it.throttled_by.is_empty())?;
            let (clock, limit) = (sensors.throttled_clock_mean_mhz?, sensors.max_clock_mhz?);
            let throttled_ns = sensors.throttled_ns?;
            let saving_ns = throttled_ns.min(device.busy_ns?) as f64 * (1.0 - clock / limit as f64);
            let evidence = format!(
                "For {}, the clock of {} was held at {clock:.0} of {limit} MHz by {}.",
                time(throttled_ns),
                device.name,
                sensors.throttled_by.join(" and "),
            );
            let focus = context
                .focus(|it| it.kind == Kind::Kernel && it.device.as_ref() == Some(&device.name));
            Some(Verdict { evidence, focus, saving_ns: Some(saving_ns as u64), site: None })
        });
        slowed.max_by_key(|verdict| verdict.saving_ns).filter(|_| context.has_timeline())
    }
}
