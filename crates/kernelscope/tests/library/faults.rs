//! Drivers whose commands fail, or whose timestamps are wrong, as the null driver's are on request.

use crate::gpu::Gpu;
use crate::support::{assert_reads_back, events};
use kernelscope::{Error, Kind, Profile, Session};
use kernelscope_testkit::{Driver, isolated};

/// Profiles 100 launches of 1 µs, the last 50 by waiting, and checks the profile and the errors.
fn with_fault(fault: &str, check: impl FnOnce(&Profile, Vec<Error>)) {
    isolated(Driver::Null, &[("NULLCL_FAULT", fault), ("NULLCL_KERNEL_NS", "1000")], || {
        let (gpu, session) = (Gpu::new(), Session::begin("faults").unwrap());
        (0..50).for_each(|_| session.track(gpu.command(&gpu.launch(None))).unwrap());
        let errors =
            (0..50).filter_map(|_| session.wait(gpu.command(&gpu.launch(None))).err()).collect();
        let profile = session.end().unwrap();
        let times = profile.statistics().by_name[0].durations.unwrap();
        assert!(times.min_ns == 1000 && times.max_ns <= 1001, "{times:?}");
        assert_reads_back(&profile);
        check(&profile, errors);
    });
}

fn one_in_ten_is_invalid(profile: &Profile, errors: Vec<Error>) {
    let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
    assert_eq!((kernels.timed, kernels.invalid, errors.len()), (90, 10, 5));
    assert!(
        errors.iter().all(|it| matches!(it, Error::InvalidTimestamps(name) if name == "touch"))
    );
    assert_eq!(profile.warnings()[0].id, "invalid_timestamps");
}

#[test]
fn an_end_before_the_start_is_invalid() {
    with_fault("backwards", one_in_ten_is_invalid);
}

#[test]
fn an_end_in_the_future_is_invalid() {
    with_fault("late-end", one_in_ten_is_invalid);
}

#[test]
fn zero_times_are_invalid() {
    with_fault("zero", one_in_ten_is_invalid);
}

#[test]
fn unwritten_times_are_invalid() {
    with_fault("unwritten", one_in_ten_is_invalid);
}

#[test]
fn unavailable_times_are_invalid() {
    with_fault("unavailable", one_in_ten_is_invalid);
}

#[test]
fn a_failed_command_is_counted_and_named() {
    with_fault("failed", |profile, errors| {
        assert_eq!((profile.statistics().by_name[0].failed, errors.len()), (10, 5));
        assert!(matches!(errors[0], Error::CommandFailed { code: -5, .. }));
        assert!(
            errors[0]
                .to_string()
                .starts_with("touch failed on the device with CL_OUT_OF_RESOURCES")
        );
        assert_eq!(events(profile).iter().filter(|it| it.error_code == Some(-5)).count(), 10);
    });
}

#[test]
fn a_start_before_the_queueing_keeps_its_duration_and_has_no_latency() {
    with_fault("early-start", |profile, _| {
        assert_eq!(profile.statistics().by_name[0].timed, 100);
        assert!(
            events(profile).iter().all(|it| it.latency().is_none() && it.submitted_ns.is_none())
        );
        assert_eq!(profile.warnings()[0].id, "timestamp_order");
    });
}

#[test]
fn a_clock_that_is_an_hour_ahead_is_aligned() {
    with_fault("drift", |profile, _| {
        let wall_ns = profile.statistics().wall_time.unwrap().as_nanos() as i64;
        assert!(wall_ns < 3_000_000_000_000);
        assert!(events(profile).iter().all(|it| (0..wall_ns).contains(&it.start_ns.unwrap())));
    });
}
