//! Numbers the commands that signal one event, and tracks the number up to which all have ended.

use std::collections::BTreeSet;

/// An event's value stands for every command up to it, whatever order their handlers run in.
#[derive(Default)]
pub(crate) struct Progress {
    begun: u64,
    reached: u64,
    /// The commands that ended before an earlier command did.
    early: BTreeSet<u64>,
}

impl Progress {
    /// The next command's value.
    pub(crate) fn begin(&mut self) -> u64 {
        self.begun += 1;
        self.begun
    }

    /// Notes a command's end, and gives the value that the event must now have at least.
    pub(crate) fn end(&mut self, value: u64) -> u64 {
        if value == self.reached + 1 {
            self.reached = value;
        } else {
            self.early.insert(value);
        }
        while self.early.remove(&(self.reached + 1)) {
            self.reached += 1;
        }
        self.reached
    }

    /// Whether every command up to `value` has ended.
    pub(crate) fn has_reached(&self, value: u64) -> bool {
        self.reached >= value
    }

    /// The number of commands from the oldest unfinished one onwards.
    pub(crate) fn pending(&self) -> u64 {
        self.begun - self.reached
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_early_end_does_not_release_those_who_wait_for_an_earlier_command() {
        let mut progress = super::Progress::default();
        assert_eq!([(); 5].map(|()| progress.begin()), [1, 2, 3, 4, 5]);
        assert_eq!([3, 1, 4].map(|it| progress.end(it)), [0, 1, 1]);
        assert_eq!(progress.pending(), 4);
        assert_eq!([1, 2, 3].map(|it| progress.has_reached(it)), [true, false, false]);
        assert_eq!([2, 5].map(|it| progress.end(it)), [4, 5]);
        assert_eq!(progress.pending(), 0);
    }
}
