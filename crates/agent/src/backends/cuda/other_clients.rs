//! Hands CUPTI over to a program that uses CUPTI itself, as `torch.profiler` does.
//!
//! CUPTI serves one client, and has no call that says whether a client exists: a second client takes over the first
//! client's buffers. So the agent hooks the calls that a client begins with.

use super::api::Cupti;
use super::driver;
use super::find::is_cupti;
use super::flusher::{self, End};
use crate::recorder;
use crate::sys::guard::{contain, quietly};
use crate::sys::library::Library;
use crate::sys::objects::{self, Import};
use kernelscope_record::cupti::CHOSEN;
use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Each hooked function takes at most five arguments, all in integer registers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> c_int;

macro_rules! client_calls {
    ($($index:literal $name:literal)*) => {
        const CLIENT_CALLS: &[(&CStr, Function)] = &[$(($name, before_client_call::<$index>)),*];
    };
}

client_calls! {
    0 c"cuptiActivityRegisterCallbacks"
    1 c"cuptiActivityRegisterCallbacks_v2"
    2 c"cuptiActivityRegisterTimestampCallback"
    3 c"cuptiActivityEnable"
    4 c"cuptiActivityEnableContext"
    5 c"cuptiActivityEnableHWTrace"
    6 c"cuptiActivitySetAttribute"
    7 c"cuptiSetThreadIdType"
    8 c"cuptiSubscribe"
    9 c"cuptiSubscribe_v2"
    10 c"cuptiProfilerInitialize"
    11 c"cuptiFinalize"
}

static ORIGINALS: [AtomicUsize; CLIENT_CALLS.len()] =
    [const { AtomicUsize::new(0) }; CLIENT_CALLS.len()];
/// The driver's `cuGetExportTable`, through which any copy of CUPTI attaches to the driver.
static ATTACHING: AtomicUsize = AtomicUsize::new(0);

/// `other` is the path of the client's CUPTI, if that is not the agent's.
fn hand_over(other: Option<String>) {
    if flusher::end(if other.is_some() { End::Detach } else { End::Yield }) {
        let remedy =
            other.map(|it| format!(" If that profiler could not start, set {CHOSEN} to {it}."));
        recorder::report(&format!(
            "the program started a CUPTI client of its own, such as torch.profiler, and CUPTI serves only one client. \
             The CUDA work from then on is missing. To record that work, turn that profiler off.{}",
            remedy.unwrap_or_default()
        ));
    }
}

unsafe fn forward(original: &AtomicUsize, [a, b, c, d, e]: [usize; 5]) -> c_int {
    // SAFETY: it was stored before the hook was, and gets its caller's own arguments.
    unsafe {
        std::mem::transmute::<usize, Function>(original.load(Ordering::Acquire))(a, b, c, d, e)
    }
}

unsafe extern "C" fn before_client_call<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_int {
    contain(|| hand_over(None));
    // SAFETY: this stands in for that function.
    unsafe { forward(&ORIGINALS[INDEX], [a, b, c, d, e]) }
}

unsafe extern "C" fn before_attaching(a: usize, b: usize, c: usize, d: usize, e: usize) -> c_int {
    contain(|| quietly(calling_cupti).map(|path| hand_over(Some(path))));
    // SAFETY: this stands in for that function.
    unsafe { forward(&ATTACHING, [a, b, c, d, e]) }
}

/// The path of another copy of CUPTI, if one is among this thread's callers.
fn calling_cupti() -> Option<String> {
    let own = ORIGINALS[0].load(Ordering::Acquire);
    objects::caller(|object| is_cupti(object.file_name()) && !object.holds(own))
}

/// Installs hooks that make the agent hand CUPTI over before any client in the program starts.
pub(super) fn watch(cupti: &Cupti) {
    let hook = |library: Library, (name, hook): (&CStr, Function), original: &AtomicUsize| {
        let function = library.address(name)?;
        original.store(function, Ordering::Release);
        objects::export_of(function, hook as usize)
    };
    let exports = CLIENT_CALLS.iter().zip(&ORIGINALS);
    let mut words: Vec<_> = exports.filter_map(|(&it, to)| hook(cupti.library, it, to)).collect();
    let attaching = (c"cuGetExportTable", before_attaching as Function);
    words.extend(driver::library().and_then(|driver| hook(driver, attaching, &ATTACHING)));
    // An object that is linked to a CUPTI loaded earlier has already resolved the functions' addresses.
    objects::for_each(|object| {
        if !object.is_linked_to(is_cupti) {
            return;
        }
        object.imports(|Import { name, word, target, .. }| {
            let Some(index) = CLIENT_CALLS.iter().position(|it| it.0 == name) else { return };
            if target != 0 && target == ORIGINALS[index].load(Ordering::Acquire) {
                words.push((word, CLIENT_CALLS[index].1 as usize));
            }
        });
    });
    // SAFETY: a hook does what its function does. If one cannot be set, most programs never notice.
    words.into_iter().for_each(|word| drop(unsafe { objects::store(word) }));
}

/// The name that CUPTI's worker thread inherits, if the agent's flush starts that thread.
const MARK: &CStr = c"kernelscope-cu";

fn has_marked_thread() -> Option<bool> {
    let mut tasks = std::fs::read_dir("/proc/self/task").ok()?.flatten();
    let is_marked = |name: Vec<u8>| name.trim_ascii_end() == MARK.to_bytes();
    Some(tasks.any(|task| std::fs::read(task.path().join("comm")).is_ok_and(is_marked)))
}

/// Fails if the program registered its own buffers with CUPTI before it called `cuInit`.
///
/// CUPTI starts its worker thread for its first client, or else at the first flush. So if a flush starts no
/// thread, there is a client. That client has no records yet, and does not notice the flush.
pub(super) fn check_for_earlier(cupti: &Cupti) -> Result<(), String> {
    let mut name = [0_u8; 16];
    // SAFETY: a thread's name takes at most 16 bytes, and is put back.
    let has_flushed = cupti.was_loaded
        && unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            libc::prctl(libc::PR_SET_NAME, MARK.as_ptr());
            let result = cupti.flush(false);
            libc::prctl(libc::PR_SET_NAME, name.as_ptr());
            result.is_ok()
        };
    match has_flushed && has_marked_thread() == Some(false) {
        false => Ok(()),
        true => Err("the program had started a CUPTI client of its own, and CUPTI serves only one client. To record \
                     the work, turn that profiler off"
            .into()),
    }
}
