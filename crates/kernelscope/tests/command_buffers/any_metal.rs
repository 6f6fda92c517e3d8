//! What holds on any Metal, real or not. The truth is each command buffer's own account of itself.

use crate::support::{Buffer, Rig, commit, events, finish, note, tallies};
use kernelscope::metal::{Command, objc2_metal::*};
use kernelscope::{
    AccessPattern, Error, Format, Kind, Outcome, Profile, ProfiledEvent, Segment, Value,
};
use objc2::rc::{Retained, autoreleasepool};
use std::ptr::null_mut;
use std::time::Duration;

fn assert_is_of(event: &ProfiledEvent, buffer: &Buffer) {
    let truth_ns = (buffer.GPUEndTime() - buffer.GPUStartTime()) * 1e9;
    let found_ns = event.duration().unwrap().as_nanos() as f64;
    // A double holds a long uptime to a few nanoseconds.
    assert!((found_ns - truth_ns).abs() < 10.0, "{event} took {truth_ns} ns");
    assert_eq!(note(event, "granularity"), Some("command_buffer"));
}

#[test]
fn a_buffer_is_taken_before_its_commit_after_it_or_after_its_end() {
    let rig = Rig::new();
    let buffers = ["early", "committed", "ended"].map(|label| rig.plain(label));
    rig.session.track(Command::new(&buffers[0])).unwrap();
    assert_eq!(buffers[0].status(), MTLCommandBufferStatus::NotEnqueued);
    commit(&buffers[0]);
    commit(&buffers[1]);
    rig.session.track(Command::new(&buffers[1])).unwrap();
    finish(&buffers[2]);
    rig.session.track(Command::new(&buffers[2])).unwrap();

    let events = events(&rig.session.end().unwrap());
    let device = autoreleasepool(|_| rig.device.name().to_string());
    assert_eq!(events.len(), 3);
    for (buffer, label) in buffers.iter().zip(["early", "committed", "ended"]) {
        let event = events.iter().find(|it| it.name == label).unwrap();
        assert_is_of(event, buffer);
        assert_eq!(
            (event.kind, event.device.as_ref(), event.queue, event.queued_ns),
            (Kind::Kernel, Some(&device), Some(1), None)
        );
    }
}

#[test]
fn a_buffer_can_be_waited_for_awaited_or_given_raw() {
    let rig = Rig::new();
    let [waited, awaited, raw] = ["waited", "awaited", " "].map(|label| rig.plain(label));
    commit(&waited);
    let upload = Command::new(&waited).named("upload").kind(Kind::HostToDevice).bytes(4096);
    let event = rig.session.wait(upload.with("layer", 3)).unwrap();
    assert_is_of(&event, &waited);
    assert_eq!((&*event.name, event.kind, event.bytes), ("upload", Kind::HostToDevice, Some(4096)));
    assert_eq!(event.metadata["layer"], Value::from(3));

    let future = rig.session.profile(Command::new(&awaited));
    commit(&awaited);
    assert_is_of(&pollster::block_on(future).unwrap(), &awaited);

    commit(&raw);
    // SAFETY: the buffer is live.
    let command = unsafe { Command::raw(Retained::as_ptr(&raw).cast_mut().cast()) };
    let session = rig.session.clone();
    let event = std::thread::spawn(move || session.wait(command).unwrap()).join();
    assert_eq!(event.unwrap().name, "command buffer");
}

#[test]
fn a_buffer_that_is_never_committed_hangs_nothing() {
    let rig = Rig::new();
    let buffer = rig.plain("forgotten");
    let (session, command) = (&rig.session, || Command::new(&buffer));
    let awaited = session.profile(command());
    let awaited = std::thread::spawn(|| pollster::block_on(awaited));
    assert!(matches!(session.wait(command()), Err(Error::NotCommitted)));
    assert!(matches!(awaited.join().unwrap(), Err(Error::NotCommitted)));
    let limited = session.profile(command()).timeout(Duration::from_millis(5));
    assert!(matches!(pollster::block_on(limited), Err(Error::TimedOut(_))));

    session.track(command()).unwrap();
    let profile = session.end_within(Duration::from_millis(5)).unwrap();
    assert_eq!(tallies(&profile), [("forgotten", [0, 0, 0, 0, 1])]);
    assert_eq!(buffer.status(), MTLCommandBufferStatus::NotEnqueued);
}

#[test]
fn bad_input_is_refused_and_records_nothing() {
    let rig = Rig::new();
    // SAFETY: null is allowed.
    let null = unsafe { Command::raw(null_mut()) };
    assert!(matches!(rig.session.track(null), Err(Error::NullHandle("command buffer"))));
    let (_buffer, mut command) = rig.frame(&["blur"]);
    // SAFETY: null is allowed.
    unsafe { command.raw_compute_pass("sharpen", null_mut()) };
    assert!(matches!(rig.session.track(command), Err(Error::NullHandle("pass descriptor"))));
    assert!(matches!(rig.session.track(rig.run(&["blur", ""])), Err(Error::BlankName)));
    assert_eq!(rig.session.end().unwrap().statistics().event_count, 0);
}

/// A device may refuse or spoil its samples, so either granularity is right, but never both.
#[test]
fn a_hundred_buffers_have_their_time_counted_once_and_saved() {
    let rig = Rig::new();
    let frames: Vec<_> = (0..100_u32).map(|_| rig.frame(&["blur", "sharpen"])).collect();
    for (number, (buffer, command)) in frames.into_iter().enumerate() {
        rig.session.track(command.with("number", number)).unwrap();
        commit(&buffer);
    }
    let profile = rig.session.end().unwrap();
    let events = events(&profile);
    for number in 0..100 {
        let its = || events.iter().filter(|it| it.metadata["number"] == Value::from(number));
        assert_eq!(its().filter(|it| note(it, "command_buffer") == Some("frame")).count(), 2);
        let mut timed: Vec<_> = its().filter(|it| it.outcome == Outcome::Timed).collect();
        timed.sort_by_key(|it| &it.name);
        let found = timed.iter().map(|it| (&*it.name, note(it, "granularity").unwrap()));
        match note(timed[0], "fallback") {
            None => assert!(found.eq([("blur", "encoder"), ("sharpen", "encoder")])),
            Some(_) => assert!(found.eq([("frame", "command_buffer")])),
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("frames.kscope");
    profile.export(&path, Format::Trace).unwrap();
    let saved = Profile::open(&path).unwrap();
    assert_eq!((&saved, saved.to_string()), (&profile, profile.to_string()));
}

#[test]
fn a_transfer_has_its_buffers_segment_and_an_access_pattern() {
    let rig = Rig::new();
    let options = MTLResourceOptions::StorageModeShared;
    let shared =
        autoreleasepool(|_| rig.device.newBufferWithLength_options(4096, options).unwrap());
    let upload = || {
        let buffer = rig.plain("upload");
        finish(&buffer);
        Command::new(&buffer).kind(Kind::HostToDevice).bytes(16)
    };
    for offset in [0, 64, 128] {
        rig.session.track(upload().buffer(&rig.data, offset)).unwrap();
    }
    // SAFETY: one handle is a live buffer, and the other is null.
    let [raw, null] = [Retained::as_ptr(&shared).cast_mut().cast(), null_mut()]
        .map(|handle| unsafe { upload().raw_buffer(handle, 0) });
    rig.session.track(raw).unwrap();
    assert!(matches!(rig.session.track(null), Err(Error::NullHandle("buffer"))));

    let found = events(&rig.session.end().unwrap()).into_iter().map(|it| it.memory.unwrap());
    let found = Vec::from_iter(found.map(|it| (it.segment.unwrap(), it.pattern)));
    let right = [
        (Segment::Global, Some(AccessPattern::Sequential)),
        (Segment::Global, None),
        (Segment::Global, Some(AccessPattern::Strided)),
        (Segment::Pinned, Some(AccessPattern::Sequential)),
    ];
    assert_eq!(found, right);
}
