//! The page that another user's processes get in place of the control page.
//!
//! The launcher copies to it the few settings that a process reads, and takes from it only the
//! counts and messages that a process reports. So that user can neither read what others have
//! reported, nor change how the recording is made.

use super::{Control, DROPPED_BY_CAUSE, Field, MESSAGE_WORDS, WORDS};
use crate::Loss;
use crate::mapping::Mapping;
use std::io;
use std::sync::atomic::Ordering;

/// The counts that only grow. [`Field::Unflushed`] also falls.
const COUNTS: [Field; 6] = [
    Field::Dropped,
    Field::DriversHooked,
    Field::DeviceLaunches,
    Field::CostHighNs,
    Field::CostLowNs,
    Field::CostOptionalNs,
];

impl Control {
    /// Adds what was reported in `page`, whose words `take` reads.
    fn add_reports(&self, page: &Self, take: impl Fn(usize) -> u64) {
        let by_cause = Loss::ALL.iter().map(|&cause| DROPPED_BY_CAUSE + cause as usize);
        // A total is read after its causes and raised before them, so it is never the lower.
        let indices = by_cause.chain(COUNTS.map(|it| it as usize));
        let amounts = Vec::from_iter(indices.map(|index| (index, take(index))));
        for (index, amount) in amounts.into_iter().rev().filter(|it| it.1 != 0) {
            let add = |count: u64| Some(count.saturating_add(amount));
            _ = self.0.words()[index].fetch_update(Ordering::AcqRel, Ordering::Acquire, add);
        }
        self.add(Field::Unflushed, take(Field::Unflushed as usize) as i64);
        if page.0.load(MESSAGE_WORDS) != 0 {
            page.messages().iter().for_each(|message| self.report_failure(message));
        }
    }

    /// A private copy of this page, with what the launcher has not yet taken from `user_pages`.
    pub fn with_reports_of(&self, user_pages: impl Iterator<Item = Self>) -> io::Result<Self> {
        let copy = Self(Mapping::vacant(8 * WORDS)?);
        // Backwards, so that the causes of dropped events are read before their total.
        (0..WORDS).rev().for_each(|index| copy.0.store(index, self.0.load(index)));
        user_pages.for_each(|page| copy.add_reports(&page, |index| page.0.load(index)));
        Ok(copy)
    }
}

#[cfg(target_os = "linux")]
impl Control {
    /// The size of a page.
    pub const BYTES: usize = 8 * WORDS;

    /// Makes a user's page at `offset` in `file`, which must have disk space there.
    pub fn create_user_page(&self, file: &std::fs::File, offset: u64) -> io::Result<Self> {
        let page = Self(Mapping::part_of(file, super::Access::Write, offset, Self::BYTES)?);
        (0..WORDS).for_each(|index| page.0.store(index, 0));
        page.set(Field::IsUserPage, 1);
        self.exchange_with(&page);
        page.0.store(0, super::MAGIC);
        Ok(page)
    }

    /// Updates the settings in a user's page, and takes what its processes have reported.
    pub fn exchange_with(&self, user_page: &Self) {
        const SETTINGS: [Field; 9] = [
            Field::Recording,
            Field::OverheadPpm,
            Field::SyncEach,
            Field::Stacks,
            Field::MappingsHoldLocks,
            Field::ClockOffsetNs,
            Field::AnnouncementKey,
            Field::Generation,
            Field::Passes,
        ];
        SETTINGS.into_iter().for_each(|field| user_page.set(field, self.get(field)));
        self.add_reports(user_page, |index| user_page.0.words()[index].swap(0, Ordering::AcqRel));
    }

    /// Maps the page in `grant` over this page, for a process that has changed user.
    pub(crate) fn replace_with(&self, grant: &crate::broker::Grant) {
        drop(self.0.occupy(&grant.file, grant.offset));
    }
}
