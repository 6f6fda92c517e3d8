//! Parses one element of `traceEvents`, in the spellings of every version of PyTorch's profiler.

use crate::scalars::{Parsed, elements, members, text, time_ns, unsigned};
use jiter::Jiter;

/// What an event describes.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(crate) enum Category {
    Operator,
    /// In old versions: an operator or an annotation.
    OldOperator,
    Annotation,
    Python,
    Call,
    Kernel,
    Copy,
    Fill,
    /// The device and the stream of a wait.
    Sync,
    /// Something of PyTorch's that the trace has no use for.
    Unused,
    #[default]
    Unknown,
}

impl Category {
    fn named(name: &[u8]) -> Self {
        match name {
            b"cpu_op" => Self::Operator,
            b"Operator" => Self::OldOperator,
            b"user_annotation" => Self::Annotation,
            b"python_function" => Self::Python,
            b"kernel" | b"Kernel" => Self::Kernel,
            b"gpu_memcpy" | b"Memcpy" => Self::Copy,
            b"gpu_memset" | b"Memset" => Self::Fill,
            b"cuda_sync" => Self::Sync,
            b"cuda_runtime" | b"cuda_driver" | b"xpu_runtime" | b"Runtime" => Self::Call,
            b"ac2g"
            | b"async_cpu_to_gpu"
            | b"async_gpu"
            | b"fwdbwd"
            | b"forward_backward"
            | b"cpu_instant_event"
            | b"gpu_user_annotation"
            | b"Trace" => Self::Unused,
            _ => Self::Unknown,
        }
    }
}

/// The fields of an event that the conversion uses. One value is used again for each event, and an absent text is empty.
#[derive(Default)]
pub(crate) struct RawEvent {
    /// Chrome's type of event: `X` for a span, `M` for metadata.
    pub(crate) phase: Vec<u8>,
    pub(crate) category: Category,
    pub(crate) name: Vec<u8>,
    pub(crate) process: Vec<u8>,
    pub(crate) thread: Vec<u8>,
    pub(crate) start_ns: Option<u64>,
    pub(crate) duration_ns: Option<u64>,
    pub(crate) numbers: Numbers,
    /// An operator's inputs, as JSON.
    pub(crate) input_shapes: Vec<u8>,
    pub(crate) input_types: Vec<u8>,
    /// In old versions: an operator's Python frames, innermost first and joined by `;`.
    pub(crate) call_stack: Vec<u8>,
    /// The name that metadata gives to a process or a thread.
    pub(crate) label: Vec<u8>,
    /// For a kernel that communicates: its operation, its process group's name and ranks, and its elements' type.
    pub(crate) collective: Vec<u8>,
    pub(crate) group: Vec<u8>,
    pub(crate) group_ranks: Vec<u8>,
    pub(crate) data_type: Vec<u8>,
    category_name: Vec<u8>,
}

/// The numbers among an event's `args`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Numbers {
    /// What a call shares with its commands.
    pub(crate) correlation: Option<u64>,
    /// Rises in the order in which a thread's operators, or its Python calls, began.
    pub(crate) serial: Option<u64>,
    /// The number of the autograd node that an operator makes or runs.
    pub(crate) sequence: Option<u64>,
    /// The profiler's own number for the thread that made that node. Zero in a forward pass.
    pub(crate) forward_thread: Option<u64>,
    pub(crate) device: Option<u64>,
    pub(crate) stream: Option<u64>,
    pub(crate) bytes: Option<u64>,
    pub(crate) registers: Option<u64>,
    pub(crate) shared_bytes: Option<u64>,
    pub(crate) group_size: Option<u64>,
    pub(crate) elements_in: Option<u64>,
    pub(crate) elements_out: Option<u64>,
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
}

/// How a member is read, and where it goes.
enum Field {
    Text(fn(&mut RawEvent) -> &mut Vec<u8>),
    Json(fn(&mut RawEvent) -> &mut Vec<u8>),
    Time(fn(&mut RawEvent) -> &mut Option<u64>),
    Number(fn(&mut Numbers) -> &mut Option<u64>),
    Extent(fn(&mut Numbers) -> &mut [u32; 3]),
}

enum Member {
    Field(Field),
    Arguments,
}

#[inline]
fn member(key: &[u8]) -> Option<Member> {
    Some(Member::Field(match key {
        b"ph" => Field::Text(|it| &mut it.phase),
        b"cat" => Field::Text(|it| &mut it.category_name),
        b"name" => Field::Text(|it| &mut it.name),
        b"pid" => Field::Text(|it| &mut it.process),
        b"tid" => Field::Text(|it| &mut it.thread),
        b"ts" => Field::Time(|it| &mut it.start_ns),
        b"dur" => Field::Time(|it| &mut it.duration_ns),
        b"args" => return Some(Member::Arguments),
        _ => return None,
    }))
}

#[inline]
fn argument(key: &[u8]) -> Option<Field> {
    Some(match key {
        b"correlation" => Field::Number(|it| &mut it.correlation),
        b"External id" | b"Python id" => Field::Number(|it| &mut it.serial),
        b"Sequence number" => Field::Number(|it| &mut it.sequence),
        b"Fwd thread id" => Field::Number(|it| &mut it.forward_thread),
        b"device" => Field::Number(|it| &mut it.device),
        b"stream" => Field::Number(|it| &mut it.stream),
        b"bytes" => Field::Number(|it| &mut it.bytes),
        b"registers per thread" => Field::Number(|it| &mut it.registers),
        b"shared memory" => Field::Number(|it| &mut it.shared_bytes),
        b"grid" => Field::Extent(|it| &mut it.grid),
        b"block" => Field::Extent(|it| &mut it.block),
        b"Input Dims" | b"Input dims" => Field::Json(|it| &mut it.input_shapes),
        b"Input type" => Field::Json(|it| &mut it.input_types),
        b"Call stack" => Field::Text(|it| &mut it.call_stack),
        b"name" => Field::Text(|it| &mut it.label),
        b"Collective name" => Field::Text(|it| &mut it.collective),
        b"Process Group Name" => Field::Text(|it| &mut it.group),
        b"Process Group Ranks" => Field::Text(|it| &mut it.group_ranks),
        b"dtype" => Field::Text(|it| &mut it.data_type),
        b"Group size" => Field::Number(|it| &mut it.group_size),
        b"In msg nelems" => Field::Number(|it| &mut it.elements_in),
        b"Out msg nelems" => Field::Number(|it| &mut it.elements_out),
        _ => return None,
    })
}

impl RawEvent {
    /// Replaces this event with the next value. A value that is no object gives an event with no phase.
    pub(crate) fn parse(&mut self, json: &mut Jiter<'_>) -> Parsed<()> {
        let own = [
            &mut self.phase,
            &mut self.category_name,
            &mut self.name,
            &mut self.process,
            &mut self.thread,
        ];
        let arguments =
            [&mut self.input_shapes, &mut self.input_types, &mut self.call_stack, &mut self.label];
        let collective =
            [&mut self.collective, &mut self.group, &mut self.group_ranks, &mut self.data_type];
        own.into_iter().chain(arguments).chain(collective).for_each(Vec::clear);
        (self.start_ns, self.duration_ns, self.numbers) = Default::default();
        members(json, member, |json, member| match member {
            Member::Field(field) => self.read(json, field),
            Member::Arguments => members(json, argument, |json, field| self.read(json, field)),
        })?;
        self.category = Category::named(&self.category_name);
        Ok(())
    }

    #[inline]
    fn read(&mut self, json: &mut Jiter<'_>, field: Field) -> Parsed<()> {
        match field {
            Field::Text(place) => text(json, place(self))?,
            Field::Time(place) => *place(self) = time_ns(json)?,
            Field::Number(place) => *place(&mut self.numbers) = unsigned(json)?,
            Field::Json(place) => {
                let start = json.current_index();
                json.next_skip()?;
                place(self).clear();
                place(self).extend_from_slice(json.slice_to_current(start));
            }
            Field::Extent(place) => {
                let mut axes = place(&mut self.numbers).iter_mut();
                elements(json, |json| {
                    let size = unsigned(json)?.and_then(|it| u32::try_from(it).ok());
                    axes.next().into_iter().for_each(|axis| *axis = size.unwrap_or(0));
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}
