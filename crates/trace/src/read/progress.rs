//! Finds how much of each copied region the file holds, and reads little of the file to do so.

use super::index::SharedSource;
use crate::format::chunk::{self, Header};
use crate::format::{Progress, take_progress};
use kernelscope_record::ProcessId;
use rustc_hash::FxHashMap;
use std::io;

/// The progress list at the start of a chunk's body is seldom longer than this.
const LIST_BYTES: usize = 256;

/// For each copied region, the latest progress that `chunks` record. `chunks` come with the offsets
/// of their bodies, in the order in which they were written.
pub(super) fn stored(
    source: &SharedSource,
    chunks: impl DoubleEndedIterator<Item = (Header, u64)>,
    copies: &[(Progress, Vec<u8>)],
) -> io::Result<FxHashMap<u64, Progress>> {
    // For each process, its regions that no chunk has mentioned yet, and when their records begin.
    let mut sought = FxHashMap::<Option<ProcessId>, FxHashMap<u64, u64>>::default();
    for (start, header) in copies.iter().filter_map(|it| Some((it.0, Header::parse(&it.1)?))) {
        let first_ns = sought.entry(header.process).or_default().entry(start.region);
        first_ns.and_modify(|ns| *ns = header.first_ns.min(*ns)).or_insert(header.first_ns);
    }
    let (mut stored, mut bytes) = (FxHashMap::default(), Vec::new());
    for (header, offset) in chunks.rev() {
        // A chunk that holds any of a copy's records ends no earlier than the first of them.
        let regions = sought.get_mut(&header.process);
        let Some(regions) = regions.filter(|it| it.values().any(|&ns| ns <= header.last_ns)) else {
            continue;
        };
        let (body_bytes, mut tells) = (header.body_bytes as usize, false);
        source.read_range(offset, body_bytes.min(LIST_BYTES), &mut bytes)?;
        let list = take_progress(&mut &*bytes, |it| tells |= regions.contains_key(&it.region));
        if !tells && list.is_some() {
            continue;
        }
        source.read_range(offset, body_bytes, &mut bytes)?;
        if chunk::checksum(&bytes) == header.body_crc {
            take_progress(&mut &*bytes, |it| {
                stored.extend(regions.remove(&it.region).map(|_| (it.region, it)));
            });
        }
    }
    Ok(stored)
}
