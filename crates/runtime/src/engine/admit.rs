//! Admits operations, and links each to the earlier operations that it must follow.

use super::op::{Node, Op, OpRef, Phase, Slot, Use};
use super::{Core, Outcome, Payload, Receipt, Shared};
use crate::graph::{GraphRun, Plan};
use crate::work::{Job, Step};
use crate::{Error, Result, Stream};
use quanta::Instant;
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::Duration;

/// An operation as it was submitted.
pub(super) struct Arrival {
    pub(super) id: u64,
    pub(super) job: Box<Job>,
    pub(super) outcome: Outcome,
    pub(super) submitted: Instant,
    born: Duration,
    pub(super) thread: u32,
}

impl Core {
    fn require_running(&self) -> Result<()> {
        self.require_open()?;
        if self.is_paused { Err(Error::Paused) } else { Ok(()) }
    }

    /// Numbers the next operation, and gives the time of its submission.
    #[inline]
    fn arrive(&mut self) -> Instant {
        self.admitted += 1;
        self.tick()
    }

    /// The operation that was the last to [arrive](Self::arrive).
    #[inline(always)]
    pub(super) fn arrival(&self, job: Box<Job>, outcome: Outcome, submitted: Instant) -> Arrival {
        let thread = kernelscope_profiler::feed::thread_number();
        Arrival { id: self.admitted, job, outcome, submitted, born: self.now, thread }
    }

    /// Adds an operation, which comes after `before` and whatever its buffers and `stream` imply.
    pub(super) fn admit(
        &mut self,
        arrival: Arrival,
        stream: Option<usize>,
        before: &[OpRef],
    ) -> OpRef {
        if !self.fast_path.is_empty() {
            self.leave_fast_path();
        }
        let Arrival { id, job, outcome, submitted, born, thread } = arrival;
        let this = OpRef { key: self.ops.vacant_key(), id };
        let mut uses = SmallVec::<[Use; 4]>::new();
        for step in &job.steps {
            if let Step::Dispatch(dispatch) = step {
                self.pipelines[dispatch.kernel.handle.key].tracked.last_used = self.now;
            }
            step.for_each_use(|memory, access| {
                let memory = memory.handle.key;
                match uses.iter_mut().find(|it| it.memory == memory) {
                    Some(earlier) => earlier.access = earlier.access.then(access),
                    None => uses.push(Use { memory, access }),
                }
            });
        }

        let mut earlier = SmallVec::<[OpRef; 2]>::new();
        let mut after = |op: OpRef| {
            if earlier.last() != Some(&op) && op.get(&self.ops).is_some() {
                earlier.push(op);
            }
        };
        before.iter().copied().for_each(&mut after);
        for it in &uses {
            let contents = &mut self.memories[it.memory];
            contents.tracked.last_used = self.now;
            contents.hazard.enter(this, it.access.writes, &self.ops, &mut after);
        }
        if let Some(stream) = stream {
            // A marker orders its stream as a writer orders a buffer: it follows all earlier
            // operations, and precedes all later ones.
            let is_mark = matches!(job.steps.first(), Some(Step::Mark(_)));
            self.streams.all[stream].hazard.enter(this, is_mark, &self.ops, &mut after);
        }
        earlier.iter().for_each(|op| self.ops[op.key].after.push(this.key));

        self.ops.insert(Op {
            id: this.id,
            job,
            uses,
            phase: Phase::Unplaced,
            stream: None,
            node: None,
            blockers: earlier.len(),
            before: earlier,
            after: SmallVec::new(),
            issued: 0,
            attempts: 0,
            fences: SmallVec::new(),
            fault: None,
            is_bystander: false,
            setback: None,
            device_time: None,
            payload: Payload::None,
            submitted,
            born,
            thread,
            outcome,
            waker: None,
        });
        this
    }

    /// Adds an operation to a stream, and sends it to the device if it is ready.
    #[inline(always)]
    pub(super) fn enqueue(
        &mut self,
        job: Box<Job>,
        outcome: Outcome,
        stream: usize,
        after: Option<OpRef>,
    ) -> OpRef {
        let submitted = self.arrive();
        let op = OpRef::unlisted(self.admitted);
        if !self.fits_fast_path(&job, stream) {
            return self.enqueue_tracked(self.arrival(job, outcome, submitted), stream, after);
        }
        self.send_on_fast_path(job, outcome, submitted, stream);
        op
    }

    /// Marked as cold, so that the fast path's code is in one piece.
    #[cold]
    fn enqueue_tracked(&mut self, arrival: Arrival, stream: usize, after: Option<OpRef>) -> OpRef {
        let op = self.admit(arrival, Some(stream), after.as_slice());
        self.place(op.key, stream);
        self.serve(stream);
        op
    }

    /// Adds an operation that gets no stream until its predecessors have settled.
    fn admit_unplaced(&mut self, job: Box<Job>, before: &[OpRef], outcome: Outcome) -> OpRef {
        let submitted = self.arrive();
        let arrival = self.arrival(job, outcome, submitted);
        let op = self.admit(arrival, None, before);
        self.watched += 1;
        self.due.extend((self.ops[op.key].blockers == 0).then_some(op.key));
        op
    }

    /// Adds an operation that only waits for the operations in `before`, and then gives `payload`.
    fn join(&mut self, before: &[OpRef], payload: Payload) -> Receipt {
        let outcome = Slot::of(&self.shared);
        let op = self.admit_unplaced(Box::default(), before, outcome.clone());
        self.ops[op.key].payload = payload;
        Receipt { op, outcome }
    }
}

impl Shared {
    #[inline]
    pub(crate) fn submit(
        &self,
        stream: usize,
        job: Box<Job>,
        after: Option<OpRef>,
    ) -> Result<Receipt> {
        self.require_own(job.runtime)?;
        let mut locked = self.lock();
        let core = &mut *locked;
        core.require_running()?;
        let outcome = core.spares.hand_out(&core.shared);
        if !core.gaps.is_empty() {
            core.zero_before(&job, stream);
        }
        let op = core.enqueue(job, outcome.clone(), stream, after);
        core.pace(self);
        let is_held = !core.streams.all[stream].held.is_empty();
        core.alert_supervisor(is_held);
        Ok(Receipt { op, outcome })
    }

    #[allow(clippy::vec_box, reason = "each goes on in its box")]
    pub(crate) fn submit_graph(
        &self,
        plan: Plan,
        jobs: Vec<Box<Job>>,
        streams: &Arc<[Stream]>,
    ) -> Result<Receipt> {
        jobs.iter().try_for_each(|job| self.require_own(job.runtime))?;
        let shared = Arc::downgrade(streams[0].shared());
        let outcomes = jobs.iter().map(|_| Slot::of(&shared)).collect();
        let run = Arc::new(GraphRun { outcomes, plan });
        let mut jobs: Vec<_> = jobs.into_iter().map(Some).collect();
        let mut admitted = vec![None; jobs.len()];
        let mut core = self.lock();
        core.require_running()?;
        // A graph on one stream is part of that stream's work: after the stream's last marker, and
        // before its next.
        let only = if let [only] = &streams[..] { Some(only.0.key) } else { None };
        let mark = only.and_then(|it| core.streams.all[it].hazard.writer());
        for &index in &run.plan.order {
            let before: Vec<_> =
                run.plan.after[index].iter().filter_map(|&it| admitted[it]).chain(mark).collect();
            let job = jobs[index].take().unwrap_or_default();
            core.zero_before(&job, streams[0].0.key);
            let op = core.admit_unplaced(job, &before, run.outcomes[index].clone());
            core.ops[op.key].node =
                Some(Box::new(Node { run: run.clone(), index, streams: streams.clone() }));
            admitted[index] = Some(op);
        }
        let receipt =
            core.join(&admitted.into_iter().flatten().collect::<Vec<_>>(), Payload::Graph(run));
        if let (Some(only), Core { streams, ops, .. }) = (only, &mut *core) {
            streams.all[only].hazard.enter(receipt.op, false, ops, |_| ());
        }
        core.step(self);
        core.alert_supervisor(true);
        Ok(receipt)
    }

    pub(crate) fn finish_stream(&self, stream: usize, timeout: Duration) -> Result<()> {
        let (mut pending, core) = (Vec::new(), self.lock());
        core.require_open()?;
        core.streams.all[stream].hazard.for_each(|op| pending.push(op));
        let last = core.admitted;
        let mut is_on_fast_path = core.streams.has_fast_op_up_to(stream, last);
        drop(core);
        self.wait_until(timeout, |core| {
            if is_on_fast_path {
                if core.streams.has_fast_op_up_to(stream, last) {
                    return None;
                }
                // If the fast path was left, some may now be ordinary operations.
                let left =
                    core.ops.iter().filter(|(_, it)| it.id <= last && it.stream == Some(stream));
                pending.extend(left.map(|(key, it)| OpRef { key, id: it.id }));
                is_on_fast_path = false;
            }
            while pending.pop_if(|op| op.get(&core.ops).is_none()).is_some() {}
            pending.is_empty().then(|| core.streams.all[stream].failure.take())
        })?
        .map_or(Ok(()), Err)
    }
}
