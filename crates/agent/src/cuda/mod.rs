//! Records CUDA work through CUPTI's activity API. NVIDIA's driver lets the agent in during `cuInit`.
//!
//! The program's threads run none of this but [`buffers::lend`]. Records are decoded on CUPTI's
//! thread, or on the [`flusher`]'s.

mod activity;
mod api;
mod buffers;
mod calls;
mod errors;
mod find;
mod flusher;
mod join;
mod names;
mod objects;
mod rivals;
mod room;
mod writer;

use crate::guard::{contain, quietly};
use crate::recorder;
use api::Cupti;
use kernelscope_record::control::Field;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

/// The CUPTI in use, and the process that started it.
static STARTED: OnceLock<(Cupti, u32)> = OnceLock::new();

/// `None` in the child of a fork, which can use neither CUDA nor its parent's CUPTI.
fn cupti() -> Option<&'static Cupti> {
    STARTED.get().filter(|it| it.1 == std::process::id()).map(|it| &it.0)
}

/// The entry that the driver seeks in the library that `CUDA_INJECTION64_PATH` names.
#[unsafe(export_name = "InitializeInjection")]
extern "C" fn enter() -> c_int {
    static ENTERED: AtomicBool = AtomicBool::new(false);
    contain(|| {
        quietly(|| {
            if !is_for_opencl()
                && !ENTERED.swap(true, Ordering::Relaxed)
                && let Some(Err(why)) = recorder::attach().then(start)
            {
                recorder::report(&format!("its CUDA work is missing, because {why}."));
            }
        });
    });
    1
}

/// NVIDIA's OpenCL driver calls the same entry, though CUPTI sees none of its work. CUDA's calls it again.
fn is_for_opencl() -> bool {
    let is_called_by = |name| objects::caller(|it| it.file_name().starts_with(name)).is_some();
    is_called_by(&b"libnvidia-opencl.so"[..]) && !is_called_by(b"libcuda.so")
}

fn start() -> Result<(), String> {
    let found = find::cupti()?;
    errors::prepare();
    let cupti = &STARTED.get_or_init(|| (found, std::process::id())).0;
    rivals::register_unless_taken(cupti, buffers::lend, buffers::take_back)?;
    if let Err(why) = cupti.collect().and_then(|()| flusher::start()) {
        cupti.stop_collecting();
        return Err(why);
    }
    rivals::watch(cupti);
    recorder::add(Field::DriversHooked, 1);
    Ok(())
}
