//! Encoders' times: their clock, their checks, their pool, and the fall-back to the buffer's.

use crate::support::{Rig, alone, commit, events, finish, note, tallies, until_idle};
use kernelscope::metal::{hardware_counters, objc2_metal::*};
use kernelscope::{Error, Profile, Value};
use kernelscope_testkit::metal::{self as stand_in, Spoil};
use objc2::rc::{Retained, autoreleasepool};
use std::time::Duration;

/// The encoders that one device's pool has room for.
const POOL: usize = 16_384;

fn warnings(profile: &Profile) -> Vec<&str> {
    profile.warnings().iter().map(|it| &*it.id).collect()
}

fn passes_have_their_true_length(rig: Rig, (ticks, per_ns): (u64, u64)) {
    stand_in::tick_rate(ticks, per_ns);
    stand_in::pass_ns(300_000);
    let whole = rig.session.wait(rig.run(&["blur", "sharpen"])).unwrap();
    let whole_ns = whole.duration().unwrap().as_nanos() as u64;
    let profile = rig.session.end().unwrap();
    let [blur, sharpen] = &events(&profile)[..] else { panic!("{profile}") };
    for (pass, name) in [(blur, "blur"), (sharpen, "sharpen")] {
        // Each sample and each reading is rounded to a tick.
        let error = pass.duration().unwrap().abs_diff(Duration::from_micros(300));
        assert!(pass.name == name && error < Duration::from_nanos(100), "{pass:?}");
        assert_eq!(pass.metadata["metal.command_buffer_ns"], Value::from(whole_ns));
    }
    assert!(blur.end_ns <= sharpen.start_ns);
}

#[test]
fn ticks_of_42_ns_are_fitted() {
    alone("apple", |rig| passes_have_their_true_length(rig, (3, 125)));
}

#[test]
fn ticks_of_under_a_nanosecond_are_fitted() {
    alone("apple", |rig| passes_have_their_true_length(rig, (27, 10)));
}

/// Runs two passes, and checks that the buffer's time is the only one recorded.
fn falls_back(rig: &Rig, reason: &str) -> Profile {
    let session = kernelscope::Session::begin(reason).unwrap();
    let whole = session.wait(rig.run(&["blur", "sharpen"])).unwrap();
    assert_eq!(note(&whole, "fallback"), Some(reason));
    let profile = session.end().unwrap();
    let timed: Vec<_> = events(&profile).into_iter().filter(|it| it.duration().is_some()).collect();
    let [only] = &timed[..] else { panic!("{profile}") };
    assert_eq!((&*only.name, only.duration()), ("frame", whole.duration()));
    assert_eq!(only.metadata, whole.metadata);
    assert_eq!(note(only, "granularity"), Some("command_buffer"));
    profile
}

#[test]
fn all_zero_samples_give_the_buffers_time_and_a_warning() {
    alone("apple", |rig| {
        stand_in::spoil_samples(Spoil::Zero, 0, u64::MAX);
        let (profile, invalid) = (falls_back(&rig, "zero"), [0, 0, 1, 0, 0]);
        let expected = [("blur", invalid), ("frame", [1, 0, 0, 0, 0]), ("sharpen", invalid)];
        assert_eq!(tallies(&profile), expected);
        assert_eq!(warnings(&profile), ["invalid_timestamps"]);
    });
}

#[test]
fn a_pass_with_no_dispatch_leaves_the_others_their_times() {
    alone("apple", |rig| {
        for how in [Spoil::Zero, Spoil::Unwritten] {
            let (buffer, mut command) = rig.frame(&["blur"]);
            let pass = command.compute_pass("empty");
            autoreleasepool(|_| {
                buffer.computeCommandEncoderWithDescriptor(&pass).unwrap().endEncoding()
            });
            stand_in::spoil_samples(how, 1, 1);
            commit(&buffer);
            assert_eq!(note(&rig.session.wait(command).unwrap(), "fallback"), None);
        }
        let expected = [("blur", [2, 0, 0, 0, 0]), ("empty", [0, 2, 0, 0, 0])];
        assert_eq!(tallies(&rig.session.end().unwrap()), expected);
    });
}

#[test]
fn one_bad_pass_spoils_its_own_buffer_alone() {
    alone("apple", |rig| {
        let cases = [
            (Spoil::ErrorValue, "error_value"),
            (Spoil::Backwards, "backwards"),
            (Spoil::Early, "outside_buffer"),
        ];
        for (how, reason) in cases {
            stand_in::spoil_samples(how, 1, 1);
            let profile = falls_back(&rig, reason);
            let [blur, _, sharpen] = tallies(&profile)[..] else { panic!("{profile}") };
            assert_eq!((blur.1, sharpen.1), ([0, 1, 0, 0, 0], [0, 0, 1, 0, 0]));
            assert_eq!(note(&rig.session.wait(rig.run(&["blur"])).unwrap(), "fallback"), None);
        }
    });
}

#[test]
fn samples_left_by_an_earlier_pass_are_not_believed() {
    alone("apple", |rig| {
        rig.session.wait(rig.run(&["earlier"; 2048])).unwrap();
        stand_in::spoil_samples(Spoil::Unwritten, 0, 2);
        falls_back(&rig, "unwritten");
    });
}

#[test]
fn a_clock_that_stands_still_times_no_pass() {
    alone("apple", |rig| {
        stand_in::tick_rate(0, 1);
        falls_back(&rig, "no_clock");
    });
}

#[test]
fn a_device_that_samples_elsewhere_keeps_the_buffers_time_and_lists_its_sets() {
    alone("discrete", |rig| {
        assert_eq!(warnings(&falls_back(&rig, "unsupported")), ["untimed"]);
        let sets = hardware_counters(&rig.device).unwrap();
        assert!(sets.keys().eq(["statistic", "timestamp"]));
        assert_eq!(sets["timestamp"], ["GPUTimestamp"]);
    });
}

#[test]
fn a_device_without_counters_says_so() {
    alone("integrated", |rig| {
        falls_back(&rig, "unsupported");
        assert!(matches!(hardware_counters(&rig.device), Err(Error::NoCounters { .. })));
    });
}

#[test]
fn more_encoders_than_the_pool_holds_fall_back_until_it_empties() {
    alone("apple", |rig| {
        let (buffer, greedy) = rig.frame(&vec!["many"; POOL - 1]);
        assert_eq!(warnings(&falls_back(&rig, "pool_full")), ["untimed"]);
        assert_eq!(stand_in::live("SampleBuffer"), 8);
        commit(&buffer);
        rig.session.wait(greedy).unwrap();
        // The session reads ended buffers soon enough that these never run short.
        for _ in 0..20 {
            let (buffer, command) = rig.frame(&["many"; 1000]);
            finish(&buffer);
            rig.session.track(command).unwrap();
        }
        let timed = POOL as u64 - 1 + 20_000;
        assert_eq!(tallies(&rig.session.end().unwrap()), [("many", [timed, 0, 0, 0, 0])]);
    });
}

#[test]
fn a_program_that_has_all_of_metals_sample_buffers_is_still_timed() {
    alone("apple", |rig| {
        let own: Vec<_> = autoreleasepool(|_| {
            let descriptor = MTLCounterSampleBufferDescriptor::new();
            descriptor.setCounterSet(rig.device.counterSets().unwrap().firstObject().as_deref());
            // SAFETY: any device allows this many.
            unsafe { descriptor.setSampleCount(2) };
            let make = || rig.device.newCounterSampleBufferWithDescriptor_error(&descriptor).ok();
            std::iter::from_fn(make).collect()
        });
        falls_back(&rig, "pool_full");
        drop(own);
        assert_eq!(note(&rig.session.wait(rig.run(&["blur"])).unwrap(), "fallback"), None);
    });
}

/// The stand-in aborts if two passes that may still run are given one sample.
#[test]
fn a_cancelled_buffers_samples_are_lent_to_no_other() {
    alone("apple", |rig| {
        stand_in::hold(true);
        drop(rig.session.profile(rig.run(&["cancelled"; 2047])));
        let (uncommitted, command) = rig.frame(&["dropped"]);
        drop(command);
        rig.session.track(rig.run(&["kept"; 2048])).unwrap();
        commit(&uncommitted);
        stand_in::hold(false);
        assert_eq!(tallies(&rig.session.end().unwrap()), [("kept", [2048, 0, 0, 0, 0])]);
        drop(uncommitted);
        until_idle();
        assert_eq!(["SampleBuffer", "CommandBuffer"].map(stand_in::live), [1, 0]);
    });
}

#[test]
fn a_callers_own_descriptor_serves_pass_after_pass() {
    alone("apple", |rig| {
        let (buffer, mut command) = rig.frame(&[]);
        let pass = autoreleasepool(|_| MTLComputePassDescriptor::new());
        for name in ["blur", "sharpen"] {
            // SAFETY: the descriptor is live, and this thread's.
            unsafe { command.raw_compute_pass(name, Retained::as_ptr(&pass).cast_mut().cast()) };
            rig.encode(&buffer, &pass);
        }
        commit(&buffer);
        rig.session.track(command).unwrap();
        let profile = rig.session.end().unwrap();
        assert_eq!(tallies(&profile), ["blur", "sharpen"].map(|name| (name, [1, 0, 0, 0, 0])));
    });
}
