//! The interface by which the runtime adds complete records to a session, with names looked up in
//! advance.
//!
//! This is not part of the stable interface. A session that has ended silently ignores new records.

use super::Session;
use super::probe::DeviceClock;
use crate::striped::lock;
use crate::{Result, Telemetry};
use kernelscope_trace::attributes::{key, put};
use kernelscope_trace::{Device, Event, Flags, Kind, Name, Record, State, Status};
use std::sync::Arc;
use std::time::Instant;

pub use kernelscope_export::telemetry::RuntimeFigures;

/// A template event with this kind, name and device. The caller fills in the other fields.
pub fn template(
    session: &Session,
    (kind, flags): (Kind, Flags),
    name: Name,
    device: &Device,
) -> Result<Event> {
    let state = session.state();
    let (name, id) = state.with_catalog(|it| Ok((it.name(name)?, it.device(device)?)))?;
    state.clocks.register(id, device, || None);
    Ok(Event::new(kind, flags, None, 0).with_name(Some(name)).with_device(Some(id)))
}

/// Measures the clock of a queue's device, for every session of the process.
#[cfg(feature = "opencl")]
pub fn probe_clock(queue: &kernelscope_driver::opencl::handles::Queue) {
    if let Some(root) = queue.device() {
        DeviceClock::of(&crate::opencl::described(root)).probe(queue);
    }
}

/// Whether a device's clock was found to stand still.
pub fn is_clock_stopped(device: &Device) -> bool {
    DeviceClock::of(device).verdict().is_some_and(|verdict| verdict.is_stopped())
}

/// Whether the session has been told to stream to a file.
#[inline]
pub fn is_streaming(session: &Session) -> bool {
    session.state().stream_thread.get().is_some()
}

/// Converts a moment to an event's host time.
#[inline]
pub fn host_time(session: &Session, moment: Instant) -> u64 {
    session.state().host_time(moment)
}

/// This thread's number, as events store it.
#[inline]
pub fn thread_number() -> u32 {
    crate::striped::thread_number()
}

/// Adds an event. If the event has a `seen` time, its times are on its device's clock.
#[inline]
pub fn add(session: &Session, event: &Event) {
    add_with(session, event, &[]);
}

/// As [`add`], with attributes.
#[inline]
pub fn add_with(session: &Session, event: &Event, attributes: &[u8]) {
    _ = session.state().with_lane(|lane| {
        lane.feed(Record { event, waits: &[], attributes });
        Ok(())
    });
}

/// Sends an event to the live metrics only. Events given to [`add`] do not reach them.
#[inline]
pub fn publish(session: &Session, event: &Event) {
    _ = session.state().with_lane(|lane| {
        lane.add(Record::plain(event));
        Ok(())
    });
}

/// Publishes `session` to the same live metrics as `other`, if `other` is published.
pub fn publish_beside(session: &Session, other: &Session) -> Result<()> {
    let hub = lock(&other.state().publisher).as_ref().map(|it| it.hub.clone());
    hub.map_or(Ok(()), |hub| session.publish_to(&hub, true))
}

/// Publishes a runtime's state.
pub fn publish_runtime(
    telemetry: &Telemetry,
    name: &str,
    gauges: impl Fn() -> Option<RuntimeFigures> + Send + Sync + 'static,
) {
    telemetry.hub.runtimes.add(name, Arc::new(gauges));
}

/// The event of `count` refusals of `call`.
pub fn refusals(session: &Session, call: &str, count: u64) -> Option<Event> {
    let (state, name) = (session.state(), Name { text: call.into(), ..Name::default() });
    let (call, now) = (Some(state.with_catalog(|it| it.name(name)).ok()?), state.now());
    let event = Event::new(Kind::Other, Flags::NONE, call, now).with_name(call).with_host_end(now);
    Some(event.with_status(Status::new(State::Refused)).with_count(count))
}

/// Adds the event from [`refusals`], with the name of the driver's error code and the compiler's
/// messages.
pub fn add_refusals(session: &Session, call: &str, (code, log): (&str, &str), count: u64) {
    let Some(event) = &refusals(session, call, count) else { return };
    let mut attributes = Vec::new();
    put(&mut attributes, key::CODE, code);
    put(&mut attributes, key::LOG, log);
    add_with(session, event, &attributes);
}
