//! The three ways to profile a command, and what each refuses.

use crate::gpu::{BYTES, Gpu, SOURCE, buffer, on_pocl, open};
use crate::support::{assert_reads_back, events};
use kernelscope::opencl::opencl3::command_queue::CommandQueue;
use kernelscope::opencl::opencl3::event::Event;
use kernelscope::opencl::{Command, default_device};
use kernelscope::{Error, Kind, Outcome, ProfiledEvent, Session};
use kernelscope_testkit::{Driver, isolated};
use pollster::block_on;
use std::ptr::null_mut;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

/// The duration and the latency, as the driver itself gives them.
fn truth(event: &Event) -> [Option<Duration>; 2] {
    let start = event.profiling_command_start().unwrap();
    [
        event.profiling_command_end().unwrap() - start,
        start - event.profiling_command_queued().unwrap(),
    ]
    .map(|ns| Some(Duration::from_nanos(ns)))
}

fn measured(event: &ProfiledEvent) -> [Option<Duration>; 2] {
    [event.duration(), event.latency()]
}

#[test]
fn each_form_gives_the_devices_own_times() {
    on_pocl(|gpu| {
        let session = Session::begin("forms").unwrap();
        let launches = [(); 3].map(|()| gpu.launch(None));
        let command = |at: usize| gpu.command(&launches[at]).global_size(&[BYTES]).with("name", at);
        session.track(command(0)).unwrap();
        let waited = session.wait(command(1)).unwrap();
        let awaited = block_on(session.profile(command(2))).unwrap();
        assert_eq!(
            [measured(&waited), measured(&awaited)],
            [truth(&launches[1]), truth(&launches[2])]
        );

        let profile = session.end().unwrap();
        let found = events(&profile);
        assert_eq!(found.iter().map(measured).collect::<Vec<_>>(), launches.each_ref().map(truth));
        for (at, event) in found.iter().enumerate().chain([(1, &waited), (2, &awaited)]) {
            assert_eq!(
                (event.kind, &*event.name, &event.metadata["name"]),
                (Kind::Kernel, "touch", &at.into())
            );
            assert_eq!(
                (&event.global_size, &event.local_size),
                (&Some(vec![4096]), &Some(vec![16]))
            );
            assert_eq!(event.program_hash, Some(xxhash_rust::xxh64::xxh64(SOURCE.as_bytes(), 0)));
            assert!(event.build_options.as_ref().unwrap().contains("-DSTEP=1"));
            assert_eq!(event.device, default_device().unwrap().name().ok());
        }
        assert_reads_back(&profile);
    });
}

#[test]
fn commands_are_placed_between_their_enqueue_and_their_sighting() {
    on_pocl(|gpu| {
        let session = Session::begin("clock").unwrap();
        let mut bounds = Vec::new();
        for _ in 0..200 {
            let before = session.now_ns();
            session.wait(gpu.command(&gpu.launch(None))).unwrap();
            bounds.push((before, session.now_ns()));
        }
        // PoCL's clock is not slewed as the host's is, so they part by a little.
        let slack = session.now_ns() / 1000;
        for (event, (before, after)) in events(&session.end().unwrap()).iter().zip(bounds) {
            assert!(
                event.queued_ns.unwrap() >= before - slack && event.end_ns.unwrap() <= after,
                "{event:?}"
            );
        }
    });
}

#[test]
fn commands_from_before_the_session_are_timed_and_keep_their_order() {
    on_pocl(|gpu| {
        let launches: Vec<_> = (0..100).map(|_| gpu.launch(None)).collect();
        gpu.queue.finish().unwrap();
        std::thread::sleep(Duration::from_millis(50));
        let session = Session::begin("late").unwrap();
        launches.iter().rev().for_each(|event| session.track(gpu.command(event)).unwrap());

        let profile = session.end().unwrap();
        let found = events(&profile);
        assert_eq!(
            found.iter().map(measured).collect::<Vec<_>>(),
            launches.iter().map(truth).collect::<Vec<_>>()
        );
        assert!(found.windows(2).all(|pair| pair[0].end_ns <= pair[1].start_ns));
        assert!(profile.statistics().utilization_percent.unwrap() <= 100.0);
        assert_eq!(profile.warnings(), []);
    });
}

#[test]
fn transfers_and_markers_are_named_and_sized() {
    on_pocl(|gpu| {
        let session = Session::begin("transfers").unwrap();
        let (mut other, mut host) = (buffer(&gpu.context, 0), [0; 100]);
        let write = gpu.write(&mut other, 0, BYTES, None);
        // SAFETY: both buffers have the bytes, and the read blocks.
        let (copy, read, marker) = unsafe {
            (
                gpu.queue.enqueue_copy_buffer(&gpu.buffer, &mut other, 0, 0, 200, &[]).unwrap(),
                gpu.queue.enqueue_read_buffer(&other, 1, 0, &mut host, &[]).unwrap(),
                gpu.queue.enqueue_marker_with_wait_list(&[]).unwrap(),
            )
        };
        for (kind, bytes, event, name) in [
            (Kind::HostToDevice, BYTES, &write, "clEnqueueWriteBuffer"),
            (Kind::DeviceToDevice, 200, &copy, "clEnqueueCopyBuffer"),
            (Kind::DeviceToHost, 100, &read, "clEnqueueReadBuffer"),
        ] {
            let found = session.wait(Command::transfer(kind, bytes, event)).unwrap();
            let rate = bytes as f64 / truth(event)[0].unwrap().as_nanos() as f64;
            assert_eq!(
                (&*found.name, found.bytes, found.gb_per_s()),
                (name, Some(bytes as u64), Some(rate))
            );
        }
        session.track(Command::new(Kind::Queue, "fence", &marker)).unwrap();
        assert_eq!(
            session.end().unwrap().statistics().operation(Kind::Queue, "fence").unwrap().count,
            1
        );
    });
}

#[test]
fn each_mistake_has_its_own_error_and_records_nothing() {
    on_pocl(|gpu| {
        let session = Session::begin("mistakes").unwrap();
        let (event, plain) =
            (gpu.launch(None), CommandQueue::create_default(&gpu.context, 0).unwrap());
        let refusal = |command| session.track(command).unwrap_err();
        assert!(matches!(
            refusal(gpu.command(&gpu.launch_on(&plain, None))),
            Error::ProfilingDisabled
        ));
        assert!(matches!(
            refusal(Command::transfer(Kind::HostToDevice, 0, &event)),
            Error::EmptyTransfer
        ));
        assert!(matches!(
            refusal(Command::transfer(Kind::Compile, 8, &event)),
            Error::NotATransfer(Kind::Compile)
        ));
        assert!(matches!(refusal(Command::new(Kind::Fill, "", &event)), Error::BlankName));
        // SAFETY: each handle is null or live.
        let nulls = unsafe {
            [
                (Command::raw_kernel(null_mut(), event.get()), "kernel"),
                (Command::raw_kernel(gpu.kernel.get(), null_mut()), "event"),
                (Command::raw_transfer(Kind::DeviceToHost, 8, null_mut()), "event"),
                (Command::raw(Kind::Fill, "fill", event.get()).raw_buffer(null_mut(), 0), "buffer"),
            ]
        };
        for (command, sort) in nulls {
            assert!(
                matches!(block_on(session.profile(command)), Err(Error::NullHandle(it)) if it == sort)
            );
        }
        for command in [
            gpu.command(&gpu.gate()),
            gpu.command(&event).global_size(&[1; 4]),
            gpu.command(&event).global_size(&[8]).local_size(&[0]),
            gpu.command(&event).local_size(&[8]),
        ] {
            assert!(matches!(refusal(command), Error::InvalidArgument(_)));
        }
        plain.finish().unwrap();
        gpu.queue.finish().unwrap();
        assert_eq!(session.end().unwrap().statistics().event_count, 0);
    });
}

#[test]
fn a_stalled_queue_stalls_no_call_and_ends_as_unfinished() {
    on_pocl(|gpu| {
        let (session, gate) = (Session::begin("stalled").unwrap(), gpu.gate());
        session.wait(gpu.command(&gpu.launch(None))).unwrap();
        (0..300).for_each(|_| session.track(gpu.command(&gpu.launch(Some(&gate)))).unwrap());
        let (began, timeout) = (Instant::now(), Duration::from_millis(30));
        let profile = session.end_within(timeout).unwrap();
        assert!(began.elapsed() >= timeout);

        let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
        assert_eq!((kernels.count, kernels.timed, kernels.unfinished), (301, 1, 300));
        let last = events(&profile).pop().unwrap();
        assert_eq!(
            (last.outcome, last.start_ns, last.duration()),
            (Outcome::Unfinished, None, None)
        );
        assert_reads_back(&profile);
        open(&gate);
        gpu.queue.finish().unwrap();
    });
}

#[test]
fn a_future_can_time_out_be_dropped_or_be_woken() {
    on_pocl(|gpu| {
        let (session, gate) = (Session::begin("futures").unwrap(), gpu.gate());
        let event = gpu.launch(Some(&gate));
        let held = event.reference_count().unwrap();
        let timeout = Duration::from_millis(10);
        let late = block_on(session.profile(gpu.command(&event)).timeout(timeout));
        assert!(matches!(late, Err(Error::TimedOut(after)) if after == timeout));

        let mut dropped = Box::pin(session.profile(gpu.command(&event)));
        assert!(dropped.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        assert_eq!(event.reference_count().unwrap(), held + 1);
        drop(dropped);
        assert_eq!(event.reference_count().unwrap(), held);

        let orphan = session.profile(gpu.command(&event));
        let future = session.profile(gpu.command(&event));
        let waiter = std::thread::spawn(|| block_on(future));
        std::thread::sleep(timeout);
        open(&gate);
        assert!(waiter.join().unwrap().unwrap().latency().unwrap() >= timeout);
        assert_eq!(session.end().unwrap().statistics().event_count, 1);
        assert!(matches!(block_on(orphan), Err(Error::Ended)));
    });
}

#[test]
fn eight_threads_record_into_one_session() {
    let work = |gpu: &Gpu, session: &Session, worker: usize| {
        let queue =
            CommandQueue::create_default(&gpu.context, gpu.queue.properties().unwrap()).unwrap();
        for step in 0..250 {
            let command =
                gpu.command(&gpu.launch_on(&queue, None)).with("step", 250 * worker + step);
            if step % 50 == 0 {
                drop(session.wait(command).unwrap())
            } else {
                session.track(command).unwrap()
            }
        }
    };
    on_pocl(|gpu| {
        let session = &Session::begin("threads").unwrap();
        std::thread::scope(|scope| {
            (0..8).for_each(|worker| _ = scope.spawn(move || work(gpu, session, worker)))
        });
        let profile = session.end_within(Duration::MAX).unwrap();
        assert_eq!(profile.statistics().by_name[0].timed, 2000);
        let distinct = |key: fn(&ProfiledEvent) -> String| {
            events(&profile).iter().map(key).collect::<std::collections::HashSet<_>>().len()
        };
        assert_eq!(distinct(|it| format!("{:?}", it.metadata)), 2000);
        assert_eq!(distinct(|it| format!("{:?}", it.thread)), 8);
        assert!((0.0..=100.0).contains(&profile.statistics().utilization_percent.unwrap()));
    });
}

#[test]
fn a_missing_driver_is_an_error_that_says_what_to_install() {
    isolated(Driver::Absent, &[], || {
        assert!(
            matches!(default_device(), Err(Error::NoDriver(advice)) if advice.contains("pocl-opencl-icd"))
        );
    });
}
