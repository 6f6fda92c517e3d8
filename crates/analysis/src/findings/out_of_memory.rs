//! The program failed after the device ran out of memory.

use super::{Context, Rule, Verdict};
use crate::report::Focus;
use crate::units::bytes;

#[derive(Default)]
pub(super) struct OutOfMemory;

impl Rule for OutOfMemory {
    const ID: &str = "out_of_memory";
    const IS_OF_WHOLE_RUN: bool = true;
    const REMEDY: &str = "If the line runs in a loop, check that nothing keeps its results. Otherwise work on smaller parts.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        // Frameworks probe for memory, and recover by emptying their caches.
        context
            .report
            .recordings
            .iter()
            .find(|it| it.signal.is_some() || it.exit_code.is_some_and(|code| code != 0))?;
        let held = || {
            context
                .report
                .memory
                .iter()
                .flat_map(|it| &it.sites)
                .filter_map(|it| Some((it.at_out_of_memory_bytes?, it)))
        };
        let (most, holder) = held().max_by_key(|it| it.0)?;
        let evidence = format!(
            "The GPU ran out of memory. {} had allocated {} of the {} that the program held.",
            context.subject(holder.site_number),
            bytes(most),
            bytes(held().map(|it| it.0).fold(0, u64::saturating_add)),
        );
        Some(Verdict {
            evidence,
            focus: Focus { has_refusals: true, ..Focus::default() },
            saving_ns: None,
            site: holder.site_number,
        })
    }
}
