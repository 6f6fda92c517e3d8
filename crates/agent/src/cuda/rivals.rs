//! Leaves CUPTI to a program that uses it itself, as `torch.profiler` does.
//!
//! CUPTI serves one client, and has no call that says whether it has one: a second takes over the
//! first one's buffers. So the agent stands in front of the calls that a client begins with.

use super::api::{Cupti, Lend, Library, TakeBack};
use super::flusher::{self, End};
use super::objects;
use crate::guard::{contain, quietly};
use crate::recorder;
use kernelscope_record::cupti::CHOSEN;
use std::ffi::{CStr, c_int};
use std::ptr::with_exposed_provenance;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Each of these takes at most five arguments, and all in integer registers.
type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> c_int;

macro_rules! openings {
    ($($index:literal $name:literal)*) => {
        const OPENINGS: &[(&CStr, Function)] = &[$(($name, before_opening::<$index>)),*];
    };
}

openings! {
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

static ORIGINALS: [AtomicUsize; OPENINGS.len()] = [const { AtomicUsize::new(0) }; OPENINGS.len()];
/// The driver's `cuGetExportTable`, through which any copy of CUPTI attaches to it.
static ATTACHING: AtomicUsize = AtomicUsize::new(0);

/// `other` is the path of the client's CUPTI, if that is not the agent's.
fn give_way(other: Option<String>) {
    if flusher::end(if other.is_some() { End::Detach } else { End::Yield }) {
        let remedy =
            other.map(|it| format!(" If that profiler could not start, set {CHOSEN} to {it}."));
        recorder::report(&format!(
            "it started a CUPTI client of its own, such as torch.profiler, and CUPTI serves only one. Its CUDA \
             work from then on is missing; turn that profiler off to record it.{}",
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

unsafe extern "C" fn before_opening<const INDEX: usize>(
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_int {
    contain(|| give_way(None));
    // SAFETY: this stands in for that function.
    unsafe { forward(&ORIGINALS[INDEX], [a, b, c, d, e]) }
}

unsafe extern "C" fn before_attaching(a: usize, b: usize, c: usize, d: usize, e: usize) -> c_int {
    contain(|| quietly(calling_cupti).map(|path| give_way(Some(path))));
    // SAFETY: this stands in for that function.
    unsafe { forward(&ATTACHING, [a, b, c, d, e]) }
}

/// The path of another copy of CUPTI, if one is among this thread's callers.
fn calling_cupti() -> Option<String> {
    let own = ORIGINALS[0].load(Ordering::Acquire);
    objects::caller(|object| object.is_cupti() && !object.holds(own))
}

/// Makes sure that the agent has given way before any client of the program's begins.
pub(super) fn watch(cupti: &Cupti) {
    let hook = |library: Library, (name, hook): (&CStr, Function), original: &AtomicUsize| {
        let function = library.address(name)?;
        original.store(function, Ordering::Release);
        objects::export_of(function, hook as usize)
    };
    let exports = OPENINGS.iter().zip(&ORIGINALS);
    let mut words: Vec<_> = exports.filter_map(|(&it, to)| hook(cupti.library, it, to)).collect();
    let attaching = (c"cuGetExportTable", before_attaching as Function);
    words.extend(Library::driver().and_then(|driver| hook(driver, attaching, &ATTACHING)));
    // What is linked to a CUPTI that was loaded before has the functions' addresses already.
    objects::for_each(|object| {
        object.imports_beside_cupti(|name, word| {
            let Some(index) = OPENINGS.iter().position(|it| it.0 == name) else { return };
            // SAFETY: the word is in the object's table of addresses.
            let bound = unsafe { *with_exposed_provenance::<usize>(word) };
            if bound != 0 && bound == ORIGINALS[index].load(Ordering::Acquire) {
                words.push((word, OPENINGS[index].1 as usize));
            }
        });
    });
    // SAFETY: a hook does what its function does. If one cannot be set, most programs never notice.
    words.into_iter().for_each(|word| drop(unsafe { objects::store(word) }));
}

/// The words of a library's variables, each with its address.
fn variables(function: usize) -> impl Iterator<Item = usize> {
    let mut ranges = Vec::new();
    objects::for_each(|it| ranges.extend(it.data().filter(|_| it.holds(function))));
    let words =
        ranges.into_iter().flat_map(|it| (it.start.next_multiple_of(8)..it.end & !7).step_by(8));
    // SAFETY: the library is never unloaded. A word that changes meanwhile is not one that is sought.
    words.map(|address| unsafe { with_exposed_provenance::<usize>(address).read_volatile() })
}

/// Registers the callbacks, unless the program registered its own before it called `cuInit`.
///
/// The only sign of that is what registering overwrites among CUPTI's variables, which is then put back.
pub(super) fn register_unless_taken(
    cupti: &Cupti,
    lend: Lend,
    take_back: TakeBack,
) -> Result<(), String> {
    let within = cupti.library.address(c"cuptiActivityEnable").filter(|_| cupti.was_loaded);
    let variables = || within.into_iter().flat_map(variables);
    let before: Vec<usize> = variables().collect();
    cupti.register(lend, take_back)?;
    let replaced_by = |own: usize| {
        let (_, &theirs) = variables().zip(&before).find(|&(now, _)| now == own)?;
        // The place can have been in other use, so only an address in a loaded object is believed.
        let mut is_code = false;
        objects::for_each(|object| is_code |= object.holds(theirs));
        is_code.then_some(theirs)
    };
    let Some((lend, take_back)) = replaced_by(lend as usize).zip(replaced_by(take_back as usize))
    else {
        return Ok(());
    };
    // SAFETY: CUPTI kept these as the two callbacks.
    unsafe {
        use std::mem::transmute;
        cupti.register(transmute::<usize, Lend>(lend), transmute::<usize, TakeBack>(take_back))?;
    }
    Err("it had started a CUPTI client of its own, and CUPTI serves only one; turn that profiler off \
         to record it"
        .into())
}
