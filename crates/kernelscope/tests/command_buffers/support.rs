//! A queue with one kernel, and ways to read what a session made of its work.

use kernelscope::metal::{Command, default_device, objc2_metal::*};
use kernelscope::{Profile, ProfiledEvent, Session, Value};
use objc2::rc::{Retained, autoreleasepool};
use objc2::runtime::ProtocolObject;
use objc2_foundation::NSString;

pub(crate) type Buffer = Retained<ProtocolObject<dyn MTLCommandBuffer>>;

const SOURCE: &str = "kernel void grow(device float *x [[buffer(0)]], uint i [[thread_position_in_grid]]) \
                      { x[i] += 1; }";

/// It leaves no autorelease pool open, so the stand-in aborts wherever the library lacks its own.
pub(crate) struct Rig {
    pub(crate) session: Session,
    pub(crate) device: Retained<ProtocolObject<dyn MTLDevice>>,
    queue: Retained<ProtocolObject<dyn MTLCommandQueue>>,
    pipeline: Retained<ProtocolObject<dyn MTLComputePipelineState>>,
    pub(crate) data: Retained<ProtocolObject<dyn MTLBuffer>>,
}

impl Rig {
    pub(crate) fn new() -> Self {
        let device = default_device().unwrap();
        autoreleasepool(|_| {
            let source = NSString::from_str(SOURCE);
            let library = device.newLibraryWithSource_options_error(&source, None).unwrap();
            let function = library.newFunctionWithName(&NSString::from_str("grow")).unwrap();
            let storage = MTLResourceOptions::StorageModePrivate;
            Self {
                session: Session::begin("command buffers").unwrap(),
                queue: device.newCommandQueueWithMaxCommandBufferCount(128).unwrap(),
                pipeline: device.newComputePipelineStateWithFunction_error(&function).unwrap(),
                data: device.newBufferWithLength_options(4 << 16, storage).unwrap(),
                device: device.clone(),
            }
        })
    }

    fn labelled(&self, label: &str) -> Buffer {
        autoreleasepool(|_| {
            let buffer = self.queue.commandBuffer().unwrap();
            buffer.setLabel(Some(&NSString::from_str(label)));
            buffer
        })
    }

    /// Adds an encoder with one dispatch.
    pub(crate) fn encode(&self, buffer: &Buffer, pass: &MTLComputePassDescriptor) {
        let along_x = |width| MTLSize { width, height: 1, depth: 1 };
        autoreleasepool(|_| {
            let encoder = buffer.computeCommandEncoderWithDescriptor(pass).unwrap();
            encoder.setComputePipelineState(&self.pipeline);
            // SAFETY: there is one float for each thread.
            unsafe { encoder.setBuffer_offset_atIndex(Some(&self.data), 0, 0) };
            encoder.dispatchThreadgroups_threadsPerThreadgroup(along_x(1 << 10), along_x(64));
            encoder.endEncoding();
        });
    }

    /// A command buffer with work that the library has had no hand in. It is not committed.
    pub(crate) fn plain(&self, label: &str) -> Buffer {
        let buffer = self.labelled(label);
        autoreleasepool(|_| self.encode(&buffer, &MTLComputePassDescriptor::new()));
        buffer
    }

    /// A command buffer labelled `frame`, with these passes. It is not committed.
    pub(crate) fn frame(&self, passes: &[&str]) -> (Buffer, Command) {
        let buffer = self.labelled("frame");
        let mut command = Command::new(&buffer);
        passes.iter().for_each(|name| self.encode(&buffer, &command.compute_pass(name)));
        (buffer, command)
    }

    /// As [`frame`](Self::frame), committed.
    pub(crate) fn run(&self, passes: &[&str]) -> Command {
        let (buffer, command) = self.frame(passes);
        commit(&buffer);
        command
    }
}

pub(crate) fn commit(buffer: &Buffer) {
    autoreleasepool(|_| buffer.commit());
}

pub(crate) fn finish(buffer: &Buffer) {
    commit(buffer);
    autoreleasepool(|_| buffer.waitUntilCompleted());
}

pub(crate) fn events(profile: &Profile) -> Vec<ProfiledEvent> {
    profile.events().map(Result::unwrap).collect()
}

/// The text that the library put under `metal.KEY`.
pub(crate) fn note<'a>(event: &'a ProfiledEvent, key: &str) -> Option<&'a str> {
    match event.metadata.get(&format!("metal.{key}"))? {
        Value::Text(text) => Some(text),
        other => panic!("{other:?} is no text"),
    }
}

/// For each name, its counts of timed, untimed, invalid, failed and unfinished events.
pub(crate) fn tallies(profile: &Profile) -> Vec<(&str, [u64; 5])> {
    let rows = profile.statistics().by_name.iter();
    rows.map(|it| {
        (it.name.as_deref().unwrap(), [it.timed, it.untimed, it.invalid, it.failed, it.unfinished])
    })
    .collect()
}

/// Runs the calling test again in a child, whose stand-in has one device of this sort to itself.
#[cfg(metal_stand_in)]
pub(crate) fn alone(sort: &str, test: impl FnOnce(Rig)) {
    use kernelscope_testkit::metal::DEVICES;
    const INSIDE: &str = "KERNELSCOPE_TEST_ISOLATED";
    if std::env::var_os(INSIDE).is_some() {
        return test(Rig::new());
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    child.args(["--exact", std::thread::current().name().unwrap()]);
    let output = child.env(INSIDE, "1").env(DEVICES, sort).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains("1 passed"), "{}: {said}", output.status);
}

/// Waits until the stand-in has let go of every command buffer that it ran.
#[cfg(metal_stand_in)]
pub(crate) fn until_idle() {
    while kernelscope_testkit::metal::in_flight() != 0 {
        std::thread::yield_now();
    }
}
