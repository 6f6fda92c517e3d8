//! The processes of an HTML timeline.

use crate::report;
use crate::resolve::Resolver;

/// A recorded process.
#[derive(Clone, Debug)]
pub struct Process {
    /// As the report names it.
    pub identity: report::Process,
}

/// The processes whose definitions were recorded, by trace and then by their first events. Also gives
/// the position in that list of each of the resolver's processes.
pub(super) fn list(resolver: &Resolver) -> (Vec<Process>, Vec<Option<usize>>) {
    let mut sorted = Vec::from_iter(resolver.processes.iter().enumerate());
    sorted.sort_by_key(|(_, process)| (process.trace, process.first_ns, process.last_ns));
    let (mut list, mut positions) = (Vec::new(), vec![None; sorted.len()]);
    for (position, process) in sorted {
        let Some(identity) = process.identity() else { continue };
        positions[position] = Some(list.len());
        list.push(Process { identity });
    }
    (list, positions)
}
