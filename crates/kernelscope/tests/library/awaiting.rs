//! Ending, closing and exporting as futures: they never block their executor, and cancelling loses nothing.

use crate::gpu::{on_pocl, open};
use crate::support::{eventually, exported, profile_of};
use kernelscope::{Error, Format, Kind, Operation, ProfiledEvent, Profiler, Session, Telemetry};
use pollster::block_on;
use std::pin::Pin;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;
use std::{fs, io};

/// Polls a future once, which must leave it pending. The bounds are those of a multi-threaded executor.
fn started<F: Future + Send + 'static>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    future
}

fn record(session: &Session) -> kernelscope::Result<()> {
    session.record(Operation::new(Kind::Other, "host"), Duration::ZERO)
}

#[test]
fn an_awaited_end_waits_for_a_command_that_its_own_thread_releases() {
    on_pocl(|gpu| {
        let (session, gate) = (Session::begin("awaited").unwrap(), gpu.gate());
        session.track(gpu.command(&gpu.launch(Some(&gate)))).unwrap();
        drop(session.end_async());
        record(&session).unwrap();

        let ending = started(session.end_within_async(Duration::MAX));
        assert!(matches!(record(&session), Err(Error::Ended)));
        open(&gate);
        let profile = block_on(ending).unwrap();
        assert_eq!(profile.statistics().kind(Kind::Kernel).unwrap().timed, 1);
        assert_eq!((profile.statistics().event_count, profile), (2, session.end().unwrap()));
    });
}

#[test]
fn a_cancelled_end_stops_waiting_and_keeps_its_commands() {
    on_pocl(|gpu| {
        let (gate, sessions) = (gpu.gate(), [(); 2].map(|()| Session::begin("cancelled").unwrap()));
        let event = gpu.launch(Some(&gate));
        for session in &sessions {
            session.track(gpu.command(&event)).unwrap();
            drop(started(session.end_within_async(Duration::MAX)));
        }
        // This would never return if the cancelled end still waited.
        let impatient = block_on(sessions[0].end_within_async(Duration::ZERO)).unwrap();
        assert_eq!(impatient.statistics().by_name[0].unfinished, 1);
        open(&gate);
        assert_eq!(sessions[1].end().unwrap().statistics().by_name[0].timed, 1);
    });
}

#[test]
fn the_close_after_a_cancelled_one_gives_every_profile() {
    on_pocl(|gpu| {
        let (profiler, gate) = (Profiler::new(), gpu.gate());
        let sessions = ["done", "gated", "later"].map(|name| profiler.begin(name).unwrap());
        sessions.iter().for_each(|session| record(session).unwrap());
        sessions[1].track(gpu.command(&gpu.launch(Some(&gate)))).unwrap();
        let closing = started(profiler.close_async(Duration::MAX));
        eventually(|| profiler.statistics().sessions_open == 1);
        drop(closing);

        open(&gate);
        let profiles = block_on(profiler.close_async(Duration::MAX)).unwrap();
        let timed =
            |it: &kernelscope::Profile| it.statistics().by_kind.iter().map(|it| it.timed).sum();
        assert_eq!(profiles.iter().map(timed).collect::<Vec<u64>>(), [1, 2, 1]);
        assert_eq!(profiler.close(Duration::ZERO).unwrap(), []);
    });
}

#[test]
fn a_session_that_is_dropped_during_a_close_keeps_its_events() {
    on_pocl(|gpu| {
        let (profiler, gate, telemetry) = (Profiler::new(), gpu.gate(), Telemetry::new().unwrap());
        let [gated, watched] = ["gated", "watched"].map(|name| profiler.begin(name).unwrap());
        gated.track(gpu.command(&gpu.launch(Some(&gate)))).unwrap();
        telemetry.watch(&watched).unwrap();
        record(&watched).unwrap();
        let closing = started(profiler.close_async(Duration::MAX));
        eventually(|| profiler.statistics().sessions_open == 1);
        drop(watched);
        open(&gate);
        let profiles = block_on(closing).unwrap();
        assert_eq!(Vec::from_iter(profiles.iter().map(|it| it.statistics().event_count)), [1, 1]);
    });
}

/// A stream whose first write reports itself, and then blocks until the test lets it go on.
struct Stalled(mpsc::Sender<()>, mpsc::Receiver<()>);

impl io::Write for Stalled {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        _ = self.0.send(());
        _ = self.1.recv();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn an_awaited_export_is_the_same_and_a_cancelled_one_leaves_nothing() {
    let profile =
        profile_of((0..20_000).map(|at| ProfiledEvent::new(Kind::Kernel, "k", at, at + 9)));
    let folder = tempfile::tempdir().unwrap();
    let (path, files) = (folder.path().join("out"), || fs::read_dir(&folder).unwrap().count());
    for format in [Format::Json, Format::Csv, Format::Trace] {
        // An export that stalls holds up no other export.
        let ((reached, is_reached), (release, released)) = (mpsc::channel(), mpsc::channel());
        let stalled = started(profile.export_to_async(Stalled(reached, released), format));
        is_reached.recv().unwrap();
        let bytes = block_on(profile.export_to_async(Vec::new(), format)).unwrap();
        drop(release);
        block_on(stalled).unwrap();

        // An export can finish before it is cancelled, so this goes on until one is cancelled halfway.
        eventually(|| {
            fs::write(&path, "before").unwrap();
            let export = started(profile.export_async(path.clone(), format));
            while files() == 1 && fs::metadata(&path).unwrap().len() == 6 {
                std::thread::yield_now();
            }
            drop(export);
            eventually(|| files() == 1);
            let left = fs::read(&path).unwrap();
            assert!(left == b"before" || left == bytes);
            left == b"before"
        });

        block_on(profile.export_async(&path, format)).unwrap();
        assert!(fs::read(&path).unwrap() == bytes && bytes == exported(&profile, format));
    }
    let refused = block_on(profile.export_async(folder.path().join("no/folder"), Format::Csv));
    assert!(matches!(refused, Err(Error::Write { .. })));
}
