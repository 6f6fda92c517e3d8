//! The CPU fallback: runs an operation on the host, using buffer contents that are known to be
//! correct.

use super::op::{OpRef, Phase};
use super::{Core, Payload, Shared};
use crate::backend::{Command, Device, HostBytes, Object};
use crate::host::{Aligned, Slot};
use crate::work::{Argument, Dispatch, Job, MemoryRef, Step};
use crate::{DriverError, Error, ErrorClass, Order, Place, Priority, Result};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The maximum number of fallbacks that run at once, each on its own thread.
const MOST_THREADS: usize = 32;

/// Where the fallback gets a buffer's contents from.
enum Origin {
    Host(Arc<Aligned>),
    Device(Arc<dyn Device>, Object),
    /// The contents do not matter.
    Nowhere,
}

struct Input {
    key: usize,
    name: String,
    bytes: usize,
    origin: Origin,
}

/// Contents by their buffers' keys.
type Copies = FxHashMap<usize, Arc<Aligned>>;

impl Core {
    fn has_host_form(step: &Step) -> bool {
        match step {
            Step::Dispatch(dispatch) => dispatch.kernel.on_host.is_some(),
            Step::Upload { to, .. } | Step::Copy { to, .. } | Step::Fill { to, .. } => {
                to.is_mirrored
            }
            Step::Download { .. } | Step::Zero { .. } | Step::Mark(_) => false,
        }
    }

    /// Settles a download with the host's copy, if there is one.
    pub(super) fn download_from_host(&mut self, key: usize) -> bool {
        let op = &mut self.ops[key];
        let [Step::Download { from, range }] = &op.job.steps[..] else { return false };
        let Some(host) = self.memories[from.handle.key].host.clone() else { return false };
        op.payload = Payload::Bytes(host, range.clone());
        self.settle(key, Ok(Place::Fallback), quanta::Instant::now());
        true
    }

    fn inputs(&self, key: usize, cause: &Error) -> Result<Vec<Input>> {
        let op = &self.ops[key];
        let inputs = op.uses.iter().map(|it| {
            let contents = &self.memories[it.memory];
            contents.refuses(it.access).map_or(Ok(()), Err)?;
            let name = contents.tracked.resource.name.clone();
            let origin = match (&contents.host, self.device.ready().zip(contents.device.as_ref())) {
                _ if it.access.replaces => Origin::Nowhere,
                (Some(host), _) => Origin::Host(host.clone()),
                _ if contents.is_blank => Origin::Nowhere,
                (_, Some((device, copy))) if !contents.is_spoiled_for(op) => {
                    Origin::Device(device.clone(), copy.object.clone())
                }
                _ => return Err(Error::contents_lost(&name, cause)),
            };
            Ok(Input { key: it.memory, name, bytes: contents.layout.bytes, origin })
        });
        inputs.collect()
    }

    /// Takes over an operation that the device will not run, unless the operation has no CPU
    /// implementation.
    pub(super) fn fall_back(&mut self, key: usize, cause: &Error) -> bool {
        if self.download_from_host(key) {
            return true;
        }
        let (op, Some(shared)) = (&self.ops[key], self.shared.upgrade()) else { return false };
        let is_probe = op.stream.is_some_and(|it| self.streams.all[it].tracked.is_hidden);
        let would_repeat = op.issued != 0 && !op.job.is_repeatable;
        if is_probe || would_repeat || !op.job.steps.iter().all(Self::has_host_form) {
            return false;
        }
        // The operation stays in its stream's held queue, and is considered again later.
        if self.fallbacks_running == MOST_THREADS || self.loss.is_some() {
            return true;
        }
        let (this, job) = (OpRef { key, id: op.id }, (*op.job).clone());
        let started = self.inputs(key, cause).and_then(|inputs| {
            self.log.cpu_fallback(job.label());
            Ok(shared.spawn("kernelscope-fallback", move |shared| {
                shared.run_on_host(this, job, inputs)
            })?)
        });
        match started {
            Ok(_) => {
                self.ops[key].phase = Phase::OnHost;
                (self.fallbacks_running, self.totals.fallbacks) =
                    (self.fallbacks_running + 1, self.totals.fallbacks + 1);
            }
            Err(error) => self.settle(key, Err(error), quanta::Instant::now()),
        }
        true
    }

    /// Adopts the fallback's results as the only copies of the buffers that the operation wrote.
    fn adopt(&mut self, key: usize, mut copies: Copies) {
        self.issued += 1;
        for it in self.ops[key].uses.clone().into_iter().filter(|it| it.access.writes) {
            self.evict(it.memory);
            let contents = &mut self.memories[it.memory];
            (contents.host, contents.lost) = (copies.remove(&it.memory), None);
            (contents.is_blank, contents.changed_at) = (false, self.issued);
        }
    }
}

fn read_back(
    device: &dyn Device,
    from: &Object,
    bytes: usize,
    timeout: Duration,
) -> Result<Aligned> {
    let mut queue = device.queue(Priority::Normal, Order::Serial)?;
    let (mut fence, began) =
        (queue.submit(&Command::Download { from, range: 0..bytes }, &[])?, Instant::now());
    queue.flush()?;
    while !fence.has_ended() {
        if began.elapsed() >= timeout {
            super::loss::discard(vec![Box::new(fence), Box::new(queue)]);
            return Err(Error::TimedOut(timeout));
        }
        std::thread::sleep(super::progress::pause_after(began.elapsed()));
    }
    let nothing =
        || DriverError::new(ErrorClass::Permanent, "the download", None, "it gave no bytes");
    Ok(Aligned::copy_of(fence.ending()?.data.ok_or_else(nothing)?.bytes())?)
}

fn dispatch(dispatch: &Dispatch, copies: &mut Copies) -> Result<()> {
    let mut written = FxHashMap::default();
    for argument in &dispatch.arguments {
        if let Argument::Memory { memory, access, .. } = argument
            && access.writes
        {
            written.extend(copies.remove_entry(&memory.handle.key));
        }
    }
    let mut outputs: FxHashMap<_, _> =
        written.iter_mut().map(|(&key, it)| (key, Arc::make_mut(it))).collect();
    let slots = dispatch.arguments.iter().map(|argument| match argument {
        Argument::Memory { memory, offset, .. } => match outputs.remove(&memory.handle.key) {
            Some(output) => Slot::Output(Cell::new(Some(&mut output.bytes_mut()[*offset..]))),
            None => Slot::Input(&copies[&memory.handle.key].bytes()[*offset..]),
        },
        Argument::Constant(bytes, given) => Slot::Constant(bytes, *given),
        Argument::Unset | Argument::Threadgroup(_) => Slot::Other,
    });
    let slots = slots.collect();
    dispatch.kernel.on_host.as_ref().map_or(Ok(()), |kernel| kernel.run(slots, dispatch.extent))?;
    copies.extend(written);
    Ok(())
}

fn run(step: &Step, copies: &mut Copies) -> Result<()> {
    fn change(copies: &mut Copies, to: &MemoryRef, act: impl FnOnce(&mut Aligned)) {
        copies.get_mut(&to.handle.key).map(Arc::make_mut).map(act);
    }
    match step {
        Step::Dispatch(it) => dispatch(it, copies)?,
        Step::Upload { to, offset, data, .. } => {
            change(copies, to, |to| to.write(*offset, data.bytes()))
        }
        Step::Copy { from, range, to, offset } => {
            let from = copies[&from.handle.key].clone();
            change(copies, to, |to| to.write(*offset, &from.bytes()[range.clone()]));
        }
        Step::Fill { to, pattern } => change(copies, to, |to| to.fill(pattern)),
        Step::Download { .. } | Step::Zero { .. } | Step::Mark(_) => {}
    }
    Ok(())
}

impl Shared {
    fn gather(&self, inputs: Vec<Input>) -> Result<Copies> {
        let copies = inputs.into_iter().map(|Input { key, name, bytes, origin }| {
            let copy = match origin {
                Origin::Host(copy) => copy,
                Origin::Nowhere => Arc::new(Aligned::zeroed(bytes)?),
                Origin::Device(device, object) => {
                    read_back(&*device, &object, bytes, self.options.drain_timeout)
                        .map(Arc::new)
                        .map_err(|cause| Error::contents_lost(&name, &cause))?
                }
            };
            Ok((key, copy))
        });
        copies.collect()
    }

    fn run_on_host(&self, this: OpRef, job: Job, inputs: Vec<Input>) {
        let mut spans = Vec::new();
        let copies = self.gather(inputs).and_then(|mut copies| {
            for step in &job.steps {
                let began = Instant::now();
                run(step, &mut copies)?;
                spans.push((began, Instant::now()));
            }
            Ok(copies)
        });
        // The job's references to the buffers must be dropped before anyone sees the result.
        drop(job);
        let mut core = self.lock();
        core.fallbacks_running -= 1;
        if this.get(&core.ops).is_some() {
            let Core { ops, recorder, .. } = &mut *core;
            let op = &ops[this.key];
            op.job
                .steps
                .iter()
                .zip(spans)
                .for_each(|(step, span)| recorder.on_host(step, op.thread, span));
            let outcome = copies.map(|copies| core.adopt(this.key, copies));
            let now = core.tick();
            core.settle(this.key, outcome.map(|()| Place::Fallback), now);
        }
        core.step(self);
    }
}
