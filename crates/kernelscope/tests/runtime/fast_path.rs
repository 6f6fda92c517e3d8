//! Plain work on serial streams, which the engine does not track until something else happens.

use crate::support::script::{HELD, Script};
use crate::support::*;
use kernelscope::runtime::*;
use std::thread;
use std::time::{Duration, Instant};

#[test]
fn a_stream_is_finished_without_the_others() {
    let rig = Rig::new();
    let (script, other) = (Script::new(&rig), rig.stream().unwrap());
    other.submit(script.note(HELD)).unwrap();
    rig.submit(script.note(1));
    rig.stream.finish_timeout(PATIENCE).unwrap();
    assert_fails!(other.finish_timeout(MOMENT), Error::TimedOut(_));
    script.release();
    other.finish_timeout(PATIENCE).unwrap();
    assert_eq!(script.ran(), [1, HELD]);
}

#[test]
fn a_buffer_that_one_stream_is_using_holds_up_another() {
    let rig = Rig::new();
    let (script, other, x) = (Script::new(&rig), rig.stream().unwrap(), rig.ramp(Storage::Private));
    rig.submit(script.note(HELD));
    rig.submit(rig.push_digit(&x, 1));
    other.submit(rig.push_digit(&x, 2)).unwrap();
    assert_fails!(other.finish_timeout(MOMENT), Error::TimedOut(_));
    script.release();
    assert_eq!(rig.read(&x), each(|i| 100 * i + 12));
}

#[test]
fn a_failure_on_one_stream_leaves_anothers_work_in_order() {
    let rig = Rig::new();
    let (script, other) = (Script::new(&rig), rig.stream().unwrap());
    let (x, y) = (rig.ramp(Storage::Private), rig.blank());
    rig.submit(script.note(HELD));
    rig.submit(rig.push_digit(&x, 1));
    rig.inject(Fault::fail(ErrorClass::Transient).nth(1), Call::Fill);
    let fill = other.submit(y.fill(7)).unwrap();
    rig.submit(rig.push_digit(&x, 2));
    assert_eq!(done(&fill).attempts, 2);
    script.release();
    assert_eq!((rig.read(&x), rig.read(&y)), (each(|i| 100 * i + 12), vec![7; LEN]));
}

#[test]
fn finishing_still_waits_once_the_work_is_tracked() {
    let rig = Rig::new();
    let script = Script::new(&rig);
    rig.submit(script.note(HELD));
    thread::scope(|scope| {
        let waiter = scope.spawn(|| rig.stream.finish_timeout(PATIENCE));
        thread::sleep(MOMENT);
        assert_eq!(rig.statistics().active_operations, 1);
        thread::sleep(MOMENT);
        assert!(!waiter.is_finished());
        script.release();
        waiter.join().unwrap().unwrap();
    });
}

#[test]
fn maintenance_runs_while_a_thread_keeps_the_runtime_busy() {
    let rig = Rig::with(|it| it.maintenance_interval = Duration::from_millis(5));
    let (_idle, x, began) = (rig.stream().unwrap(), rig.blank(), Instant::now());
    while rig.statistics().streams == 2 {
        assert!(began.elapsed() < PATIENCE);
        rig.advance(100);
        rig.run(x.fill(0));
    }
}

#[test]
fn a_ticket_keeps_its_result_after_its_runtime_is_gone() {
    let rig = Rig::new();
    let x = rig.ramp(Storage::Private);
    // Later operations reuse what the earlier ones, whose tickets were dropped, have left.
    (0..600).for_each(|_| drop(rig.submit(x.fill(1))));
    let tickets = [rig.submit(x.download()), rig.submit(x.download())];
    drop((x, rig));
    assert!(tickets[0].is_done());
    assert_eq!(tickets[0].wait().unwrap().value, vec![1; LEN]);
    let [_, awaited] = tickets;
    assert_eq!(pollster::block_on(awaited).unwrap().value, vec![1; LEN]);
}
