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

impl Rule for HiddenSync {
    const ID: &str = "hidden_sync";
    const TOPIC: &str = "waiting";
    const IS_ABOUT_WAITING: bool = true;
    const REMEDY: &str = "Keep the values on the device and read them once, or less often. Or copy without blocking, and \
                          use each result one step later.";

    #[inline(always)]
    fn observe(&mut self, event: &ResolvedEvent, _row: u32) {
        let is_copy = matches!(event.kind, Kind::DeviceToHost | Kind::HostToDevice | Kind::Map);
        let is_wait = event.is_blocking || event.kind == Kind::Wait;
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
        // A line that only waits, and copies nothing, does what it says.
        let is_hidden =
            |site| total(site, 0) >= LEAST_WAITS && 2 * total(site, 1) >= total(site, 0);
        let Blamed { site, site_ns, .. } = context.idle_where(&[IdleCause::Sync], is_hidden)?;
        let (waits, (stack, _)) =
            (total(site, 0), at(site).max_by_key(|(stack, counts)| (counts[0], **stack))?);
        let within = stack
            .and_then(|it| table.callee(it))
            .map(|name| format!(", in {name}"))
            .unwrap_or_default();
        let evidence = format!(
            "{} waits for the GPU {}{within}. The GPU then idles for {}.",
            context.subject(site),
            context.times_each(waits),
            context.time_each(site_ns),
        );
        let own_ns = context
            .without_events(site_ns.saturating_sub(context.known_cost_ns(waits)), site_ns / waits);
        context.matters(own_ns).then_some(Verdict { evidence, saving_ns: Some(site_ns), site })
    }
}
