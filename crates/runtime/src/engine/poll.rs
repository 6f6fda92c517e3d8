//! Finds how many of a serial queue's commands have ended, polling them in the cheapest order.
//!
//! On an H100, NVIDIA's driver takes 3.4 µs to find that one command has completed. But once the
//! driver has seen a queue's newest command complete, it knows that all earlier commands have too.

use crate::backend::Fence;

/// The newest command is polled again before each of this many older commands. If the device keeps
/// up with the host, the newest has ended by then.
const TRIES: usize = 8;

/// A queue's operations, oldest first.
pub(super) trait PendingOps {
    fn len(&self) -> usize;
    /// One fence for each of an operation's commands, in order.
    fn fences(&mut self, at: usize) -> &mut [Box<dyn Fence>];
}

/// What polling has shown of a queue.
#[derive(Clone, Copy)]
pub(super) struct Polled {
    /// The number of operations, from the oldest on, that were seen to have ended.
    pub(super) ended: usize,
    /// If true, ask about the other operations with [`Fence::has_ended_before_success`].
    pub(super) newest_has_succeeded: bool,
}

/// Polls until an operation has not ended, or the newest has succeeded.
#[inline]
pub(super) fn poll(line: &mut impl PendingOps) -> Polled {
    let len = line.len();
    for ended in 0..len {
        // If not even the oldest has ended, one poll is enough.
        let newest_has_succeeded = (1..=TRIES).contains(&ended)
            && line
                .fences(len - 1)
                .last_mut()
                .is_some_and(|it| it.has_ended() && it.has_succeeded());
        if newest_has_succeeded || !line.fences(ended).iter_mut().rev().all(|it| it.has_ended()) {
            return Polled { ended, newest_has_succeeded };
        }
    }
    Polled { ended: len, newest_has_succeeded: false }
}

/// The number of operations, from the oldest on, whose commands have all ended.
pub(super) fn count_ended(line: &mut impl PendingOps) -> usize {
    let Polled { ended, newest_has_succeeded } = poll(line);
    let rest = ended..if newest_has_succeeded { line.len() } else { ended };
    let has_ended =
        |&at: &usize| line.fences(at).iter_mut().rev().all(|it| it.has_ended_before_success());
    ended + rest.take_while(has_ended).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::{Ended, Result};
    use std::any::Any;
    use std::sync::{Arc, Mutex};

    /// A command that notes each question about it.
    struct Asked(usize, bool, Arc<Mutex<Vec<usize>>>);

    impl Fence for Asked {
        fn has_ended(&mut self) -> bool {
            self.2.lock().unwrap().push(self.0);
            self.1
        }

        fn has_succeeded(&self) -> bool {
            self.1
        }

        fn ending(&mut self) -> Result<Ended> {
            unreachable!()
        }

        fn native(&self) -> &dyn Any {
            self
        }
    }

    impl PendingOps for Vec<Box<dyn Fence>> {
        fn len(&self) -> usize {
            self.as_slice().len()
        }

        fn fences(&mut self, at: usize) -> &mut [Box<dyn Fence>] {
            &mut self[at..=at]
        }
    }

    #[test]
    fn the_newest_command_is_asked_about_early_and_a_few_times_at_most() {
        let questions = |len: usize, ended: usize| {
            let log = Arc::new(Mutex::new(Vec::new()));
            let mut line: Vec<_> = (0..len)
                .map(|at| Box::new(Asked(at, at < ended, log.clone())) as Box<dyn Fence>)
                .collect();
            assert_eq!(count_ended(&mut line), ended);
            log.lock().unwrap().clone()
        };
        assert_eq!(questions(5, 0), [0]);
        assert_eq!(questions(5, 5), [0, 4, 1, 2, 3, 4]);
        assert_eq!(questions(100, 50).len(), 51 + TRIES);
    }
}
