//! The calls that a command becomes, its times, and what it leaves behind.

use super::{with_devices, with_rig};
use crate::support::kernels::dispatch_over;
use crate::support::*;
use kernelscope::Kind;
use kernelscope::runtime::*;
use kernelscope_testkit::metal as stand_in;
use std::time::Duration;

/// The calls that `act` makes of queues, command buffers and encoders, without their classes.
fn calls_in<T>(act: impl FnOnce() -> T) -> Vec<String> {
    stand_in::take_log();
    act();
    let log = stand_in::take_log();
    let calls = log.iter().filter_map(|it| it.split_once(' '));
    let calls = calls.filter(|it| it.0.starts_with("Command") || it.0.ends_with("Encoder"));
    calls.map(|it| it.1.split(':').next().unwrap().into()).collect()
}

fn count(calls: &[String], call: &str) -> usize {
    calls.iter().filter(|it| *it == call).count()
}

#[test]
fn a_dispatch_makes_its_calls_in_order() {
    with_rig("apple", |rig| {
        let x = rig.ramp(Storage::Private);
        let expected = [
            "commandBuffer",
            "computeCommandEncoder",
            "waitForFence",
            "setComputePipelineState",
            "setBuffer",
            "setBytes",
            "dispatchThreadgroups",
            "updateFence",
            "endEncoding",
            "encodeSignalEvent",
            "addCompletedHandler",
            "commit",
        ];
        assert_eq!(calls_in(|| rig.run(rig.push_digit(&x, 1))), expected);

        let concurrent = rig.stream_with(Priority::Normal, Order::Concurrent).unwrap();
        let is_kept = |it: &&str| !it.ends_with("Fence") && *it != "encodeSignalEvent";
        let unchained: Vec<_> = expected.into_iter().filter(is_kept).collect();
        assert_eq!(
            calls_in(|| done(&concurrent.submit(rig.push_digit(&x, 2)).unwrap())),
            unchained
        );
    });
}

#[test]
fn a_transfer_is_a_blit_where_it_can_be() {
    with_rig("discrete", |rig| {
        let (words, bytes) = (rig.blank(), rig.buffer::<u8>(LEN).unwrap());
        let cases = [
            (words.upload(&[1; LEN]), "copyFromBuffer"),
            (words.fill(0x0707_0707), "fillBuffer"),
            (words.fill(7), "dispatchThreadgroups"),
            (bytes.upload_at(4, &[1; 8]), "copyFromBuffer"),
            (bytes.upload_at(5, &[1; 8]), "dispatchThreadgroups"),
        ];
        for (work, call) in cases {
            let calls = calls_in(|| rig.run(work));
            assert_eq!((count(&calls, call), count(&calls, "commit")), (1, 1), "{calls:?}");
        }
    });
}

#[test]
fn a_wait_for_another_stream_is_on_the_device_and_not_in_the_commands_time() {
    with_rig("apple", |rig| {
        let (x, other) = (rig.ramp(Storage::Private), rig.stream().unwrap());
        eventually(|| stand_in::in_flight() == 0);
        stand_in::hold(true);
        rig.submit(rig.push_digit(&x, 1));
        // The stand-in runs this queue first, unless it waits.
        let calls = calls_in(|| other.submit(rig.push_digit(&x, 3)).unwrap());
        assert_eq!((count(&calls, "encodeWaitForEvent"), stand_in::in_flight()), (2, 3));
        stand_in::hold(false);
        assert_eq!(rig.read(&x), each(|i| 100 * i + 13));

        let profile = rig.take_profile().unwrap();
        let kernels = profile.events().map(Result::unwrap).filter(|it| it.kind == Kind::Kernel);
        let mut starts: Vec<_> = kernels.map(|it| (it.start_ns.unwrap(), it.queue)).collect();
        starts.sort();
        assert!(starts[0].1 != starts[1].1 && starts[0].0 < starts[1].0, "{starts:?}");
    });
}

#[test]
fn a_later_command_that_ends_first_does_not_end_the_wait_for_an_earlier_one() {
    with_rig("apple", |rig| {
        let [x, y, unrelated] = [(); 3].map(|()| rig.ramp(Storage::Private));
        let concurrent = rig.stream_with(Priority::Normal, Order::Concurrent).unwrap();
        eventually(|| stand_in::in_flight() == 0);
        stand_in::run_newest_first(true);
        stand_in::hold(true);
        concurrent.submit(x.fill(5)).unwrap();
        concurrent.submit(unrelated.fill(6)).unwrap();
        let reader = rig.submit(rig.affine(&x, &y, 2, 1));
        stand_in::hold(false);
        done(&reader);
        assert_eq!(rig.read(&y), [11; LEN]);
    });
}

#[test]
fn events_come_from_the_pool_and_can_be_recorded_while_pending() {
    with_rig("apple", |rig| {
        let (x, y) = (rig.ramp(Storage::Private), rig.ramp(Storage::Private));
        let (other, waiter) = (rig.stream().unwrap(), rig.stream().unwrap());
        let events = stand_in::live("SharedEvent");
        for _ in 0..100 {
            let event = rig.sync_event().unwrap();
            let calls = calls_in(|| rig.stream.record(&event).unwrap());
            assert_eq!(count(&calls, "encodeSignalEvent"), 2);
            event.wait_timeout(PATIENCE).unwrap();
        }
        assert_eq!(stand_in::live("SharedEvent"), events);

        // The second recording passes first, and must not release the wait for the first.
        let event = rig.sync_event().unwrap();
        stand_in::hold(true);
        rig.submit(rig.push_digit(&x, 1));
        rig.stream.record(&event).unwrap();
        waiter.wait_for(&event).unwrap();
        waiter.submit(y.fill(3)).unwrap();
        other.record(&event).unwrap();
        stand_in::hold(false);
        [&rig.stream, &waiter].iter().for_each(|it| it.finish_timeout(PATIENCE).unwrap());
        let profile = rig.take_profile().unwrap();
        let start = |kind| {
            profile.events().map(Result::unwrap).find(|it| it.kind == kind).unwrap().start_ns
        };
        assert!(start(Kind::Kernel).unwrap() < start(Kind::Fill).unwrap());
    });
}

#[test]
fn a_hundred_command_buffers_are_in_flight_at_once() {
    with_rig("apple", |rig| {
        let [x, y] = [(); 2].map(|()| rig.ramp(Storage::Private));
        eventually(|| stand_in::in_flight() == 0);
        stand_in::hold(true);
        let tickets: Vec<_> = (0..100).map(|b| rig.submit(rig.affine(&x, &y, 1, b))).collect();
        assert_eq!((stand_in::in_flight(), tickets.iter().any(Ticket::is_done)), (100, false));
        stand_in::hold(false);
        assert!(tickets.iter().all(|it| done(it).device_time.is_some()));
        assert_eq!(rig.read(&y), each(|i| i + 99));
    });
}

/// The stand-in aborts where Metal would block.
#[test]
fn more_commands_than_a_queue_holds_neither_block_nor_change_order() {
    with_rig("apple", |rig| {
        for order in [Order::Serial, Order::Concurrent] {
            let (x, mut encoder) = (rig.ramp(Storage::Private), rig.encoder());
            encoder.pipeline(&rig.kernels.push_digit).unwrap().bind(0, x.in_out()).unwrap();
            for digit in 0..3000_u32 {
                dispatch_over(encoder.constant(1, digit).unwrap(), LEN);
            }
            let stream = rig.stream_with(Priority::Normal, order).unwrap();
            stand_in::hold(true);
            stream.submit(encoder.end()).unwrap();
            assert!(stand_in::live("CommandBuffer") >= 3000);
            stand_in::hold(false);
            stream.finish_timeout(PATIENCE).unwrap();
            let push = |x: u32, digit| x.wrapping_mul(10).wrapping_add(digit);
            assert_eq!(rig.read(&x), each(|i| (0..3000).fold(i, push)), "{order:?}");
        }
    });
}

#[test]
fn times_are_metals_own_or_absent() {
    with_rig("apple", |rig| {
        let x = rig.ramp(Storage::Private);
        let cases = [
            ((50.0, 50.000_002), Some(Duration::from_micros(2))),
            ((0.0, 0.0), None),
            ((0.0, 50.0), None),
        ];
        for ((start, end), expected) in cases {
            stand_in::script_times(start, end);
            assert_eq!(rig.run(rig.push_digit(&x, 1)).device_time, expected);
        }
        let profile = rig.take_profile().unwrap();
        let kernels = profile.statistics().kind(Kind::Kernel).unwrap();
        assert_eq!((kernels.count, kernels.timed, kernels.invalid), (3, 1, 2));

        let pair = rig.timing_pair().unwrap();
        stand_in::script_times(0.0, 0.0);
        [&pair.start, &pair.end].iter().for_each(|it| rig.stream.record(it).unwrap());
        assert_fails!(pair.elapsed(), Error::NotTimed);
    });
}

#[test]
fn ten_thousand_submissions_leave_nothing() {
    with_devices("discrete", || {
        let rig = Rig::plain(Backend::metal());
        let (x, y, other) = (rig.blank(), rig.blank(), rig.stream().unwrap());
        let image = rig.texture::<f32>(16, 16).unwrap();
        let round = |number| {
            rig.submit(x.upload(&[number; LEN]));
            rig.submit(image.upload(&[1.0; LEN]));
            other.submit(rig.affine(&x, &y, 2, 1)).unwrap();
            other.record(&rig.timing_event().unwrap()).unwrap();
            let read = rig.submit(y.download());
            assert_eq!(done(&read).value, [2 * number + 1; LEN]);
            other.finish_timeout(PATIENCE).unwrap();
        };
        let live_after = |rounds: u32| {
            (0..rounds).for_each(round);
            eventually(|| stand_in::in_flight() == 0);
            stand_in::live("")
        };
        // A few more staging buffers may have been needed at once.
        let (early, late) = (live_after(1), live_after(2000));
        assert!(late <= early + 8, "{early} objects became {late}");
        assert_eq!(["CommandBuffer", "Block"].map(stand_in::live), [0, 0]);

        drop((x, y, other, image));
        assert!(rig.close().leaks.is_empty());
        eventually(|| (stand_in::live(""), stand_in::allocated_bytes()) == (0, 0));
    });
}

#[test]
fn work_that_is_abandoned_keeps_what_it_uses_until_it_ends() {
    with_devices("apple", || {
        let mut options = Options::default();
        options.drain_timeout = MOMENT;
        let runtime = Runtime::open(Backend::metal(), options).unwrap();
        let (stream, x) = (runtime.stream().unwrap(), runtime.buffer::<u32>(1 << 16).unwrap());
        stand_in::hold(true);
        stream.submit(x.upload(&vec![1; 1 << 16])).unwrap();
        stream.submit(x.download()).unwrap();
        drop((stream, x, runtime));
        assert!(stand_in::allocated_bytes() >= 3 << 18);
        stand_in::hold(false);
        eventually(|| stand_in::live("") == 0);
    });
}
