//! What the trace states about OpenCL's devices and calls.

use crate::recorder::named;
use kernelscope_record::attributes::{key, put_some};
use kernelscope_record::{Abilities, CallRole};

/// What an event adds to a command on NVIDIA's driver, the most that has been measured.
const EVENT_COST_NS: u64 = 8_500;

pub(super) fn abilities(vendor: Option<&str>) -> Abilities {
    let stale_times = vendor.is_some_and(|vendor| vendor.contains("NVIDIA"));
    Abilities { event_cost_ns: Some(EVENT_COST_NS), stale_times, ..Abilities::default() }
}

/// The attributes of a call's name.
pub(super) fn call_named(call: &str) -> Vec<u8> {
    let role = match call {
        "clEnqueueBarrier" | "clEnqueueBarrierWithWaitList" | "clEnqueueWaitForEvents" => {
            Some(CallRole::Barrier)
        }
        "clLinkProgram" => Some(CallRole::Link),
        _ => call.contains("Memcpy").then_some(CallRole::Copy),
    };
    let mut attributes = named(call);
    put_some(&mut attributes, key::ROLE, role.map(CallRole::name));
    attributes
}
