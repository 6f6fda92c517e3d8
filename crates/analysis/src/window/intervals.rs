//! A window's intervals of time. A range can occur millions of times, so most go to a temporary file.

use crate::base::{IntervalSet, WallNs};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, PoisonError};

type Interval = (WallNs, WallNs);

const INTERVAL_BYTES: usize = 16;
/// The intervals that are read from the file together.
const PAGE: usize = 256;
/// The pages that are written together, and the pages that are cached: 1 MiB each.
const PAGES_IN_MEMORY: usize = 256;

/// Wall-clock intervals that are in order, apart from one another, and not empty.
#[derive(Clone, Debug, Default)]
pub(crate) struct Intervals(Arc<Store>);

/// Takes intervals in the order of their starts.
#[derive(Debug, Default)]
pub(super) struct Store {
    pages: Option<Mutex<Pages>>,
    /// The end of each page's last interval.
    page_ends: Vec<WallNs>,
    /// The intervals that follow the pages. The last interval is always here.
    latest: Vec<Interval>,
    total_ns: u64,
}

#[derive(Debug)]
struct Pages {
    file: File,
    /// Pages with their numbers, each at its number modulo the length.
    cache: Vec<Option<(usize, Vec<Interval>)>>,
}

impl Store {
    pub(super) fn extend(&mut self, spans: IntervalSet) {
        for (start, end) in spans.into_intervals() {
            match self.latest.last_mut() {
                Some(last) if start <= last.1 => {
                    self.total_ns += end.saturating_sub(last.1);
                    last.1 = last.1.max(end);
                }
                _ => {
                    // After one failure the length is past this, and the rest stays in memory.
                    if self.latest.len() == PAGE * PAGES_IN_MEMORY {
                        drop(self.move_to_file());
                    }
                    self.latest.push((start, end));
                    self.total_ns += end - start;
                }
            }
        }
    }

    fn move_to_file(&mut self) -> io::Result<()> {
        let pages = match &mut self.pages {
            Some(pages) => pages,
            none => {
                let (file, cache) = (tempfile::tempfile()?, vec![None; PAGES_IN_MEMORY]);
                none.insert(Mutex::new(Pages { file, cache }))
            }
        };
        let times = self.latest.iter().flat_map(|&(start, end)| [start.0, end.0]);
        let bytes = Vec::from_iter(times.flat_map(u64::to_le_bytes));
        pages.get_mut().unwrap_or_else(PoisonError::into_inner).file.write_all(&bytes)?;
        self.page_ends.extend(self.latest.chunks(PAGE).map(|page| page[PAGE - 1].1));
        self.latest.clear();
        Ok(())
    }

    pub(super) fn finish(self) -> Intervals {
        Intervals(Arc::new(self))
    }

    #[inline(never)]
    fn first_in_file_after(&self, time: WallNs) -> Option<Interval> {
        let number = self.page_ends.partition_point(|&end| end <= time);
        let mut pages = self.pages.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        let page = pages.get(number).expect("cannot read the window's own temporary file");
        first_after(page, time)
    }
}

impl Pages {
    fn get(&mut self, number: usize) -> io::Result<&[Interval]> {
        let slot = &mut self.cache[number % PAGES_IN_MEMORY];
        if let Some(cached) = slot.take().filter(|cached| cached.0 == number) {
            return Ok(&slot.insert(cached).1);
        }
        let mut bytes = [0; PAGE * INTERVAL_BYTES];
        self.file.seek(SeekFrom::Start(number as u64 * bytes.len() as u64))?;
        self.file.read_exact(&mut bytes)?;
        let pairs = bytes.as_chunks::<8>().0.as_chunks::<2>().0;
        let page =
            pairs.iter().map(|pair| Interval::from(pair.map(u64::from_le_bytes).map(WallNs)));
        Ok(&slot.insert((number, page.collect())).1)
    }
}

#[inline]
fn first_after(intervals: &[Interval], time: WallNs) -> Option<Interval> {
    intervals.get(intervals.partition_point(|&(_, end)| end <= time)).copied()
}

impl Intervals {
    pub(crate) fn of(spans: IntervalSet) -> Self {
        let mut store = Store::default();
        store.extend(spans);
        store.finish()
    }

    /// The first interval that ends after `time`.
    #[inline]
    fn first_after(&self, time: WallNs) -> Option<Interval> {
        match self.0.page_ends.last() {
            Some(&end) if time < end => self.0.first_in_file_after(time),
            _ => first_after(&self.0.latest, time),
        }
    }

    #[inline]
    pub(crate) fn contains(&self, time: WallNs) -> bool {
        self.first_after(time).is_some_and(|(start, _)| start <= time)
    }

    /// The parts of an interval that lie within these.
    #[inline]
    pub(crate) fn clip(&self, start: WallNs, end: WallNs) -> impl Iterator<Item = Interval> {
        let mut next_after = Some(start);
        std::iter::from_fn(move || {
            let (from, to) = self.first_after(next_after?).filter(|next| next.0 < end)?;
            next_after = Some(to).filter(|&to| to < end);
            Some((from.max(start), to.min(end)))
        })
    }

    /// Whether an interval is partly within these and partly not.
    pub(super) fn cuts(&self, start: WallNs, end: WallNs) -> bool {
        self.clip(start, end).next().is_some_and(|part| part != (start, end))
    }

    pub(crate) fn start(&self) -> Option<WallNs> {
        self.first_after(WallNs(0)).map(|first| first.0)
    }

    pub(crate) fn end(&self) -> WallNs {
        self.0.latest.last().map_or(WallNs(0), |last| last.1)
    }

    pub(crate) fn total_ns(&self) -> u64 {
        self.0.total_ns
    }
}
