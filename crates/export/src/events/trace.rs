//! A trace in kernelscope's own format.

use super::{Input, Stopped};
use kernelscope_trace::{Batch, Ending, Measurement, Recording, Writer};
use std::io::Write;
use std::sync::atomic::Ordering;

/// Copies the reader's first trace, whole, into one intact file. The copy includes the events from leftover regions, and omits damaged chunks.
pub fn write_trace(
    out: &mut dyn Write,
    Input { reader, cancel, .. }: Input<'_>,
) -> Result<(), Stopped> {
    let mut trace = reader.traces()[0].clone();
    let start_ns = trace.extents().map(|it| it.first_ns).min().unwrap_or(0);
    let unknown = Recording { start_ns, ..Recording::default() };
    let mut writer = Writer::new(out, trace.recording().unwrap_or(&unknown))?;
    writer.copy_stacks(trace.stacks())?;
    let counters = trace.counters().map(|table| table.map(Measurement::Counters));
    let readings = trace.readings().map(|table| table.map(Measurement::Readings));
    let missing = trace.missing().iter().map(|why| Ok(Measurement::Missing(why.clone())));
    for measurement in counters.chain(readings).chain(missing) {
        writer.measurement(&measurement?)?;
    }
    let host_samples = trace.host_samples();
    for (index, extent) in host_samples.extents().enumerate() {
        writer.host_samples(extent.process, &host_samples.read(index)?)?;
    }
    let mut batch = Batch::default();
    while !cancel.load(Ordering::Relaxed) {
        if !trace.read(&mut batch)? {
            // The copy has no damage of its own, so its ending must say that events are missing.
            let condition = trace.condition();
            let is_part = condition.live || condition.cut_short || condition.is_damaged();
            let partial = is_part.then(|| "this is a copy of an incomplete trace".into());
            let ending = trace.ending().clone();
            writer.finish(&Ending { failure: ending.failure.or(partial), ..ending })?;
            return Ok(());
        }
        writer.copy(&batch)?;
    }
    Err(Stopped::Cancelled)
}
