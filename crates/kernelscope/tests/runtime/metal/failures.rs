//! Command buffers that end in an error.

use super::with_rig;
use crate::support::*;
use kernelscope::runtime::ErrorClass::*;
use kernelscope::runtime::*;
use kernelscope_testkit::metal as stand_in;

const CODES: [(i32, &str, ErrorClass); 10] = [
    (1, "Internal", Transient),
    (2, "Timeout", Transient),
    (3, "PageFault", Permanent),
    (4, "AccessRevoked", DeviceLost),
    (7, "NotPermitted", DeviceLost),
    (8, "OutOfMemory", OutOfMemory),
    (9, "InvalidResource", Permanent),
    (10, "Memoryless", Permanent),
    (11, "DeviceRemoved", DeviceLost),
    (12, "StackOverflow", Permanent),
];

#[test]
fn each_code_arrives_with_its_class_and_metals_words() {
    with_rig("apple", |rig| {
        for (code, name, class) in CODES {
            let x = rig.blank();
            stand_in::fail(code.into(), 0, u64::MAX);
            let error = assert_class(rig.try_run(x.fill(1)), class);
            let text = format!("MTLCommandBufferError{name}\nthe stand-in ended it");
            assert_eq!((error.code(), error.text()), (Some(code), &*text));
            // A success keeps the breaker closed.
            stand_in::fail(0, 0, 0);
            rig.run(x.fill(2));
            assert_eq!(rig.read(&x), [2; LEN]);
        }
    });
}

#[test]
fn each_code_that_can_be_recovered_from_ends_in_the_right_result() {
    with_rig("discrete", |rig| {
        let (x, y) = (rig.ramp(Storage::Mirrored), rig.ramp(Storage::Private));
        for (code, name, _) in CODES.into_iter().filter(|it| it.2 != Permanent && it.1 != "Timeout")
        {
            stand_in::fail(code.into(), 0, 1);
            let again = rig.run(rig.affine(&x, &y, 2, code as u32));
            assert_eq!((again.place, again.attempts), (Place::Device, 2), "{name}");
            assert_eq!(rig.read(&y), each(|i| 2 * i + code as u32), "{name}");
        }
        assert_eq!(rig.statistics().device_recoveries, 3);
    });
}

#[test]
fn a_command_that_ran_too_long_is_not_sent_again() {
    with_rig("apple", |rig| {
        let [x, y] = [(); 2].map(|()| rig.ramp(Storage::Mirrored));
        stand_in::fail(2, 0, 1);
        let on_cpu = rig.run(rig.affine(&x, &y, 2, 1));
        assert_eq!((on_cpu.place, on_cpu.attempts), (Place::Fallback, 1));
        stand_in::fail(2, 0, 1);
        assert_eq!(assert_class(rig.try_run(rig.blank().fill(1)), Transient).code(), Some(2));
        assert_eq!(rig.statistics().retries, 0);
    });
}

#[test]
fn a_command_that_timed_out_while_waiting_is_sent_again() {
    with_rig("apple", |rig| {
        let [x, y] = [(); 2].map(|()| rig.ramp(Storage::Private));
        let other = rig.stream().unwrap();
        eventually(|| stand_in::in_flight() == 0);
        stand_in::time_out_waits(0);
        stand_in::hold(true);
        rig.submit(rig.affine(&x, &y, 2, 1));
        let waiter = other.submit(x.fill(5)).unwrap();
        stand_in::hold(false);
        assert_eq!((done(&waiter).attempts, rig.read(&x)), (2, vec![5; LEN]));
    });
}

/// The stand-in's failed command buffer signals nothing.
#[test]
fn those_who_wait_for_a_failed_command_are_released() {
    with_rig("apple", |rig| {
        let [x, y, z] = [(); 3].map(|()| rig.ramp(Storage::Private));
        let other = rig.stream().unwrap();
        stand_in::hold(true);
        stand_in::fail(1, 0, 1);
        rig.submit(rig.affine(&x, &y, 2, 1));
        let later = other.submit(rig.affine(&y, &z, 3, 0)).unwrap();
        stand_in::hold(false);
        assert_eq!(done(&later).attempts, 2);
        assert_eq!(rig.read(&z), each(|i| 6 * i + 3));

        let event = rig.timing_event().unwrap();
        stand_in::hold(true);
        stand_in::fail(2, 0, 1);
        rig.stream.record(&event).unwrap();
        other.wait_for(&event).unwrap();
        stand_in::hold(false);
        eventually(|| stand_in::in_flight() == 0);
        assert_fails!(event.elapsed_since(&event), Error::NotTimed);
    });
}

#[test]
fn a_wait_behind_a_long_backlog_does_not_time_out() {
    with_rig("apple", |rig| {
        let (x, y) = (rig.ramp(Storage::Private), rig.blank());
        let [second, third] = [(); 2].map(|()| rig.stream().unwrap());
        stand_in::time_out_waits(2);
        stand_in::hold(true);
        (0..20).for_each(|b| drop(rig.submit(rig.affine(&x, &y, 1, b))));
        let later = [(&second, 1), (&third, 2)]
            .map(|(stream, digit)| stream.submit(rig.push_digit(&y, digit)).unwrap());
        stand_in::hold(false);
        assert_eq!(later.map(|it| done(&it).attempts), [1, 1]);
        assert_eq!(rig.read(&y), each(|i| 100 * (i + 19) + 12));
    });
}

/// The stand-in runs the queue that became busy last, whenever it can.
#[test]
fn nothing_overtakes_a_command_because_the_wait_for_it_timed_out() {
    with_rig("apple", |rig| {
        let [x, y] = [(); 2].map(|()| rig.ramp(Storage::Private));
        let other = rig.stream().unwrap();
        eventually(|| stand_in::in_flight() == 0);
        stand_in::time_out_waits(0);
        stand_in::hold(true);
        let reader = rig.submit(rig.affine(&x, &y, 2, 1));
        let writers = [1, 2].map(|value| other.submit(x.fill(value)).unwrap());
        stand_in::hold(false);
        done(&reader);
        eventually(|| writers.iter().all(Ticket::is_done));
        stand_in::time_out_waits(u64::MAX);
        assert_eq!(rig.read(&y), each(|i| 2 * i + 1));
    });
}
