//! Bad arguments and options give typed errors, and extreme ones work.

use crate::support::kernels::{compile, source};
use crate::support::*;
use kernelscope::runtime::*;
use std::ops::Range;
use std::time::Duration;

type Change = fn(&mut Options);

#[test]
fn a_bad_option_is_named() {
    let cases: [(_, Change); 10] = [
        ("max_streams", |it| it.max_streams = 0),
        ("group_size", |it| it.group_size = Some(0)),
        ("group_size", |it| it.group_size = Some(33)),
        ("queue_depth", |it| it.queue_depth = 0),
        ("breaker_failures", |it| it.breaker_failures = 0),
        ("benchmark_runs", |it| it.benchmark_runs = 0),
        ("event_pool_min", |it| it.event_pool_min = 51),
        ("event_pool_min", |it| (it.event_pool_min, it.event_pool_max) = (usize::MAX, usize::MAX)),
        ("healthy_percent", |it| it.healthy_percent = f64::NAN),
        ("name", |it| it.name = " ".into()),
    ];
    for (name, change) in cases {
        let mut options = Options::default();
        change(&mut options);
        assert_invalid(Runtime::open(Backend::cpu(), options), name);
    }
}

#[test]
fn recovery_works_at_the_extremes_of_every_option() {
    for (time, count) in [(Duration::ZERO, 1), (Duration::MAX, usize::MAX)] {
        let rig = Rig::with(|it| {
            (it.maintenance_interval, it.stream_timeout, it.stream_idle) = (time, time, time);
            (it.priority_patience, it.retry_delay, it.max_retry_delay) = (time, time, time);
            (it.breaker_open, it.drain_timeout) = (time, time);
            (it.stuck_after, it.unused_after, it.probe_timeout) = (time, time, Duration::MAX);
            (it.session_events, it.max_streams, it.queue_depth) = (count - 1, count, count);
            (it.max_events, it.event_warning) = (count, count);
            (it.event_pool_min, it.event_pool_max) = (0, count - 1);
            (it.memory_limit_bytes, it.memory_pool_bytes) = (Some(u64::MAX), count as u64 - 1);
            [it.retries, it.memory_retries, it.breaker_failures] = [count as u32; 3];
        });
        let x = rig.ramp(Storage::Mirrored);
        rig.lose_device();
        rig.inject(Fault::refuse(ErrorClass::Transient).nth(1), Call::Dispatch);
        rig.inject(Fault::fail(ErrorClass::OutOfMemory).nth(1), Call::Download);
        rig.submit(rig.push_digit(&x, 1));
        rig.stream.record(&rig.timing_event().unwrap()).unwrap();
        assert_eq!((rig.read(&x), rig.statistics().retries), (each(|i| 10 * i + 1), 2));
        assert!(rig.check_health().probe_ms.is_some());
    }
}

#[test]
fn a_bad_size_is_refused() {
    let rig = Rig::new();
    assert_invalid(rig.buffer::<u32>(0), "empty");
    assert_invalid(rig.buffer::<()>(5), "empty");
    assert_invalid(rig.buffer::<u64>(usize::MAX), "more than");
    assert_invalid(rig.texture::<f32>(0, 5), "empty");
    assert_invalid(rig.texture::<f32>(usize::MAX, usize::MAX), "beyond");
    assert_eq!(rig.faults.calls(Call::Allocate), 0);
    assert_class(rig.buffer::<u8>(isize::MAX as usize), ErrorClass::OutOfMemory);
    assert_eq!(rig.statistics().resources, Rig::RESOURCES);
}

#[test]
fn a_bad_transfer_is_refused_and_changes_nothing() {
    let rig = Rig::new();
    let (x, short) = (rig.ramp(Storage::Mirrored), rig.buffer::<u32>(2).unwrap());
    let cases = [
        (x.upload(&[0; LEN + 1]), "given"),
        (x.upload_at(0, &[]), "empty"),
        (x.upload_at(LEN, &[0]), "beyond"),
        (x.upload_at(usize::MAX, &[0; 2]), "beyond"),
        (short.copy_to(&x), "given"),
        (x.copy_to(&x.clone()), "itself"),
        (short.copy_range_to(0..3, &x, 0), "beyond"),
        (short.copy_range_to(0..2, &x, LEN - 1), "beyond"),
        (rig.texture::<f32>(2, 2).unwrap().upload(&[0.0; 3]), "given"),
        (x.fill(0).named(""), "blank"),
        (x.fill(0).named(&"n".repeat(5000)), "longer"),
    ];
    for (work, words) in cases {
        assert_invalid(rig.stream.benchmark(&work), words);
        assert_invalid(rig.stream.submit(work), words);
    }
    assert_invalid(rig.stream.submit(x.download_range(Range { start: 9, end: 3 })), "empty");
    assert_invalid(rig.stream.submit(x.download_range(0..usize::MAX)), "beyond");
    assert_eq!((rig.read(&x), rig.statistics().operations), (each(|i| i), 2));
}

#[test]
fn a_blank_name_is_refused() {
    let rig = Rig::new();
    assert_invalid(rig.group("\t"), "blank");
    assert_invalid(compile(&rig, source()).unwrap().pipeline(""), "blank");
}

#[test]
fn another_runtimes_objects_are_refused() {
    let (rig, other) = (Rig::new(), Rig::new());
    let (ours, theirs) = (rig.blank(), other.blank());
    let (event, mut graph) = (other.timing_event().unwrap(), Graph::new());
    other.stream.record(&event).unwrap();
    graph.add("theirs", &[], theirs.fill(0));
    let results = [
        rig.stream.submit(theirs.fill(0)).map(drop),
        rig.stream.submit(ours.copy_to(&theirs)).map(drop),
        rig.stream.submit(other.push_digit(&theirs, 1)).map(drop),
        rig.stream.run(graph).map(drop),
        rig.stream.record(&event),
        rig.stream.wait_for(&event),
        rig.timing_event().unwrap().elapsed_since(&event).map(drop),
        rig.encoder().pipeline(&other.kernels.flip).map(drop),
        rig.encoder().bind(0, theirs.input()).map(drop),
    ];
    results.into_iter().for_each(|result| assert_invalid(result, "another runtime"));
}

#[test]
fn a_cpu_kernels_mistake_fails_only_its_operation() {
    type Kernel = fn(&Arguments<'_>) -> Result<()>;
    let cases: [(Kernel, _); 7] = [
        (|_| panic!("on purpose"), "on purpose"),
        (|it| it.input::<u32>(0).map(drop), "not bound as an input"),
        (|it| it.output::<u32>(9).map(drop), "not bound as an output"),
        (|it| it.output::<u32>(0).and(it.output::<u32>(0)).map(drop), "taken before"),
        (|it| it.output::<[u8; 3]>(0).map(drop), "that type"),
        (|it| it.constant::<u64>(1).map(drop), "read as u64, but was given u32"),
        (|it| it.constant::<f32>(1).map(drop), "read as f32, but was given u32"),
    ];
    let rig = Rig::new();
    let x = rig.blank();
    for (kernel, words) in cases {
        let library = compile(&rig, Source::new().cpu("bad", 2, kernel)).unwrap();
        let mut encoder = rig.encoder();
        encoder.pipeline(&library.pipeline("bad").unwrap()).unwrap();
        encoder.bind(0, x.output()).unwrap().constant(1, 0_u32).unwrap();
        encoder.dispatch([1; 3], [1; 3]).unwrap();
        let error = assert_class(rig.try_run(encoder.end()), ErrorClass::Permanent);
        assert!(error.text().contains(words), "{error}");
        rig.submit(x.fill(3));
        assert_eq!(rig.read(&x), [3; LEN]);
    }
}
