//! The wait after each launch that `run --sync` asks for.
//!
//! A correct program can enqueue a command that ends only through something that the thread does
//! later. So the agent polls for a bounded time, where the API's own wait could block for ever.

use super::{Recorder, intern_name, named, now_ns};
use crate::sys::guard::quietly;
use kernelscope_record::{DeviceId, Event, Flags, Kind, QueueId, Record, State, Status};
use std::time::Duration;

/// What reports call the wait.
const NAME: &str = "kernelscope --sync";
/// A kernel that takes longer may be waiting for the host, or for a kernel that is yet to be launched.
pub(crate) const PATIENCE_NS: u64 = 10_000_000_000;
/// A wait spins for this long, and then sleeps between polls.
const SPIN_NS: u64 = 200_000;
const LONGEST_NAP_NS: u64 = 2_000_000;

/// Records a wait that lasts until `has_ended`, and gives false if that takes too long.
pub(crate) fn wait(
    device: Option<DeviceId>,
    queue: Option<QueueId>,
    mut has_ended: impl FnMut() -> bool,
) -> bool {
    let event = Event::new(Kind::Wait, Flags::BLOCKING, intern_name(named(NAME)), 0);
    let event = event.with_queue(queue).with_device(device);
    let (open, begin_ns) = (Recorder::with(|it| it.open(Record::plain(&event))), now_ns());
    let is_in_time = loop {
        if has_ended() {
            break true;
        }
        match now_ns().saturating_sub(begin_ns) {
            ..SPIN_NS => std::thread::yield_now(),
            waited_ns @ SPIN_NS..PATIENCE_NS => {
                let nap = Duration::from_nanos((waited_ns / 16).min(LONGEST_NAP_NS));
                quietly(|| std::thread::sleep(nap));
            }
            _ => break false,
        }
    };
    if let Some(slot) = open.and_then(|open| open.returned(now_ns())) {
        slot.close(Status::new(State::Done));
    }
    is_in_time
}
