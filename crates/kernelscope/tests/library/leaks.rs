//! Sessions give back their memory and their handles, however they end.

use crate::gpu::{on_pocl, open};
use kernelscope::{Error, Profiler};
use std::time::Duration;

pub(crate) fn resident_kb() -> u64 {
    status_kb("VmRSS")
}

pub(crate) fn status_kb(field: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[test]
fn a_hundred_thousand_sessions_take_flat_memory_and_leave_no_handle() {
    on_pocl(|gpu| {
        let (profiler, event) = (Profiler::new(), gpu.launch(None));
        gpu.queue.finish().unwrap();
        let references = || {
            [event.reference_count(), gpu.kernel.reference_count(), gpu.queue.reference_count()]
                .map(Result::unwrap)
        };
        let run = |sessions| {
            for _ in 0..sessions {
                let session = profiler.begin("short").unwrap();
                session.track(gpu.command(&event)).unwrap();
                assert_eq!(session.end().unwrap().statistics().by_kind[0].timed, 1);
            }
        };
        run(2_000);
        let (held, warm_kb) = (references(), resident_kb());
        run(98_000);
        assert_eq!(references(), held);
        assert!(resident_kb() < warm_kb + 1024, "{warm_kb} kB grew to {} kB", resident_kb());
        let counts = profiler.statistics();
        assert_eq!(
            (counts.sessions_created, counts.sessions_open, counts.events_profiled),
            (100_000, 0, 100_000)
        );
    });
}

#[test]
fn every_way_of_ending_releases_a_command_that_has_not_run() {
    on_pocl(|gpu| {
        let gate = gpu.gate();
        let event = gpu.launch(Some(&gate));
        let references =
            || [event.reference_count().unwrap(), gpu.kernel.reference_count().unwrap()];
        let held = references();
        let holding = || {
            let profiler = Profiler::new();
            let session = profiler.begin("holding").unwrap();
            session.track(gpu.command(&event)).unwrap();
            assert_eq!(references(), held.map(|count| count + 1));
            (profiler, session)
        };

        let (profiler, session) = holding();
        drop(session);
        assert_eq!((references(), profiler.statistics().sessions_open), (held, 0));

        let (profiler, session) = holding();
        drop(profiler);
        assert!(matches!(session.track(gpu.command(&event)), Err(Error::Ended)));
        assert_eq!(references(), held);
        assert_eq!(session.end().unwrap().statistics().by_kind[0].unfinished, 1);

        let (profiler, session) = holding();
        let closed = profiler.close(Duration::from_millis(1)).unwrap();
        assert_eq!((references(), closed), (held, vec![session.end().unwrap()]));
        open(&gate);
        gpu.queue.finish().unwrap();
    });
}

#[test]
fn a_long_session_lets_go_of_commands_as_they_end() {
    on_pocl(|gpu| {
        let (session, gate) = (kernelscope::Session::begin("long").unwrap(), gpu.gate());
        let done = gpu.launch(None);
        done.wait().unwrap();
        // One that never ends is first, and must not hold up the rest.
        session.track(gpu.command(&gpu.launch(Some(&gate)))).unwrap();
        (0..10_000).for_each(|_| session.track(gpu.command(&done)).unwrap());
        assert!(done.reference_count().unwrap() < 100);
        open(&gate);
        assert_eq!(session.end().unwrap().statistics().by_kind[0].timed, 10_001);
    });
}
