//! Finds the report's row for an entry, and names the entries that have none.

use super::Process;
use crate::outputs::timeline::Entry;
use crate::report::{self, Operation, Variant};
use crate::rules::is_past_limit;
use crate::sites::Site;
use crate::{By, Outcome, names, row_name};
use kernelscope_trace::Kind;
use rustc_hash::FxHashMap;

/// Of names that have no row, and of calls. Marks of any more go unnamed.
const MOST_NAMES: usize = 1024;

/// What tells a row from the others of its kind, name and device.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
struct Part {
    variant: Option<Variant>,
    /// A CUDA kernel's registers and shared memory.
    resources: Option<(u64, Option<u64>)>,
    queue: Option<u32>,
    process: Option<report::Process>,
    thread: Option<u32>,
    site: Option<Site>,
    /// The operator or the module.
    label: Option<String>,
    remainder: bool,
}

/// A row's name, kind and device.
type Key = (String, Kind, Option<String>);

/// What has marks and no row: a refused call, a graph's launch, or work that began before the window.
#[derive(Debug)]
pub struct Other {
    /// The event's kind.
    pub kind: Kind,
    /// The whole name.
    pub name: String,
    /// What is shown for a C++ kernel.
    pub short_name: Option<String>,
}

/// What marks are of: first the report's operations, and then the [others](Self::others).
#[derive(Debug)]
pub struct Subjects {
    by: By,
    rows: u32,
    positions: FxHashMap<Key, FxHashMap<Part, u32>>,
    /// The subjects that have no row.
    pub others: Vec<Other>,
    /// The names of API calls.
    pub calls: Vec<String>,
}

impl Subjects {
    pub(super) fn new(operations: &[Operation], by: By) -> Self {
        let mut positions = FxHashMap::<Key, FxHashMap<_, _>>::default();
        for (position, row) in (0..).zip(operations) {
            let launch = row.launch.filter(|_| row.variant.is_some());
            let part = Part {
                resources: launch.and_then(|it| Some((it.registers?, it.shared_memory_bytes))),
                variant: row.variant.clone(),
                queue: row.queue,
                process: row.process.clone(),
                thread: row.thread,
                site: row.site.clone(),
                label: row.operator.clone().or_else(|| row.module.clone()),
                remainder: row.remainder,
            };
            positions
                .entry((row.name.clone(), row.kind, row.device.clone()))
                .or_default()
                .insert(part, position);
        }
        let rows = operations.len() as u32;
        Self { by, rows, positions, others: Vec::new(), calls: Vec::new() }
    }

    pub(super) fn of(&mut self, entry: &Entry<'_>, process: Option<&Process>) -> Option<u32> {
        let short_name = || names::short(entry.name);
        let name = || row_name(entry.kind, &entry.name.text);
        self.row(entry, process).or_else(|| self.other(entry.kind, &name(), short_name))
    }

    /// The subject of a call that made several commands, and so is of none of them.
    pub(super) fn of_call(&mut self, name: &str) -> Option<u32> {
        self.other(Kind::Other, name, || None)
    }

    fn other(
        &mut self,
        kind: Kind,
        name: &str,
        short_name: impl FnOnce() -> Option<String>,
    ) -> Option<u32> {
        let is_it = |it: &Other| it.kind == kind && it.name == name;
        let make = || Other { kind, name: name.into(), short_name: short_name() };
        Some(self.rows + intern(&mut self.others, is_it, make)?)
    }

    pub(super) fn call(&mut self, name: &str) -> Option<u32> {
        intern(&mut self.calls, |it| it == name, || name.into())
    }

    fn row(&self, entry: &Entry<'_>, process: Option<&Process>) -> Option<u32> {
        let name = row_name(entry.kind, &entry.name.text).into_owned();
        let rows = self.positions.get(&(name, entry.kind, entry.device.map(String::from)));
        let rows = rows.filter(|_| entry.outcome != Outcome::Refused)?;
        let wanted = self.part(entry, process);
        // Past the report's limits, a variant loses its sizes, and a queue its number.
        let rest = || {
            let variant = wanted.variant.as_ref().map(|_| Variant::of(entry.name, None));
            Part { variant, resources: wanted.resources, remainder: true, ..Part::default() }
        };
        rows.get(&wanted).or_else(|| rows.get(&rest())).copied()
    }

    fn part(&self, entry: &Entry<'_>, process: Option<&Process>) -> Part {
        let (whole, identity) = (Part::default(), || process.map(|it| it.identity.clone()));
        match (self.by, entry.event.queue()) {
            (By::Name, _) => whole,
            (By::Variant, _) if entry.kind != Kind::Kernel => whole,
            _ if is_past_limit(entry.event) => Part { remainder: true, ..whole },
            (By::Variant, _) => Part {
                variant: Some(Variant::of(entry.name, entry.work_size())),
                resources: entry.name.registers.map(|it| (it, entry.name.shared_bytes)),
                ..whole
            },
            (By::Queue, Some(queue)) => {
                Part { queue: Some(queue.get()), process: identity(), ..whole }
            }
            (By::Queue, None) => whole,
            (By::Process, _) => Part { process: identity(), ..whole },
            (By::Thread, _) => Part {
                thread: entry.thread(),
                process: entry.thread().and_then(|_| identity()),
                ..whole
            },
            (By::Site, _) => Part { site: entry.site().cloned(), ..whole },
            (By::Operator, _) => Part { label: entry.operator().map(Into::into), ..whole },
            (By::Module, _) => Part { label: entry.module().map(Into::into), ..whole },
        }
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
