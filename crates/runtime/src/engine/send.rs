//! Turns a step into a backend's command, and submits it.

use super::contents::Contents;
use super::events::Events;
use super::programs::PipelineEntry;
use super::streams::StreamState;
use crate::backend::{Bound, Command, Fence};
use crate::work::{Argument, MemoryRef, Step};
use crate::{DriverError, ErrorClass};
use slab::Slab;
use smallvec::SmallVec;

/// The tables in which a step's handles are looked up.
pub(super) type Objects<'a> = (&'a Slab<Contents>, &'a Slab<PipelineEntry>, &'a Events);

#[cold]
fn gone() -> DriverError {
    DriverError::new(ErrorClass::DeviceLost, "submission", None, "the device is not open")
}

#[inline(always)]
pub(super) fn send(
    step: &Step,
    stream: &mut StreamState,
    (memories, pipelines, events): Objects<'_>,
    after: &[&dyn Fence],
) -> Result<Box<dyn Fence>, DriverError> {
    let object = |it: &MemoryRef| {
        memories[it.handle.key].device.as_ref().map(|it| &it.object).ok_or_else(gone)
    };
    let mut arguments = SmallVec::<[Bound<'_>; 8]>::new();
    let command = match step {
        Step::Dispatch(dispatch) => {
            for argument in &dispatch.arguments {
                arguments.push(match *argument {
                    Argument::Memory { ref memory, offset, access } => {
                        Bound::Memory { object: object(memory)?, offset, is_written: access.writes }
                    }
                    Argument::Constant(ref bytes, given) => Bound::Constant(bytes, given),
                    Argument::Threadgroup(bytes) => Bound::Threadgroup(bytes),
                    Argument::Unset => Bound::Unset,
                });
            }
            let pipeline =
                pipelines[dispatch.kernel.handle.key].object.as_ref().ok_or_else(gone)?;
            Command::Dispatch { pipeline, arguments: &arguments, extent: dispatch.extent }
        }
        Step::Upload { to, offset, data, .. } => {
            Command::Upload { to: object(to)?, offset: *offset, data }
        }
        Step::Download { from, range } => {
            Command::Download { from: object(from)?, range: range.clone() }
        }
        Step::Copy { from, range, to, offset } => Command::Copy {
            from: object(from)?,
            range: range.clone(),
            to: object(to)?,
            offset: *offset,
        },
        Step::Fill { to, pattern } => Command::Fill { to: object(to)?, pattern },
        Step::Zero { to, range } => Command::Zero { to: object(to)?, range: range.clone() },
        Step::Mark(event) => Command::Mark {
            event: event.as_ref().and_then(|it| events.live[it.key].slot.object.as_ref()),
        },
    };
    stream.needs_flush = true;
    stream.queue.as_mut().ok_or_else(gone)?.submit(&command, after)
}
