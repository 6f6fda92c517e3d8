//! Builds dispatches.

mod checks;

use crate::backend::Extent;
use crate::engine::Shared;
use crate::error::require;
use crate::log::{Log, ms, wants};
use crate::numeric::Numeric;
use crate::work::{Argument, Dispatch, Draft, Job, Kernel, Step};
use crate::{Binding, Error, Pipeline, Pod, Result, Work};
use checks::{check_arguments, check_offset, check_shape, is_unused};
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};
use tracing::Level;

/// An encoder reserves room for this many arguments, so that setting them allocates nothing.
const USUAL_ARGUMENTS: usize = 4;

/// Encodes dispatches that run in order, as one operation.
///
/// The pipeline and the arguments stay set from one dispatch to the next. A call that fails changes nothing.
///
#[doc = setting!()]
/// let mut encoder = runtime.encoder();
/// encoder.pipeline(&double)?.bind(0, x.in_out())?;
/// encoder.dispatch([16, 1, 1], [64, 1, 1])?.dispatch([16, 1, 1], [64, 1, 1])?;
///
/// stream.submit(x.fill(1.0))?;
/// stream.submit(encoder.end())?;
/// assert_eq!(stream.submit(x.download())?.wait()?.value[0], 4.0);
/// # Ok::<(), Error>(())
/// ```
///
/// An encoder cannot be used after `end`:
///
/// ```compile_fail,E0382
/// fn late(mut encoder: kernelscope::runtime::Encoder<'_>) {
///     drop(encoder.end());
///     drop(encoder.dispatch([1; 3], [1; 3]));
/// }
/// ```
#[must_use = "end it, and submit its work"]
pub struct Encoder<'a> {
    /// Its steps are all dispatches except the latest.
    job: Box<Job>,
    usage: Usage<'a>,
}

/// What the log says of an encoder, up to its disposal.
struct Usage<'a> {
    shared: &'a Shared,
    /// The encoder's id in the log, or zero until it is first logged.
    id: u64,
    /// The raw counter reading at creation. It is seldom needed, so it is converted to a time on
    /// demand.
    began: u64,
    commands: usize,
}

/// Copies the latest dispatch to the job's steps, without any argument that its kernel does not
/// take. Such arguments may be left from an earlier dispatch.
#[cold]
fn copy_dispatch(job: &mut Job) {
    let Draft { kernel: Some(kernel), arguments, extent, is_dispatched } = &mut job.draft else {
        return;
    };
    let used = |it: (&Argument, _)| if is_unused(&it) { Argument::Unset } else { it.0.clone() };
    let arguments = arguments.iter().zip(&kernel.signature.parameters).map(used).collect();
    job.steps.push(Step::Dispatch(Dispatch { kernel: kernel.clone(), arguments, extent: *extent }));
    *is_dispatched = false;
}

/// Adds the latest dispatch to the job's steps, and empties the draft.
#[inline(always)]
fn finish_draft(job: &mut Job) {
    let Job { steps, draft, .. } = job;
    let takes_all = |it: &mut Arc<Kernel>| {
        draft.arguments.len() == it.signature.parameters.len() && !it.has_unused_parameters
    };
    // With room for the step, it is written in place.
    if draft.is_dispatched
        && steps.len() != steps.capacity()
        && let Some(kernel) = draft.kernel.take_if(takes_all)
    {
        let (arguments, extent) = (mem::take(&mut draft.arguments), draft.extent);
        steps.push(Step::Dispatch(Dispatch { kernel, arguments, extent }));
        draft.is_dispatched = false;
    } else {
        if job.draft.is_dispatched {
            copy_dispatch(job);
        }
        job.draft.kernel = None;
        job.draft.arguments.clear();
    }
}

#[cold]
fn log_dispatch(log: Log, Extent { grid: [w, h, d], threadgroup: [tg_w, tg_h, tg_d] }: Extent) {
    log.threadgroups_dispatched(w, h, d, tg_w, tg_h, tg_d);
}

impl<'a> Encoder<'a> {
    #[inline(always)]
    pub(crate) fn new(shared: &'a Shared) -> Self {
        let mut job = Job::empty(shared.id);
        job.draft.arguments.reserve(USUAL_ARGUMENTS);
        if job.steps.capacity() == 0 {
            job.steps.reserve_exact(1);
        }
        let usage = Usage { shared, id: 0, began: shared.counter.raw(), commands: 0 };
        let mut encoder = Self { job, usage };
        encoder.trace(Log::command_encoder_created);
        encoder
    }

    /// Logs an event that names the encoder. An id costs an atomic operation, so one is assigned
    /// only when needed here.
    #[inline]
    fn trace(&mut self, event: impl FnOnce(Log, u64)) {
        #[cold]
        fn emit(shared: &Shared, id: u64, event: impl FnOnce(Log, u64)) -> u64 {
            let id = if id == 0 { shared.next_id() } else { id };
            event(shared.log, id);
            id
        }
        if wants(Level::TRACE) {
            self.usage.id = emit(self.usage.shared, self.usage.id, event);
        }
    }

    #[inline]
    fn begin_command(&mut self) {
        self.usage.commands += 1;
        if self.job.draft.is_dispatched {
            copy_dispatch(&mut self.job);
        }
    }

    /// `argument` is made once there is room for it, so that it is written in place and not copied.
    #[inline(always)]
    fn set(&mut self, index: usize, argument: impl FnOnce() -> Argument) -> Result<&mut Self> {
        #[cold]
        fn set_out_of_turn(arguments: &mut Vec<Argument>, index: usize, argument: Argument) {
            arguments.resize(arguments.len().max(index + 1), Argument::Unset);
            arguments[index] = argument;
        }
        let most = self.usage.shared.info.limits.max_arguments;
        require!(index < most, "index {index} is beyond the device's {most} arguments");
        self.begin_command();
        let arguments = &mut self.job.draft.arguments;
        if index == arguments.len() && index != arguments.capacity() {
            arguments.push(argument());
        } else {
            set_out_of_turn(arguments, index, argument());
        }
        Ok(self)
    }

    /// Sets the kernel of the dispatches that follow.
    ///
    /// # Errors
    /// The pipeline belongs to another runtime.
    #[inline]
    pub fn pipeline(&mut self, pipeline: &Pipeline) -> Result<&mut Self> {
        self.usage.shared.require_own(pipeline.0.handle.shared.id)?;
        self.begin_command();
        self.job.draft.kernel = Some(pipeline.0.clone());
        self.trace(|log, id| log.pipeline_state_set(pipeline.0.handle.id, id));
        Ok(self)
    }

    /// Makes a buffer or a texture the argument at `index`.
    ///
    /// # Errors
    /// The index is beyond the device's limit, or the offset is misaligned or beyond the buffer.
    #[inline(always)]
    pub fn bind(&mut self, index: usize, binding: Binding<'_>) -> Result<&mut Self> {
        let Binding { memory, mut access, offset, .. } = binding;
        self.usage.shared.require_own(memory.handle.shared.id)?;
        if offset != 0 {
            check_offset(&memory.layout, &self.usage.shared.info.limits, offset)?;
            access.replaces = false;
        }
        let held = memory.clone();
        self.set(index, || Argument::Memory { memory: held, offset, access })?;
        self.trace(move |log, id| log.buffer_bound(memory.handle.id, offset, index, id));
        Ok(self)
    }

    /// Makes `value` the argument at `index`.
    ///
    /// [`dispatch`](Self::dispatch) refuses a number of another type than the kernel declares, such
    /// as an `i32` for a `float`. Signed and unsigned integers of one width are interchangeable,
    /// and a `half` is given as its bits.
    ///
    /// # Errors
    /// As [`bytes`](Self::bytes).
    #[inline(always)]
    pub fn constant<T: Pod>(&mut self, index: usize, value: T) -> Result<&mut Self> {
        self.set_constant(index, bytemuck::bytes_of(&value), Numeric::of::<T>())
    }

    /// Makes a copy of `bytes` the argument at `index`, whatever type the kernel declares.
    ///
    /// # Errors
    /// The index or the size is beyond the device's limit, or there are no bytes.
    #[inline]
    pub fn bytes(&mut self, index: usize, bytes: &[u8]) -> Result<&mut Self> {
        self.set_constant(index, bytes, None)
    }

    #[inline(always)]
    fn set_constant(
        &mut self,
        index: usize,
        bytes: &[u8],
        given: Option<Numeric>,
    ) -> Result<&mut Self> {
        let (len, most) = (bytes.len(), self.usage.shared.info.limits.max_constant_bytes);
        require!(
            (1..=most).contains(&len),
            "a constant has 1 to {most} bytes, not {len}; use a buffer"
        );
        self.set(index, || Argument::Constant(SmallVec::from_slice(bytes), given))?;
        self.trace(move |log, id| log.constant_data_set(len as u64, index, id));
        Ok(self)
    }

    /// Makes this much threadgroup (OpenCL's `local`) memory the argument at `index`.
    ///
    /// # Errors
    /// The index or the size is beyond the device's limit, or the size is zero.
    pub fn threadgroup_memory(&mut self, index: usize, bytes: usize) -> Result<&mut Self> {
        let most = self.usage.shared.info.limits.max_threadgroup_bytes;
        require!(
            (1..=most).contains(&bytes),
            "threadgroup memory has 1 to {most} bytes, not {bytes}"
        );
        self.set(index, || Argument::Threadgroup(bytes))
    }

    /// Runs the kernel on a `grid` of threadgroups, each of `threadgroup` threads.
    ///
    /// # Errors
    /// [`Error::MissingPipeline`], [`Error::MissingArgument`], an argument of the wrong kind or
    /// type, a buffer that is written and bound twice, or a size that is zero or beyond a limit.
    #[inline]
    pub fn dispatch(&mut self, grid: [usize; 3], threadgroup: [usize; 3]) -> Result<&mut Self> {
        let limits = &self.usage.shared.info.limits;
        let Some(kernel) = &self.job.draft.kernel else { return Err(Error::MissingPipeline) };
        check_shape(kernel, limits, grid, threadgroup)?;
        check_arguments(kernel, limits, &self.job.draft.arguments)?;
        self.begin_command();
        (self.job.draft.extent, self.job.draft.is_dispatched) =
            (Extent { grid, threadgroup }, true);
        if wants(Level::DEBUG) {
            log_dispatch(self.usage.shared.log, Extent { grid, threadgroup });
        }
        Ok(self)
    }

    /// The commands so far: each pipeline or argument that was set, and each dispatch.
    pub fn commands(&self) -> usize {
        self.usage.commands
    }

    /// The time since the encoder was created.
    pub fn elapsed(&self) -> Duration {
        self.usage.elapsed()
    }

    /// Ends the encoder, and returns its work. Work without a dispatch is refused when it is
    /// submitted.
    #[inline(always)]
    pub fn end(mut self) -> Work {
        let commands = self.usage.commands;
        self.trace(move |log, id| log.encoding_ended(id, commands));
        let mut job = self.job;
        finish_draft(&mut job);
        let empty =
            || Error::InvalidArgument("the encoder dispatched nothing; call dispatch".into());
        Work::new(if job.steps.is_empty() { Err(empty()) } else { Ok(job) })
    }
}

impl Usage<'_> {
    fn elapsed(&self) -> Duration {
        self.shared.counter.delta(self.began, self.shared.counter.raw())
    }
}

impl Drop for Usage<'_> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn emit(usage: &Usage<'_>) {
            usage.shared.log.command_encoder_disposed(usage.commands, ms(usage.elapsed()));
        }
        if wants(Level::TRACE) {
            emit(self);
        }
    }
}

impl fmt::Debug for Encoder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Encoder").field("commands", &self.commands()).finish_non_exhaustive()
    }
}
