//! The records that are sorted, and their words. The first words are the order.

use crate::contexts::Context;
use crate::tables::Id;

fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn id_pair(high: Option<Id>, low: Option<Id>) -> u64 {
    pair(high.map_or(0, Id::get), low.map_or(0, Id::get))
}

fn high(word: u64) -> u32 {
    (word >> 32) as u32
}

/// An id that was stored as present.
fn id(number: u32) -> Id {
    Id::new(number).unwrap_or(Id::MIN)
}

/// Stores `None` as zero. The largest number is never a real one.
fn optional(number: Option<u64>) -> u64 {
    number.map_or(0, |it| it.wrapping_add(1))
}

/// Of spans with equal times, an earlier kind encloses a later kind.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum SpanKind {
    Annotation,
    Python,
    Operator,
    Call,
}

/// Something that a host thread did. Spans are ordered by their starts, and the enclosing span comes first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    pub(crate) kind: SpanKind,
    /// Orders spans of one kind with equal times, which are common in traces that count whole microseconds.
    pub(crate) serial: u32,
    pub(crate) forward_thread: u16,
    pub(crate) thread: u32,
    pub(crate) name: Id,
    /// A call's correlation id, or an operator's sequence number.
    pub(crate) link: Option<u64>,
    /// An operator's inputs, and the Python frames that an old trace lists with an operator.
    pub(crate) inputs: Option<Id>,
    pub(crate) call_stack: Option<Id>,
}

impl From<Span> for [u64; 6] {
    #[inline]
    fn from(it: Span) -> Self {
        let order =
            (it.kind as u64) << 48 | u64::from(it.serial) << 16 | u64::from(it.forward_thread);
        let (place, details) = (pair(it.thread, it.name.get()), id_pair(it.inputs, it.call_stack));
        [it.start_ns, !it.end_ns, order, place, optional(it.link), details]
    }
}

impl From<[u64; 6]> for Span {
    #[inline]
    fn from([start_ns, end, order, place, link, details]: [u64; 6]) -> Self {
        use SpanKind::*;
        Self {
            start_ns,
            end_ns: !end,
            kind: [Annotation, Python, Operator, Call][(order >> 48) as usize],
            serial: (order >> 16) as u32,
            forward_thread: order as u16,
            thread: high(place),
            name: id(place as u32),
            link: link.checked_sub(1),
            inputs: Id::new(high(details)),
            call_stack: Id::new(details as u32),
        }
    }
}

/// A call of the GPU's API, with what enclosed it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    /// Zero if the call has no correlation id.
    pub(crate) correlation: u64,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    pub(crate) thread: u32,
    pub(crate) name: Id,
    pub(crate) context: Context,
    /// The innermost operator and its inputs, if those were recorded.
    pub(crate) inputs: Option<(Id, Id)>,
    /// One more than the number of the profiler's step that the call began in.
    pub(crate) step: Option<Id>,
}

impl From<Call> for [u64; 8] {
    #[inline]
    fn from(it: Call) -> Self {
        let Context { frames, module, operator, is_backward, is_cut } = it.context;
        let (owner, inputs) = it.inputs.unzip();
        [
            it.correlation,
            it.start_ns,
            !it.end_ns,
            pair(it.thread, it.name.get()),
            id_pair(frames, module),
            id_pair(operator, it.step),
            id_pair(owner, inputs),
            pair(is_backward.into(), is_cut.into()),
        ]
    }
}

impl From<[u64; 8]> for Call {
    #[inline]
    fn from([correlation, start_ns, end, place, paths, labels, inputs, flags]: [u64; 8]) -> Self {
        Self {
            correlation,
            start_ns,
            end_ns: !end,
            thread: high(place),
            name: id(place as u32),
            context: Context {
                frames: Id::new(high(paths)),
                module: Id::new(paths as u32),
                operator: Id::new(high(labels)),
                is_backward: high(flags) != 0,
                is_cut: flags as u32 != 0,
            },
            inputs: Id::new(high(inputs)).zip(Id::new(inputs as u32)),
            step: Id::new(labels as u32),
        }
    }
}

/// A kernel, a copy, a memset, or the device's side of a wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Activity {
    /// Zero if the activity has no correlation id.
    pub(crate) correlation: u64,
    /// Zero if the profiler has no times.
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    pub(crate) work: Id,
    pub(crate) device: u8,
    pub(crate) stream: Option<u32>,
    /// Zero if not known, as are the grid and the block.
    pub(crate) bytes: u64,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
}

impl From<Activity> for [u64; 9] {
    #[inline]
    fn from(it: Activity) -> Self {
        let [x, y, z] = [0, 1, 2].map(|axis| pair(it.grid[axis], it.block[axis]));
        let (stream, work) =
            (optional(it.stream.map(u64::from)), pair(it.device.into(), it.work.get()));
        [it.correlation, it.start_ns, it.end_ns, stream, work, it.bytes, x, y, z]
    }
}

impl From<[u64; 9]> for Activity {
    #[inline]
    fn from([correlation, start_ns, end_ns, stream, work, bytes, axes @ ..]: [u64; 9]) -> Self {
        Self {
            correlation,
            start_ns,
            end_ns,
            work: id(work as u32),
            device: high(work) as u8,
            stream: stream.checked_sub(1).map(|it| it as u32),
            bytes,
            grid: axes.map(high),
            block: axes.map(|it| it as u32),
        }
    }
}
