//! One process's buffers, each with its segment and the course of its reads and writes.

use super::Pattern;
use kernelscope_trace::{BufferId, Segment};
use rustc_hash::FxHashMap;

/// At least this many of the most recently used views are remembered, and at most twice as many.
const VIEWS: usize = 1 << 14;

/// The successive reads, or the successive writes, of one buffer.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Walk {
    last: Option<(u64, u64)>,
    stride: Option<u64>,
    /// Whether steps before the first that it has seen may have been forgotten.
    is_resumed: bool,
}

impl Walk {
    pub(super) fn step(&mut self, offset: u64, bytes: u64) -> Option<Pattern> {
        let Some((start, length)) = self.last.replace((offset, bytes)) else {
            return (!self.is_resumed).then_some(Pattern::Sequential);
        };
        let distance = offset.wrapping_sub(start);
        match self.stride {
            // Going on, doing the same again and starting over are none of them jumps.
            _ if distance == length || distance == 0 => Some(Pattern::Sequential),
            Some(stride) if stride == distance => Some(Pattern::Strided),
            _ if offset == 0 => Some(Pattern::Sequential),
            // One jump alone may begin a stride or be the first of many at random.
            _ => self.stride.replace(distance).map(|_| Pattern::Random),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Buffer {
    pub(super) segment: Option<Segment>,
    /// As a source, and as a destination.
    pub(super) walks: [Walk; 2],
}

#[derive(Clone, Debug, Default)]
pub(super) struct Buffers {
    allocated: FxHashMap<BufferId, Buffer>,
    /// A view, such as a sub-buffer, has no recorded release. So those that fall out of use are
    /// forgotten, a generation at a time.
    views: FxHashMap<BufferId, Buffer>,
    older_views: FxHashMap<BufferId, Buffer>,
    highest_forgotten: u32,
}

impl Buffers {
    pub(super) fn allocate(&mut self, id: BufferId, segment: Option<Segment>) {
        self.release(id);
        self.allocated.insert(id, Buffer { segment, ..Buffer::default() });
    }

    pub(super) fn release(&mut self, id: BufferId) {
        for buffers in [&mut self.allocated, &mut self.views, &mut self.older_views] {
            buffers.remove(&id);
        }
    }

    pub(super) fn segment(&self, id: BufferId) -> Option<Segment> {
        self.allocated.get(&id)?.segment
    }

    /// A buffer that is being used, whether or not its allocation was recorded.
    pub(super) fn used(&mut self, id: BufferId) -> &mut Buffer {
        if let Some(buffer) = self.allocated.get_mut(&id) {
            return buffer;
        }
        if self.views.len() >= VIEWS && !self.views.contains_key(&id) {
            let forgotten = self.older_views.drain().map(|it| it.0.get());
            self.highest_forgotten = forgotten.fold(self.highest_forgotten, u32::max);
            std::mem::swap(&mut self.views, &mut self.older_views);
        }
        self.views.entry(id).or_insert_with(|| {
            let walk = Walk { is_resumed: id.get() <= self.highest_forgotten, ..Walk::default() };
            self.older_views.remove(&id).unwrap_or(Buffer { segment: None, walks: [walk; 2] })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(offsets: &[u64]) -> Vec<&'static str> {
        let mut walk = Walk::default();
        offsets.iter().map(|&at| walk.step(at, 10).map_or("?", Pattern::name)).collect()
    }

    #[test]
    fn successive_offsets_give_the_pattern() {
        assert_eq!(walk(&[50, 60, 70, 70, 0, 10]), ["sequential"; 6]);
        assert_eq!(
            walk(&[0, 40, 80, 120, 0, 40])[1..],
            ["?", "strided", "strided", "sequential", "strided"]
        );
        assert_eq!(walk(&[80, 40, 0])[1..], ["?", "strided"]);
        assert_eq!(walk(&[0, 400, 70, 900])[1..], ["?", "random", "random"]);
    }

    #[test]
    fn only_views_that_fall_out_of_use_are_forgotten() {
        let mut buffers = Buffers::default();
        let mut write = |id, at| buffers.used(BufferId::new(id).unwrap()).walks[1].step(at, 10);
        for id in 2..5 * VIEWS as u32 {
            assert_eq!(write(id, 0), Some(Pattern::Sequential));
            let busy = write(1, 40 * u64::from(id));
            assert!(id < 4 || busy == Some(Pattern::Strided), "{id}");
        }
        assert_eq!([write(2, 500), write(2, 510)], [None, Some(Pattern::Sequential)]);
        assert!(buffers.views.len() + buffers.older_views.len() <= 2 * VIEWS);
    }
}
