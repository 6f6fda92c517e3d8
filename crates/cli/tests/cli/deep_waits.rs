//! A wait asks the driver little however much is pending, and still records all that the program saw end.

use crate::support::{Scene, Truth, workload};

cases! {
    waits on null => stays_linear("waits");
    polls on null => stays_linear("polls");
    callbacks on null => stays_linear("callbacks");
    blocking_reads on null => stays_linear("blocking-reads");
    waits_in_any_order on null => stays_linear("any-order");
    the_end_of_a_chain on null => stays_linear("chain");
    many_queues on null => stays_linear("many-queues");
    a_marker on null => stays_linear("marker");
    a_barrier on null => stays_linear("barrier");
}

/// Asking about every pending command at each wait would take over 1,000 queries a round.
fn stays_linear(scene: &Scene, scenario: &str) {
    const ROUNDS: i64 = 2000;
    let run = scene.profiled(&workload(&format!("deep_waits {scenario} {ROUNDS}"))).run();
    let truth = Truth::parse(&run.expect_status(128 + libc::SIGKILL).stdout);
    truth.expect_in(&scene.report());
    let queries = truth.saw("event_queries");
    assert!((ROUNDS..100 * ROUNDS).contains(&queries), "{queries} queries");
}
