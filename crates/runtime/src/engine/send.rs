//! Turns a step into a backend's command, and submits it.

use super::contents::Contents;
use super::events::Events;
use super::memory::Allocation;
use super::programs::PipelineEntry;
use super::streams::StreamState;
use crate::backend::{Bound, Command, Fence, Queue};
use crate::work::{Argument, Dispatch, MemoryRef, Step};
use crate::{DriverError, ErrorClass};
use slab::Slab;

/// The tables in which a step's handles are looked up.
pub(super) type Objects<'a> = (&'a Slab<Contents>, &'a Slab<PipelineEntry>, &'a Events);

#[cold]
fn gone() -> DriverError {
    DriverError::new(ErrorClass::DeviceLost, "submission", None, "the device is not open")
}

/// A dispatch of up to this many arguments allocates nothing.
const FEW_ARGUMENTS: usize = 8;

#[inline(always)]
pub(super) fn send(
    step: &Step,
    stream: &mut StreamState,
    objects: Objects<'_>,
    after: &[&dyn Fence],
) -> Result<Box<dyn Fence>, DriverError> {
    stream.needs_flush = true;
    let queue = &mut **stream.queue.as_mut().ok_or_else(gone)?;
    match step {
        Step::Dispatch(dispatch) if dispatch.arguments.len() <= FEW_ARGUMENTS => {
            let mut arguments = [const { Bound::Unset }; FEW_ARGUMENTS];
            queue.submit(&command_of_dispatch(dispatch, objects, &mut arguments)?, after)
        }
        _ => send_any(step, queue, objects, after),
    }
}

#[inline(always)]
fn allocation_of<'a>(
    memory: &MemoryRef,
    memories: &'a Slab<Contents>,
) -> Result<&'a Allocation, DriverError> {
    memories[memory.handle.key].device.as_ref().ok_or_else(gone)
}

/// Out of line, so that the usual arguments take no jump table.
#[inline(never)]
fn bind_threadgroup_memory(argument: &Argument, bound: &mut Bound<'_>) {
    if let Argument::Threadgroup(bytes) = *argument {
        *bound = Bound::Threadgroup(bytes);
    }
}

/// `arguments` is room for the dispatch's arguments, all unset.
#[inline(always)]
fn command_of_dispatch<'a>(
    dispatch: &'a Dispatch,
    (memories, pipelines, _): Objects<'a>,
    arguments: &'a mut [Bound<'a>],
) -> Result<Command<'a>, DriverError> {
    let arguments = &mut arguments[..dispatch.arguments.len()];
    for (bound, argument) in arguments.iter_mut().zip(&dispatch.arguments) {
        match *argument {
            Argument::Memory { ref memory, offset, access } => {
                let &Allocation { ref object, serial, .. } = allocation_of(memory, memories)?;
                *bound = Bound::Memory { object, serial, offset, is_written: access.writes };
            }
            Argument::Constant(ref bytes, given) => *bound = Bound::Constant(bytes, given),
            _ => bind_threadgroup_memory(argument, bound),
        }
    }
    let pipeline = pipelines[dispatch.kernel.handle.key].object.as_ref().ok_or_else(gone)?;
    Ok(Command::Dispatch { pipeline, arguments, extent: dispatch.extent })
}

/// Out of line, so that the code of the usual dispatch takes few cache lines.
#[inline(never)]
fn send_any(
    step: &Step,
    queue: &mut dyn Queue,
    objects @ (memories, _, events): Objects<'_>,
    after: &[&dyn Fence],
) -> Result<Box<dyn Fence>, DriverError> {
    let object = |it: &MemoryRef| allocation_of(it, memories).map(|it| &it.object);
    let mut arguments: Vec<_>;
    let command = match step {
        Step::Dispatch(dispatch) => {
            arguments = dispatch.arguments.iter().map(|_| Bound::Unset).collect();
            command_of_dispatch(dispatch, objects, &mut arguments)?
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
    queue.submit(&command, after)
}
