//! The thread that has CUPTI give back its buffers: every 100 ms, and for the last time.
//!
//! The last flush is this thread's too, so that a program never waits long for one that is stuck.

use super::api::Cupti;
use super::{buffers, writer};
use crate::guard::{contain, lock, quietly};
use crate::{recorder, threads};
use kernelscope_record::control::Field;
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_millis(100);
/// The first flush brings the devices' records, before a long kernel can come to share their buffer.
const FIRST_PERIOD: Duration = Duration::from_millis(10);
/// How long commands may take to end before CUPTI is left to a rival.
const GRACE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum End {
    Exit,
    /// The program is about to use the same CUPTI.
    Yield,
    /// It is about to use another copy, and the driver serves only one.
    Detach,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Phase {
    Running,
    Ending(End),
    Ended,
}

static PHASE: Mutex<Phase> = Mutex::new(Phase::Running);
static CHANGED: Condvar = Condvar::new();

pub(super) fn start() -> Result<(), String> {
    extern "C" fn at_exit() {
        contain(|| end(End::Exit).then(recorder::note_exit));
    }
    if !threads::spawn(|| _ = contain(run)) {
        return Err("no thread could be started to collect it; raise the limit on processes".into());
    }
    recorder::add(Field::Unflushed, 1);
    // SAFETY: the agent is never unloaded. CUPTI is loaded by now, so its own handlers run later.
    unsafe { libc::atexit(at_exit) };
    Ok(())
}

/// Ends the recording of CUDA work, and tells whether it was still going on.
pub(super) fn end(why: End) -> bool {
    super::cupti().is_some()
        && quietly(|| {
            let mut phase = lock(&PHASE);
            let was_running = *phase == Phase::Running;
            if was_running {
                *phase = Phase::Ending(why);
                CHANGED.notify_all();
            }
            if let Ok((mut phase, _)) =
                CHANGED.wait_timeout_while(phase, PATIENCE, |it| *it != Phase::Ended)
            {
                *phase = Phase::Ended;
            }
            was_running
        })
}

fn run() {
    let (Some(cupti), mut period) = (super::cupti(), FIRST_PERIOD) else { return };
    loop {
        let waited = CHANGED.wait_timeout_while(lock(&PHASE), period, |it| *it == Phase::Running);
        match waited.map_or(Phase::Ended, |(phase, _)| *phase) {
            Phase::Running => cupti.flush(false),
            Phase::Ending(why) => return finish(cupti, why),
            Phase::Ended => return,
        }
        writer::give_up_waiting(false);
        period = PERIOD;
    }
}

fn finish(cupti: &Cupti, why: End) {
    if why != End::Exit {
        cupti.stop_collecting();
        let began = Instant::now();
        while !buffers::are_all_back() && began.elapsed() < GRACE {
            cupti.flush(false);
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    writer::expect_incomplete(why);
    cupti.flush(true);
    recorder::add(Field::Dropped, cupti.take_dropped());
    writer::give_up_waiting(true);
    recorder::subtract(Field::Unflushed, 1);
    if why == End::Detach {
        cupti.finalize();
    }
    *lock(&PHASE) = Phase::Ended;
    CHANGED.notify_all();
}
