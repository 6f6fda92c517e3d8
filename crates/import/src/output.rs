//! Gives the builder the names, stacks and devices that events refer to, each once.

use crate::contexts::{Context, Contexts};
use crate::profile::Work;
use crate::records::{Call, Span};
use crate::tables::Id;
use kernelscope_trace::{
    Builder, CallStacks, Cut, Device, DeviceId, Ending, Event, Flags, HostSamples, Kind, Name,
    NameId, ProcessHandle, StackId, StackLabels, State, Status,
};
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// A reader holds all stacks in memory. Past either limit, new stacks keep only their direction.
const MOST_STACKS: usize = 50_000;
const MOST_STACK_BYTES: usize = 16 << 20;

pub(crate) struct Output<W> {
    builder: Builder<W>,
    process: ProcessHandle,
    stacks: FxHashMap<Context, Option<StackId>>,
    sampled_stacks: FxHashMap<Id, Option<StackId>>,
    /// About what the stacks' frames and labels take in a reader.
    stack_bytes: usize,
    names: FxHashMap<(Id, Option<StackId>), Option<NameId>>,
    works: FxHashMap<Work, Option<NameId>>,
    devices: FxHashMap<u8, Option<DeviceId>>,
}

impl<W: Write> Output<W> {
    pub(crate) fn new(builder: Builder<W>, process: ProcessHandle) -> Self {
        let (stacks, sampled_stacks, stack_bytes, names, works, devices) = Default::default();
        Self { builder, process, stacks, sampled_stacks, stack_bytes, names, works, devices }
    }

    fn is_full(&self) -> bool {
        self.stacks.len() + self.sampled_stacks.len() >= MOST_STACKS
            || self.stack_bytes >= MOST_STACK_BYTES
    }

    fn stack(&mut self, mut context: Context, contexts: &mut Contexts) -> Option<StackId> {
        if self.is_full() && !self.stacks.contains_key(&context) {
            context =
                Context { is_backward: context.is_backward, is_cut: true, ..Context::default() };
        }
        if context == Context::default() {
            return None;
        }
        *self.stacks.entry(context).or_insert_with(|| {
            let (frames, is_too_deep) = contexts.frames(context.frames);
            let labels = StackLabels {
                operator: context.operator.map(|name| contexts.names.get(name).into()),
                module: contexts.module(context.module),
                is_backward: context.is_backward,
                cut: context.is_cut.then_some(Cut::TooMany).or(is_too_deep.then_some(Cut::TooDeep)),
            };
            let label_bytes: usize =
                [&labels.operator, &labels.module].into_iter().flatten().map(String::len).sum();
            self.stack_bytes += size_of::<u32>() * frames.len() + label_bytes;
            self.builder.stack(&frames, &labels)
        })
    }

    /// Samples take at most half of the stacks.
    pub(crate) fn sampled_stack(
        &mut self,
        path: Option<Id>,
        contexts: &mut Contexts,
    ) -> Option<StackId> {
        if 2 * self.sampled_stacks.len() >= MOST_STACKS || 2 * self.stack_bytes >= MOST_STACK_BYTES
        {
            return *self.sampled_stacks.get(&path?)?;
        }
        *self.sampled_stacks.entry(path?).or_insert_with(|| {
            let (frames, _) = contexts.frames(path);
            self.stack_bytes += size_of::<u32>() * frames.len();
            self.builder.sampled_stack(&frames)
        })
    }

    fn name(&mut self, name: Id, stack: Option<StackId>, contexts: &Contexts) -> Option<NameId> {
        *self.names.entry((name, stack)).or_insert_with(|| {
            let name = Name { text: contexts.names.get(name).into(), ..Name::default() };
            self.builder.call(&name, CallStacks { stack, replay: None })
        })
    }

    pub(crate) fn call_name(&mut self, call: &Call, contexts: &mut Contexts) -> Option<NameId> {
        let stack = self.stack(call.context, contexts);
        self.name(call.name, stack, contexts)
    }

    pub(crate) fn work_name(&mut self, work: Work, contexts: &Contexts) -> Option<NameId> {
        *self.works.entry(work).or_insert_with(|| {
            let Work { name, registers, shared_bytes, .. } = work;
            let text = contexts.names.get(name).into();
            self.builder.name(&Name { text, registers, shared_bytes, ..Name::default() })
        })
    }

    pub(crate) fn device(
        &mut self,
        number: u8,
        describe: impl FnOnce(u8) -> Device,
    ) -> Option<DeviceId> {
        *self.devices.entry(number).or_insert_with(|| self.builder.device(&describe(number)))
    }

    pub(crate) fn range(&mut self, span: &Span, contexts: &Contexts) -> io::Result<()> {
        let event = Event::new(Kind::Range, Flags::NONE, None, span.start_ns)
            .with_name(self.name(span.name, None, contexts))
            .with_host_end(span.end_ns)
            .with_thread(span.thread)
            .with_status(Status::new(State::Done));
        self.push(&event, &[])
    }

    pub(crate) fn push(&mut self, event: &Event, attributes: &[u8]) -> io::Result<()> {
        self.builder.push(self.process, event, attributes)
    }

    pub(crate) fn host_samples(&mut self, samples: &HostSamples) -> io::Result<()> {
        self.builder.host_samples(self.process, samples)
    }

    pub(crate) fn finish(self, ending: &Ending) -> io::Result<W> {
        self.builder.finish(ending)
    }
}
