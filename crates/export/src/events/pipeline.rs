//! Splits an export over two threads: a new thread reads events into blocks, and the calling thread writes the blocks.

use super::{Input, Stopped};
use kernelscope_analysis::reader::Events;
use std::io::Write;
use std::sync::atomic::Ordering;
use std::sync::mpsc;

/// The size at which a block of bytes is sent to the writing thread.
pub(super) const BLOCK_BYTES: usize = 1 << 17;

/// Takes a full block, and leaves an empty one in its place.
pub(super) type Deliver<'a, Block> = &'a mut dyn FnMut(&mut Block) -> Result<(), Stopped>;

/// Runs `produce`, and passes each delivered block to `consume`, which must empty the block.
pub(super) fn run<Block: Default + Send>(
    Input { mut events, cancel, .. }: Input<'_>,
    max_queued_blocks: usize,
    produce: impl Fn(&mut Events, Deliver<'_, Block>) -> Result<(), Stopped> + Sync,
    mut consume: impl FnMut(&mut Block) -> Result<(), Stopped>,
) -> Result<(), Stopped> {
    let mut emit = |block: &mut Block| match cancel.load(Ordering::Relaxed) {
        true => Err(Stopped::Cancelled),
        false => consume(block),
    };
    let threaded = std::thread::scope(|scope| {
        let (send_full, full_blocks) = mpsc::sync_channel(max_queued_blocks);
        let (send_empty, empty_blocks) = mpsc::channel();
        let (events, produce) = (&mut events, &produce);
        let run = move || {
            produce(events, &mut |block| {
                // Sending fails only if the writer has stopped, and the writer's own error is the one returned.
                send_full.send(std::mem::take(block)).map_err(|_| Stopped::Cancelled)?;
                *block = empty_blocks.try_recv().unwrap_or_default();
                Ok(())
            })
        };
        let producer = std::thread::Builder::new().spawn_scoped(scope, run).ok()?;
        let written = full_blocks
            .into_iter()
            .try_for_each(|mut block| emit(&mut block).map(|()| drop(send_empty.send(block))));
        Some(written.and(producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    });
    // A limit on processes or on memory can refuse the thread. The calling thread then does both jobs.
    threaded.unwrap_or_else(|| produce(&mut events, &mut emit))
}

/// Writes the blocks of bytes that `produce` delivers.
pub(super) fn write_blocks(
    out: &mut dyn Write,
    input: Input<'_>,
    produce: impl Fn(&mut Events, Deliver<'_, Vec<u8>>) -> Result<(), Stopped> + Sync,
) -> Result<(), Stopped> {
    run(input, 16, produce, |block| {
        out.write_all(block)?;
        block.clear();
        Ok(())
    })
}
