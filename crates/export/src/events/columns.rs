//! The fields of an exported event: one table for every format.

use super::stacks::NewStacks;
use kernelscope_analysis::report::communicator_name;
use kernelscope_analysis::sites::StackNumber;
use kernelscope_analysis::timeline::{Access, Entry};
use kernelscope_trace::Collective;
use kernelscope_trace::attributes::Value;
use std::borrow::Cow;
use std::io;

/// What a column holds, for the formats that declare it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum ColumnType {
    Integer,
    Float,
    Bool,
    Text,
    /// A list of integers.
    List,
}

/// One field of one event.
pub(super) enum Cell<'a> {
    /// Not measured, or not a field of this kind of event.
    Absent,
    Value(Value<'a>),
    /// The event's metadata, which is a JSON object in every format.
    Metadata,
}

macro_rules! cells {
    ($($from:ty => |$it:ident| $value:expr,)*) => {$(
        impl<'a> From<$from> for Cell<'a> {
            #[inline]
            fn from($it: $from) -> Self {
                Self::Value($value)
            }
        }
    )*};
}

cells! {
    u64 => |it| Value::Unsigned(it),
    u32 => |it| Value::Unsigned(it.into()),
    i64 => |it| Value::Signed(it),
    i32 => |it| Value::Signed(it.into()),
    f64 => |it| Value::Float(it),
    bool => |it| Value::Bool(it),
    &'a str => |it| Value::Text(it.into()),
    Cow<'a, str> => |it| Value::Text(it),
    String => |it| Value::Text(it.into()),
    Vec<u64> => |it| Value::List(it.into()),
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    #[inline]
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

/// Makes a list of names and types, and a function that visits the cells in the same order. The function is
/// unrolled, rather than a loop over function pointers, because it runs tens of millions of times.
macro_rules! columns {
    ($(#[$doc:meta])* $names:ident, $visit:ident($it:ident: $from:ty) { $($name:ident: $type:ident = $cell:expr,)* }) => {
        $(#[$doc])*
        pub(super) const $names: &[(&str, ColumnType)] = &[$((stringify!($name), ColumnType::$type)),*];

        #[inline]
        pub(super) fn $visit(
            $it: $from,
            mut visit: impl FnMut(&'static str, Cell<'_>) -> io::Result<()>,
        ) -> io::Result<()> {
            $(visit(stringify!($name), $cell.into())?;)*
            Ok(())
        }
    };
}

columns! {
    /// What an event is. These fields and those of [`CONTEXT`] must follow from [`Entry::shape`].
    IDENTITY, visit_identity(it: &Entry<'_>) {
        kind: Text = it.kind.name(),
        name: Text = it.name.text.as_str(),
        outcome: Text = it.outcome_name(),
    }
}

columns! {
    /// The fields that differ between events of one shape.
    TIMES, visit_times(it: &Entry<'_>) {
        queued_ns: Integer = it.times.and_then(|times| times.queued_ns),
        submitted_ns: Integer = it.times.and_then(|times| times.submitted_ns),
        start_ns: Integer = it.times.map(|times| times.start_ns),
        end_ns: Integer = it.times.map(|times| times.end_ns),
        duration_ns: Integer = it.duration_ns(),
        latency_ns: Integer = it.latency_ns(),
        call_begin_ns: Integer = it.call.map(|call| call.begin_ns),
        call_end_ns: Integer = it.call.and_then(|call| call.end_ns),
        gb_per_s: Float = it.gb_per_s(),
    }
}

columns! {
    /// What an event worked on, and where.
    CONTEXT, visit_context(it: &Entry<'_>) {
        bytes: Integer = it.bytes(),
        metadata: Text = Cell::Metadata,
        on_device: Bool = it.on_device(),
        device: Text = it.device,
        host: Text = it.source.host.as_deref(),
        rank: Integer = it.rank(),
        process: Integer = it.pid,
        thread: Integer = it.thread(),
        queue: Integer = it.event.queue().map(|queue| queue.get()),
        call: Text = it.call.map(|call| call.name),
        program_hash: Text = it.program_hash().map(|hash| format!("{hash:016x}")),
        build_options: Text = it.build_options(),
        global_size: List = it.work_size().map(|size| size.global().to_vec()),
        local_size: List = it.work_size().and_then(|size| size.local()),
        registers: Integer = it.name.registers,
        shared_memory_bytes: Integer = it.name.shared_bytes,
        weight: Integer = it.weight(),
        count: Integer = it.event.count(),
        error_code: Integer = it.error_code(),
    }
}

columns! {
    /// The extra fields of a memory operation.
    MEMORY, visit_memory(it: Access) {
        segment: Text = it.segment.map(|segment| segment.name()),
        queue_depth: Integer = it.queue_depth,
        access_pattern: Text = it.pattern.map(|pattern| pattern.name()),
        coalescing_efficiency: Float = it.coalescing_efficiency,
        cache_hit_rate: Float = it.cache_hit_rate,
    }
}

columns! {
    /// The ids that link an event to the driver's own records. They come last, so that older columns keep their positions.
    IDS, visit_ids(it: &Entry<'_>) {
        correlation: Integer = it.correlation(),
    }
}

columns! {
    /// An event's site, which JSON has as one object. These fields and those of [`CALLERS`] follow from
    /// [`Entry::callers`], and so from the shape.
    SITE, visit_site(it: &Entry<'_>) {
        site_file: Text = it.site().and_then(|site| site.file.as_deref()),
        site_line: Integer = it.site().and_then(|site| site.line),
        site_function: Text = it.site().and_then(|site| site.function.as_deref()),
    }
}

columns! {
    /// What else an event's stack says.
    CALLERS, visit_callers(it: &Entry<'_>) {
        operator: Text = it.operator(),
        module: Text = it.module(),
        backward: Bool = it.stack().map(|stack| stack.is_backward),
        stack_id: Integer = it.callers().stack.map(StackNumber::get),
        replay_stack_id: Integer = it.callers().replay().map(StackNumber::get),
    }
}

columns! {
    /// The frames of the stacks. Only the first row with each id has them, since a stack can take many kilobytes.
    STACKS, visit_stacks(it: NewStacks) {
        stack: Text = it.stack,
        replay_stack: Text = it.replay,
    }
}

columns! {
    /// What a kernel communicates with other ranks.
    COLLECTIVE, visit_collective(it: Option<Collective>) {
        collective: Text = it.map(|it| it.kind.name()),
        communicator: Text = it.and_then(|it| it.communicator).map(communicator_name),
        communicator_ranks: Integer = it.and_then(|it| it.ranks),
        sequence: Integer = it.and_then(|it| it.sequence),
        message_bytes: Integer = it.and_then(|it| it.bytes),
    }
}
