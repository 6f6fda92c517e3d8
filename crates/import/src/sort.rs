//! Sorts any number of fixed-size records in bounded memory, by merging sorted runs from a temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

/// The memory for one run, and later for the buffers of all runs together.
const MEMORY_BYTES: usize = 16 << 20;

/// Takes records of `N` words, and orders them by their first word, then by their second, and so on.
pub(crate) struct Sorter<const N: usize> {
    records: Vec<[u64; N]>,
    most_records: usize,
    file: Option<File>,
    /// Each stored run's positions in the file, in records.
    runs: Vec<Range<u64>>,
}

impl<const N: usize> Default for Sorter<N> {
    fn default() -> Self {
        let most_records = MEMORY_BYTES / size_of::<[u64; N]>();
        Self { records: Vec::new(), most_records, file: None, runs: Vec::new() }
    }
}

impl<const N: usize> Sorter<N> {
    #[inline]
    pub(crate) fn push(&mut self, record: impl Into<[u64; N]>) -> io::Result<()> {
        self.records.push(record.into());
        if self.records.len() < self.most_records { Ok(()) } else { self.store_run() }
    }

    fn store_run(&mut self) -> io::Result<()> {
        self.records.sort_unstable();
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all(bytemuck::cast_slice(&self.records))?;
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + self.records.len() as u64);
        self.records.clear();
        Ok(())
    }

    pub(crate) fn finish(mut self) -> io::Result<Sorted<N>> {
        let buffer_records = (self.most_records / self.runs.len().max(4)).max(1) as u64;
        self.records.sort_unstable();
        let stored =
            self.runs.into_iter().map(|stored| Run { stored, buffer: Vec::new().into_iter() });
        let last = Run { stored: 0..0, buffer: self.records.into_iter() };
        let (runs, heads) = (Vec::from_iter(stored.chain([last])), BinaryHeap::new());
        let mut sorted = Sorted { file: self.file, buffer_records, runs, heads };
        for (index, run) in sorted.runs.iter_mut().enumerate() {
            let head = run.next(sorted.file.as_ref(), buffer_records)?;
            sorted.heads.extend(head.map(|record| Reverse((record, index))));
        }
        Ok(sorted)
    }
}

struct Run<const N: usize> {
    /// The records that follow the buffer's.
    stored: Range<u64>,
    buffer: std::vec::IntoIter<[u64; N]>,
}

impl<const N: usize> Run<N> {
    #[inline]
    fn next(&mut self, file: Option<&File>, buffer_records: u64) -> io::Result<Option<[u64; N]>> {
        if let Some(mut file) = file.filter(|_| self.buffer.len() == 0 && !self.stored.is_empty()) {
            let count = buffer_records.min(self.stored.end - self.stored.start);
            let mut records = vec![[0; N]; count as usize];
            file.seek(SeekFrom::Start(self.stored.start * size_of::<[u64; N]>() as u64))?;
            file.read_exact(bytemuck::cast_slice_mut(&mut records))?;
            (self.stored.start, self.buffer) = (self.stored.start + count, records.into_iter());
        }
        Ok(self.buffer.next())
    }
}

/// A [`Sorter`]'s records, in order.
pub(crate) struct Sorted<const N: usize> {
    file: Option<File>,
    buffer_records: u64,
    runs: Vec<Run<N>>,
    /// The least record of each run that has any left, with the run's index.
    heads: BinaryHeap<Reverse<([u64; N], usize)>>,
}

impl<const N: usize> Sorted<N> {
    /// The next record, if there is one and its first word `is_wanted`.
    #[inline]
    pub(crate) fn next_if<T: From<[u64; N]>>(
        &mut self,
        is_wanted: impl Fn(u64) -> bool,
    ) -> io::Result<Option<T>> {
        let Some(mut head) = self.heads.peek_mut().filter(|head| is_wanted(head.0.0[0])) else {
            return Ok(None);
        };
        let Reverse((record, index)) = *head;
        match self.runs[index].next(self.file.as_ref(), self.buffer_records)? {
            Some(next) => head.0.0 = next,
            None => drop(PeekMut::pop(head)),
        }
        Ok(Some(record.into()))
    }

    #[inline]
    pub(crate) fn next<T: From<[u64; N]>>(&mut self) -> io::Result<Option<T>> {
        self.next_if(|_| true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_runs_equal_a_sort_in_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [0, 1, 63, 64, 65, 128, 1000, 5000] {
            let mut records =
                Vec::from_iter((0..count).map(|_| [random.u64(..50), random.u64(..)]));
            let mut sorter = Sorter { most_records: 64, ..Sorter::default() };
            records.iter().for_each(|&record| sorter.push(record).unwrap());
            assert_eq!(sorter.runs.len(), count / 64);
            let mut sorted = sorter.finish().unwrap();
            records.sort_unstable();
            assert_eq!(
                Vec::<[u64; 2]>::from_iter(std::iter::from_fn(|| sorted.next().unwrap())),
                records
            );
        }
    }
}
