//! Takes the samples of one thread.

use crate::history::{History, Taken};
use crate::native::{PerfEvent, Unwinder};
use crate::python::{Interpreter, ThreadHint};
use crate::stacks::Stacks;
use crate::system::{Position, Scheduling, Task};
use kernelscope_record::clock::now_ns;
use kernelscope_symbols::Symbolizer;
use kernelscope_trace::{HostSample, ThreadState};

/// How a process's stacks are read.
pub(crate) enum Frames {
    None,
    Python(Box<Interpreter>),
    Native(Unwinder),
}

pub(crate) struct Thread {
    pub(crate) task: Task,
    /// The id that the thread has in events.
    pub(crate) own_id: u32,
    pub(crate) history: History,
    /// When the thread last queued a command.
    pub(crate) fed_ns: u64,
    pub(crate) perf_event: Option<PerfEvent>,
    pub(crate) hint: ThreadHint,
    pub(crate) scheduling: Option<Scheduling>,
    pub(crate) moved_bytes: Option<u64>,
    /// Whether the thread was blocked at its latest sample, in a way that only running can change.
    pub(crate) is_resting: bool,
}

impl Thread {
    pub(crate) fn new(task: Task, own_id: u32) -> Self {
        let (history, fed_ns, perf_event, hint, scheduling, moved_bytes, is_resting) =
            Default::default();
        Self {
            task,
            own_id,
            history,
            fed_ns,
            perf_event,
            hint,
            scheduling,
            moved_bytes,
            is_resting,
        }
    }

    /// Returns false once the thread has ended.
    pub(crate) fn sample(
        &mut self,
        frames: &mut Frames,
        stacks: &mut Stacks,
        symbolizer: &mut Symbolizer,
    ) -> bool {
        let scheduling = self.task.scheduling();
        let earlier = std::mem::replace(&mut self.scheduling, scheduling);
        let at_ns = now_ns();
        let Some(Position { state, registers }) = self.task.position() else { return false };
        if self.is_resting
            && scheduling.is_some()
            && scheduling == earlier
            && state != ThreadState::Running
        {
            self.history.rest(at_ns);
            return true;
        }
        let sample = HostSample { at_ns, state, activity: None, stack: None };
        let mut taken = Taken { sample, addresses: None, instruction: None };
        match frames {
            Frames::None => {}
            Frames::Python(interpreter) => {
                if let Some(stack) = interpreter.stack(self.own_id, &mut self.hint, symbolizer) {
                    (taken.sample.stack, taken.sample.activity) = stack.intern(stacks, symbolizer);
                    taken.instruction = Some(stack.instruction);
                }
                // While another thread collects, this thread waits for the GIL, or runs native code without the GIL.
                let is_own = || match state {
                    ThreadState::Running => !interpreter.has_other_running_thread(self.own_id),
                    state => state == ThreadState::Locked,
                };
                if taken.instruction.is_some() && interpreter.is_collecting() && is_own() {
                    taken.sample.state = ThreadState::Collecting;
                }
            }
            Frames::Native(unwinder) => {
                // A thread that has run meanwhile has changed its stack.
                let addresses = registers.and_then(|registers| unwinder.of_blocked(registers));
                taken.addresses = addresses.filter(|_| self.task.scheduling() == scheduling);
                // The samples must stay in order, and this one is not among them yet.
                for (copied_ns, addresses) in
                    self.perf_event.iter_mut().flat_map(|it| it.take(unwinder))
                {
                    self.history.locate(copied_ns.min(at_ns), addresses);
                }
            }
        }
        if let Some((now, earlier)) = scheduling.zip(earlier) {
            self.history.waited(now.waited_ns.saturating_sub(earlier.waited_ns));
        }
        let moved_bytes = self.task.moved_bytes();
        if let Some((now, earlier)) =
            moved_bytes.zip(std::mem::replace(&mut self.moved_bytes, moved_bytes))
        {
            self.history.moved(now.saturating_sub(earlier), || self.task.system_ns());
        }
        let waits_for_python = state == ThreadState::Locked && taken.instruction.is_some();
        self.is_resting = state != ThreadState::Running && !waits_for_python;
        self.history.push(taken);
        true
    }
}
