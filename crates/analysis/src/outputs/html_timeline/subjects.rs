//! Finds the report's row for an entry, and names the entries that have none.

use crate::outputs::timeline::Entry;
use crate::{RowIndex, names, row_name};
use kernelscope_trace::Kind;

/// Of names that have no row, and of calls. Marks of any more go unnamed.
const MOST_NAMES: usize = 1024;

/// What has marks and no row: a refused call, a graph's launch, or work that began before the window.
#[derive(Debug)]
pub struct Other {
    /// The event's kind.
    pub kind: Kind,
    /// The whole name.
    pub name: String,
    /// What is shown for a C++ kernel.
    pub short_name: Option<String>,
    /// Whether the subject is a kernel that communicates with other ranks.
    pub communicates: bool,
}

/// What marks are of: first the report's operations, and then the [others](Self::others).
#[derive(Debug)]
pub struct Subjects {
    index: RowIndex,
    /// The subjects that have no row.
    pub others: Vec<Other>,
    /// The names of API calls.
    pub calls: Vec<String>,
}

impl Subjects {
    pub(super) fn new(index: RowIndex) -> Self {
        Self { index, others: Vec::new(), calls: Vec::new() }
    }

    pub(super) fn of(&mut self, entry: &Entry<'_>) -> Option<u32> {
        let details = || (names::short(entry.name), entry.collective().is_some());
        let name = || row_name(entry.kind, &entry.name.text);
        self.row(entry).or_else(|| self.other(entry.kind, &name(), details))
    }

    /// The subject of a call that made several commands, and so is of none of them.
    pub(super) fn of_call(&mut self, name: &str) -> Option<u32> {
        self.other(Kind::Other, name, || (None, false))
    }

    fn other(
        &mut self,
        kind: Kind,
        name: &str,
        details: impl FnOnce() -> (Option<String>, bool),
    ) -> Option<u32> {
        let is_it = |it: &Other| it.kind == kind && it.name == name;
        let make = || {
            let (short_name, communicates) = details();
            Other { kind, name: name.into(), short_name, communicates }
        };
        Some(self.index.operations.len() as u32 + intern(&mut self.others, is_it, make)?)
    }

    pub(super) fn call(&mut self, name: &str) -> Option<u16> {
        intern(&mut self.calls, |it| it == name, || name.into())?.try_into().ok()
    }

    /// An event from outside the window can make a new row in the index, which the report does not have.
    fn row(&mut self, entry: &Entry<'_>) -> Option<u32> {
        let event = Some(entry.resolved).filter(|event| !event.is_refused())?;
        let device =
            entry.device.and_then(|name| self.index.devices.iter().position(|it| it == name));
        let owner = (event.process, device.map(|position| position as u32), event.kind);
        let (row, _) =
            self.index.find(owner, entry.event, &event.callers, || (entry.name.clone(), false));
        self.index.operations.get(row).copied()
    }
}

fn intern<T>(
    all: &mut Vec<T>,
    is_it: impl Fn(&T) -> bool,
    make: impl FnOnce() -> T,
) -> Option<u32> {
    let position = all.iter().position(is_it).unwrap_or(all.len());
    if position == all.len() && position < MOST_NAMES {
        all.push(make());
    }
    (position < MOST_NAMES).then_some(position as u32)
}
