//! Takes the main loop from a trace whose recorder has marked each step's first command.

use super::{JUDGED_STEPS, MainLoop, call_of, is_slow};
use crate::resolve::recording::on_wall_clock;
use kernelscope_trace::{Batch, Error, Flags, ProcessId, Trace};

impl MainLoop {
    /// Whether the trace has marked the steps. Each then begins at its marker, so that the first is as long as the others.
    pub(crate) fn is_marked(&self) -> bool {
        self.marker.is_none()
    }

    /// The marked loop of the trace at `position`, which has one process.
    pub(super) fn marked(
        trace: &mut Trace,
        position: usize,
        process: Option<ProcessId>,
    ) -> Result<Option<Self>, Error> {
        let (mut markers, mut last_call_ns, mut batch) = (Vec::new(), 0, Batch::default());
        for index in 0..trace.extents().count() {
            trace.peek(index, &mut batch)?;
            let marked = batch.events().iter().filter(|it| it.flags().has(Flags::BEGINS_STEP));
            markers.extend(marked.map(|it| it.host_begin_ns()));
            let calls = batch.events().iter().filter_map(call_of);
            last_call_ns = calls.map(|it| it.at_ns).fold(last_call_ns, u64::max);
        }
        markers.sort_unstable();
        markers.dedup();
        // A step lasts until the next begins, so an only step has no length.
        let [first_ns, .., last_ns] = markers[..] else { return Ok(None) };
        let wall = |ns| on_wall_clock(trace, ns);
        let (warm_up, end_ns) = (warm_up_steps(&markers), wall(last_call_ns).plus(1));
        Ok(Some(Self {
            trace: position,
            process,
            marker: None,
            has_names: false,
            judged: (warm_up as u64 + 1, None),
            judged_calls: (wall(markers[warm_up]), wall(last_ns)),
            markers: (wall(first_ns), wall(last_ns)),
            end_ns,
        }))
    }
}

/// A profile usually begins after the program's own warm-up, and has few steps. So only slow first steps are warm-up.
fn warm_up_steps(markers: &[u64]) -> usize {
    let lengths =
        Vec::from_iter(markers.windows(2).take(JUDGED_STEPS).map(|pair| pair[1] - pair[0]));
    let mut sorted = lengths.clone();
    sorted.sort_unstable();
    let median = sorted[(sorted.len() - 1) / 2];
    lengths.iter().take_while(|&&ns| is_slow(ns, median)).count()
}
