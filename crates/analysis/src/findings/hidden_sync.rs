//! A line that reads from the device or writes to it, and so waits for all earlier work without saying so.

use super::idle::Blamed;
use super::{Context, Rule, Verdict};
use crate::report::IdleCause;
use crate::resolve::ResolvedEvent;
use crate::sites::{SiteNumber, StackNumber};
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;

const LEAST_WAITS: u64 = 10;

#[derive(Default)]
pub(super) struct HiddenSync {
    /// For each stack, its waits and its copies.
    stacks: FxHashMap<Option<StackNumber>, [u64; 2]>,
}

fn is_copy(kind: Kind) -> bool {
    matches!(kind, Kind::DeviceToHost | Kind::HostToDevice | Kind::Map)
}

impl Rule for HiddenSync {
    const ID: &str = "hidden_sync";
    const TOPIC: &str = "waiting";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Keep the values on the device and read them once, or less often. Or copy without blocking, and \
                          use each result one step later.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, _row: u32) {
        let is_copy = is_copy(event.kind);
        let is_wait = event.is_wait();
        if is_copy || is_wait {
            let [waits, copies] = self.stacks.entry(event.callers.call_stack).or_default();
            (*waits, *copies) = (*waits + u64::from(is_wait), *copies + u64::from(is_copy));
        }
    }

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let table = &context.report.stack_table;
        let at = |site: Option<SiteNumber>| {
            self.stacks
                .iter()
                .filter(move |(stack, _)| stack.and_then(|it| table.stack(it).site) == site)
        };
        let total = |site, which: usize| at(site).map(|it| it.1[which]).sum::<u64>();
        let parts = || {
            context
                .report
                .idle
                .iter()
                .flat_map(|it| &it.causes)
                .filter(|it| it.cause == IdleCause::Sync)
        };
        let is_in_framework =
            |site| parts().any(|it| it.site_number == site && 2 * it.framework_ns > it.ns);
        // A line that only waits, and copies nothing, does what it says.
        // Without debug information, a site is a whole function.
        let is_line = |site| table.site(site).is_none_or(|it| it.line.is_some());
        let copies = |site| {
            total(site, 0) >= LEAST_WAITS && 2 * total(site, 1) >= total(site, 0) && is_line(site)
        };
        let Blamed { site, site_ns, .. } =
            context.idle_where(&[IdleCause::Sync], |site| copies(site) || is_in_framework(site))?;
        let subject = context.subject(site);
        let focus = context.focus(|it| it.kind == Kind::Wait || is_copy(it.kind));
        let focus = focus.and_idle(&[IdleCause::Sync]).at_site();
        if !copies(site) {
            let evidence =
                format!("{subject} waits for results from the GPU, and queues nothing meanwhile.");
            return Some(Verdict { evidence, focus, saving_ns: Some(site_ns), site });
        }
        let (waits, (stack, _)) =
            (total(site, 0), at(site).max_by_key(|(stack, counts)| (counts[0], **stack))?);
        let within = stack
            .and_then(|it| table.callee(it))
            .map(|name| format!(", in {name}"))
            .unwrap_or_default();
        let evidence =
            format!("{subject} waits for the GPU {}{within}.", context.times_each(waits));
        let own_ns = context
            .without_events(site_ns.saturating_sub(context.known_cost_ns(waits)), site_ns / waits);
        context.matters(own_ns).then_some(Verdict {
            evidence,
            focus,
            saving_ns: Some(site_ns),
            site,
        })
    }
}
