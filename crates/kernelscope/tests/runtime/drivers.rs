//! OpenCL drivers that are missing, refuse what they are given, or give wrong times.

use crate::support::kernels::{compile, dispatch_over};
use crate::support::*;
use kernelscope::Kind;
use kernelscope::runtime::*;
use kernelscope_testkit::{Driver, isolated};
use std::time::Duration;

const KERNEL_TIME: Duration = Duration::from_micros(1);

#[test]
fn without_a_driver_the_error_says_what_to_install() {
    isolated(Driver::Absent, &[], || {
        let error = assert_class(Runtime::new(), ErrorClass::Permanent);
        assert!(error.to_string().contains("install"), "{error}");
        let rig = Rig::new();
        assert_eq!(rig.read(&rig.ramp(Storage::Private)), each(|i| i));
    });
}

#[test]
fn opencl_takes_options_and_keeps_its_own_refusals() {
    isolated(Driver::Pocl, &[], || {
        let rig = Rig::plain(Backend::opencl_on(&kernelscope::opencl::default_device().unwrap()));
        let source = Source::new().opencl(
            "typedef struct { uint it; } word;
            __attribute__((reqd_work_group_size(16, 1, 1)))
            kernel void set(global uint *x, word a) { x[get_global_id(0)] = a.it + EXTRA; }
            kernel void plain(float a) {}",
        );
        for bad in ["-no-such-option", "-D EXTRA=\0"] {
            assert_class(compile(&rig, source.clone().opencl_options(bad)), ErrorClass::Permanent);
        }
        let sampled = compile(&rig, Source::new().opencl("kernel void sampled(sampler_t it) {}"));
        let error = assert_class(sampled.unwrap().pipeline("sampled"), ErrorClass::Permanent);
        assert!(error.text().contains("declare a sampler"), "{error}");

        let library = compile(&rig, source.opencl_options("-D EXTRA=40")).unwrap();
        let (x, set) = (rig.blank(), library.pipeline("set").unwrap());
        let work = |constant: &[u8]| {
            let mut encoder = rig.encoder();
            encoder
                .pipeline(&set)
                .unwrap()
                .bind(0, x.output())
                .unwrap()
                .bytes(1, constant)
                .unwrap();
            assert_invalid(encoder.dispatch([1; 3], [8, 1, 1]), "requires");
            dispatch_over(&mut encoder, LEN);
            encoder.end()
        };
        let mut encoder = rig.encoder();
        encoder
            .pipeline(&library.pipeline("plain").unwrap())
            .unwrap()
            .constant(0, 2.0_f64)
            .unwrap();
        assert_invalid(encoder.dispatch([1; 3], [1; 3]), "a constant of 4 bytes");
        let error = assert_class(library.pipeline("absent"), ErrorClass::Permanent);
        assert_eq!(error.code(), Some(-46));
        rig.submit(work(&2_u32.to_ne_bytes()));
        assert_eq!(rig.read(&x), [42; LEN]);
    });
}

/// Gives `test` a kernel that takes `KERNEL_TIME` on a null driver with this fault.
fn with_fault(fault: &str, test: impl FnOnce(&Rig, Work)) {
    isolated(Driver::Null, &[("NULLCL_FAULT", fault), ("NULLCL_KERNEL_NS", "1000")], || {
        let rig = Rig::plain(Backend::opencl());
        let source = Source::new().opencl("kernel void idle(global uint *x) {}");
        let idle = compile(&rig, source).unwrap().pipeline("idle").unwrap();
        let (x, mut encoder) = (rig.blank(), rig.encoder());
        dispatch_over(encoder.pipeline(&idle).unwrap().bind(0, x.output()).unwrap(), LEN);
        test(&rig, encoder.end());
    });
}

fn every_tenth_has_no_time(rig: &Rig, work: Work) {
    for number in 1..=30 {
        let expected = (number % 10 != 0).then_some(KERNEL_TIME);
        assert_eq!(rig.run(work.clone()).device_time, expected, "command {number}");
    }
    let profile = rig.take_profile().unwrap();
    let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
    assert_eq!((kernels.timed, kernels.invalid), (27, 3));
    assert_eq!(kernels.durations.unwrap().min_ns, 1000);
    // It stops at command 40.
    assert_fails!(rig.stream.benchmark(&work), Error::NotTimed);

    // The tenth command is one pair's end, and after one more command, one pair's start.
    let pair = rig.timing_pair().unwrap();
    for _ in 0..2 {
        for number in 1..=5 {
            [&pair.start, &pair.end].iter().for_each(|event| rig.stream.record(event).unwrap());
            match number {
                5 => assert_fails!(pair.elapsed(), Error::NotTimed),
                _ => assert!(pair.elapsed().unwrap() < PATIENCE),
            }
        }
        rig.run(work.clone());
    }
}

#[test]
fn an_end_before_the_start_is_no_time() {
    with_fault("backwards", every_tenth_has_no_time);
}

#[test]
fn zero_timestamps_are_no_time() {
    with_fault("zero", every_tenth_has_no_time);
}

#[test]
fn unwritten_timestamps_are_no_time() {
    with_fault("unwritten", every_tenth_has_no_time);
}

#[test]
fn unavailable_timestamps_are_no_time() {
    with_fault("unavailable", every_tenth_has_no_time);
}

#[test]
fn a_failed_command_has_the_drivers_code_and_no_time() {
    with_fault("failed", |rig, work| {
        (0..9).for_each(|_| _ = rig.run(work.clone()));
        let error = assert_class(rig.stream.measure(work.clone()), ErrorClass::Transient);
        assert_eq!((error.code(), error.text()), (Some(-5), "CL_OUT_OF_RESOURCES"));
        for number in 1..=10 {
            let it = rig.run(work.clone().repeatable());
            assert_eq!((it.attempts, it.device_time), (1 + number / 10, Some(KERNEL_TIME)));
        }
        let profile = rig.take_profile().unwrap();
        let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
        assert_eq!((kernels.timed, kernels.failed), (19, 2));
    });
}

#[test]
fn a_command_has_all_four_of_the_drivers_timestamps() {
    isolated(Driver::Pocl, &[], || {
        let rig = Rig::plain(Backend::opencl());
        let x = rig.ramp(Storage::Private);
        rig.run(rig.push_digit(&x, 1));
        let profile = rig.take_profile().unwrap();
        for kind in [Kind::HostToDevice, Kind::Kernel] {
            let event = profile.events().flatten().find(|it| it.kind == kind).unwrap();
            let raw = event.raw_timestamps().unwrap();
            let times = [raw.queued_ns, raw.submitted_ns, raw.start_ns, raw.end_ns];
            assert!(
                times.map(Option::unwrap).is_sorted() && event.submitted_ns.is_some(),
                "{event:?}"
            );
        }
    });
}
