//! Samples the main thread and the feeding threads of one process, and turns their samples into chunks.

use crate::history::Taken;
use crate::native::{PerfEvent, PerfEvents, Unwinder};
use crate::python::{self, Found};
use crate::stacks::Stacks;
use crate::system::{Memory, Task};
use crate::thread::{Frames, Thread};
use kernelscope_record::clock::now_ns;
use kernelscope_symbols::Symbolizer;
use kernelscope_trace::{Denial, HostSamples, ProcessId, StackMode, ThreadSamples};

/// The most threads that are sampled in a process, besides its main thread.
const MOST_FEEDERS: usize = 4;
/// A feeder makes way for another once it has queued no command for this long.
const RETIRE_AFTER_NS: u64 = 1_000_000_000;
/// A process is first sampled at this age, so that a script's many brief commands cost nothing.
const FIRST_SAMPLE_NS: u64 = 10_000_000;
/// Until a process uses a device, it is sampled this often. That is halved whenever it has this many samples.
const CANDIDATE_PERIOD_NS: u64 = 4_000_000;
const MOST_CANDIDATE_SAMPLES: usize = 1 << 13;
/// The pauses between searches for a Python double, up to the second time.
const SEARCH_PAUSES_NS: [u64; 2] = [20_000_000, 2_000_000_000];
/// Samples are stored once they are this old, and can no longer change.
const SETTLED_NS: u64 = 250_000_000;

/// What all processes share.
pub(crate) struct Tools {
    pub(crate) symbolizer: Symbolizer,
    pub(crate) stacks: StackMode,
    pub(crate) perf_events: PerfEvents,
}

pub(crate) struct Process {
    pid: u32,
    /// Absent until the process uses a device. No sample is stored before that.
    pub(crate) id: Option<ProcessId>,
    threads: Vec<Thread>,
    /// The threads that have ended or made way, and still have samples.
    retired: Vec<Thread>,
    frames: Frames,
    stacks: Stacks,
    denial: Option<Denial>,
    has_begun: bool,
    sample_at_ns: u64,
    period_ns: u64,
    search_at_ns: u64,
    search_pause_ns: u64,
}

impl Process {
    pub(crate) fn new(pid: u32) -> Self {
        Self {
            pid,
            id: None,
            threads: Vec::new(),
            retired: Vec::new(),
            frames: Frames::None,
            stacks: Stacks::default(),
            denial: None,
            has_begun: false,
            sample_at_ns: now_ns() + FIRST_SAMPLE_NS,
            period_ns: CANDIDATE_PERIOD_NS,
            search_at_ns: 0,
            search_pause_ns: SEARCH_PAUSES_NS[0],
        }
    }

    pub(crate) fn begin_recording(&mut self, id: ProcessId) {
        (self.id, self.period_ns, self.search_at_ns) = (Some(id), 0, 0);
        self.sample_at_ns = self.sample_at_ns.min(now_ns() + FIRST_SAMPLE_NS);
    }

    pub(crate) fn add_feeder(&mut self, own_id: u32) {
        let now_ns = now_ns();
        if let Some(known) = self.threads.iter_mut().find(|it| it.own_id == own_id) {
            return known.fed_ns = now_ns;
        }
        if self.threads.len() > MOST_FEEDERS {
            let is_stale =
                |it: &Thread| it.task.id != self.pid && now_ns - it.fed_ns > RETIRE_AFTER_NS;
            let Some(stale) = self.threads.iter().position(is_stale) else { return };
            self.retired.push(Thread { perf_event: None, ..self.threads.remove(stale) });
        }
        let task = Task::with_own_id(self.pid, own_id);
        self.threads
            .extend(task.map(|task| Thread { fed_ns: now_ns, ..Thread::new(task, own_id) }));
    }

    /// Takes a sample of each thread, if one is due. Returns false once the process has ended.
    pub(crate) fn sample(&mut self, tools: &mut Tools) -> bool {
        let now_ns = now_ns();
        if now_ns < self.sample_at_ns {
            return true;
        }
        self.sample_at_ns = now_ns + self.period_ns;
        if !std::mem::replace(&mut self.has_begun, true) {
            match Task::new(self.pid, self.pid).own_id() {
                Some(own_id) => self.add_main_thread(own_id),
                None => {
                    self.denial = std::path::Path::new(&format!("/proc/{}", self.pid))
                        .exists()
                        .then_some(Denial::Threads)
                }
            }
        }
        if now_ns >= self.search_at_ns {
            self.choose_frames(tools.stacks);
            self.search_at_ns = now_ns + self.search_pause_ns;
            self.search_pause_ns = (2 * self.search_pause_ns).min(SEARCH_PAUSES_NS[1]);
        }
        if matches!(self.frames, Frames::Native(_)) && self.denial.is_none() {
            for thread in self.threads.iter_mut().filter(|it| it.perf_event.is_none()) {
                match PerfEvent::open(&thread.task, &tools.perf_events) {
                    Ok(event) => thread.perf_event = event,
                    Err(denial) => self.denial = Some(denial),
                }
            }
        }
        let Self { threads, frames, stacks, .. } = self;
        let ended =
            threads.extract_if(.., |thread| !thread.sample(frames, stacks, &mut tools.symbolizer));
        self.retired.extend(ended.map(|thread| Thread { perf_event: None, ..thread }));
        if self.id.is_none()
            && self.threads.iter().any(|it| it.history.taken.len() >= MOST_CANDIDATE_SAMPLES)
        {
            self.threads.iter_mut().for_each(|thread| thread.history.thin());
            self.period_ns *= 2;
        }
        !self.threads.is_empty()
    }

    fn add_main_thread(&mut self, own_id: u32) {
        if self.threads.iter().all(|it| it.own_id != own_id) {
            self.threads.push(Thread::new(Task::new(self.pid, self.pid), own_id));
        }
    }

    /// A process can call `exec` or load a Python at any time.
    fn choose_frames(&mut self, mode: StackMode) {
        let memory = Memory(self.pid);
        if memory.is_denied() {
            (self.frames, self.denial) = (Frames::None, self.denial.or(Some(Denial::Memory)));
        } else if mode != StackMode::None
            && !matches!(&self.frames, Frames::Python(it) if it.is_still_there())
        {
            match python::find(memory) {
                Found::Known(interpreter) => {
                    (self.frames, self.denial) = (Frames::Python(interpreter), None);
                    self.threads.iter_mut().for_each(|thread| thread.perf_event = None);
                }
                Found::Unknown => {
                    (self.frames, self.denial) = (Frames::None, Some(Denial::UnknownPython))
                }
                Found::None if matches!(self.frames, Frames::Native(_)) => {}
                Found::None if self.id.is_some() && mode == StackMode::All => {
                    // Only the unwinder that took a sample's addresses can look them up.
                    let threads = self.threads.iter_mut().chain(&mut self.retired);
                    threads.flat_map(|it| &mut it.history.taken).for_each(|it| it.addresses = None);
                    (self.frames, self.denial) = (Frames::Native(Unwinder::new(memory)), None);
                }
                Found::None => self.frames = Frames::None,
            }
        }
    }

    /// Gives `store` the samples that have settled by `now_ns`, after their stacks. With `u64::MAX`, that is all.
    pub(crate) fn store(&mut self, tools: &mut Tools, now_ns: u64, store: &mut dyn FnMut(Vec<u8>)) {
        let Some(id) = self.id else { return };
        let until_ns = if now_ns == u64::MAX { now_ns } else { now_ns.saturating_sub(SETTLED_NS) };
        let mut retired = std::mem::take(&mut self.retired);
        let threads = self
            .threads
            .iter_mut()
            .map(|it| (it, until_ns))
            .chain(retired.iter_mut().map(|it| (it, u64::MAX)));
        let (mut threads, mut taken): (Vec<_>, Vec<_>) = threads
            .map(|(it, until_ns)| {
                let thread = ThreadSamples {
                    thread: it.own_id,
                    is_main: it.task.id == self.pid,
                    samples: Vec::new(),
                };
                (thread, it.history.take_until(until_ns))
            })
            .unzip();
        if let Frames::Native(unwinder) = &mut self.frames {
            unwinder.look_up(
                &mut Vec::from_iter(taken.iter_mut().flatten()),
                &mut self.stacks,
                &mut tools.symbolizer,
            );
        }
        for (thread, taken) in threads.iter_mut().zip(taken) {
            thread.samples.extend(taken.into_iter().map(|Taken { sample, .. }| sample));
        }
        threads.retain(|it| !it.samples.is_empty());
        self.stacks.take_chunks(id).into_iter().for_each(&mut *store);
        if !threads.is_empty() || self.denial == Some(Denial::Threads) {
            store(HostSamples { denial: self.denial, threads }.chunk(Some(id)));
        }
    }
}
