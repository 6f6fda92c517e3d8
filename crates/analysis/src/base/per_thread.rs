//! Some state for each thread of each process.

use super::slot;
use rustc_hash::FxHashMap;

/// A program can start a thread for each task. Past this many, the old ones are forgotten.
const MOST_THREADS: usize = 1 << 12;

#[derive(Debug, Default)]
pub(crate) struct PerThread<T> {
    /// Each process's latest thread is kept out of the map.
    latest: Vec<(u32, T)>,
    others: FxHashMap<(u32, u32), T>,
}

impl<T: Default> PerThread<T> {
    #[inline(always)]
    pub(crate) fn of(&mut self, process: u32, thread: u32) -> &mut T {
        if self.latest.get(process as usize).is_none_or(|it| it.0 != thread) {
            self.switch(process, thread);
        }
        &mut self.latest[process as usize].1
    }

    pub(crate) fn all(&mut self) -> impl Iterator<Item = &mut T> {
        self.others.values_mut().chain(self.latest.iter_mut().map(|it| &mut it.1))
    }

    #[inline(never)]
    fn switch(&mut self, process: u32, thread: u32) {
        let next = self.others.remove(&(process, thread)).unwrap_or_default();
        if self.others.len() >= MOST_THREADS {
            self.others.clear();
        }
        let (thread, state) = std::mem::replace(slot(&mut self.latest, process), (thread, next));
        self.others.insert((process, thread), state);
    }
}
