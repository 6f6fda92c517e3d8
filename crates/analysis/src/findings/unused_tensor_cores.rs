//! Matrix multiplications that run on the ordinary cores of a device that has tensor cores.

use super::context::name;
use super::{Context, Rule, Verdict};
use kernelscope_trace::Kind;

/// The remedy changes the results a little, so it must be worth more than others.
const LEAST_SHARE: f64 = 0.15;

#[derive(Default)]
pub(super) struct UnusedTensorCores;

impl Rule for UnusedTensorCores {
    const ID: &str = "unused_tensor_cores";
    const REMEDY: &str = "Multiply in TF32, bfloat16 or half precision, which rounds the inputs.";

    fn conclude(self, context: &Context<'_>) -> Option<Verdict> {
        let plain = context.commands().filter(|row| {
            let device = row.device.as_deref();
            row.kind == Kind::Kernel
                && (context.report.words(device).skips_tensor_cores)(
                    &row.name,
                    device.unwrap_or_default(),
                )
        });
        let plain = Vec::from_iter(plain);
        let total_ns =
            plain.iter().filter_map(|row| context.time_of(row)).reduce(u64::saturating_add)?;
        let ns = total_ns / context.devices();
        let share = ns as f64 / context.span_ns()? as f64;
        let evidence = format!(
            "Matrix kernels in float32, such as {}, leave the tensor cores unused.",
            name(plain.iter().max_by_key(|row| context.time_of(row))?),
        );
        (share >= LEAST_SHARE && context.has_totals()).then_some(Verdict {
            evidence,
            focus: context.focus_on(plain.iter().copied()),
            saving_ns: Some(ns),
            site: context.site_of(plain),
        })
    }
}
