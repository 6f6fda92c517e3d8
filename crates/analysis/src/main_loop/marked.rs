//! Takes the main loop from a trace whose recorder has marked each step's first command.

use super::{JUDGED_STEPS, MainLoop, SLOW_FACTOR, SLOW_NS, call_of};
use crate::resolve::recording::on_wall_clock;
use kernelscope_trace::{Batch, Error, Flags, ProcessId, Trace};

impl MainLoop {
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
        let Some((&first_ns, &last_ns)) = markers.first().zip(markers.last()) else { return Ok(None) };
        let wall = |ns| on_wall_clock(trace, ns);
        let (warm_up, end_ns) = (warm_up_steps(&markers), wall(last_call_ns).plus(1));
        // A step lasts until the next begins. An only step is judged too, until its last command has ended.
        let is_alone = markers.len() == 1;
        Ok(Some(Self {
            trace: position,
            process,
            marker: None,
            has_names: false,
            judged: (warm_up as u64 + 1, is_alone.then_some(1)),
            judged_calls: (wall(markers[warm_up]), if is_alone { end_ns } else { wall(last_ns) }),
            markers: (wall(first_ns), wall(last_ns)),
            end_ns,
        }))
    }
}

/// A profile usually begins after the program's own warm-up, and has few steps. So only slow first steps are warm-up.
fn warm_up_steps(markers: &[u64]) -> usize {
    let lengths = Vec::from_iter(markers.windows(2).take(JUDGED_STEPS).map(|pair| pair[1] - pair[0]));
    let mut sorted = lengths.clone();
    sorted.sort_unstable();
    let Some(&median) = sorted.get(lengths.len().saturating_sub(1) / 2) else { return 0 };
    let is_slow = |&&ns: &&u64| ns as f64 > SLOW_FACTOR * median as f64 && ns - median > SLOW_NS;
    lengths.iter().take_while(is_slow).count()
}
