//! Measures a device's clock, since a driver can offer profiling and have no working clock.
//!
//! The probe times a few commands of its own, and gives them to the fit that `kernelscope run` uses.

use super::handles::{Event, Queue, Root};
use kernelscope_analysis::clock::{Anchor, Fit};
use kernelscope_trace::{self as trace, DeviceTimes, Flags, Kind, State, Status};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

const COMMANDS: usize = 10;
/// The time between commands. A clock that looks wrong at the first spacing is measured again at the
/// second, over which even a timer with coarse ticks advances.
const SPACINGS: [Duration; 2] = [Duration::from_micros(200), Duration::from_millis(5)];
/// How long a command may take before the device counts as too busy to measure.
const COMMAND_TIMEOUT: Duration = Duration::from_millis(250);
/// The listing gives up on a driver that blocks for this long.
const LISTING_TIMEOUT: Duration = Duration::from_secs(5);

/// What is wrong with a device's timestamps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClockFault {
    /// Commands that have finished have no timestamps.
    NoTimes,
    /// The clock counts this many nanoseconds per host nanosecond. At zero or less, it does not
    /// advance.
    Rate(f64),
}

/// What a probe found.
#[derive(Debug)]
pub enum Probed {
    /// The clock counts nanoseconds.
    Sound {
        /// A time on the host's clock.
        moment: Instant,
        /// An upper bound on the device's clock at that moment.
        device_ns: u64,
    },
    /// The timestamps cannot be used as they are.
    Faulty(ClockFault),
    /// The driver refused a call.
    Refused,
    /// A command did not end in time. Releasing its queue can block until the command ends.
    Overdue(Event, Queue),
}

/// Measures the clock of a queue's device with markers. Nothing else may use the queue.
pub fn probe_with_markers(queue: Queue) -> Probed {
    probe(queue, |queue| queue.marker().ok())
}

/// `None` if the clock is sound, and also if the device would not run the commands.
///
/// This times small writes, since a driver that times all work may still give markers no times.
pub(super) fn check(device: Root) -> Option<ClockFault> {
    let (sender, receiver) = mpsc::channel();
    let measure = move || {
        let (queue, buffer) = device.scratch()?;
        match probe(queue, |queue| queue.write_zeros(&buffer).ok()) {
            Probed::Faulty(fault) => Some(fault),
            _ => None,
        }
    };
    thread::Builder::new().spawn(move || sender.send(measure())).ok()?;
    receiver.recv_timeout(LISTING_TIMEOUT).ok()?
}

fn probe(queue: Queue, enqueue: impl Fn(&Queue) -> Option<Event>) -> Probed {
    let origin = Instant::now();
    let measure = |spacing| {
        let timed = (0..COMMANDS).map(|_| {
            thread::sleep(spacing);
            time_command(&queue, &enqueue, origin)
        });
        timed.collect::<Result<Vec<_>, _>>().map(|commands| judge(&commands, origin))
    };
    let found = match measure(SPACINGS[0]) {
        Ok(Probed::Faulty(ClockFault::Rate(_))) => measure(SPACINGS[1]),
        found => found,
    };
    match found {
        Ok(probed) => probed,
        Err(Some(overdue)) => Probed::Overdue(overdue, queue),
        Err(None) => Probed::Refused,
    }
}

fn judge(commands: &[trace::Event], origin: Instant) -> Probed {
    let (mut anchors, mut readings) = (Vec::new(), Vec::new());
    for command in commands {
        if let Some((anchor, device_ns)) = Anchor::of(command).zip(command.times().end) {
            anchors.push(anchor);
            readings.push((command.host_begin_ns(), device_ns));
        }
    }
    if let Some(rate) = Fit::new(anchors).and_then(|fit| fit.wrong_rate()) {
        return Probed::Faulty(ClockFault::Rate(rate));
    }
    // Use the median, since a driver that gives some commands a wrong end time does the same to the
    // probe's commands.
    readings.sort_by_key(|&(host_ns, device_ns)| i128::from(device_ns) - i128::from(host_ns));
    match readings.get(readings.len() / 2) {
        Some(&(host_ns, device_ns)) => {
            Probed::Sound { moment: origin + Duration::from_nanos(host_ns), device_ns }
        }
        None => Probed::Faulty(ClockFault::NoTimes),
    }
}

/// Runs a command, and gives the event that the agent would record. If the command is overdue, the
/// error holds it.
fn time_command(
    queue: &Queue,
    enqueue: impl Fn(&Queue) -> Option<Event>,
    origin: Instant,
) -> Result<trace::Event, Option<Event>> {
    let host_ns = |moment: Instant| (moment - origin).as_nanos() as u64;
    let (called, command, returned) = (Instant::now(), enqueue(queue).ok_or(None)?, Instant::now());
    // If the queue cannot be flushed, the command becomes overdue.
    _ = queue.flush();
    let [queued, submitted, start, end] = loop {
        let waited = returned.elapsed();
        match command.has_ended() {
            Ok(true) => break command.times(),
            Err(_) => break [None; 4],
            Ok(false) if waited >= COMMAND_TIMEOUT => return Err(Some(command)),
            Ok(false) => thread::sleep((waited / 16).max(Duration::from_micros(20))),
        }
    };
    let event = trace::Event::new(Kind::Queue, Flags::COMMAND, None, host_ns(called));
    let event = event.with_host_end(host_ns(returned)).with_seen(host_ns(Instant::now()));
    let times = DeviceTimes { queued, submitted, start, end };
    Ok(event.with_status(Status::new(State::Done)).with_times(&times))
}
