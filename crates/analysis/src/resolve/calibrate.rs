//! Fits the clocks of a trace from batches spread over it, before the trace is read whole.

use crate::clock::{self, Anchor, Clock, Fit};
use kernelscope_trace::{Batch, DeviceId, Error, ProcessId, Trace};
use rustc_hash::FxHashMap;

/// The batches that are read, shared among the processes. Each process gets at least its first and last.
const BATCHES: usize = 24;

pub(crate) type Clocks = FxHashMap<(Option<ProcessId>, DeviceId), Clock>;

pub(crate) fn calibrate(trace: &mut Trace) -> Result<Clocks, Error> {
    let mut by_process = FxHashMap::<_, Vec<usize>>::default();
    for (index, extent) in trace.extents().enumerate().filter(|(_, extent)| extent.events != 0) {
        by_process.entry(extent.process).or_default().push(index);
    }
    let each = (BATCHES / by_process.len().max(1)).max(2);
    let (mut anchors, mut batch) = (FxHashMap::<_, Vec<Anchor>>::default(), Batch::default());
    for (process, indices) in by_process {
        let count = each.min(indices.len());
        for step in 0..count {
            trace.peek(indices[step * (indices.len() - 1) / (count - 1).max(1)], &mut batch)?;
            for (device, found) in clock::anchors(batch.events()) {
                anchors.entry((process, device)).or_default().extend(found);
            }
        }
    }
    Ok(anchors
        .into_iter()
        .filter_map(|(key, anchors)| Some((key, Clock::new(Fit::new(anchors)?))))
        .collect())
}
