//! Joins each call to what the device did for it, and writes the events that the agent would have recorded.

use crate::calls::Role;
use crate::collectives::Exchange;
use crate::contexts::Contexts;
use crate::error::Failure;
use crate::output::Output;
use crate::profile::{Thread, Work};
use crate::records::{Activity, Call};
use crate::sort::Sorted;
use crate::tables::{Id, Table};
use kernelscope_trace::attributes::{put, put_some};
use kernelscope_trace::{
    Collective, Detail, Device, DeviceTimes, Event, EventId, Flags, Kind, QueueId, State, Status,
    WorkSize,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// What the join has seen.
#[derive(Default)]
pub(crate) struct Tally {
    /// The first and the last step that has a command.
    pub(crate) steps: Option<(Id, Id)>,
    /// Launches whose kernel the file lacks.
    pub(crate) bare_launches: u64,
    /// Commands whose call the file lacks.
    pub(crate) bare_commands: u64,
}

pub(crate) struct Join<'a, W> {
    pub(crate) contexts: &'a mut Contexts,
    pub(crate) output: &'a mut Output<W>,
    pub(crate) works: &'a Table<Work>,
    pub(crate) threads: &'a BTreeMap<u32, Thread>,
    pub(crate) describe: &'a dyn Fn(u8) -> Device,
    /// Where a command that has neither a call nor times is put.
    pub(crate) start_ns: u64,
    pub(crate) world_size: Option<u64>,
    pub(crate) tally: Tally,
}

/// The launch's size in threads, as the agent stores it.
fn work_size(Activity { grid, block, .. }: &Activity) -> Option<WorkSize> {
    let block = block.map(|it| it as usize);
    let threads: [usize; 3] = std::array::from_fn(|axis| grid[axis] as usize * block[axis]);
    let dimensions = threads.iter().rposition(|&it| it > 1).map_or(1, |axis| axis + 1);
    (!threads.contains(&0))
        .then(|| WorkSize::new(&threads[..dimensions], Some(&block[..dimensions])))
}

fn id_of(correlation: u64) -> Option<EventId> {
    (correlation != 0).then(|| EventId::correlated(correlation))
}

impl<W: Write> Join<'_, W> {
    pub(crate) fn run(
        mut self,
        mut calls: Sorted<8>,
        mut activities: Sorted<9>,
    ) -> Result<Tally, Failure> {
        let (mut roles, mut attributes) = (FxHashMap::default(), Vec::new());
        while let Some(call) = calls.next::<Call>()? {
            let is_own = |correlation| correlation == call.correlation && correlation != 0;
            // A driver call within a runtime call has the same id. So have the calls of different processes.
            while let Some(inner) = calls.next_if::<Call>(is_own)? {
                if self.threads[&inner.thread].pid != self.threads[&call.thread].pid {
                    return Err(Failure::SeveralProcesses);
                }
            }
            while let Some(activity) = activities.next_if(|it| it < call.correlation)? {
                self.write_without_call(&activity)?;
            }
            let role = *roles
                .entry(call.name)
                .or_insert_with(|| Role::of(self.contexts.names.get(call.name)));
            let (mut has_command, mut awaited) = (false, None);
            while let Some(activity) = activities.next_if::<Activity>(is_own)? {
                if self.works.get(activity.work).kind == Kind::Wait {
                    awaited = Some(activity);
                    continue;
                }
                if !std::mem::replace(&mut has_command, true) {
                    self.put_inputs(&call, &mut attributes);
                }
                let event = self.command_of(&call, role, &activity);
                self.push_command(&event, &activity, call.context.operator, &mut attributes)?;
            }
            if !has_command {
                self.write_alone(&call, role, awaited)?;
            }
        }
        while let Some(activity) = activities.next()? {
            self.write_without_call(&activity)?;
        }
        Ok(self.tally)
    }

    fn put_inputs(&self, call: &Call, attributes: &mut Vec<u8>) {
        attributes.clear();
        let Some((operator, inputs)) = call.inputs else { return };
        let (shapes, types) =
            self.contexts.details.get(inputs).split_once('\n').unwrap_or_default();
        put(attributes, "inputs_of", self.contexts.names.get(operator));
        put(attributes, "input_shapes", shapes);
        put_some(attributes, "input_types", Some(types).filter(|it| !matches!(*it, "" | "[]")));
    }

    fn placed(&mut self, event: Event, activity: &Activity) -> Event {
        // A trace stores no queue as zero, which is a stream's number in HIP.
        let queue =
            activity.stream.and_then(|it| QueueId::new(if it == 0 { u32::MAX } else { it }));
        event.with_device(self.output.device(activity.device, self.describe)).with_queue(queue)
    }

    /// A command that has no call yet.
    fn command(&mut self, activity: &Activity) -> Event {
        let work = *self.works.get(activity.work);
        let detail = match work.kind {
            Kind::Kernel => work_size(activity).map_or(Detail::None, Detail::Launch),
            _ => Detail::Move { bytes: activity.bytes, from: None, to: None },
        };
        let (start, end) =
            Some((activity.start_ns, activity.end_ns)).filter(|it| it.0 != 0).unzip();
        let at_ns = start.unwrap_or(self.start_ns);
        let event = Event::new(
            work.kind,
            Flags::COMMAND.with(Flags::PAGEABLE, work.is_pageable),
            None,
            at_ns,
        )
        .with_host_end(at_ns)
        .with_name(self.output.work_name(work, self.contexts))
        .with_id(id_of(activity.correlation))
        .with_detail(detail)
        .with_status(Status::new(State::Done))
        .with_times(&DeviceTimes { start, end, ..DeviceTimes::default() });
        self.placed(event, activity)
    }

    fn write_without_call(&mut self, activity: &Activity) -> io::Result<()> {
        if self.works.get(activity.work).kind == Kind::Wait {
            return Ok(());
        }
        self.tally.bare_commands += 1;
        let event = self.command(activity);
        self.push_command(&event, activity, None, &mut Vec::new())
    }

    /// Writes a command with its call's attributes, and with what it communicates.
    fn push_command(
        &mut self,
        event: &Event,
        activity: &Activity,
        operator: Option<Id>,
        attributes: &mut Vec<u8>,
    ) -> io::Result<()> {
        let (shared, work, names) =
            (attributes.len(), self.works.get(activity.work), &self.contexts.names);
        let implied = || {
            Exchange::implied(
                names.get(work.name),
                operator.map(|it| names.get(it)),
                self.world_size,
            )
        };
        if let Some(Exchange { kind, communicator, ranks }) = work.exchange.or_else(implied) {
            let bytes = Some(activity.bytes).filter(|&it| it != 0);
            Collective { communicator, ranks, bytes, ..Collective::of_kind(kind) }.put(attributes);
        }
        self.output.push(event, attributes)?;
        attributes.truncate(shared);
        Ok(())
    }

    fn with_call(&mut self, event: Event, call: &Call) -> Event {
        event
            .with_call(self.output.call_name(call, self.contexts))
            .with_host_begin(call.start_ns)
            .with_host_end(call.end_ns)
            .with_thread(call.thread)
            .with_id(id_of(call.correlation))
    }

    fn command_of(&mut self, call: &Call, role: Role, activity: &Activity) -> Event {
        let event = self.command(activity);
        // A copy within the device does not wait, even when its call is not an asynchronous one.
        let is_blocking = role == Role::Command { is_blocking: true }
            && event.kind() != Some(Kind::DeviceToDevice);
        let begins_step =
            call.step > self.tally.steps.map(|it| it.1) && event.kind() != Some(Kind::HostToHost);
        if let Some(step) = call.step.filter(|_| begins_step) {
            self.tally.steps.get_or_insert((step, step)).1 = step;
        }
        let flags = event
            .flags()
            .with(Flags::BLOCKING, is_blocking)
            .with(Flags::GRAPHABLE, role == Role::Launch)
            .with(Flags::BEGINS_STEP, begins_step);
        self.with_call(event.with_flags(flags), call)
    }

    /// Writes a call for which the device did nothing. `awaited` says what a wait waited for.
    fn write_alone(
        &mut self,
        call: &Call,
        role: Role,
        awaited: Option<Activity>,
    ) -> io::Result<()> {
        self.tally.bare_launches += u64::from(role == Role::Launch);
        let kind = match role {
            Role::Ignored => return Ok(()),
            Role::Host(kind) => kind,
            Role::Launch | Role::Command { .. } => Kind::Other,
        };
        let is_wait = kind == Kind::Wait;
        let event =
            Event::new(kind, Flags::NONE.with(Flags::BLOCKING, is_wait), None, call.start_ns);
        let event = self.with_call(event.with_status(Status::new(State::Done)), call);
        let event = awaited.filter(|_| is_wait).map_or(event, |it| self.placed(event, &it));
        self.output.push(&event, &[])
    }
}
