//! Appends packets to a block of the file.

use super::proto::{
    self, CounterValue, DefinitionPacket, EventPacket, Placement, TrackDescriptor, Type, append,
};
use crate::events::Stopped;
use crate::events::pipeline::{BLOCK_BYTES, Deliver};
use prost::Message;

/// All packets belong to one sequence, and so share their interned strings.
const SEQUENCE: u32 = 1;

/// A time interval. Perfetto draws an interval that has no end as unfinished.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Span {
    pub(super) start_ns: i64,
    pub(super) end_ns: Option<i64>,
}

pub(super) struct Packets {
    pub(super) bytes: Vec<u8>,
    /// The time that becomes 0, because Perfetto drops events that have negative times.
    zero_ns: i64,
    tracks: u64,
    /// Reused, to avoid an allocation for each event.
    packet: EventPacket,
}

fn put(out: &mut Vec<u8>, packet: &impl Message) {
    out.push(proto::PACKET_KEY);
    packet.encode_length_delimited(out).expect("a vector has room for any packet");
}

impl Packets {
    pub(super) fn new(zero_ns: i64) -> Self {
        let packet = EventPacket { trusted_packet_sequence_id: SEQUENCE, ..Default::default() };
        Self { bytes: Vec::new(), zero_ns, tracks: 0, packet }
    }

    /// Sends the block to the writing thread, if the block is large enough.
    #[inline]
    pub(super) fn deliver_if_full(&mut self, deliver: Deliver<'_, Vec<u8>>) -> Result<(), Stopped> {
        if self.bytes.len() >= BLOCK_BYTES { deliver(&mut self.bytes) } else { Ok(()) }
    }

    pub(super) fn define(&mut self, packet: DefinitionPacket) {
        put(&mut self.bytes, &DefinitionPacket { trusted_packet_sequence_id: SEQUENCE, ..packet });
    }

    /// Declares a track, and gives its id.
    pub(super) fn track(&mut self, track: TrackDescriptor) -> u64 {
        self.tracks += 1;
        let track_descriptor = Some(TrackDescriptor { uuid: self.tracks, ..track });
        self.define(DefinitionPacket { track_descriptor, ..Default::default() });
        self.tracks
    }

    #[inline]
    fn event(&mut self, what: Type, track_uuid: u64, ns: i64, rest: impl FnOnce(&mut Vec<u8>)) {
        let has_strings = matches!(what, Type::SliceBegin | Type::Instant);
        self.packet.timestamp = ns.saturating_sub(self.zero_ns).max(0) as u64;
        self.packet.sequence_flags = has_strings.then_some(proto::NEEDS_INCREMENTAL_STATE);
        self.packet.track_event.clear();
        append(&mut self.packet.track_event, &Placement { r#type: what as i32, track_uuid });
        rest(&mut self.packet.track_event);
        put(&mut self.bytes, &self.packet);
    }

    /// Adds a slice, whose other fields are encoded in `label`. Perfetto sorts packets by time, and
    /// keeps the order of packets that have the same time.
    #[inline]
    pub(super) fn slice(&mut self, track: u64, span: Span, label: &[u8]) {
        self.event(Type::SliceBegin, track, span.start_ns, |out| out.extend_from_slice(label));
        if let Some(end_ns) = span.end_ns {
            self.event(Type::SliceEnd, track, end_ns, |_| {});
        }
    }

    pub(super) fn instant(&mut self, track: u64, ns: i64, label: &[u8]) {
        self.event(Type::Instant, track, ns, |out| out.extend_from_slice(label));
    }

    pub(super) fn counter(&mut self, track: u64, ns: i64, double_counter_value: f64) {
        let value = CounterValue { double_counter_value };
        self.event(Type::Counter, track, ns, |out| append(out, &value));
    }
}
