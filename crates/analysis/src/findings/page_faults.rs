//! Kernels that wait while the driver serves page faults on managed memory.

use super::context::name;
use super::tallies::time;
use super::{Context, Rule, Verdict};
use kernelscope_trace::Kind;

#[derive(Default)]
pub(super) struct PageFaults;

impl Rule for PageFaults {
    const ID: &str = "page_faults";
    const IS_OF_WHOLE_RUN: bool = true;
    const REMEDY: &str = "Prefetch managed memory before the launch, or copy to device memory.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let kernels = context.commands().filter(|it| it.kind == Kind::Kernel);
        let faulted = kernels.filter_map(|it| Some((it.page_fault_ns?, it)));
        let (worst_ns, worst) = faulted.max_by_key(|it| it.0)?;
        let evidence = format!(
            "{} ran for {}, and for {} of that time the driver was serving page faults on managed memory.",
            name(worst),
            time(worst.total_ns?),
            time(worst_ns),
        );
        let faults =
            context.commands().filter(|it| matches!(it.kind, Kind::PageFault | Kind::Migrate));
        let saving_ns = Some(context.page_fault_ns);
        context.has_timeline().then_some(Verdict {
            evidence,
            focus: context.focus_on(faults.chain([worst])),
            saving_ns,
            site: context.site_of([worst]),
        })
    }
}
