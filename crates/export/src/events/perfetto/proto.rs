//! The messages that the export uses, with the names and field numbers of Perfetto's `protos/perfetto/trace`.
//!
//! Encoded messages that are joined decode as one. So `TrackEvent` is declared in parts, and a part
//! that many events share is encoded once.

use prost::{Message, Oneof};

/// The key of `Trace.packet`, the only field of a file.
pub(super) const PACKET_KEY: u8 = 1 << 3 | 2;

/// `TracePacket.SequenceFlags`.
pub(super) const INCREMENTAL_STATE_CLEARED: u32 = 1;
pub(super) const NEEDS_INCREMENTAL_STATE: u32 = 2;

/// `TrackDescriptor.ChildTracksOrdering`: by `sibling_order_rank`.
pub(super) const EXPLICIT: i32 = 3;

/// `CounterDescriptor.Unit`.
pub(super) const UNIT_SIZE_BYTES: i32 = 3;

/// A `TracePacket` that holds an event.
#[derive(Message)]
pub(super) struct EventPacket {
    #[prost(uint64, required, tag = "8")]
    pub(super) timestamp: u64,
    #[prost(uint32, required, tag = "10")]
    pub(super) trusted_packet_sequence_id: u32,
    #[prost(bytes = "vec", required, tag = "11")]
    pub(super) track_event: Vec<u8>,
    #[prost(uint32, optional, tag = "13")]
    pub(super) sequence_flags: Option<u32>,
}

/// A `TracePacket` that defines what later ones refer to.
#[derive(Message)]
pub(super) struct DefinitionPacket {
    #[prost(uint32, required, tag = "10")]
    pub(super) trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "12")]
    pub(super) interned_data: Option<InternedData>,
    #[prost(uint32, optional, tag = "13")]
    pub(super) sequence_flags: Option<u32>,
    #[prost(message, optional, tag = "60")]
    pub(super) track_descriptor: Option<TrackDescriptor>,
}

/// `TrackEvent.Type`.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Type {
    SliceBegin = 1,
    SliceEnd = 2,
    Instant = 3,
    Counter = 4,
}

/// The part of `TrackEvent` that every event has.
#[derive(Message)]
pub(super) struct Placement {
    #[prost(int32, required, tag = "9")]
    pub(super) r#type: i32,
    #[prost(uint64, required, tag = "11")]
    pub(super) track_uuid: u64,
}

/// The part of `TrackEvent` that says what a slice is.
#[derive(Message)]
pub(super) struct Label {
    #[prost(uint64, optional, tag = "3")]
    pub(super) category_iids: Option<u64>,
    #[prost(message, repeated, tag = "4")]
    pub(super) debug_annotations: Vec<DebugAnnotation>,
    #[prost(uint64, optional, tag = "10")]
    pub(super) name_iid: Option<u64>,
}

/// The part of `TrackEvent` that begins or ends one flow.
#[derive(Message)]
pub(super) struct Flow {
    #[prost(fixed64, optional, tag = "47")]
    pub(super) flow_ids: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    pub(super) terminating_flow_ids: Option<u64>,
}

/// The part of `TrackEvent` that gives a counter its value.
#[derive(Message)]
pub(super) struct CounterValue {
    #[prost(double, required, tag = "44")]
    pub(super) double_counter_value: f64,
}

#[derive(Message)]
pub(super) struct DebugAnnotation {
    #[prost(uint64, required, tag = "1")]
    pub(super) name_iid: u64,
    #[prost(oneof = "DebugValue", tags = "2, 3, 4, 5, 17")]
    pub(super) value: Option<DebugValue>,
    #[prost(message, repeated, tag = "11")]
    pub(super) dict_entries: Vec<DebugAnnotation>,
}

#[derive(Oneof)]
pub(super) enum DebugValue {
    #[prost(bool, tag = "2")]
    Bool(bool),
    #[prost(uint64, tag = "3")]
    Uint(u64),
    #[prost(int64, tag = "4")]
    Int(i64),
    #[prost(double, tag = "5")]
    Double(f64),
    #[prost(uint64, tag = "17")]
    StringIid(u64),
}

#[derive(Message)]
pub(super) struct InternedData {
    #[prost(message, optional, tag = "1")]
    pub(super) event_categories: Option<Interned>,
    #[prost(message, optional, tag = "2")]
    pub(super) event_names: Option<Interned>,
    #[prost(message, optional, tag = "3")]
    pub(super) debug_annotation_names: Option<Interned>,
    #[prost(message, optional, tag = "29")]
    pub(super) debug_annotation_string_values: Option<Interned>,
}

/// `EventCategory`, `EventName`, `DebugAnnotationName` and `InternedString`, which are alike.
#[derive(Message)]
pub(super) struct Interned {
    #[prost(uint64, required, tag = "1")]
    pub(super) iid: u64,
    #[prost(string, required, tag = "2")]
    pub(super) name: String,
}

#[derive(Message)]
pub(super) struct TrackDescriptor {
    #[prost(uint64, required, tag = "1")]
    pub(super) uuid: u64,
    #[prost(string, optional, tag = "2")]
    pub(super) name: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub(super) process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub(super) thread: Option<ThreadDescriptor>,
    #[prost(uint64, optional, tag = "5")]
    pub(super) parent_uuid: Option<u64>,
    #[prost(message, optional, tag = "8")]
    pub(super) counter: Option<CounterDescriptor>,
    #[prost(int32, optional, tag = "11")]
    pub(super) child_ordering: Option<i32>,
    #[prost(int32, optional, tag = "12")]
    pub(super) sibling_order_rank: Option<i32>,
}

#[derive(Message)]
pub(super) struct ProcessDescriptor {
    #[prost(int32, required, tag = "1")]
    pub(super) pid: i32,
    #[prost(string, required, tag = "6")]
    pub(super) process_name: String,
}

#[derive(Message)]
pub(super) struct ThreadDescriptor {
    #[prost(int32, required, tag = "1")]
    pub(super) pid: i32,
    #[prost(int32, required, tag = "2")]
    pub(super) tid: i32,
    #[prost(string, required, tag = "5")]
    pub(super) thread_name: String,
}

#[derive(Message)]
pub(super) struct CounterDescriptor {
    #[prost(int32, optional, tag = "3")]
    pub(super) unit: Option<i32>,
    #[prost(string, optional, tag = "6")]
    pub(super) unit_name: Option<String>,
}

impl TrackDescriptor {
    /// A named track, at a place among its parent's children. Its own children keep their places too.
    pub(super) fn named(name: impl Into<String>, parent_uuid: Option<u64>, rank: i32) -> Self {
        Self {
            name: Some(name.into()),
            parent_uuid,
            child_ordering: Some(EXPLICIT),
            sibling_order_rank: Some(rank),
            ..Self::default()
        }
    }
}

/// Appends a message's fields.
#[inline]
pub(super) fn append(out: &mut Vec<u8>, message: &impl Message) {
    message.encode(out).expect("a vector has room for any message");
}
