//! NVTX's payload extension, which has its own calls to begin and end ranges.
//!
//! These calls share the core's stacks and ids: NCCL pushes a range through the core, and pops it
//! here.

use super::schema::{self, Payload, message_among};
use super::{Domain, NO_DEPTH, end, pop_with, push_named, start_named};
use crate::recorder::attach;
use crate::sys::guard::{contain, quietly};
use std::ffi::{c_int, c_void};

const PAYLOAD_MODULE: u16 = 2;
/// The versions whose calls and structures are known. NCCL has the first, and CUDA 13 the second.
const COMPATIBILITY_IDS: [u16; 2] = [0x0103, 0x0104];

/// The start of `nvtxExtModuleInfo_t`.
#[repr(C)]
struct Module {
    _nvtx_version: u16,
    _size: u16,
    id: u16,
    compatibility_id: u16,
    segment_count: usize,
    segments: *const Segment,
}

/// `nvtxExtModuleSegment_t`.
#[repr(C)]
struct Segment {
    _id: usize,
    slot_count: usize,
    slots: *mut *const (),
}

unsafe extern "C" fn push(domain: Domain, first: *const Payload, count: usize) -> c_int {
    // SAFETY: the program passes what NVTX's headers say.
    unsafe {
        push_named(domain, (first, count), || {
            message_among(domain, first, count).unwrap_or_default()
        })
    };
    NO_DEPTH
}

unsafe extern "C" fn start(domain: Domain, first: *const Payload, count: usize) -> u64 {
    // SAFETY: as above.
    start_named(domain, || unsafe { message_among(domain, first, count) }.unwrap_or_default())
}

extern "C" fn end_in(_: Domain, id: u64, _: *const c_void, _: usize) {
    end(id);
}

/// A program may mark its ranges only if this returns nonzero.
extern "C" fn is_enabled(_: Domain) -> u8 {
    1
}

/// The entry point that NVTX calls at the first use of each extension. If it returns 0, or leaves a
/// slot empty, those calls behave as if no tool were attached.
#[unsafe(export_name = "InitializeInjectionNvtxExtension")]
unsafe extern "C" fn enter(module: *const Module) -> c_int {
    // By `NVTX3EXT_CBID_*`.
    let hooks: [(usize, *const ()); 7] = [
        (0, schema::register as _),
        (1, schema::register_enum as _),
        (3, push as _),
        (4, pop_with as _),
        (5, start as _),
        (6, end_in as _),
        (7, is_enabled as _),
    ];
    // SAFETY: these are NVTX's own tables.
    let install = || unsafe {
        let module = module.as_ref()?;
        let is_known = module.id == PAYLOAD_MODULE
            && COMPATIBILITY_IDS.contains(&module.compatibility_id)
            && module.segment_count != 0;
        if !is_known || !quietly(attach) {
            return None;
        }
        let segment = module.segments.as_ref()?;
        // Before NCCL 2.22, the same version had only two slots.
        for (number, hook) in hooks.into_iter().filter(|hook| hook.0 < segment.slot_count) {
            segment.slots.add(number).write(hook);
        }
        Some(())
    };
    contain(install).flatten().is_some().into()
}
