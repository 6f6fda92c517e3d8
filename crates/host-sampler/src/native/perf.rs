//! Has the kernel copy the stack of a running thread, through a perf event.

use super::{Addresses, STACK_BYTES, Unwinder};
use crate::system::{Bytes, Task};
use kernelscope_record::clock::namespace_offset_ns;
use kernelscope_trace::Denial;
use perf_event::data::Record;
use perf_event::events::Software;
use perf_event::{Builder, Clock, SampleFlag, Sampler};
use std::rc::Rc;

/// Each copy interrupts the thread for some microseconds, so copies are rarer than samples.
const PERIOD_NS: u64 = 4_000_000;
const BUFFER_BYTES: usize = 4 * STACK_BYTES;
/// An unprivileged user may lock 516 KiB for such buffers on each processor.
const MOST_EVENTS: usize = 8;
/// The bits of the frame pointer, the stack pointer and the program counter in `asm/perf_regs.h`, in that order.
const REGISTERS: u64 = if cfg!(target_arch = "aarch64") {
    1 << 29 | 1 << 31 | 1 << 32
} else {
    1 << 6 | 1 << 7 | 1 << 8
};

/// Counts the open events.
#[derive(Default)]
pub(crate) struct PerfEvents(Rc<()>);

pub(crate) struct PerfEvent {
    sampler: Sampler,
    /// The event's times are those of the machine's first time namespace.
    offset_ns: i64,
    _counted: Rc<()>,
}

impl PerfEvent {
    /// `None` if too many events are open, or if the thread has ended.
    pub(crate) fn open(task: &Task, all: &PerfEvents) -> Result<Option<Self>, Denial> {
        if Rc::strong_count(&all.0) > MOST_EVENTS {
            return Ok(None);
        }
        let mut builder = Builder::new(Software::TASK_CLOCK);
        builder
            .observe_pid(task.id.cast_signed())
            .enabled(true)
            .sample_period(PERIOD_NS)
            .clockid(Clock::MONOTONIC);
        builder.sample(SampleFlag::TIME | SampleFlag::REGS_USER | SampleFlag::STACK_USER);
        builder.sample_regs_user(REGISTERS).sample_stack_user(STACK_BYTES as u32);
        match builder.build().and_then(|counter| counter.sampled(BUFFER_BYTES)) {
            Ok(sampler) => Ok(Some(Self {
                sampler,
                offset_ns: namespace_offset_ns().unwrap_or(0),
                _counted: Rc::clone(&all.0),
            })),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
            Err(_) => Err(Denial::RunningStacks),
        }
    }

    /// The new stacks, each with its time.
    pub(crate) fn take(&mut self, unwinder: &mut Unwinder) -> Vec<(u64, Addresses)> {
        let mut stacks = Vec::new();
        while let Some(record) = self.sampler.next_record() {
            if let Ok(Record::Sample(sample)) = record.parse_record()
                && let Some(&[fp, sp, pc]) = sample.regs_user().map(|it| &*it.regs)
                && let Some((time, stack)) = sample.time().zip(sample.stack_user())
            {
                let addresses = unwinder.unwind(
                    [pc as usize, sp as usize],
                    Some(fp as usize),
                    &Bytes(stack.into()),
                );
                stacks.push((time.wrapping_add_signed(self.offset_ns), addresses));
            }
        }
        stacks
    }
}
