//! What the runtime's sessions hold, and their files.

use crate::support::*;
use kernelscope::runtime::*;
use kernelscope::{Format, Kind, Profile};

fn saved(profile: &Profile) -> Profile {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runtime.kscope");
    profile.export(&path, Format::Trace).unwrap();
    Profile::open(&path).unwrap()
}

#[test]
fn a_full_session_still_counts_commands_and_bytes() {
    let rig = Rig::with(|it| it.session_events = 10);
    let x = rig.blank();
    // The compilation and the allocation take two of the first session's places.
    for whole in [8, 10] {
        (1..=100).for_each(|len| _ = rig.run(x.upload_at(0, &vec![0; len])));
        (0..30).for_each(|_| _ = rig.run(rig.push_digit(&x, 0)));
        rig.inject(Fault::fail(ErrorClass::Transient).run(1, 2), Call::Fill);
        rig.run(x.fill(0));
        let profile = rig.take_profile().unwrap();
        for profile in [saved(&profile), profile] {
            let [uploads, kernels, fills] = [Kind::HostToDevice, Kind::Kernel, Kind::Fill]
                .map(|kind| profile.statistics().kind(kind).unwrap());
            assert_eq!((uploads.count, uploads.timed, uploads.bytes), (100, whole, Some(4 * 5050)));
            assert_eq!((kernels.count, kernels.untimed, kernels.durations), (30, 30, None));
            assert_eq!((fills.count, fills.failed), (3, 2));
        }
    }
}

#[test]
fn a_saved_trace_opens_with_the_same_figures() {
    let rig = Rig::with(|it| it.name = "service".into());
    let x = rig.ramp(Storage::Private);
    (0..7).for_each(|digit| _ = rig.submit(rig.push_digit(&x, digit)));
    let profile = rig.close().profile;
    let opened = saved(&profile);
    assert_eq!((opened.name(), opened.is_complete()), (Some("service"), true));
    assert_eq!((opened.statistics(), opened.warnings()), (profile.statistics(), &[][..]));
    assert_eq!(opened.statistics().operation(Kind::Kernel, "push_digit").unwrap().timed, 7);
}

#[test]
fn a_streaming_session_has_every_command_in_its_file() {
    let (rig, folder) = (Rig::with(|it| it.session_events = 10), tempfile::tempdir().unwrap());
    let (x, path) = (rig.ramp(Storage::Private), folder.path().join("runtime.kscope"));
    let launch = |rig: &Rig, count| (0..count).for_each(|_| _ = rig.run(rig.push_digit(&x, 0)));
    let kernels = || {
        let profile = Profile::open(&path).unwrap();
        profile.statistics().kind(Kind::Kernel).map(|it| (it.count, it.timed))
    };
    // The session has room for 7 of these, and only counts the other 2.
    launch(&rig, 9);
    rig.session().stream_to(&path).unwrap();
    launch(&rig, 30);
    eventually(|| kernels() == Some((39, 37)));
    assert_eq!(rig.take_profile().unwrap(), Profile::open(&path).unwrap());

    launch(&rig, 20);
    assert_eq!(rig.take_profile().unwrap().statistics().kind(Kind::Kernel).unwrap().timed, 10);
    launch(&rig, 5);
    rig.session().stream_to(&path).unwrap();
    drop((x, rig));
    assert_eq!(kernels(), Some((5, 5)));
}

#[test]
fn failed_attempts_and_the_fallback_are_told_apart() {
    let rig = Rig::new();
    rig.inject(Fault::fail(ErrorClass::Transient), Call::Dispatch);
    rig.run(rig.affine(&rig.ramp(Storage::Mirrored), &rig.blank(), 2, 1));
    let profile = rig.take_profile().unwrap();
    let kernels = profile.events().map(Result::unwrap).filter(|it| it.kind == Kind::Kernel);
    let (timed, failed): (Vec<_>, Vec<_>) = kernels.partition(|it| it.duration().is_some());
    assert_eq!((timed.len(), failed.len()), (1, 4));
    assert_eq!(timed[0].device.as_deref(), Some("CPU fallback"));
}

#[test]
fn a_session_that_the_caller_ends_does_not_stop_the_runtime() {
    let rig = Rig::new();
    let x = rig.ramp(Storage::Private);
    let ended = rig.session().end().unwrap();
    assert_eq!(ended.statistics().kind(Kind::HostToDevice).unwrap().count, 1);
    assert_eq!(rig.read(&x), each(|i| i));
    let held = x.named("held");
    assert_eq!(rig.close().leaks[0].name, "held");
    drop(held);
}
