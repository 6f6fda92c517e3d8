//! Clocks that stand still or count in another unit, raw timestamps, and devices' ids.

use crate::gpu::{Gpu, buffer, on_pocl};
use crate::support::{assert_reads_back, events, exported, profile_of};
use kernelscope::opencl::opencl3::event::Event;
use kernelscope::opencl::opencl3::memory::CL_MEM_READ_WRITE;
use kernelscope::opencl::{Command, default_device, device_id};
use kernelscope::{Error, Format, Kind, Outcome, Profile, ProfiledEvent, Session, Telemetry};
use kernelscope_testkit::{Driver, isolated, metric};
use std::time::Duration;

const STOPPED: &str = "does not advance";
/// The null driver's scaled clock runs at 3/125 of the host's.
const SCALED: &str = "multiply them by 41.";

fn with_fault(fault: &str, test: impl FnOnce()) {
    isolated(Driver::Null, &[("NULLCL_FAULT", fault), ("NULLCL_KERNEL_NS", "100000")], test);
}

#[track_caller]
fn assert_clock_warning(profile: &Profile, part: &str) {
    let warning = profile.warnings().iter().find(|it| it.id == "clock_scale");
    assert!(warning.is_some_and(|it| it.message.contains(part)), "{:?}", profile.warnings());
}

/// The profiles of one launch and one transfer: kept in memory, read back from a trace, and streamed.
fn profiles(gpu: &Gpu, check: impl Fn(&Profile)) {
    let folder = tempfile::tempdir().unwrap();
    let [saved, streamed] = ["saved", "streamed"].map(|name| folder.path().join(name));
    let sessions = ["kept", "streamed"].map(|name| Session::begin(name).unwrap());
    sessions[1].stream_to(&streamed).unwrap();
    let mut target = buffer(&gpu.context, CL_MEM_READ_WRITE);
    for session in &sessions {
        session.track(gpu.command(&gpu.launch(None))).unwrap();
        let upload = gpu.write(&mut target, 0, 4096, None);
        session.track(Command::transfer(Kind::HostToDevice, 4096, &upload)).unwrap();
    }
    let [kept, streamed] = sessions.map(|session| session.end().unwrap());
    kept.export(&saved, Format::Trace).unwrap();
    assert_reads_back(&kept);
    [kept, Profile::open(&saved).unwrap(), streamed].iter().for_each(check);
}

#[test]
fn a_clock_that_stands_still_times_nothing() {
    with_fault("stopped", || {
        profiles(&Gpu::new(), |profile| {
            assert_clock_warning(profile, STOPPED);
            let found = events(profile);
            assert_eq!(found.len(), 2);
            for event in found {
                assert_eq!((event.outcome, event.gb_per_s()), (Outcome::Invalid, None));
                assert_eq!(event.raw_timestamps().unwrap().end_ns, Some(3));
            }
        });
    });
}

#[test]
fn the_first_wait_on_a_stopped_clock_is_an_error() {
    with_fault("stopped", || {
        let (gpu, session) = (Gpu::new(), Session::begin("wait").unwrap());
        let waited = session.wait(gpu.command(&gpu.launch(None)));
        assert!(matches!(waited, Err(Error::InvalidTimestamps(_))), "{waited:?}");
    });
}

#[test]
fn the_first_await_on_a_stopped_clock_is_an_error() {
    with_fault("stopped", || {
        let (gpu, session) = (Gpu::new(), Session::begin("await").unwrap());
        let awaited = pollster::block_on(session.profile(gpu.command(&gpu.launch(None))));
        assert!(matches!(awaited, Err(Error::InvalidTimestamps(_))), "{awaited:?}");
    });
}

#[test]
fn a_clock_in_another_unit_is_named_with_its_factor() {
    with_fault("scaled", || {
        profiles(&Gpu::new(), |profile| {
            assert_clock_warning(profile, SCALED);
            let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
            assert_eq!(kernels.durations.unwrap().total_ns, 2400);
        });
    });
}

#[test]
fn a_last_marker_with_a_late_end_hides_no_other_late_end() {
    with_fault("late-end", || {
        // Every tenth command is struck: the last of these, and then the last of the ten markers.
        let (gpu, session) = (Gpu::new(), Session::begin("late end").unwrap());
        (0..10).for_each(|_| session.track(gpu.command(&gpu.launch(None))).unwrap());
        let profile = session.end().unwrap();
        let kernels = &profile.statistics().by_name[0];
        assert_eq!((kernels.timed, kernels.invalid), (9, 1));
    });
}

#[test]
fn commands_that_are_handed_over_late_do_not_look_like_a_slow_clock() {
    with_fault("", || {
        let (gpu, session) = (Gpu::new(), Session::begin("late").unwrap());
        let launches: Vec<_> = (0..20).map(|_| gpu.launch(None)).collect();
        for event in &launches {
            std::thread::sleep(Duration::from_millis(4));
            session.track(gpu.command(event)).unwrap();
        }
        let profile = session.end().unwrap();
        assert_eq!((profile.warnings(), profile.statistics().by_name[0].timed), (&[][..], 20));
    });
}

fn live_metrics(fault: &str, outcome: &str, is_wrong: bool) {
    with_fault(fault, || {
        let (gpu, telemetry) = (Gpu::new(), Telemetry::new().unwrap());
        let session = telemetry.session("service").unwrap();
        (0..3).for_each(|_| session.track(gpu.command(&gpu.launch(None))).unwrap());
        let page = telemetry.prometheus_text();
        assert_eq!(
            metric(&page, "operations_total", &[&format!("\"{outcome}\"")]),
            Some(3.0),
            "{page}"
        );
        assert_eq!(metric(&page, "device_clock_wrong", &[]), Some(is_wrong.into()));
    });
}

#[test]
fn live_metrics_show_a_stopped_clock() {
    live_metrics("stopped", "invalid", true);
}

#[test]
fn live_metrics_show_a_clock_in_another_unit() {
    live_metrics("scaled", "timed", true);
}

#[test]
fn live_metrics_take_drift_for_no_fault() {
    live_metrics("drift", "timed", false);
}

/// The device time of an upload by a runtime, and the runtime's profile.
#[cfg(all(feature = "runtime", not(metal_stand_in)))]
fn upload_by_a_runtime() -> (Option<Duration>, Profile) {
    let runtime = kernelscope::runtime::Runtime::new().unwrap();
    let (stream, buffer) = (runtime.stream().unwrap(), runtime.buffer::<u32>(1024).unwrap());
    let upload = stream.submit(buffer.upload(&[1; 1024])).unwrap().wait().unwrap();
    (upload.device_time, runtime.take_profile().unwrap())
}

#[test]
#[cfg(all(feature = "runtime", not(metal_stand_in)))]
fn a_runtime_gives_no_time_from_a_stopped_clock() {
    with_fault("stopped", || {
        let (device_time, profile) = upload_by_a_runtime();
        assert_clock_warning(&profile, STOPPED);
        let uploads = profile.statistics().kind(Kind::HostToDevice).unwrap();
        assert_eq!((device_time, uploads.invalid, uploads.gb_per_s), (None, 1, None));
    });
}

#[test]
#[cfg(all(feature = "runtime", not(metal_stand_in)))]
fn a_runtimes_profile_names_a_clock_in_another_unit() {
    with_fault("scaled", || assert_clock_warning(&upload_by_a_runtime().1, SCALED));
}

fn raw(event: &ProfiledEvent) -> Option<[Option<u64>; 4]> {
    event.raw_timestamps().map(|it| [it.queued_ns, it.submitted_ns, it.start_ns, it.end_ns])
}

fn from_the_driver(event: &Event) -> Option<[Option<u64>; 4]> {
    let times = [
        event.profiling_command_queued(),
        event.profiling_command_submit(),
        event.profiling_command_start(),
        event.profiling_command_end(),
    ];
    Some(times.map(Result::ok))
}

/// Expects every form of a profile to have the timestamps that the driver gives for its 20 launches.
fn raw_timestamps_are_the_drivers(gpu: &Gpu) -> Profile {
    let (session, folder) = (Session::begin("raw").unwrap(), tempfile::tempdir().unwrap());
    let launches: Vec<_> = (0..20).map(|_| gpu.launch(None)).collect();
    let numbered = |number: usize| gpu.command(&launches[number]).with("number", number as u64);
    let waited = session.wait(numbered(0)).unwrap();
    (1..20).for_each(|number| session.track(numbered(number)).unwrap());
    let (profile, path) = (session.end().unwrap(), folder.path().join("trace"));
    assert_eq!(raw(&waited), from_the_driver(&launches[0]));

    profile.export(&path, Format::Trace).unwrap();
    let from_json = Profile::read_json(exported(&profile, Format::Json).as_slice()).unwrap();
    let replayed = profile_of(events(&profile));
    for copy in [&profile, &Profile::open(&path).unwrap(), &from_json, &replayed] {
        let found = events(copy);
        for (number, launch) in (0_u64..).zip(&launches) {
            let event = found.iter().find(|it| it.metadata["number"] == number.into()).unwrap();
            assert_eq!((raw(event), event.metadata.len()), (from_the_driver(launch), 1));
        }
    }
    profile
}

#[test]
fn raw_timestamps_are_kept_beside_the_aligned_ones() {
    on_pocl(|gpu| assert_eq!(raw_timestamps_are_the_drivers(gpu).warnings(), []));
}

#[test]
fn impossible_raw_timestamps_are_kept_too() {
    with_fault("backwards", || {
        assert_eq!(raw_timestamps_are_the_drivers(&Gpu::new()).statistics().by_name[0].invalid, 2);
    });
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_gpus_clock_is_found_sound() {
    isolated(Driver::Gpu, &[], || {
        assert_eq!(raw_timestamps_are_the_drivers(&Gpu::new()).warnings(), [])
    });
}

#[test]
fn a_device_has_one_id_everywhere() {
    on_pocl(|gpu| {
        let (id, session) =
            (device_id(&default_device().unwrap()).unwrap(), Session::begin("id").unwrap());
        assert!(id.is_some());
        let upload = gpu.write(&mut buffer(&gpu.context, CL_MEM_READ_WRITE), 0, 64, None);
        let waited = session.wait(Command::transfer(Kind::HostToDevice, 64, &upload)).unwrap();
        let profile = session.end().unwrap();
        let operation = profile.memory_operations().next().unwrap().unwrap();
        let found = [waited.device_id, events(&profile).remove(0).device_id, operation.device_id];
        assert_eq!(found, [id.clone(), id.clone(), id.clone()]);
        assert_eq!(profile.statistics().devices[0].id, id);
        assert_reads_back(&profile);
    });
}

#[test]
fn a_callers_ids_tell_two_devices_of_one_model_apart() {
    let on = |(start, id): (i64, &str)| {
        let mut event = ProfiledEvent::new(Kind::Kernel, "k", start, start + 5);
        (event.device, event.device_id) = (Some("Card".into()), Some(id.into()));
        event
    };
    let profile = profile_of([(0, "b"), (10, "a")].map(on));
    let found = events(&profile);
    let devices = found.iter().map(|it| (it.device.as_deref(), it.device_id.as_deref()));
    assert!(devices.eq([(Some("Card #1"), Some("b")), (Some("Card #0"), Some("a"))]));
    assert_eq!(found[0].raw_timestamps(), None);
    assert_reads_back(&profile);
}
