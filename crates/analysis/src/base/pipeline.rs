//! Runs a producer and a consumer on two threads, with a few buffers that go back and forth.

use std::sync::mpsc;

/// Runs `produce` on this thread and `consume` on another. `produce` gets a function that sends a
/// buffer to the consumer, and leaves a new or consumed buffer in its place. `waiting` buffers may wait for the consumer.
pub(crate) fn pipeline<T: Default + Send, R>(
    waiting: usize,
    mut produce: impl FnMut(&mut dyn FnMut(&mut T)) -> R,
    mut consume: impl FnMut(&mut T) + Send,
) -> R {
    let threaded = std::thread::scope(|scope| {
        let (send_filled, filled) = mpsc::sync_channel(waiting);
        let (send_consumed, consumed) = mpsc::channel();
        let consume = &mut consume;
        let consume_all = move || {
            for mut buffer in filled {
                consume(&mut buffer);
                drop(send_consumed.send(buffer));
            }
        };
        std::thread::Builder::new().spawn_scoped(scope, consume_all).ok()?;
        Some(produce(&mut |buffer| {
            drop(send_filled.send(std::mem::take(buffer)));
            *buffer = consumed.try_recv().unwrap_or_default();
        }))
    });
    // A limit on processes or on memory can refuse the thread.
    threaded.unwrap_or_else(|| produce(&mut consume))
}
