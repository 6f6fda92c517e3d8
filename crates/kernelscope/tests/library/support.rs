//! What the tests share: Python, and short ways to make a profile.

use kernelscope::{Format, Profile, ProfiledEvent, Session};
use kernelscope_testkit::python;
use proptest::test_runner::{Config, RngSeed};
use std::ffi::OsStr;
use std::process::Command;
use std::time::{Duration, Instant};

/// What a Python script prints, as JSON.
pub(crate) fn ask_python(script: &str, file: impl AsRef<OsStr>) -> serde_json::Value {
    let output = Command::new(python()).args(["-c", script]).arg(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Waits for another thread or process to make `holds` true.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(120), "it never came true");
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub(crate) fn seeded() -> Config {
    Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub(crate) fn profile_of(events: impl IntoIterator<Item = ProfiledEvent>) -> Profile {
    let session = Session::begin("test").unwrap();
    events.into_iter().for_each(|event| session.record_event(&event).unwrap());
    session.end().unwrap()
}

pub(crate) fn events(profile: &Profile) -> Vec<ProfiledEvent> {
    profile.events().map(Result::unwrap).collect()
}

pub(crate) fn exported(profile: &Profile, format: Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    profile.export_to(&mut bytes, format).unwrap();
    bytes
}

#[track_caller]
pub(crate) fn assert_reads_back(profile: &Profile) {
    let back = Profile::read_json(exported(profile, Format::Json).as_slice()).unwrap();
    assert_eq!(events(&back), events(profile));
    assert_eq!((&back, back.warnings()), (profile, profile.warnings()));
}

#[track_caller]
pub(crate) fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-9 * expected.abs(), "{found} is not {expected}");
}
