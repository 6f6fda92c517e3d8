//! The four words of an event whose meaning depends on its kind.

use crate::{BufferId, EventId, Kind};

/// The shape of a launch, in work-items.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct WorkSize {
    global: [u64; 3],
    /// Three local sizes of 20 bits, all zero when the driver chose them; then the dimensions.
    local: u64,
}

impl WorkSize {
    const LOCAL_MAX: u64 = (1 << 20) - 1;

    /// A launch over one to three dimensions.
    #[inline(always)]
    pub fn new(global: &[usize], local: Option<&[usize]>) -> Self {
        let along = |sizes: &[usize], axis: usize| sizes.get(axis).map_or(0, |&items| items as u64);
        let local =
            |axis| along(local.unwrap_or_default(), axis).min(Self::LOCAL_MAX) << (20 * axis);
        Self {
            global: [along(global, 0), along(global, 1), along(global, 2)],
            local: local(0) | local(1) | local(2) | (global.len().min(3) as u64) << 60,
        }
    }

    fn dimensions(&self) -> usize {
        (self.local >> 60 & 3) as usize
    }

    /// The global size along each dimension.
    pub fn global(&self) -> &[u64] {
        &self.global[..self.dimensions()]
    }

    /// A number that is the same for the same work-group size.
    #[inline]
    pub fn local_key(&self) -> u64 {
        self.local
    }

    /// The work-group size along each dimension, unless it was left to the driver.
    pub fn local(&self) -> Option<Vec<u64>> {
        let along = |axis| self.local >> (20 * axis) & Self::LOCAL_MAX;
        (along(0) != 0).then(|| (0..self.dimensions()).map(along).collect())
    }
}

/// A position in a memory object.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Place {
    /// The object.
    pub buffer: BufferId,
    /// Bytes from its start. For an image, as if its pixels were packed.
    pub offset: u64,
}

impl Place {
    #[inline]
    fn stored(place: Option<Self>) -> (u64, u64) {
        place.map_or((0, 0), |place| (place.buffer.get().into(), place.offset))
    }

    #[inline]
    fn load(buffer: u64, offset: u64) -> Option<Self> {
        BufferId::new(buffer as u32).map(|buffer| Self { buffer, offset })
    }
}

/// The type of memory that an allocation asked for.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
#[repr(u8)]
pub enum Segment {
    /// The device's own memory.
    Global = 1,
    /// Device memory that kernels only read.
    Constant = 2,
    /// Host memory that the driver allocated, so that the device can access it quickly.
    Pinned = 3,
    /// Host memory that the program supplied.
    Host = 4,
    /// Memory with one address on the host and the device.
    Shared = 5,
    /// An image or texture.
    Image = 6,
    /// Memory local to a work-group.
    Local = 7,
    /// Device memory that a pool holds, whether or not the pool has handed it out.
    Pool = 8,
    /// Memory that a pool has handed out to the program. It is a part of [`Self::Pool`].
    FromPool = 9,
}

impl Segment {
    /// The segment's name in exports.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Constant => "constant",
            Self::Pinned => "pinned",
            Self::Host => "host",
            Self::Shared => "shared",
            Self::Image => "image",
            Self::Local => "local",
            Self::Pool => "pool",
            Self::FromPool => "from_pool",
        }
    }

    /// The segment with this stored number, unless a later release added it.
    pub fn from_number(number: u64) -> Option<Self> {
        use Segment::*;
        [Global, Constant, Pinned, Host, Shared, Image, Local, Pool, FromPool]
            .into_iter()
            .find(|&segment| segment as u64 == number)
    }
}

/// What an event worked on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Detail {
    /// Nothing, or nothing known.
    None,
    /// A kernel's shape.
    Launch(WorkSize),
    /// A transfer, fill or migration. A side in the program's own memory has no [`Place`].
    Move { bytes: u64, from: Option<Place>, to: Option<Place> },
    /// A map, with the API's own flags.
    Map { bytes: u64, place: Option<Place>, flags: u64 },
    /// An unmap, with the map that it ends.
    Unmap { bytes: u64, place: Option<Place>, map: Option<EventId> },
    /// An allocation or a release, with the API's own flags.
    Memory { bytes: u64, buffer: Option<BufferId>, segment: Option<Segment>, flags: u64 },
}

impl Detail {
    /// The bytes worked on. Drivers refuse to work on zero bytes, so zero is stored for "not
    /// known".
    #[inline]
    pub fn bytes(&self) -> Option<u64> {
        match *self {
            Self::None | Self::Launch(_) => None,
            Self::Move { bytes, .. }
            | Self::Map { bytes, .. }
            | Self::Unmap { bytes, .. }
            | Self::Memory { bytes, .. } => Some(bytes).filter(|&bytes| bytes != 0),
        }
    }

    /// The segment of an allocation or a release.
    #[inline]
    pub fn segment(&self) -> Option<Segment> {
        if let Self::Memory { segment, .. } = *self { segment } else { None }
    }

    /// A launch's work-items, or else the bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        match self {
            &Self::Launch(WorkSize { global: [x, y, z], .. }) => {
                x.max(1).wrapping_mul(y.max(1)).wrapping_mul(z.max(1))
            }
            other => other.bytes().unwrap_or(0),
        }
    }

    #[inline]
    pub(crate) fn words(self) -> [u64; 4] {
        match self {
            Self::None => [0; 4],
            Self::Launch(WorkSize { global: [x, y, z], local }) => [x, y, z, local],
            Self::Move { bytes, from, to } => {
                let (from, to) = (Place::stored(from), Place::stored(to));
                [bytes, from.0 | to.0 << 32, from.1, to.1]
            }
            Self::Map { bytes, place, flags } => {
                let (buffer, offset) = Place::stored(place);
                [bytes, buffer, offset, flags]
            }
            Self::Unmap { bytes, place, map } => {
                let (buffer, offset) = Place::stored(place);
                [bytes, buffer, offset, EventId::stored(map)]
            }
            Self::Memory { bytes, buffer, segment, flags } => {
                [bytes, BufferId::stored(buffer), segment.map_or(0, |it| it as u64), flags]
            }
        }
    }

    #[inline]
    pub(crate) fn from_words(kind: Kind, words: [u64; 4]) -> Self {
        let [bytes, buffer, third, fourth] = words;
        match kind {
            _ if words == [0; 4] => Self::None,
            Kind::Kernel => {
                Self::Launch(WorkSize { global: [bytes, buffer, third], local: fourth })
            }
            Kind::HostToDevice
            | Kind::DeviceToHost
            | Kind::DeviceToDevice
            | Kind::HostToHost
            | Kind::Fill
            | Kind::Migrate => Self::Move {
                bytes,
                from: Place::load(buffer, third),
                to: Place::load(buffer >> 32, fourth),
            },
            Kind::Map => Self::Map { bytes, place: Place::load(buffer, third), flags: fourth },
            Kind::Unmap => {
                Self::Unmap { bytes, place: Place::load(buffer, third), map: EventId::new(fourth) }
            }
            Kind::Allocate | Kind::Free => Self::Memory {
                bytes,
                buffer: BufferId::new(buffer as u32),
                segment: Segment::from_number(third),
                flags: fourth,
            },
            Kind::Queue
            | Kind::Compile
            | Kind::Wait
            | Kind::UserEvent
            | Kind::Other
            | Kind::Range
            | Kind::PageFault => Self::None,
        }
    }
}
