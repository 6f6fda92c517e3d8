//! Samples of what a process's threads were doing, and the chunk that holds them.

use crate::Activity;
use crate::format::chunk::{self, Header};
use kernelscope_record::{ProcessId, StackId, varint};

/// Times are stored in this unit.
const UNIT_NS: u64 = 1000;

macro_rules! coded {
    ($($(#[$doc:meta])* $name:ident { $($(#[$each:meta])* $variant:ident = $code:literal,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum $name {
            $($(#[$each])* $variant = $code,)*
        }

        impl $name {
            fn from_code(code: u64) -> Option<Self> {
                [$(Self::$variant),*].into_iter().find(|&it| it as u64 == code)
            }
        }
    )*};
}

coded! {
    /// What the system and the interpreter say of a thread.
    ThreadState {
        /// The thread is blocked, for no known reason.
        Unknown = 0,
        /// The thread is on a processor.
        Running = 1,
        /// The thread is ready to run but has no processor, or is stopped.
        Descheduled = 2,
        /// The thread asked to sleep.
        Sleeping = 3,
        /// The thread reads, writes, or waits for a file, a socket or a child process.
        Io = 4,
        /// The thread waits for a lock, a condition variable or Python's GIL.
        Locked = 5,
        /// Python's garbage collector is running.
        Collecting = 6,
    }

    /// What the sampler could not read.
    Denial {
        /// Anything about the process's threads.
        Threads = 1,
        /// The process's memory and system calls.
        Memory = 2,
        /// The native stack of a running thread, which needs perf events.
        RunningStacks = 3,
        /// The frames of the process's Python.
        UnknownPython = 4,
        /// Whether a thread was running, which the profiler of an [imported](crate::Import) trace did not record.
        States = 5,
    }
}

/// One look at a thread.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct HostSample {
    /// The host time.
    pub at_ns: u64,
    /// The thread's state.
    pub state: ThreadState,
    /// What the whole stack showed.
    pub activity: Option<Activity>,
    /// The frames in the user's code, and the function that the innermost of them called.
    pub stack: Option<StackId>,
}

/// The samples of one thread, oldest first.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct ThreadSamples {
    /// The id that the thread has in events.
    pub thread: u32,
    /// Whether the thread is its process's first.
    pub is_main: bool,
    /// The samples.
    pub samples: Vec<HostSample>,
}

/// The samples of one process, over some time.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct HostSamples {
    /// What the samples lack.
    pub denial: Option<Denial>,
    /// The threads.
    pub threads: Vec<ThreadSamples>,
}

impl HostSamples {
    /// The stacks of samples have ids from this one on, which a process never reaches by itself.
    pub const FIRST_STACK_ID: u32 = 1 << 31;

    /// The chunk that stores the samples.
    pub fn chunk(&self, process: Option<ProcessId>) -> Vec<u8> {
        let mut body = Vec::new();
        varint::put(&mut body, self.denial.map_or(0, |it| it as u64));
        for ThreadSamples { thread, is_main, samples } in &self.threads {
            let (mut encoded, mut previous) = (Vec::new(), 0);
            for HostSample { at_ns, state, activity, stack } in samples {
                let time = (at_ns / UNIT_NS).max(previous);
                varint::put(&mut encoded, time - std::mem::replace(&mut previous, time));
                varint::put(&mut encoded, *state as u64 | activity.map_or(0, |it| it as u64) << 4);
                let number = stack.map_or(0, |id| id.get().wrapping_sub(Self::FIRST_STACK_ID - 1));
                varint::put(&mut encoded, number.into());
            }
            varint::put(&mut body, u64::from(*thread) << 1 | u64::from(*is_main));
            varint::put_bytes(&mut body, &encoded);
        }
        let times = || self.threads.iter().flat_map(|it| &it.samples).map(|it| it.at_ns);
        let (first_ns, last_ns) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
        Header { process, first_ns, last_ns, ..Header::of_kind(chunk::HOST_SAMPLES) }.frame(&body)
    }

    /// `None` means that the body is malformed.
    pub(crate) fn decode(mut body: &[u8]) -> Option<Self> {
        let (denial, mut threads) = (Denial::from_code(varint::take(&mut body)?), Vec::new());
        while !body.is_empty() {
            let (thread, mut encoded) = (varint::take(&mut body)?, varint::take_bytes(&mut body)?);
            let (mut samples, mut time) = (Vec::new(), 0_u64);
            while !encoded.is_empty() {
                time = time.checked_add(varint::take(&mut encoded)?)?;
                let (codes, number) = (varint::take(&mut encoded)?, varint::take(&mut encoded)?);
                let id = u32::try_from(number).ok()?.wrapping_add(Self::FIRST_STACK_ID - 1);
                samples.push(HostSample {
                    at_ns: time.checked_mul(UNIT_NS)?,
                    state: ThreadState::from_code(codes & 15).unwrap_or(ThreadState::Unknown),
                    activity: Activity::from_code(codes >> 4),
                    stack: StackId::new(id).filter(|_| number != 0),
                });
            }
            let (thread, is_main) = ((thread >> 1).try_into().ok()?, thread & 1 == 1);
            threads.push(ThreadSamples { thread, is_main, samples });
        }
        Some(Self { denial, threads })
    }
}
