//! Hides the agent's own memory accesses from ThreadSanitizer.
//!
//! The sanitizer intercepts the agent's `malloc`, `free` and `memmove`, but cannot see the agent's locks, which are
//! plain atomics in uninstrumented code. So the sanitizer reports accesses under a lock as races. Annotating the locks
//! would order the program's threads too, and hide the program's own races.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

type Annotation = unsafe extern "C" fn(file: *const c_char, line: c_int);

struct Sanitizer {
    begin_ignoring: Annotation,
    end_ignoring: Annotation,
}

static IS_ABSENT: AtomicBool = AtomicBool::new(false);
static SANITIZER: OnceLock<Option<Sanitizer>> = OnceLock::new();

/// While this guard lives, the sanitizer ignores the thread's reads and writes. The guard is empty, so that it costs a
/// launch no register.
pub(crate) struct Ignored(());

impl Ignored {
    #[inline(always)]
    pub(crate) fn begin() -> Self {
        if !IS_ABSENT.load(Ordering::Relaxed) {
            annotate(|sanitizer| sanitizer.begin_ignoring);
        }
        Self(())
    }
}

impl Drop for Ignored {
    #[inline(always)]
    fn drop(&mut self) {
        if !IS_ABSENT.load(Ordering::Relaxed) {
            annotate(|sanitizer| sanitizer.end_ignoring);
        }
    }
}

#[cold]
#[inline(never)]
fn annotate(pick: fn(&Sanitizer) -> Annotation) {
    // Finding the sanitizer takes the dynamic linker's lock, which another caller may hold. So no thread waits for
    // another's look-up.
    let sanitizer = SANITIZER.get().unwrap_or_else(|| {
        let found = crate::sys::guard::quietly(find);
        SANITIZER.get_or_init(|| found)
    });
    match sanitizer {
        // SAFETY: the file is only a label.
        Some(sanitizer) => unsafe { pick(sanitizer)(c"kernelscope".as_ptr(), 0) },
        None => IS_ABSENT.store(true, Ordering::Relaxed),
    }
}

fn find() -> Option<Sanitizer> {
    // SAFETY: the sanitizer gives its annotations this type. `dlerror` clears a failure, which the program could see.
    let annotation = |name: &CStr| unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        std::mem::transmute::<*mut c_void, Option<Annotation>>(address)
    };
    // The sanitizer has one switch for reads and writes.
    Some(Sanitizer {
        begin_ignoring: annotation(c"AnnotateIgnoreWritesBegin")?,
        end_ignoring: annotation(c"AnnotateIgnoreWritesEnd")?,
    })
}
