//! Steers and watches the stand-in for Metal. `metal/control.h` says what each call does.
//!
//! Its state is the whole process's, so a test that uses this needs a process of its own.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};

#[link(name = "metal_stand_in")]
unsafe extern "C" {
    /// Takes a device off the list, and fails its command buffers.
    #[link_name = "stand_in_unplug"]
    pub safe fn unplug(registry_id: u64);
    /// Of the next command buffers with an encoder, lets `after` pass and ends `count` with `code`.
    #[link_name = "stand_in_fail"]
    pub safe fn fail(code: i64, after: u64, count: u64);
    /// Gives these times, in seconds, to the next command buffer with an encoder.
    #[link_name = "stand_in_script_times"]
    pub safe fn script_times(start: f64, end: f64);
    /// Keeps the devices from beginning any command buffer, or lets them go on.
    #[link_name = "stand_in_hold"]
    pub safe fn hold(is_held: bool);
    /// Lets a queue's later command buffers run before its earlier ones, whatever their fences say.
    #[link_name = "stand_in_run_newest_first"]
    pub safe fn run_newest_first(is_on: bool);
    /// Ends with `Timeout` a command buffer that still waits for an event when `count` others have ended.
    #[link_name = "stand_in_time_out_waits"]
    pub safe fn time_out_waits(count: u64);
    /// Refuses a buffer or a texture that would bring them all above this size.
    #[link_name = "stand_in_limit_memory"]
    pub safe fn limit_memory(bytes: u64);
    /// Makes the devices' clock advance by `ticks` in every `per_ns`. Call it before any pass.
    #[link_name = "stand_in_tick_rate"]
    pub safe fn tick_rate(ticks: u64, per_ns: u64);
    /// Makes each pass that takes samples last exactly this long.
    #[link_name = "stand_in_pass_ns"]
    pub safe fn pass_ns(ns: u64);
    /// Of the next passes that take samples, lets `after` pass and spoils `count`.
    #[link_name = "stand_in_spoil_samples"]
    pub safe fn spoil_samples(how: Spoil, after: u64, count: u64);
    /// The command buffers that are committed, and whose handlers have not returned.
    #[link_name = "stand_in_in_flight"]
    pub safe fn in_flight() -> u64;
    /// The size of all buffers and textures.
    #[link_name = "stand_in_allocated_bytes"]
    pub safe fn allocated_bytes() -> u64;

    fn stand_in_plug(sort: *const c_char) -> u64;
    fn stand_in_live(name: *const c_char) -> u64;
    safe fn stand_in_take_log() -> *mut c_char;
    fn free(text: *mut c_char);
}

/// What goes wrong with a pass's samples.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub enum Spoil {
    /// Both are zero.
    Zero = 1,
    /// The end is `MTLCounterErrorValue`.
    ErrorValue,
    /// They change places.
    Backwards,
    /// The start is a second early.
    Early,
    /// They keep what they held.
    Unwritten,
}

/// The variable that lists the sorts of a process's first devices, such as `discrete,integrated`.
pub const DEVICES: &str = "METAL_STAND_IN_DEVICES";

fn terminated(text: &str) -> CString {
    CString::new(text).expect("a name has no zero byte")
}

/// Adds a device of the sort `apple`, `integrated` or `discrete`, and gives its registry id.
pub fn plug(sort: &str) -> u64 {
    // SAFETY: the text is terminated, and outlives the call.
    unsafe { stand_in_plug(terminated(sort).as_ptr()) }
}

/// The live objects of a class, such as `CommandBuffer`. For `""`, those of all but the devices.
pub fn live(class: &str) -> u64 {
    // SAFETY: as in `plug`.
    unsafe { stand_in_live(terminated(class).as_ptr()) }
}

/// The calls since this was last called, such as `CommandBuffer commit`. The first call begins the log.
pub fn take_log() -> Vec<String> {
    let text = stand_in_take_log();
    // SAFETY: the text is terminated, is from `malloc`, and is this caller's.
    unsafe {
        let lines = CStr::from_ptr(text).to_string_lossy().lines().map(str::to_owned).collect();
        free(text);
        lines
    }
}
