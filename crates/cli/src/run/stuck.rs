//! Shows the summary when a program stays stuck after Ctrl-C.
//!
//! Python, for example, acts on the signal only once the driver's call has returned.

use kernelscope_analysis::report::Diagnosis;
use kernelscope_export::table::{BOLD, labelled};
use std::path::Path;
use std::time::Duration;

/// How long a program gets to act on the signal.
pub(super) const GRACE_PERIOD: Duration = Duration::from_secs(1);

/// Whether a process has been blocked since before the signal.
fn is_stuck(diagnosis: &Diagnosis) -> bool {
    let is_old = |ns: u64| Duration::from_nanos(ns) >= GRACE_PERIOD;
    let mut oldest = diagnosis.queues.iter().filter_map(|it| it.oldest_command.steps.first());
    diagnosis.live
        && (diagnosis.open_calls.iter().any(|call| is_old(call.open_ns))
            || diagnosis.cause.is_hold_up() && oldest.any(|it| is_old(it.age_ns)))
}

/// Prints the summary so far if the program is stuck. Prints nothing if the program is making progress.
pub(super) fn explain(path: &Path, program: u32) {
    // Whatever fails here fails again in the last summary, which reports it.
    if let Ok(Ok(report)) = std::panic::catch_unwind(|| super::summary::read(path))
        && report.diagnoses.iter().any(is_stuck)
    {
        let advice = format!(
            "The interrupt did not end the program. `kill -KILL {program}` does, and keeps the trace."
        );
        super::summary::print(&report, path, |out| labelled(out, BOLD, "Running", &advice));
    }
}
