//! Runs the [diagnosis](crate::diagnosis) of hangs, crashes and faults.

use super::{Block, Draft, Pass};
use crate::diagnosis::Examiner;
use kernelscope_trace::Error;

impl Pass for Examiner {
    fn read(&mut self, block: &Block<'_>) {
        if block.begins_batch {
            self.add(block.trace, block.batch);
        }
        let refused = block.unusual().filter(|(event, _)| event.is_refused());
        refused.for_each(|(_, record)| self.note_refusal(block.trace, record));
    }

    fn conclude(self: Box<Self>, draft: &mut Draft<'_>) -> Result<(), Error> {
        Examiner::finish(*self, draft.traces, &mut draft.report)
    }
}
