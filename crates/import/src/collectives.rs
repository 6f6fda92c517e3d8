//! What the profiler says of a kernel that communicates.

use crate::event::RawEvent;
use kernelscope_trace::CollectiveKind::{self, AllToAll, Other, ReduceScatter, Scatter};
use kernelscope_trace::api::table::collective_named;
use xxhash_rust::xxh64::xxh64;

/// What the collectives of one operation and process group share.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Exchange {
    pub(crate) kind: CollectiveKind,
    pub(crate) communicator: Option<u64>,
    pub(crate) ranks: Option<u64>,
}

fn element_bytes(data_type: &[u8]) -> Option<u64> {
    Some(match data_type {
        b"Byte" | b"Char" | b"Bool" | [b'F', b'l', b'o', b'a', b't', b'8', ..] => 1,
        b"Half" | b"BFloat16" | b"Short" => 2,
        b"Float" | b"Int" => 4,
        b"Double" | b"Long" | b"ComplexFloat" => 8,
        _ => return None,
    })
}

impl Exchange {
    pub(crate) fn of(event: &RawEvent) -> Option<Self> {
        let name = str::from_utf8(&event.collective).ok().filter(|it| !it.is_empty())?;
        Some(Self {
            // PyTorch makes a barrier from an all-reduce.
            kind: CollectiveKind::mentioned_in(if name == "barrier" { "allreduce" } else { name })
                .unwrap_or(Other),
            communicator: (!event.group.is_empty())
                .then(|| xxh64(&event.group_ranks, xxh64(&event.group, 0))),
            ranks: event.numbers.group_size,
        })
    }

    /// For an older file, which says nothing more of the kernel. Some builds of NCCL give all their kernels one name, so
    /// the operator is the better evidence. The group is taken to be all the ranks.
    pub(crate) fn implied(
        kernel: &str,
        operator: Option<&str>,
        ranks: Option<u64>,
    ) -> Option<Self> {
        let named = collective_named(kernel)?;
        let called =
            operator.filter(|it| it.contains("c10d")).and_then(CollectiveKind::mentioned_in);
        Some(Self { kind: called.unwrap_or(named), communicator: None, ranks })
    }

    /// The size of the message, or where each rank has its own piece, of one piece.
    pub(crate) fn bytes(&self, event: &RawEvent) -> Option<u64> {
        let elements = match self.kind {
            ReduceScatter | Scatter => event.numbers.elements_out?,
            AllToAll => event.numbers.elements_in?.checked_div(self.ranks?)?,
            _ => event.numbers.elements_in?,
        };
        elements.checked_mul(element_bytes(&event.data_type)?)
    }
}
