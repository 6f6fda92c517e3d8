//! Splits an export over two threads: a second one reads and makes pieces, and the caller's writes them.

use super::{Input, Stopped};
use std::io::Write;
use std::sync::atomic::Ordering;
use std::sync::mpsc;

/// The size at which a block of bytes is worth handing over.
pub(super) const BLOCK_BYTES: usize = 1 << 17;

/// Takes a full piece, and leaves an empty one in its place.
pub(super) type Deliver<'a, Piece> = &'a mut dyn FnMut(&mut Piece) -> Result<(), Stopped>;

/// Runs `make`, and gives each piece that it delivers to `consume`, which must leave it empty.
///
/// At most `ahead` pieces wait between the two.
pub(super) fn pieces<Piece: Default + Send>(
    mut input: Input<'_>,
    ahead: usize,
    make: impl Fn(&mut Input<'_>, Deliver<'_, Piece>) -> Result<(), Stopped> + Sync,
    mut consume: impl FnMut(&mut Piece) -> Result<(), Stopped>,
) -> Result<(), Stopped> {
    let cancel = input.cancel;
    let mut emit = |piece: &mut Piece| match cancel.load(Ordering::Relaxed) {
        true => Err(Stopped::Cancelled),
        false => consume(piece),
    };
    let threaded = std::thread::scope(|scope| {
        let (give, take) = mpsc::sync_channel(ahead);
        let (give_back, take_back) = mpsc::channel();
        let (input, make) = (&mut input, &make);
        let run = move || {
            make(input, &mut |piece| {
                // Only a writer that has stopped refuses it, and that has its own reason to give.
                give.send(std::mem::take(piece)).map_err(|_| Stopped::Cancelled)?;
                *piece = take_back.try_recv().unwrap_or_default();
                Ok(())
            })
        };
        let maker = std::thread::Builder::new().spawn_scoped(scope, run).ok()?;
        let written = take
            .into_iter()
            .try_for_each(|mut piece| emit(&mut piece).map(|()| drop(give_back.send(piece))));
        Some(written.and(maker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
    });
    // A limit on processes or on memory can refuse the thread.
    threaded.unwrap_or_else(|| make(&mut input, &mut emit))
}

/// Writes the blocks that `make` delivers.
pub(super) fn bytes(
    out: &mut dyn Write,
    input: Input<'_>,
    make: impl Fn(&mut Input<'_>, Deliver<'_, Vec<u8>>) -> Result<(), Stopped> + Sync,
) -> Result<(), Stopped> {
    pieces(input, 16, make, |block| {
        out.write_all(block)?;
        block.clear();
        Ok(())
    })
}
