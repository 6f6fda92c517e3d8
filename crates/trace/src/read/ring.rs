//! Takes a stable snapshot of a `--keep last` trace while its launcher keeps overwriting it.
//!
//! A report reads a trace more than once, and every pass must find the same events. So the report
//! reads a copy.

use super::index::Source;
use crate::format::ring::{Layout, PLACES, Stretch};
use std::io::{self, Read, Seek, SeekFrom, Write};

/// A larger trace is copied to a temporary file.
const MOST_IN_MEMORY: u64 = 64 << 20;
const PIECE_BYTES: u64 = 1 << 20;
/// How many times a read is tried if the launcher overwrites the data meanwhile.
const TRIES: usize = 16;

/// What to read a trace from, and its layout if it has one.
pub(super) fn hold(
    mut source: Box<dyn Source>,
    live: bool,
) -> io::Result<(Box<dyn Source>, Option<Layout>)> {
    let layout = match read_layout(source.as_mut(), live)? {
        Some(layout) if live => layout,
        layout => return Ok((source, layout)),
    };
    let length = source.seek(SeekFrom::End(0))?;
    if length <= MOST_IN_MEMORY {
        return copy(source.as_mut(), io::Cursor::new(Vec::new()));
    }
    // A trace that is far from its size limit will not be overwritten soon. Where there is no room
    // for a copy, a reader that starts with the oldest part can still stay ahead of the launcher.
    if length > layout.limit_bytes / 2
        && let Ok(held) = tempfile::tempfile().and_then(|file| copy(source.as_mut(), file))
    {
        return Ok(held);
    }
    let layout = current_layout(source.as_mut())?;
    Ok((Box::new(InPlace { source, stretches: layout.stretches.clone() }), Some(layout)))
}

fn read_layout(source: &mut dyn Source, live: bool) -> io::Result<Option<Layout>> {
    let mut bytes = Vec::new();
    // One read can overlap the writing of both copies.
    for _ in 0..if live { TRIES } else { 1 } {
        source.read_range(PLACES.start, (PLACES.end - PLACES.start) as usize, &mut bytes)?;
        if let Some(layout) = Layout::latest(&bytes) {
            return Ok(Some(layout));
        }
    }
    Ok(None)
}

fn current_layout(source: &mut dyn Source) -> io::Result<Layout> {
    read_layout(source, true)?.ok_or_else(overtaken)
}

/// Copies the stretches to the same offsets, the oldest first, and leaves out those that were
/// discarded meanwhile.
fn copy(
    source: &mut dyn Source,
    mut to: impl Source + Write + 'static,
) -> io::Result<(Box<dyn Source>, Option<Layout>)> {
    let (mut bytes, mut tries_left) = (Vec::new(), TRIES);
    loop {
        let mut layout = current_layout(source)?;
        let length = source.seek(SeekFrom::End(0))?;
        for range in layout.stretches.iter().map(Stretch::range) {
            let end = range.end.min(length);
            for at in (range.start..end).step_by(PIECE_BYTES as usize) {
                source.read_range(at, (end - at).min(PIECE_BYTES) as usize, &mut bytes)?;
                to.seek(SeekFrom::Start(at))?;
                to.write_all(&bytes)?;
            }
        }
        let (later, copied) = (current_layout(source)?, layout.stretches.len());
        layout.stretches.retain(|stretch| later.has(stretch));
        layout.discarded = later.discarded;
        tries_left -= 1;
        if 2 * layout.stretches.len() > copied || tries_left == 0 {
            return Ok((Box::new(to), Some(layout)));
        }
    }
}

/// The live file itself. Reading a discarded stretch is an error, and is never reported as damage.
struct InPlace {
    source: Box<dyn Source>,
    stretches: Vec<Stretch>,
}

impl Read for InPlace {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let at = self.source.stream_position()?;
        let bytes = self.source.read(out)?;
        let layout = current_layout(self.source.as_mut())?;
        self.source.seek(SeekFrom::Start(at + bytes as u64))?;
        let is_gone = |it: &Stretch| it.range().contains(&at) && !layout.has(it);
        if self.stretches.iter().any(is_gone) { Err(overtaken()) } else { Ok(bytes) }
    }
}

impl Seek for InPlace {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.source.seek(to)
    }
}

fn overtaken() -> io::Error {
    io::Error::other(
        "the recording overwrote a part that was still to be read; try again, with room for a copy \
         of the trace in the temporary folder (TMPDIR)",
    )
}
