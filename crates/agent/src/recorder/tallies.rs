//! Counts the commands that a budget skips, by updating one record in place for each group of
//! similar commands.
//!
//! This reads no clock and touches no new memory, which together are most of the cost of a full
//! record.

use kernelscope_record::region::Slot;
use kernelscope_record::{Detail, Event, Kind, State, Status, word};
use std::cell::{Cell, RefCell};

const PLACES: usize = 64;

/// The kind, call, device, name and queue, and a kernel's sizes.
type Key = [u64; 7];

struct Tally {
    key: Key,
    slot: Slot,
    count: u64,
    bytes: u64,
}

pub(super) struct Tallies {
    places: RefCell<[Option<Tally>; PLACES]>,
    /// A bit for each slot that is in use.
    taken: Cell<u64>,
}

#[inline(always)]
fn key_of(event: &Event) -> (Key, usize, u64) {
    let [head, name, queue] = [word::HEAD, word::NAME, word::ORIGIN].map(|at| event.0[at]);
    let detail: [u64; 4] = std::array::from_fn(|at| event.0[word::DETAIL + at]);
    // Every detail that has bytes has them in its first word.
    let ([x, y, z, local], bytes) =
        if head as u8 == Kind::Kernel as u8 { (detail, 0) } else { ([0; 4], detail[0]) };
    let place = crate::sys::registry::spread(
        (head ^ name << 8 ^ queue >> 8 ^ x << 16 ^ y << 28) as usize,
        PLACES,
    );
    ([head, name, queue, x, y, z, local], place, bytes)
}

impl Tallies {
    pub(super) const fn new() -> Self {
        Self { places: RefCell::new([const { None }; PLACES]), taken: Cell::new(0) }
    }

    /// Counts a command, if its group has an open record.
    #[inline(always)]
    pub(super) fn count(&self, event: &Event) -> bool {
        let (key, place, bytes) = key_of(event);
        let Ok(mut places) = self.places.try_borrow_mut() else { return false };
        let Some(tally) = &mut places[place] else { return false };
        if tally.key.iter().zip(key).fold(0, |differs, (held, new)| differs | (held ^ new)) != 0 {
            return false;
        }
        tally.count += 1;
        tally.slot.set_count(tally.count);
        if bytes != 0 {
            tally.bytes += bytes;
            tally.slot.set_bytes(tally.bytes);
        }
        true
    }

    /// The record with which a group's count begins.
    pub(super) fn first_record(event: &Event) -> Event {
        let event = event.with_count(1).with_status(Status::new(State::Queued));
        match key_of(&event) {
            (.., 0) => event,
            (.., bytes) => event.with_detail(Detail::Move { bytes, from: None, to: None }),
        }
    }

    /// Continues counting the group of `event` in `slot`, which holds its first record.
    pub(super) fn keep(&self, event: &Event, slot: Slot, now_ns: u64) {
        let (key, place, bytes) = key_of(event);
        let tally = Tally { key, slot, count: 1, bytes };
        self.taken.update(|taken| taken | 1 << place);
        let ended = match self.places.try_borrow_mut() {
            Ok(mut places) => places[place].replace(tally),
            Err(_) => Some(tally),
        };
        ended.into_iter().for_each(|tally| tally.close(now_ns));
    }

    /// Ends every record, so that the launcher can collect them.
    pub(super) fn close(&self, now_ns: u64) {
        if self.taken.get() != 0
            && let Ok(mut places) = self.places.try_borrow_mut()
        {
            let mut taken = self.taken.take();
            while taken != 0 {
                places[taken.trailing_zeros() as usize]
                    .take()
                    .into_iter()
                    .for_each(|it| it.close(now_ns));
                taken &= taken - 1;
            }
        }
    }

    /// For the child of a fork: the records are the parent's.
    pub(super) fn forget(&self) {
        self.places.replace([const { None }; PLACES]);
    }
}

impl Tally {
    fn close(self, now_ns: u64) {
        self.slot.set_host_end(now_ns);
        self.slot.close(Status::new(State::Untimed));
    }
}
