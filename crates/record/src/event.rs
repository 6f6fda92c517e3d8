//! The fixed-size event: sixteen words, the same in a region and in a decoded trace.
//!
//! ```text
//! word  bits 0..                                                                       ..63
//!   0   kind:8        flags:8       device:16       call:32
//!   1   name:32                                     wait count:14     attribute bytes:18
//!   2   thread:32                                   queue:32
//!   3   id
//!  4-7  detail, by kind
//!   8   state:4  times present:4    weight - 1:24   driver's code:32
//!   9   host time at which the event was seen to have ended
//!  10   host time at which the call began
//!  11   host time at which the call returned
//! 12-15 device times, as the driver gave them: queued, submitted, start, end
//! ```

use crate::{Detail, DeviceId, DeviceTimes, EventId, Kind, NameId, QueueId, State, Status};

/// The positions of an event's words.
#[allow(missing_docs, reason = "the layout is drawn at the top of the file")]
pub mod word {
    pub const HEAD: usize = 0;
    pub const NAME: usize = 1;
    pub const ORIGIN: usize = 2;
    pub const ID: usize = 3;
    pub const DETAIL: usize = 4;
    pub const COPIES: usize = DETAIL + 2;
    pub const STATUS: usize = 8;
    pub const SEEN: usize = 9;
    pub const HOST_BEGIN: usize = 10;
    pub const HOST_END: usize = 11;
    pub const DEVICE_TIMES: usize = 12;
    pub const COUNT: usize = 16;
}

/// Facts about an event that are either true or false.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Flags(u8);

impl Flags {
    /// No flag.
    pub const NONE: Self = Self(0);
    /// The event is a command on a queue, which the device times. Otherwise it is a host call.
    pub const COMMAND: Self = Self(1);
    /// The call did not return until the command had done its work.
    pub const BLOCKING: Self = Self(2);
    /// The event represents several similar events, and stores their number in place of its id.
    pub const COUNT_ONLY: Self = Self(4);

    /// Sampling left the command untimed. The weights of the sampled commands account for it.
    pub const SKIPPED: Self = Self(8);
    /// One side of the copy is in pageable host memory.
    pub const PAGEABLE: Self = Self(16);
    /// The kernel was launched by its own API call, although it could have been a node of a graph.
    pub const GRAPHABLE: Self = Self(32);
    /// The command is the first of a step that the program has marked.
    pub const BEGINS_STEP: Self = Self(64);

    /// These flags, plus `other` if `set` is true.
    #[inline]
    pub const fn with(self, other: Self, set: bool) -> Self {
        if set { Self(self.0 | other.0) } else { self }
    }

    /// Whether all of `other` is set.
    #[inline]
    pub const fn has(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// One call or command. Host times are nanoseconds on the recording's monotonic clock.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Event(pub [u64; word::COUNT]);

impl Event {
    /// An event whose call has begun. Until it gets a name, it uses the name of its call.
    #[inline]
    pub fn new(kind: Kind, flags: Flags, call: Option<NameId>, host_begin_ns: u64) -> Self {
        let mut words = [0; word::COUNT];
        words[word::HEAD] = kind as u64 | u64::from(flags.0) << 8 | NameId::stored(call) << 32;
        words[word::HOST_BEGIN] = host_begin_ns;
        Self(words)
    }

    #[inline]
    fn with_bits(mut self, index: usize, shift: u32, bits: u32, value: u64) -> Self {
        let mask = (u64::MAX >> (64 - bits)) << shift;
        self.0[index] = self.0[index] & !mask | value << shift & mask;
        self
    }

    #[inline]
    fn with_word(mut self, index: usize, value: u64) -> Self {
        self.0[index] = value;
        self
    }

    /// Sets the event's own name.
    #[inline]
    pub fn with_name(self, name: Option<NameId>) -> Self {
        self.with_bits(word::NAME, 0, 32, NameId::stored(name))
    }

    /// Replaces the flags.
    #[inline]
    pub fn with_flags(self, flags: Flags) -> Self {
        self.with_bits(word::HEAD, 8, 8, flags.0.into())
    }

    /// Sets the API call that made the event.
    #[inline]
    pub fn with_call(self, call: Option<NameId>) -> Self {
        self.with_bits(word::HEAD, 32, 32, NameId::stored(call))
    }

    /// Sets the device.
    #[inline]
    pub fn with_device(self, device: Option<DeviceId>) -> Self {
        self.with_bits(word::HEAD, 16, 16, DeviceId::stored(device))
    }

    /// Sets the queue.
    #[inline]
    pub fn with_queue(self, queue: Option<QueueId>) -> Self {
        self.with_bits(word::ORIGIN, 32, 32, QueueId::stored(queue))
    }

    /// Sets the thread, by its operating system id.
    #[inline]
    pub fn with_thread(self, thread: u32) -> Self {
        self.with_bits(word::ORIGIN, 0, 32, thread.into())
    }

    /// Sets the id.
    #[inline]
    pub fn with_id(self, id: Option<EventId>) -> Self {
        self.with_word(word::ID, EventId::stored(id))
    }

    /// Makes the event represent `count` similar events. Its detail holds their total bytes.
    pub fn with_count(self, count: u64) -> Self {
        self.with_flags(self.flags().with(Flags::COUNT_ONLY, true)).with_word(word::ID, count)
    }

    /// Sets the detail, which must match the event's kind.
    #[inline]
    pub fn with_detail(mut self, detail: Detail) -> Self {
        let [_, _, _, _, a, b, c, d, ..] = &mut self.0;
        [*a, *b, *c, *d] = detail.words();
        self
    }

    /// Makes this transfer represent a batch of `copies` that were timed together, with their bytes
    /// added up in its detail. Call it after [`with_detail`](Self::with_detail). The number takes
    /// the word of the source's offset, so the transfer must have no source
    /// [`Place`](crate::Place).
    #[inline]
    pub fn with_copies(self, copies: u64) -> Self {
        debug_assert!(self.has_copies_word());
        self.with_word(word::COPIES, if copies > 1 { copies } else { 0 })
    }

    #[inline]
    fn has_copies_word(&self) -> bool {
        self.kind().is_some_and(Kind::is_transfer) && self.0[word::DETAIL + 1] as u32 == 0
    }

    /// Sets the status.
    #[inline]
    pub fn with_status(self, status: Status) -> Self {
        self.with_word(word::STATUS, status.0)
    }

    /// Sets the time at which the call began.
    #[inline]
    pub fn with_host_begin(self, host_begin_ns: u64) -> Self {
        self.with_word(word::HOST_BEGIN, host_begin_ns)
    }

    /// Sets the time at which the call returned.
    #[inline]
    pub fn with_host_end(self, host_end_ns: u64) -> Self {
        self.with_word(word::HOST_END, host_end_ns)
    }

    /// Sets the host time by which the event had ended.
    #[inline]
    pub fn with_seen(self, seen_ns: u64) -> Self {
        self.with_word(word::SEEN, seen_ns)
    }

    /// Sets the device times. Call it after [`with_status`](Self::with_status).
    #[inline]
    pub fn with_times(mut self, times: &DeviceTimes) -> Self {
        self.0[word::DEVICE_TIMES..].copy_from_slice(&times.words());
        self.with_status(self.status().with_times(times))
    }

    /// Sets the sizes of the wait list and the attributes that follow the event.
    #[inline]
    pub fn with_tail(self, waits: usize, attribute_bytes: usize) -> Self {
        debug_assert!(waits <= Record::MAX_WAITS);
        debug_assert!(attribute_bytes <= Record::MAX_ATTRIBUTE_BYTES);
        self.with_bits(word::NAME, 32, 32, waits as u64 | (attribute_bytes as u64) << 14)
    }

    /// The kind, unless a later release added it.
    #[inline]
    pub fn kind(&self) -> Option<Kind> {
        Kind::from_number(self.0[word::HEAD] as u8)
    }

    /// The flags.
    #[inline]
    pub fn flags(&self) -> Flags {
        Flags((self.0[word::HEAD] >> 8) as u8)
    }

    /// The device, where the event belongs to one.
    #[inline]
    pub fn device(&self) -> Option<DeviceId> {
        DeviceId::new((self.0[word::HEAD] >> 16) as u16)
    }

    /// The name of the API call.
    #[inline]
    pub fn call(&self) -> Option<NameId> {
        NameId::new((self.0[word::HEAD] >> 32) as u32)
    }

    /// The event's own name, such as its kernel's, or else its call's.
    #[inline]
    pub fn name(&self) -> Option<NameId> {
        NameId::new(self.0[word::NAME] as u32).or(self.call())
    }

    /// The length of the wait list that follows.
    #[inline]
    pub fn wait_count(&self) -> usize {
        (self.0[word::NAME] >> 32) as usize & Record::MAX_WAITS
    }

    /// The size of the attributes that follow.
    #[inline]
    pub fn attribute_bytes(&self) -> usize {
        (self.0[word::NAME] >> 46) as usize
    }

    /// The operating system's id of the calling thread.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.0[word::ORIGIN] as u32
    }

    /// The queue, where the event belongs to one.
    #[inline]
    pub fn queue(&self) -> Option<QueueId> {
        QueueId::new((self.0[word::ORIGIN] >> 32) as u32)
    }

    /// The id by which wait lists refer to this event.
    #[inline]
    pub fn id(&self) -> Option<EventId> {
        EventId::new(self.0[word::ID]).filter(|_| !self.flags().has(Flags::COUNT_ONLY))
    }

    /// How many calls or commands this event records: one, unless it is a count or a batch of copies.
    #[inline]
    pub fn count(&self) -> u64 {
        if self.flags().has(Flags::COUNT_ONLY) {
            self.0[word::ID]
        } else {
            self.copies().unwrap_or(1)
        }
    }

    /// How many copies this transfer stands for, if it is a batch of several that were timed together.
    #[inline]
    pub fn copies(&self) -> Option<u64> {
        Some(self.0[word::COPIES]).filter(|&copies| copies > 1 && self.has_copies_word())
    }

    /// The detail, decoded according to the event's kind.
    #[inline]
    pub fn detail(&self) -> Detail {
        let words = std::array::from_fn(|index| self.0[word::DETAIL + index]);
        self.kind().map_or(Detail::None, |kind| Detail::from_words(kind, words))
    }

    /// The status.
    #[inline]
    pub fn status(&self) -> Status {
        Status(self.0[word::STATUS])
    }

    /// When the call began.
    #[inline]
    pub fn host_begin_ns(&self) -> u64 {
        self.0[word::HOST_BEGIN]
    }

    /// When the call returned, if it did.
    #[inline]
    pub fn host_end_ns(&self) -> Option<u64> {
        (self.status().state() != Some(State::InCall)).then_some(self.0[word::HOST_END])
    }

    /// A host time by which work that outlasted its call had ended.
    #[inline]
    pub fn seen_ns(&self) -> Option<u64> {
        Some(self.0[word::SEEN]).filter(|&seen| seen != 0)
    }

    /// Whether the event has not ended. An open command that has a correlation id and was seen to end has
    /// ended, and only lacks its times.
    #[inline]
    pub fn is_outstanding(&self) -> bool {
        let has_ended =
            self.seen_ns().is_some() && self.id().is_some_and(|id| id.correlation().is_some());
        self.status().state().is_some_and(State::is_open) && !has_ended
    }

    /// The latest host time that the event holds.
    #[inline]
    pub fn host_last_ns(&self) -> u64 {
        self.0[word::HOST_BEGIN].max(self.0[word::HOST_END]).max(self.0[word::SEEN])
    }

    /// The device times.
    #[inline(always)]
    pub fn times(&self) -> DeviceTimes {
        let time = |at| self.status().has_time(at).then_some(self.0[word::DEVICE_TIMES + at]);
        DeviceTimes { queued: time(0), submitted: time(1), start: time(2), end: time(3) }
    }
}

/// An event with its rare, variable-sized detail.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Record<'a> {
    /// The fixed part.
    pub event: &'a Event,
    /// The stored [`EventId`]s that the event waits for. Zero is an event that was not recorded.
    pub waits: &'a [u64],
    /// Encoded [attributes](crate::attributes).
    pub attributes: &'a [u8],
}

impl<'a> Record<'a> {
    /// The longest wait list.
    pub const MAX_WAITS: usize = (1 << 14) - 1;
    /// The most bytes of attributes.
    pub const MAX_ATTRIBUTE_BYTES: usize = (1 << 18) - 1;

    /// A record with no wait list and no attributes.
    #[inline]
    pub fn plain(event: &'a Event) -> Self {
        Self { event, waits: &[], attributes: &[] }
    }
}
