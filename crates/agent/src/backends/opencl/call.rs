//! An intercepted OpenCL call, and the ways to record its time on the host.

use super::arguments::Create;
use super::driver::Driver;
use super::errors;
use crate::backends::opencl::thread::Thread;
use crate::inflight::thread::FlagGuard;
use crate::recorder::{Recorder, now_ns};
use crate::sys::fork;
use crate::sys::guard::contain;
use kernelscope_record::attributes::{key, put, put_some};
use kernelscope_record::region::Slot;
use kernelscope_record::{Event, Flags, Kind, NameId, Record, State, Status};
use opencl_sys::*;
use std::ffi::{CStr, c_char, c_void};

/// Names, option strings and build logs are cut to this size. Three such texts fit in a region.
const MAX_TEXT_BYTES: usize = 48 << 10;
/// A call that is normally not recorded gets a record if it takes this long.
const LONG_CALL_NS: u64 = 100_000;

/// An argument, as far as it can be shown without following a pointer.
pub(super) enum Argument {
    Number(i128),
    Pointer { is_null: bool },
}

pub(super) trait Shown: Copy {
    fn shown(self) -> Argument;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Shown for $type {
            fn shown(self) -> Argument {
                Argument::Number(self as i128)
            }
        }
    )*};
}
numbers!(i32, u32, u64, usize);

impl<T> Shown for *const T {
    fn shown(self) -> Argument {
        Argument::Pointer { is_null: self.is_null() }
    }
}

impl<T> Shown for *mut T {
    fn shown(self) -> Argument {
        self.cast_const().shown()
    }
}

impl<F: Copy> Shown for Option<F> {
    fn shown(self) -> Argument {
        Argument::Pointer { is_null: false }
    }
}

/// What a hook can add about a failed call: arguments behind pointers, and a build log.
#[derive(Default)]
pub(super) struct ErrorDetails {
    pub(super) subject: Option<String>,
    pub(super) log: Option<String>,
}

impl From<String> for ErrorDetails {
    fn from(subject: String) -> Self {
        Self { subject: Some(subject), log: None }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) driver: &'static Driver,
    pub(super) thread: &'a Thread,
    pub(super) recorder: &'a Recorder,
    pub(super) name: Option<NameId>,
    pub(super) arguments: &'a dyn Fn() -> Vec<(&'static str, Argument)>,
}

/// When a call began and returned.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) begin_ns: u64,
    pub(super) end_ns: u64,
}

impl Span {
    #[inline]
    pub(super) fn is_long(self) -> bool {
        self.end_ns - self.begin_ns >= LONG_CALL_NS
    }

    /// The span of a call's event.
    pub(super) fn of(event: &Event) -> Self {
        Self { begin_ns: event.host_begin_ns(), end_ns: event.host_last_ns() }
    }
}

impl Call<'_> {
    /// Runs a hook's body.
    #[inline(always)]
    pub(super) fn enter<T>(
        driver: &'static Driver,
        name: Option<NameId>,
        arguments: &dyn Fn() -> Vec<(&'static str, Argument)>,
        body: impl FnOnce(Call<'_>) -> T,
    ) -> T {
        Thread::with(
            #[inline(always)]
            |thread| {
                let in_hook = FlagGuard::new(&thread.in_hook);
                let result = Recorder::with(
                    #[inline(always)]
                    |recorder| body(Call { driver, thread, recorder, name, arguments }),
                );
                drop(in_hook);
                fork::resume_child();
                result
            },
        )
    }

    /// The name that the call is recorded with.
    #[inline(always)]
    pub(super) fn name_with_stack(&self) -> Option<NameId> {
        crate::stacks::name_with_stack(self.name)
    }

    /// The event of a host call that has returned.
    pub(super) fn event(&self, kind: Kind, span: Span) -> Event {
        let event = Event::new(kind, Flags::NONE, self.name_with_stack(), span.begin_ns);
        event.with_host_end(span.end_ns).with_status(Status::new(State::Done))
    }

    /// Times the driver's part of a call. Meanwhile the call has an open record, so that a crash or a hang can be
    /// located. That record is then withdrawn, and the caller writes the final record.
    pub(super) fn time<T>(&self, kind: Kind, work: impl FnOnce() -> T) -> (T, Span) {
        let event = Event::new(kind, Flags::NONE, self.name_with_stack(), 0);
        let open = contain(|| self.recorder.open_if_room(&event)).flatten();
        let begin_ns = open.as_ref().map_or_else(now_ns, |open| open.begin_ns);
        let (result, end_ns) = (work(), now_ns());
        if let Some(slot) = open.and_then(|open| open.returned(end_ns)) {
            slot.close(Status::new(State::Withdrawn));
        }
        (result, Span { begin_ns, end_ns })
    }

    /// Runs a call that is usually short, and records the call if it was long. That costs two readings of the clock.
    #[inline(always)]
    pub(super) fn record_if_long<T>(&self, real: impl FnOnce() -> T) -> T {
        let begin_ns = self.recorder.now_ns();
        let result = real();
        self.keep_if_long(Span { begin_ns, end_ns: self.recorder.now_ns() });
        result
    }

    /// Records a call that has returned, if the call took long.
    #[inline(always)]
    pub(super) fn keep_if_long(&self, span: Span) {
        #[cold]
        fn keep(event: Event) {
            contain(|| write(Record::plain(&event)));
        }
        if span.is_long() {
            keep(self.event(Kind::Other, span));
        }
    }

    /// Runs a call that is recorded only if it takes long or fails, and returns its code.
    #[inline(always)]
    pub(super) fn forward(
        &self,
        real: impl FnOnce() -> cl_int,
        details: impl FnOnce() -> ErrorDetails,
    ) -> cl_int {
        let begin_ns = self.recorder.now_ns();
        let code = real();
        let span = Span { begin_ns, end_ns: self.recorder.now_ns() };
        match code {
            CL_SUCCESS => self.keep_if_long(span),
            _ => self.refuse(self.event(Kind::Other, span), code, details),
        }
        code
    }

    /// [`create`](Self::create), for an object whose creation is recorded only if it takes long.
    pub(super) fn forward_create<T>(
        &self,
        real: Create<impl FnOnce(*mut cl_int) -> *mut T>,
        details: impl FnOnce() -> ErrorDetails,
        created: impl FnOnce(*mut T),
    ) -> *mut T {
        self.create(Kind::Other, real, details, |object, event| {
            self.keep_if_long(Span::of(&event));
            created(object);
        })
    }

    /// Records `code` if it is an error, and returns `code`.
    #[inline]
    pub(super) fn check(&self, code: cl_int, details: impl FnOnce() -> ErrorDetails) -> cl_int {
        if code != CL_SUCCESS {
            let now = now_ns();
            self.refuse(
                self.event(Kind::Other, Span { begin_ns: now, end_ns: now }),
                code,
                details,
            );
        }
        code
    }

    /// Has the driver create an object, and then records the error or runs `created`.
    pub(super) fn create<T>(
        &self,
        kind: Kind,
        real: Create<impl FnOnce(*mut cl_int) -> *mut T>,
        details: impl FnOnce() -> ErrorDetails,
        created: impl FnOnce(*mut T, Event),
    ) -> *mut T {
        let ((code, object), span) = self.time(kind, || real.run());
        if object.is_null() {
            self.refuse(self.event(kind, span), code, details);
        } else {
            contain(|| created(object, self.event(kind, span)));
        }
        object
    }

    /// Records that the driver refused the call of `event`.
    #[cold]
    pub(super) fn refuse(
        &self,
        event: Event,
        code: cl_int,
        details: impl FnOnce() -> ErrorDetails,
    ) {
        contain(|| {
            let details = details();
            let arguments = self.describe_arguments(code, details.subject);
            write_refusal(event, code, &arguments, details.log.as_deref());
        });
    }

    /// [`refuse`](Self::refuse), for a call that was recorded as it began.
    #[cold]
    pub(super) fn refuse_open(
        &self,
        slot: Option<Slot>,
        code: cl_int,
        details: impl FnOnce() -> ErrorDetails,
    ) {
        if let Some(slot) = slot {
            let event = slot.event();
            slot.close(Status::new(State::Withdrawn));
            self.refuse(event, code, details);
        }
    }

    /// Lists the numbers and the null pointers. Addresses would tell the user nothing, and differ from run to run.
    fn describe_arguments(&self, code: cl_int, subject: Option<String>) -> String {
        let relevant = |name: &str| match name {
            "wait_count" | "waits" => code == CL_INVALID_EVENT_WAIT_LIST,
            "blocking" => false,
            _ => !name.starts_with("optional_"),
        };
        let shown = (self.arguments)().into_iter().filter(|it| relevant(it.0));
        let shown = shown.filter_map(|(name, argument)| match argument {
            Argument::Number(flags) if name.ends_with("flags") => {
                Some(format!("{name}={flags:#x}"))
            }
            Argument::Number(number) => Some(format!("{name}={number}")),
            Argument::Pointer { is_null } => is_null.then(|| format!("{name}=NULL")),
        });
        subject.into_iter().chain(shown).collect::<Vec<_>>().join(", ")
    }
}

pub(super) fn write_refusal(event: Event, code: cl_int, arguments: &str, log: Option<&str>) {
    let mut attributes = Vec::new();
    put(&mut attributes, key::CODE, errors::name(code).as_str());
    put(&mut attributes, key::ARGUMENTS, arguments);
    put_some(&mut attributes, key::LOG, log);
    let event = &event.with_status(Status::new(State::Refused).with_code(code));
    write(Record { event, waits: &[], attributes: &attributes });
}

/// Writes a record that is already complete.
pub(super) fn write(record: Record<'_>) {
    Recorder::with(|recorder| recorder.write(record));
}

/// A program's or a driver's bytes as text of bounded size.
pub(super) fn text(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(bytes).into_owned();
    if text.len() > MAX_TEXT_BYTES {
        let end = (0..=MAX_TEXT_BYTES).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        text.replace_range(end.., "… (cut)");
    }
    text
}

/// # Safety
/// `string` must be null or a C string.
pub(super) unsafe fn c_text(string: *const c_char) -> Option<String> {
    // SAFETY: the caller guarantees this.
    (!string.is_null()).then(|| text(unsafe { CStr::from_ptr(string) }.to_bytes()))
}

/// One of the program's arrays. A null pointer reads as an empty array. If null is invalid there, the driver rejects
/// the call.
///
/// # Safety
/// `items` must be null or point to `count` items that outlive the result.
#[inline]
pub(super) unsafe fn slice<'a, T>(items: *const T, count: cl_uint) -> &'a [T] {
    // SAFETY: the caller guarantees this.
    if items.is_null() { &[] } else { unsafe { std::slice::from_raw_parts(items, count as usize) } }
}

/// Answers a `clGet*Info` query as a driver would.
///
/// # Safety
/// `to` must be null or have `room` bytes, and `size` must be null or valid.
pub(super) unsafe fn reply<T>(
    answer: &[T],
    room: usize,
    to: *mut c_void,
    size: *mut usize,
) -> cl_int {
    if !to.is_null() && room < size_of_val(answer) {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the caller guarantees this.
    unsafe {
        if !to.is_null() {
            to.copy_from_nonoverlapping(answer.as_ptr().cast(), size_of_val(answer));
        }
        if !size.is_null() {
            size.write(size_of_val(answer));
        }
    }
    CL_SUCCESS
}
