//! How `top` gets a launcher's totals: `top` increments a counter in the control page, and the
//! launcher answers with a file in the spool. So an unwatched run writes nothing, and no run is too
//! long to watch.

use kernelscope_analysis::live::Snapshot;
use kernelscope_record::bulletin;
use kernelscope_record::control::{Control, Field};
use kernelscope_record::spool::Spool;
use serde::{Deserialize, Serialize};
use std::io;

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Answer {
    /// The number of the latest request that this answers.
    pub(crate) question: u64,
    pub(crate) program: String,
    /// The time since the recording began.
    pub(crate) elapsed_ns: u64,
    pub(crate) totals: Snapshot,
}

/// Requests the totals, and returns the request's number.
pub(super) fn ask(control: &Control) -> u64 {
    control.add(Field::TotalsAsked, 1)
}

/// The number of the latest request, which is zero before the first.
pub(crate) fn question(control: &Control) -> u64 {
    control.get(Field::TotalsAsked)
}

impl Answer {
    pub(crate) fn give(&self, spool: &Spool) -> io::Result<()> {
        bulletin::post(&spool.totals(), &serde_json::to_vec(self)?)
    }

    /// The latest answer, if there is one.
    pub(super) fn take(spool: &Spool) -> serde_json::Result<Option<Self>> {
        bulletin::read(&spool.totals(), u64::MAX)
            .ok()
            .map(|bytes| serde_json::from_slice(&bytes))
            .transpose()
    }
}
