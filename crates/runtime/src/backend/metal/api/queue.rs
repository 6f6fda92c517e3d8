//! Commits each command as its own command buffer, since Metal gives times and errors for each
//! command buffer.

use super::Context;
use super::flight::{Committed, Flight};
use super::memory::{self, Memory};
use super::objects::{Gpu, Held};
use super::outbox::Parcel;
use super::passes::Pass;
use super::staging::Staged;
use super::timeline::{Point, Timeline};
use crate::Order;
use crate::backend::metal::rules::devices::Mode;
use crate::backend::metal::rules::transfers::can_blit;
use crate::backend::{Command, Fence, Queue, Result, own};
use objc2::rc::autoreleasepool;
use objc2_metal::{MTLBuffer, MTLCommandQueue, MTLDevice, MTLFence};
use smallvec::SmallVec;
use std::sync::Arc;

/// The maximum number of pending commands on one Metal queue.
const LANE_COMMANDS: u64 = 1024;
/// A command takes up to two command buffers, and Metal frees their queue slots shortly after the
/// completion handler runs.
const LANE_BUFFERS: usize = 2 * LANE_COMMANDS as usize + 64;

/// One Metal queue. Asking a full queue for a command buffer would block, and no fixed depth is
/// enough, because an operation can have any number of commands. So a full lane is left to drain,
/// and a new lane takes over.
struct Lane {
    queue: Held<dyn MTLCommandQueue>,
    timeline: Timeline,
    /// Metal overlaps passes that share no memory. On a serial stream this fence orders each pass
    /// after the previous one.
    chain: Option<Held<dyn MTLFence>>,
    is_used: bool,
}

impl Lane {
    fn new(gpu: &Gpu, is_serial: bool) -> Result<Self> {
        let queue = gpu.newCommandQueueWithMaxCommandBufferCount(LANE_BUFFERS);
        Ok(Self {
            queue: gpu.made("newCommandQueue", queue)?.into(),
            timeline: Timeline::new(gpu)?,
            chain: is_serial
                .then(|| gpu.made("newFence", gpu.newFence()))
                .transpose()?
                .map(Held::from),
            is_used: false,
        })
    }
}

/// A minimal set of points: waiting for these implies waiting for every point that was added.
#[derive(Default)]
struct Points(SmallVec<[Point; 4]>);

impl Points {
    fn add(&mut self, point: &Point) {
        if !self.0.iter().any(|it| it.covers(point)) {
            self.0.retain(|it| !point.covers(it));
            self.0.push(point.clone());
        }
    }
}

pub(super) struct CommandQueue {
    context: Arc<Context>,
    /// The queue's id in the outbox.
    line: u64,
    lane: Lane,
    last: Option<Arc<Flight>>,
    /// The buffer that a marker writes to. Metal may give no times to a command buffer that does
    /// nothing.
    scratch: Held<dyn MTLBuffer>,
}

impl CommandQueue {
    pub(super) fn new(context: Arc<Context>, order: Order) -> Result<Self> {
        let lane = Lane::new(&context.gpu, order == Order::Serial)?;
        let scratch = memory::buffer(&context.gpu, 4, Mode::Private, None)?;
        Ok(Self { line: context.outbox.new_line(), context, lane, last: None, scratch })
    }

    /// Gives the staging memory that the command uses.
    fn encode(&self, command: &Command<'_>, pass: Pass<'_>) -> Result<Option<Arc<Staged>>> {
        let staging = &self.context.staging;
        match *command {
            Command::Dispatch { pipeline, arguments, extent } => {
                pass.dispatch(own(&**pipeline)?, arguments, extent)?
            }
            Command::Upload { to, offset, data } => {
                let from = staging.source(data)?;
                match Memory::of(to)? {
                    Memory::Buffer(to) => pass.copy((from.buffer(), 0), (to, offset), from.len)?,
                    Memory::Texture(to) => pass.write_texture(from.buffer(), to)?,
                }
                return Ok(Some(from));
            }
            Command::Download { from, ref range } => {
                let to = staging.take(range.len())?;
                match Memory::of(from)? {
                    Memory::Buffer(from) => {
                        pass.copy((from, range.start), (to.buffer(), 0), to.len)?
                    }
                    Memory::Texture(from) => pass.read_texture(from, to.buffer())?,
                }
                return Ok(Some(to));
            }
            Command::Copy { from, ref range, to, offset } => {
                pass.copy(
                    (Memory::buffer(from)?, range.start),
                    (Memory::buffer(to)?, offset),
                    range.len(),
                )?;
            }
            Command::Fill { to, pattern } => pass.fill(Memory::buffer(to)?, pattern)?,
            Command::Zero { to, ref range } => match Memory::of(to)? {
                Memory::Buffer(to) if range.len() == to.length() => pass.fill(to, &[0])?,
                Memory::Buffer(to) if can_blit(0, range.start, range.len()) => {
                    pass.zero(to, range.clone())?
                }
                Memory::Buffer(to) => {
                    let zeros = staging.zeros(range.len())?;
                    pass.copy((zeros.buffer(), 0), (to, range.start), zeros.len)?;
                    return Ok(Some(zeros));
                }
                Memory::Texture(to) => {
                    let zeros = staging.zeros(range.len())?;
                    pass.write_texture(zeros.buffer(), to)?;
                    return Ok(Some(zeros));
                }
            },
            Command::Mark { .. } => pass.fill(&self.scratch, &[0])?,
        }
        Ok(None)
    }

    /// The points that the next command waits for on the device, and the points that must pass
    /// before it is committed.
    fn waits_and_holds(&self, after: &[&dyn Fence]) -> Result<[SmallVec<[Point; 4]>; 2]> {
        let (mut waits, mut holds) = (Points::default(), Points::default());
        self.last.iter().flat_map(|it| &it.waits).for_each(|it| holds.add(it));
        let last_lane = self.last.as_deref().filter(|_| !self.lane.is_used);
        for flight in after.iter().map(|it| own::<Flight>(it.native())).chain(last_lane.map(Ok)) {
            let flight = flight?;
            if let Some(point) = flight.awaited() {
                waits.add(point);
                holds.add(&flight.point.previous());
                flight.waits.iter().for_each(|it| holds.add(it));
            }
        }
        Ok([waits.0, holds.0])
    }

    fn commit(&mut self, command: &Command<'_>, after: &[&dyn Fence]) -> Result<Committed> {
        let gpu = &self.context.gpu;
        if self.lane.timeline.pending() >= LANE_COMMANDS {
            self.lane = Lane::new(gpu, self.lane.chain.is_some())?;
        }
        let (lane, [waits, holds]) = (&self.lane, self.waits_and_holds(after)?);
        let event = match *command {
            Command::Mark { event: Some(event) } => Some(own::<Timeline>(&**event)?),
            _ => None,
        };
        let waiting_buffer = || {
            let buffer = gpu.made("commandBuffer", lane.queue.commandBuffer())?;
            waits.iter().for_each(|it| it.await_in(&buffer));
            Ok(buffer)
        };
        // A wait may count towards its command buffer's time, so an extra command buffer goes first
        // and only waits. The command's own buffer waits too, since Metal can time out the extra
        // one.
        let gate = (!waits.is_empty()).then(waiting_buffer).transpose()?;
        let (buffer, updates) = (waiting_buffer()?, lane.chain.as_deref());
        let waits_for = updates.filter(|_| lane.is_used);
        let staged = self.encode(
            command,
            Pass { context: &self.context, buffer: &buffer, waits_for, updates },
        )?;

        // Nothing fails from here on. An event whose last recording is pending is not signalled:
        // that recording may be on another queue, and this signal would release its waiters early.
        let recording = event.filter(|it| it.pending() == 0).map(|it| it.signal_from(&buffer));
        let download = staged.clone().filter(|_| matches!(command, Command::Download { .. }));
        // A concurrent stream's commands may end in any order, and a signal from one would release
        // the waiters of an earlier one. So on such a stream the host signals, up to the first
        // command that has not ended.
        let point = match lane.chain {
            Some(_) => lane.timeline.signal_from(&buffer),
            None => lane.timeline.next_point(),
        };
        let flight = Flight::new(point, waits, recording, staged);
        flight.add_handler(&buffer, &self.context);
        let parcel = Parcel { gate: gate.map(Held::from), buffer: buffer.into(), holds };
        self.context.outbox.post(self.line, parcel);
        (self.lane.is_used, self.last) = (true, Some(flight.clone()));
        Ok(Committed { flight, download })
    }
}

impl Queue for CommandQueue {
    fn submit(&mut self, command: &Command<'_>, after: &[&dyn Fence]) -> Result<Box<dyn Fence>> {
        autoreleasepool(|_| Ok(Box::new(self.commit(command, after)?) as _))
    }

    fn flush(&mut self) -> Result<()> {
        Ok(())
    }
}
