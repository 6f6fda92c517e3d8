//! Reads CUPTI's activity records.

use super::calls::Domain;
use kernelscope_record::{Kind, Segment, WorkSize};
use std::ffi::{CStr, c_char};

const COPY: u32 = 1;
const SET: u32 = 2;
const DRIVER_CALL: u32 = 4;
const RUNTIME_CALL: u32 = 5;
const DEVICE: u32 = 8;
/// The kind that leaves kernels free to run at the same time.
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;
const MEMORY: u32 = 49;

pub(super) const KINDS: [u32; 6] = [DEVICE, KERNEL, COPY, PEER_COPY, SET, MEMORY];
pub(super) const CALL_KINDS: [u32; 2] = [RUNTIME_CALL, DRIVER_CALL];

/// Where the fields that all commands have lie in one kind of record. The end follows the start.
struct CommandLayout {
    start: usize,
    device: usize,
    stream: usize,
    correlation: usize,
}

/// The offsets of fields, in bytes. Those that no version has moved are in [`Layout::read`].
pub(super) struct Layout {
    kernel: CommandLayout,
    copy: CommandLayout,
    peer_copy: CommandLayout,
    set: CommandLayout,
}

/// CUPTI 12.0 to 13.5 differ only at the ends of their records: `Kernel9` to `Kernel13`, `Memcpy5`
/// to `Memcpy7`, `MemcpyPtoP4` and `5`, `Memset4` and `5`, `Memory3` and `4`, `Device4` to `Device6`.
const SINCE_12: Layout = Layout {
    kernel: CommandLayout { start: 16, device: 40, stream: 48, correlation: 92 },
    copy: CommandLayout { start: 16, device: 32, stream: 40, correlation: 44 },
    peer_copy: CommandLayout { start: 16, device: 32, stream: 40, correlation: 60 },
    set: CommandLayout { start: 16, device: 32, stream: 40, correlation: 44 },
};

/// What a device did for a command.
#[derive(Clone, Copy, Debug)]
pub(super) enum Work<'a> {
    Kernel {
        symbol: &'a [u8],
        size: WorkSize,
        registers: u16,
        shared_bytes: u64,
    },
    /// A copy, with the sort of the host's memory if it has a side there.
    Copy {
        kind: Kind,
        bytes: u64,
        is_peer: bool,
        host: Option<Segment>,
        is_blocking: bool,
    },
    Set {
        bytes: u64,
    },
}

/// One record. Times are on CUPTI's clock, and a correlation ties a call to what it caused.
#[derive(Clone, Copy, Debug)]
pub(super) enum Activity<'a> {
    Device { number: u32, name: &'a [u8], uuid: u128 },
    Call { correlation: u32, domain: Domain, id: u32, span: [u64; 2], thread: u32, code: i32 },
    Command { correlation: u32, device: u32, stream: u32, span: [u64; 2], work: Work<'a> },
    Memory { correlation: u32, device: u32, kind: Kind, at_ns: u64, block: Block },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    pub(super) address: u64,
    pub(super) bytes: u64,
    pub(super) segment: Segment,
}

/// `None` for a module's own variables, which the program neither allocates nor frees.
fn segment(memory_kind: u32) -> Option<Segment> {
    Some(match memory_kind {
        1 => Segment::Host,
        2 => Segment::Pinned,
        3 => Segment::Global,
        4 => Segment::Image,
        5 => Segment::Shared,
        _ => return None,
    })
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.0.get(at..)?.first_chunk().copied()
    }

    fn u32(&self, at: usize) -> Option<u32> {
        self.bytes(at).map(u32::from_ne_bytes)
    }

    fn u64(&self, at: usize) -> Option<u64> {
        self.bytes(at).map(u64::from_ne_bytes)
    }

    fn span(&self, at: usize) -> Option<[u64; 2]> {
        Some([self.u64(at)?, self.u64(at + 8)?])
    }

    /// # Safety
    /// The field must be null, or point to a C string.
    unsafe fn text(&self, at: usize) -> Option<&'a [u8]> {
        let text = std::ptr::with_exposed_provenance::<c_char>(self.u64(at)? as usize);
        // SAFETY: as this function's.
        Some(if text.is_null() { b"" } else { unsafe { CStr::from_ptr(text) }.to_bytes() })
    }

    fn command(&self, at: &CommandLayout, work: Work<'a>) -> Option<Activity<'a>> {
        Some(Activity::Command {
            correlation: self.u32(at.correlation)?,
            device: self.u32(at.device)?,
            stream: self.u32(at.stream)?,
            span: self.span(at.start)?,
            work,
        })
    }

    fn launch_size(&self) -> Option<WorkSize> {
        let along = |at: usize| Some([self.u32(at)?, self.u32(at + 4)?, self.u32(at + 8)?]);
        let [grid, block] = [along(52)?, along(64)?].map(|sizes| sizes.map(|it| it as usize));
        let threads: [usize; 3] = std::array::from_fn(|axis| grid[axis] * block[axis]);
        let dimensions = threads.iter().rposition(|&it| it > 1).map_or(1, |axis| axis + 1);
        Some(WorkSize::new(&threads[..dimensions], Some(&block[..dimensions])))
    }

    fn copy(&self) -> Option<Work<'a>> {
        let [direction, from, to, flags] = self.bytes(4)?;
        let (kind, host) = match direction {
            1 | 3 => (Kind::HostToDevice, segment(from.into())),
            2 | 4 => (Kind::DeviceToHost, segment(to.into())),
            9 => (Kind::HostToHost, None),
            5..=8 | 10 => (Kind::DeviceToDevice, None),
            _ => (Kind::Other, None),
        };
        // A copy within the device does not wait, even when its call is not an asynchronous one.
        let is_blocking = flags & 1 == 0 && kind != Kind::DeviceToDevice;
        Some(Work::Copy { kind, bytes: self.u64(8)?, is_peer: direction == 10, host, is_blocking })
    }
}

impl Layout {
    /// The layout for a `CUPTI_API_VERSION`. Those of CUDA 12 are 18 to 28, and later ones spell out CUDA's.
    pub(super) fn of(version: u32) -> Option<&'static Self> {
        matches!(version, 18..100 | 120_000..140_000).then_some(&SINCE_12)
    }

    /// `None` for a record that the agent has no use for.
    ///
    /// # Safety
    /// `record` must begin with a record of this layout's CUPTI, in a buffer that it has just given.
    pub(super) unsafe fn read<'a>(&self, record: &'a [u8]) -> Option<Activity<'a>> {
        let it = Fields(record);
        match it.u32(0)? {
            KERNEL => {
                let work = Work::Kernel {
                    // SAFETY: this is the field `name`.
                    symbol: unsafe { it.text(104) }?,
                    size: it.launch_size()?,
                    registers: u16::from_ne_bytes(it.bytes(6)?),
                    shared_bytes: u64::from(it.u32(76)?) + u64::from(it.u32(80)?),
                };
                it.command(&self.kernel, work)
            }
            COPY => it.command(&self.copy, it.copy()?),
            PEER_COPY => it.command(&self.peer_copy, it.copy()?),
            SET => it.command(&self.set, Work::Set { bytes: it.u64(8)? }),
            kind @ (DRIVER_CALL | RUNTIME_CALL) => Some(Activity::Call {
                domain: if kind == DRIVER_CALL { Domain::Driver } else { Domain::Runtime },
                id: it.u32(4)?,
                span: it.span(8)?,
                thread: it.u32(28)?,
                correlation: it.u32(32)?,
                code: it.u32(36)? as i32,
            }),
            MEMORY => Some(Activity::Memory {
                kind: *[Kind::Allocate, Kind::Free].get(it.u32(4)?.checked_sub(1)? as usize)?,
                block: Block {
                    segment: segment(it.u32(8)?)?,
                    address: it.u64(16)?,
                    bytes: it.u64(24)?,
                },
                correlation: it.u32(12)?,
                at_ns: it.u64(32)?,
                device: it.u32(52)?,
            }),
            DEVICE => {
                let [is_visible, is_partition] = it.bytes(144)?.map(|flag| flag != 0);
                is_visible.then_some(Activity::Device {
                    number: it.u32(112)?,
                    // SAFETY: this is the field `name`.
                    name: unsafe { it.text(136) }?,
                    uuid: u128::from_be_bytes(it.bytes(if is_partition { 160 } else { 120 })?),
                })
            }
            _ => None,
        }
    }
}
