//! Writes the trace of an imaginary program, whose every stack and time the test chooses.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};

use kernelscope_trace::attributes::{key, put};
use kernelscope_trace::{
    BufferId, Builder, CallStacks, Detail, Device, DeviceId, DeviceTimes, Ending, Event, Exit,
    Flags, Frame, Kind, Language, Name, Owner, Process, ProcessHandle, QueueId, Recording, Segment,
    StackLabels, StackMode, State, Status, WorkSize,
};

use crate::support::Scene;

pub(crate) const PID: u32 = 70;
/// How long a call takes, unless it waits.
const CALL_NS: u64 = 1_000;

pub(crate) fn python(file: &str, line: u32, function: &str) -> Frame {
    let (file, line, function) = (Some(file.into()), Some(line), Some(function.into()));
    Frame {
        language: Language::Python,
        owner: Owner::User,
        file,
        line,
        function,
        ..Frame::default()
    }
}

pub(crate) fn native(owner: Owner, library: &str, function: &str) -> Frame {
    let (library, function) = (Some(library.into()), Some(function.into()));
    Frame { owner, library, function, ..Frame::default() }
}

pub(crate) fn labels(operator: &str, module: &str, is_backward: bool) -> StackLabels {
    StackLabels {
        operator: Some(operator.into()),
        module: Some(module.into()),
        is_backward,
        cut: None,
    }
}

pub(crate) struct Program {
    builder: Builder<File>,
    process: ProcessHandle,
    device: Option<DeviceId>,
    now_ns: u64,
    pub(crate) thread: u32,
}

impl Program {
    pub(crate) fn new(scene: &Scene, trace: &str) -> Self {
        let recording = Recording {
            id: RandomState::new().hash_one(trace),
            name: "python3".into(),
            host: "node".into(),
            start_unix_ns: 1_800_000_000_000_000_000,
            stacks: StackMode::All,
            ..Recording::default()
        };
        let mut builder =
            Builder::new(File::create(scene.path(trace)).unwrap(), &recording).unwrap();
        let process = builder.add_process(Some(Process {
            pid: PID,
            name: "python3".into(),
            ..Process::default()
        }));
        let device = builder.device(&Device {
            name: "Card".into(),
            api: "cuda".into(),
            streams: true,
            ..Device::default()
        });
        Self { builder, process, device, now_ns: CALL_NS, thread: PID }
    }

    /// A stack of exactly these frames.
    pub(crate) fn stack(&mut self, frames: &[Frame], labels: &StackLabels) -> CallStacks {
        CallStacks { stack: self.builder.stack(frames, labels), replay: None }
    }

    /// A stack that leads from the script's top level through `site` and a framework to the driver.
    pub(crate) fn through(&mut self, site: Frame, labels: &StackLabels) -> CallStacks {
        let framework = native(Owner::Installed, "/lib/libtorch.so", "at::run");
        let driver = native(Owner::Driver, "/lib/libcuda.so", "cuLaunchKernel");
        self.stack(&[python("/src/main.py", 9, "<module>"), site, framework, driver], labels)
    }

    /// The same, for a line of `step` in `/src/train.py`.
    pub(crate) fn line(&mut self, line: u32) -> CallStacks {
        self.through(python("/src/train.py", line, "step"), &StackLabels::default())
    }

    /// A line of `step` that calls the driver itself, and so through no caching allocator.
    pub(crate) fn direct_line(&mut self, line: u32) -> CallStacks {
        let driver = native(Owner::Driver, "/lib/libcuda.so", "cuMemAlloc");
        self.stack(&[python("/src/train.py", line, "step"), driver], &StackLabels::default())
    }

    fn call(&mut self, kind: Kind, flags: Flags, call: &str, from: CallStacks, ns: u64) -> Event {
        let call = self.builder.call(&Name { text: call.into(), ..Name::default() }, from);
        let begin_ns = self.now_ns;
        self.now_ns += ns;
        let event = Event::new(kind, flags, call, begin_ns).with_host_end(self.now_ns);
        event
            .with_thread(self.thread)
            .with_device(self.device)
            .with_status(Status::new(State::Done))
    }

    fn push(&mut self, event: Event) {
        self.builder.push(self.process, &event, &[]).unwrap();
    }

    fn kernel(&mut self, from: CallStacks, name: &str) -> Event {
        let name = self.builder.name(&Name { text: name.into(), ..Name::default() });
        let launch = self.call(Kind::Kernel, Flags::COMMAND, "cudaLaunchKernel", from, CALL_NS);
        launch
            .with_name(name)
            .with_queue(QueueId::new(1))
            .with_detail(Detail::Launch(WorkSize::new(&[64], None)))
    }

    /// Runs a command after its call, and before the next call.
    fn run(&mut self, command: Event, ns: u64) {
        let times = DeviceTimes {
            start: Some(self.now_ns),
            end: Some(self.now_ns + ns),
            ..Default::default()
        };
        self.now_ns += ns;
        self.push(command.with_times(&times));
    }

    pub(crate) fn launch(&mut self, from: CallStacks, name: &str, ns: u64) {
        self.launch_sampled(from, name, ns, 1);
    }

    /// A launch that stands for `weight` launches.
    pub(crate) fn launch_sampled(&mut self, from: CallStacks, name: &str, ns: u64, weight: u32) {
        let launch =
            self.kernel(from, name).with_status(Status::new(State::Done).with_weight(weight));
        self.run(launch, ns);
    }

    /// One call that launches a kernel for each of `nodes`.
    pub(crate) fn launch_graph(&mut self, nodes: &[CallStacks], name: &str, ns: u64) {
        let begin_ns = self.now_ns;
        for &node in nodes {
            let call = self
                .builder
                .call(&Name { text: "cudaGraphLaunch".into(), ..Name::default() }, node);
            let launch = self.kernel(node, name).with_call(call);
            self.run(launch.with_host_begin(begin_ns).with_host_end(begin_ns + CALL_NS), ns);
        }
    }

    /// Launches that sampling only counted.
    pub(crate) fn skip(&mut self, from: CallStacks, name: &str, count: u64) {
        let launch = self.kernel(from, name).with_flags(Flags::COMMAND.with(Flags::SKIPPED, true));
        self.push(launch.with_count(count).with_status(Status::new(State::Untimed)));
    }

    /// A launch that has no times, and was last seen in this state.
    pub(crate) fn launch_untimed(&mut self, from: CallStacks, name: &str, state: State) {
        let launch = self.kernel(from, name);
        self.push(launch.with_status(Status::new(state)));
    }

    pub(crate) fn download(&mut self, from: CallStacks, bytes: u64, ns: u64) {
        let copy = self.call(Kind::DeviceToHost, Flags::COMMAND, "cudaMemcpyAsync", from, CALL_NS);
        self.run(
            copy.with_queue(QueueId::new(1)).with_detail(Detail::Move {
                bytes,
                from: None,
                to: None,
            }),
            ns,
        );
    }

    pub(crate) fn wait(&mut self, from: CallStacks, ns: u64) {
        let wait = self.call(Kind::Wait, Flags::BLOCKING, "cudaDeviceSynchronize", from, ns);
        self.push(wait);
    }

    /// Builds the same source as every other build.
    pub(crate) fn build(&mut self, from: CallStacks, ns: u64) {
        let (event, mut attributes) =
            (self.call(Kind::Compile, Flags::NONE, "build", from, ns), Vec::new());
        put(&mut attributes, key::PROGRAM_HASH, 7u64);
        self.builder.push(self.process, &event, &attributes).unwrap();
    }

    /// A wait that never returns.
    pub(crate) fn hang(&mut self, from: CallStacks) {
        let wait = self.call(Kind::Wait, Flags::BLOCKING, "cudaDeviceSynchronize", from, 0);
        self.push(wait.with_status(Status::new(State::InCall)));
        self.now_ns += 2_000_000_000;
    }

    /// Allocates or frees a buffer.
    pub(crate) fn memory(&mut self, from: CallStacks, kind: Kind, buffer: u32, bytes: u64) {
        let call = if kind == Kind::Allocate { "cudaMalloc" } else { "cudaFree" };
        let detail = Detail::Memory {
            bytes,
            buffer: BufferId::new(buffer),
            segment: Some(Segment::Global),
            flags: 0,
        };
        let event = self.call(kind, Flags::NONE, call, from, CALL_NS);
        self.push(event.with_detail(detail));
    }

    /// A call that returns an error, which may report a fault of the device.
    pub(crate) fn refuse(&mut self, from: CallStacks, call: &str, code: &str, fault: Option<&str>) {
        let event = self.call(Kind::Other, Flags::NONE, call, from, CALL_NS);
        let mut attributes = Vec::new();
        put(&mut attributes, key::CODE, code);
        fault.into_iter().for_each(|fault| put(&mut attributes, key::FAULT, fault));
        let event = event.with_status(Status::new(State::Refused).with_code(2));
        self.builder.push(self.process, &event, &attributes).unwrap();
    }

    pub(crate) fn exit(self) {
        self.end(Exit::Code(0));
    }

    pub(crate) fn end(self, exit: Exit) {
        let (end_ns, exit) = (Some(self.now_ns + CALL_NS), Some(exit));
        self.builder
            .finish(&Ending { end_ns, exit, drivers_hooked: Some(1), ..Ending::default() })
            .unwrap();
    }
}

/// Ten steps of training: lines 41 and 42 run forward, 41 also backward on a second thread, and 57 reads a value.
pub(crate) fn training(scene: &Scene, trace: &str) {
    let mut program = Program::new(scene, trace);
    let mut at = |line, labels| program.through(python("/src/train.py", line, "step"), &labels);
    let [linear, relu, backward, item] = [
        at(41, labels("aten::linear", "layers.0", false)),
        at(42, labels("aten::relu", "layers.1", false)),
        at(41, labels("aten::linear", "layers.0", true)),
        at(57, StackLabels::default()),
    ];
    program.memory(linear, Kind::Allocate, 1, 4096);
    for _ in 0..10 {
        program.launch(linear, "gemm", 20_000);
        program.launch(relu, "clamp", 10_000);
        program.thread = PID + 1;
        program.launch(backward, "gemm", 65_000);
        program.thread = PID;
        program.download(item, 4, 5_000);
        program.wait(item, 3_000);
    }
    program.exit();
}
