//! Tries a device's timestamps, since a driver can offer profiling and have no working clock.
#![allow(unsafe_code)]

use super::handles::Root;
use cl3::command_queue::*;
use cl3::context::{create_context, release_context};
use cl3::event::*;
use cl3::memory::{CL_MEM_READ_WRITE, create_buffer, release_mem_object};
use cl3::types::CL_TRUE;
use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// The time between the two commands. It is several ticks of even a coarse clock.
const PAUSE: Duration = Duration::from_millis(40);
/// A device that is hung, or busy with another program, is given up on after this long.
const PATIENCE: Duration = Duration::from_secs(5);
/// The factor by which the device's count may miss the host's bounds.
const TOLERANCE: f64 = 1.5;

/// What is wrong with a device's timestamps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClockFault {
    /// A command that has finished has none.
    NoTimes,
    /// A later command has no later time.
    Stopped,
    /// The clock counts this many nanoseconds in one of the host's.
    Rate(f64),
}

/// A new object of the driver's, which is released when this is dropped.
struct Owned(*mut c_void, unsafe fn(*mut c_void) -> Result<(), i32>);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the function is the one for this sort of object, and this is its only reference.
        _ = unsafe { self.1(self.0) };
    }
}

/// When a command ended on the device's clock, and two host times on either side of that.
struct Reading {
    end_ns: Option<u64>,
    before: Instant,
    after: Instant,
}

/// `None` if the clock is sound, and also if the device would not run the commands.
pub(super) fn check(device: Root) -> Option<ClockFault> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(read_twice(device))).ok()?;
    let [first, second] = receiver.recv_timeout(PATIENCE).ok()?.ok()?;
    let (Some(first_ns), Some(second_ns)) = (first.end_ns, second.end_ns) else {
        return Some(ClockFault::NoTimes);
    };
    if second_ns <= first_ns {
        return Some(ClockFault::Stopped);
    }
    let counted = Duration::from_nanos(second_ns - first_ns);
    let (least, most) = (second.before - first.after, second.after - first.before);
    let is_sound = (least.div_f64(TOLERANCE)..=most.mul_f64(TOLERANCE)).contains(&counted);
    (!is_sound).then(|| ClockFault::Rate(counted.div_duration_f64((least + most) / 2)))
}

fn read_twice(device: Root) -> Result<[Reading; 2], i32> {
    let (device, bytes) = (device.handle(), [0u8; 64]);
    let context = Owned(create_context(&[device], null(), None, null_mut())?, release_context);
    // SAFETY: each handle is the driver's, and outlives its uses. The writes block, so `bytes` does too.
    unsafe {
        #[allow(deprecated, reason = "drivers of OpenCL 1.2 have no other call")]
        let queue = create_command_queue(context.0, device, CL_QUEUE_PROFILING_ENABLE)?;
        let queue = Owned(queue, release_command_queue);
        let buffer = create_buffer(context.0, CL_MEM_READ_WRITE, bytes.len(), null_mut())?;
        let buffer = Owned(buffer, release_mem_object);
        let read = || -> Result<Reading, i32> {
            let (before, from) = (Instant::now(), bytes.as_ptr().cast());
            let event =
                enqueue_write_buffer(queue.0, buffer.0, CL_TRUE, 0, bytes.len(), from, 0, null())?;
            let event = Owned(event, release_event);
            wait_for_events(&[event.0])?;
            let after = Instant::now();
            let end = get_event_profiling_info(event.0, CL_PROFILING_COMMAND_END);
            Ok(Reading {
                end_ns: end.ok().map(|it| it.to_ulong()).filter(|&ns| ns != 0),
                before,
                after,
            })
        };
        // The first command can take long, which would loosen the bounds.
        read()?;
        let first = read()?;
        thread::sleep(PAUSE);
        Ok([first, read()?])
    }
}
