//! Works out which commands on other streams a command waits for, and which commands a wait covers.
//!
//! Streams are in order, so waiting for a stream's latest command covers all its earlier commands.

use kernelscope_record::EventId;
use rustc_hash::FxHashMap;

/// A stream, by CUPTI's id.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct StreamId {
    pub(super) id: u32,
    /// The handle of the stream's context.
    pub(super) context: usize,
    pub(super) default: Option<DefaultStream>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum DefaultStream {
    Legacy,
    PerThread,
}

/// Returns true unless a command is known to have finished.
pub(super) type IsPending<'a> = &'a dyn Fn(EventId) -> bool;

#[derive(Default)]
struct Stream {
    latest: Option<EventId>,
    /// The commands that the stream's next command waits for, through `cudaStreamWaitEvent` or the legacy stream.
    awaited: Vec<EventId>,
    /// Whether the stream synchronises with the legacy stream, as it does unless created with `cudaStreamNonBlocking`.
    is_blocking: bool,
    /// The latest command on the legacy stream that this stream has waited for.
    after_legacy: Option<EventId>,
}

/// A context's legacy default stream, as its blocking streams see it.
#[derive(Default)]
struct Legacy {
    latest: Option<EventId>,
    /// The latest command of each blocking stream that has been used since the legacy stream last waited.
    blocking: Vec<(u32, EventId)>,
}

#[derive(Default)]
pub(super) struct Streams {
    streams: FxHashMap<u32, Stream>,
    legacies: FxHashMap<usize, Legacy>,
    /// For each event's handle, the commands that must finish for the event to complete.
    events: FxHashMap<usize, Vec<EventId>>,
    /// A *run* is successive commands on one stream that wait for no other stream, as most commands are. This has the
    /// stream of the present run, and the run's latest command, which the tables lack.
    run: Option<(StreamId, Option<EventId>)>,
}

impl Streams {
    /// Brings the tables up to date, before any other use of a stream.
    fn end_run(&mut self) {
        if let Some((at, Some(command))) = self.run.take() {
            self.store(at, command);
        }
    }

    /// The stream, after adding the implicit waits that the legacy stream's rules require.
    fn ordered(&mut self, at: StreamId, is_pending: IsPending<'_>) -> &mut Stream {
        self.end_run();
        let stream = self.streams.entry(at.id).or_default();
        stream.is_blocking |= at.default == Some(DefaultStream::PerThread);
        if at.default == Some(DefaultStream::Legacy) {
            let blocking = self.legacies.get_mut(&at.context).map(|it| it.blocking.drain(..));
            stream.awaited.extend(blocking.into_iter().flatten().map(|it| it.1));
        } else if stream.is_blocking {
            let latest = self.legacies.get(&at.context).and_then(|it| it.latest);
            if std::mem::replace(&mut stream.after_legacy, latest) != latest {
                stream.awaited.extend(latest);
            }
        }
        stream.awaited.retain(|&id| is_pending(id));
        stream
    }

    /// The unfinished commands on other streams that a stream's next command waits for.
    #[inline(always)]
    pub(super) fn dependencies(&mut self, at: StreamId, is_pending: IsPending<'_>) -> &[EventId] {
        match self.run {
            Some((stream, _)) if stream == at => &[],
            _ => self.look_up_dependencies(at, is_pending),
        }
    }

    #[inline(never)]
    fn look_up_dependencies(&mut self, at: StreamId, is_pending: IsPending<'_>) -> &[EventId] {
        self.run = self.ordered(at, is_pending).awaited.is_empty().then_some((at, None));
        &self.streams[&at.id].awaited
    }

    /// Notes that the driver has accepted a command.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, at: StreamId, command: EventId) {
        match &mut self.run {
            Some((stream, latest)) if *stream == at => *latest = Some(command),
            _ => self.store(at, command),
        }
    }

    #[inline(never)]
    fn store(&mut self, at: StreamId, command: EventId) {
        self.end_run();
        let stream = self.streams.entry(at.id).or_default();
        stream.awaited.clear();
        stream.latest = Some(command);
        if at.default == Some(DefaultStream::Legacy) {
            self.legacies.entry(at.context).or_default().latest = Some(command);
        } else if stream.is_blocking {
            let blocking = &mut self.legacies.entry(at.context).or_default().blocking;
            blocking.retain(|it| it.0 != at.id);
            blocking.push((at.id, command));
        }
    }

    /// The unfinished commands that a wait for the stream covers. Each implies the earlier commands on its own stream.
    pub(super) fn tail(&mut self, at: StreamId, is_pending: IsPending<'_>) -> Vec<EventId> {
        let stream = self.ordered(at, is_pending);
        stream.awaited.iter().copied().chain(stream.latest.filter(|&id| is_pending(id))).collect()
    }

    /// [`tail`](Self::tail), for a wait for an event.
    pub(super) fn tail_of_event(&self, event: usize, is_pending: IsPending<'_>) -> Vec<EventId> {
        self.events
            .get(&event)
            .into_iter()
            .flatten()
            .copied()
            .filter(|&id| is_pending(id))
            .collect()
    }

    pub(super) fn record_event(&mut self, event: usize, at: StreamId, is_pending: IsPending<'_>) {
        let tail = self.tail(at, is_pending);
        self.events.insert(event, tail);
    }

    pub(super) fn wait_for_event(&mut self, at: StreamId, event: usize, is_pending: IsPending<'_>) {
        let tail = self.tail_of_event(event, is_pending);
        let stream = self.ordered(at, is_pending);
        for id in tail {
            if stream.latest != Some(id) && !stream.awaited.contains(&id) {
                stream.awaited.push(id);
            }
        }
    }

    pub(super) fn make_blocking(&mut self, at: StreamId) {
        self.end_run();
        self.streams.entry(at.id).or_default().is_blocking = true;
    }

    pub(super) fn forget_event(&mut self, event: usize) {
        self.events.remove(&event);
    }

    /// A destroyed stream's commands still run, but the legacy stream's list of blocking streams must not grow.
    pub(super) fn forget_stream(&mut self, at: StreamId, is_pending: IsPending<'_>) {
        self.end_run();
        self.streams.remove(&at.id);
        if let Some(legacy) = self.legacies.get_mut(&at.context) {
            legacy.blocking.retain(|it| is_pending(it.1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: IsPending<'static> = &|_| true;
    const LEGACY: StreamId = StreamId { id: 7, context: 1, default: Some(DefaultStream::Legacy) };

    fn stream(id: u32) -> StreamId {
        StreamId { id, context: 1, default: None }
    }

    fn launch(streams: &mut Streams, at: StreamId, number: u64) -> Vec<u64> {
        let waits = streams.dependencies(at, ALL).iter().map(|it| it.get()).collect();
        streams.enqueue(at, EventId::new(number).unwrap());
        waits
    }

    #[test]
    fn an_event_passes_on_its_streams_commands_and_waits() {
        let (mut streams, [first, second, third]) = (Streams::default(), [1, 2, 3].map(stream));
        launch(&mut streams, first, 10);
        streams.record_event(100, first, ALL);
        launch(&mut streams, first, 11);
        streams.wait_for_event(second, 100, ALL);
        streams.record_event(200, second, ALL);
        streams.wait_for_event(third, 200, ALL);
        assert_eq!(
            [launch(&mut streams, third, 12), launch(&mut streams, third, 13)],
            [vec![10], vec![]]
        );
        assert_eq!(streams.tail(second, &|id| id.get() != 10), []);
    }

    #[test]
    fn a_run_changes_no_answer() {
        let (mut random, [mut own, mut plain]) =
            (fastrand::Rng::with_seed(1), [(); 2].map(|()| Streams::default()));
        let mut at = LEGACY;
        for number in 1..5_000 {
            if random.u8(..4) == 0 {
                at = [LEGACY, stream(1), stream(2), stream(3)][random.usize(..4)];
            }
            let (step, event) = (random.u8(..16), random.usize(..2));
            let is_pending: IsPending<'_> = &|id| id.get() + 20 > number;
            let answers = [&mut own, &mut plain].map(|streams| {
                match step {
                    0 => streams.record_event(event, at, is_pending),
                    1 => streams.wait_for_event(at, event, is_pending),
                    2 if at != LEGACY => streams.make_blocking(at),
                    3 => streams.forget_stream(at, is_pending),
                    4 => return streams.tail(at, is_pending),
                    5..10 => return streams.dependencies(at, is_pending).to_vec(),
                    _ => streams.enqueue(at, EventId::new(number).unwrap()),
                }
                Vec::new()
            });
            plain.end_run();
            assert_eq!(answers[0], answers[1], "at {number}");
        }
    }

    #[test]
    fn only_blocking_streams_take_turns_with_the_legacy_stream() {
        let (mut streams, [blocking, free]) = (Streams::default(), [1, 2].map(stream));
        streams.make_blocking(blocking);
        let order = [blocking, blocking, free, LEGACY, LEGACY, free, blocking, blocking];
        let waits: Vec<_> =
            (1..).zip(order).map(|(number, at)| launch(&mut streams, at, number)).collect();
        assert_eq!(waits, [&[][..], &[], &[], &[2], &[], &[], &[5], &[]]);
    }
}
