//! Sessions that write a trace file as they go.

use crate::gpu::{on_pocl, open};
use crate::leaks::status_kb;
use crate::support::{events, eventually};
use kernelscope::{Error, Kind, Operation, Profile, Profiler, Session, Telemetry};
use kernelscope_testkit::{Driver, in_child, isolated, metric};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;
use std::{env, fs};

/// Records `count` operations that last 1 ns, 2 ns and so on.
fn record(session: &Session, count: u64) {
    for ns in 1..=count {
        session.record(Operation::new(Kind::Other, "step"), Duration::from_nanos(ns)).unwrap();
    }
}

fn stored(path: &Path) -> u64 {
    Profile::open(path).unwrap().statistics().event_count
}

fn warnings(profile: &Profile) -> Vec<&str> {
    profile.warnings().iter().map(|it| it.id.as_str()).filter(|&id| id != "no_gpu_work").collect()
}

#[test]
fn the_file_is_live_and_ends_as_the_profile() {
    on_pocl(|gpu| {
        let (folder, session, gate) =
            (tempfile::tempdir().unwrap(), Session::begin("live").unwrap(), gpu.gate());
        let path = folder.path().join("live.kscope");
        record(&session, 5);
        session.stream_to(&path).unwrap();
        (0..3).for_each(|step| {
            session.track(gpu.command(&gpu.launch(None)).with("step", step)).unwrap()
        });
        session.track(gpu.command(&gpu.launch(Some(&gate)))).unwrap();
        eventually(|| stored(&path) == 8);
        assert_eq!(warnings(&Profile::open(&path).unwrap()), ["in_progress"]);

        let profile = session.end_within(Duration::ZERO).unwrap();
        let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
        assert_eq!((kernels.timed, kernels.unfinished, profile.is_complete()), (3, 1, true));
        assert_eq!(events(&profile)[7].metadata["step"], 2.into());
        assert_eq!(Profile::open(&path).unwrap(), profile);
        open(&gate);
        gpu.queue.finish().unwrap();
    });
}

#[test]
fn many_threads_lose_nothing_in_flat_memory() {
    isolated(Driver::Absent, &[], || {
        let (folder, session) = (tempfile::tempdir().unwrap(), Session::begin("flat").unwrap());
        session.stream_to(folder.path().join("flat.kscope")).unwrap();
        let before_kb = status_kb("VmHWM");
        let work = || {
            for _ in 0..500_000 {
                let allocation = Operation::new(Kind::Other, "step").bytes(8);
                session.record(allocation, Duration::from_nanos(3)).unwrap();
            }
        };
        std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(work)));
        // Kept in memory, these events take over 150 MB.
        let grown_kb = status_kb("VmHWM") - before_kb;
        assert!(grown_kb < 80_000, "{grown_kb} kB");
        let profile = session.end().unwrap();
        let steps = &profile.statistics().by_name[0];
        assert_eq!((steps.timed, steps.durations.unwrap().total_ns), (1_000_000, 3_000_000));
    });
}

#[test]
fn the_file_opens_after_a_sigkill() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("killed.kscope");
    let child = in_child(Driver::Absent, &[("TRACE", path.to_str().unwrap())], || {
        fs::remove_dir(&folder).unwrap();
        let (session, path) = (Session::begin("killed").unwrap(), env::var_os("TRACE").unwrap());
        session.stream_to(&path).unwrap();
        record(&session, 50_000);
        eventually(|| stored(path.as_ref()) == 50_000);
        record(&session, 50_000);
        // SAFETY: the signal goes to this process alone.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    assert_eq!(child.unwrap().0.signal(), Some(libc::SIGKILL));
    let profile = Profile::open(&path).unwrap();
    let steps = profile.statistics().by_name[0].durations.unwrap();
    assert!(!profile.is_complete() && warnings(&profile).contains(&"cut_short"));
    assert_eq!((profile.name(), steps.min_ns, steps.max_ns), (Some("killed"), 1, 50_000));
    assert!((50_000..=100_000).contains(&profile.statistics().event_count));
}

#[test]
fn dropping_the_session_or_its_profiler_finishes_the_file() {
    let (folder, profiler) = (tempfile::tempdir().unwrap(), Profiler::new());
    let paths = ["dropped", "closed"].map(|name| folder.path().join(name));
    let [dropped, _closed] = paths.each_ref().map(|path| {
        let session = profiler.begin("unended").unwrap();
        session.stream_to(path).unwrap();
        record(&session, 7);
        session
    });
    drop((dropped, profiler));
    for profile in paths.map(|path| Profile::open(path).unwrap()) {
        assert_eq!((profile.is_complete(), profile.statistics().event_count), (true, 7));
    }
}

#[test]
fn the_metrics_and_the_file_each_get_every_event_once() {
    let (folder, telemetry) = (tempfile::tempdir().unwrap(), Telemetry::new().unwrap());
    let session = telemetry.session("both").unwrap();
    session.stream_to(folder.path().join("both.kscope")).unwrap();
    for round in 1..=4 {
        record(&session, 20_001);
        let page = telemetry.prometheus_text();
        assert_eq!(metric(&page, "operations_total", &[]), Some(f64::from(round * 20_001)));
    }
    assert_eq!(session.end().unwrap().statistics().event_count, 80_004);
    assert_eq!(metric(&telemetry.prometheus_text(), "operations_total", &[]), Some(80_004.0));
}

#[test]
fn a_path_that_cannot_be_streamed_to_is_refused_and_harms_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("taken.kscope");
    let [first, second] = ["first", "second"].map(|name| Session::begin(name).unwrap());
    first.stream_to(&path).unwrap();
    assert!(matches!(first.stream_to(&path), Err(Error::InvalidArgument(_))));
    for (bad, reason) in
        [(&*path, "another recording"), (folder.path(), "regular file"), (&path.join("x"), "")]
    {
        let said = second.stream_to(bad).unwrap_err().to_string();
        assert!(said.contains(bad.to_str().unwrap()) && said.contains(reason), "{said}");
    }
    record(&first, 3);
    let earlier = first.end().unwrap();
    assert!(matches!(first.stream_to(&path), Err(Error::Ended)));

    second.stream_to(&path).unwrap();
    record(&second, 5);
    assert_eq!((events(&second.end().unwrap()).len(), events(&earlier).len()), (5, 3));
}

#[test]
fn a_file_that_cannot_grow_loses_a_stated_number_of_events() {
    isolated(Driver::Absent, &[], || {
        let limit_size = |bytes| {
            let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
            // SAFETY: both calls change only this process, which runs only this test.
            unsafe {
                libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
                assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
            }
        };
        let (folder, session) = (tempfile::tempdir().unwrap(), Session::begin("full").unwrap());
        session.stream_to(folder.path().join("full.kscope")).unwrap();
        limit_size(4096);
        record(&session, 100_000);
        limit_size(libc::RLIM_INFINITY);
        session.record(Operation::new(Kind::Compile, "afterwards"), Duration::ZERO).unwrap();

        let profile = session.end().unwrap();
        let lost = 100_001 - profile.statistics().event_count;
        let stated = format!("lost {},{:03} events", lost / 1000, lost % 1000);
        assert_eq!((warnings(&profile), profile.is_complete()), (vec!["recorder_failed"], false));
        assert!(profile.warnings()[0].message.contains(&stated), "{:?}", profile.warnings());
        assert!(profile.statistics().kind(Kind::Compile).is_some());
    });
}
