//! The ids that records use. All but [`ProcessId`] have meaning within one process only.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($inner:ty, $raw:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub struct $name($inner);

        impl $name {
            /// The id with this number. Zero is how a record stores "none".
            #[inline]
            pub const fn new(raw: $raw) -> Option<Self> {
                match <$inner>::new(raw) {
                    Some(id) => Some(Self(id)),
                    None => None,
                }
            }

            /// The id's number.
            #[inline]
            pub const fn get(self) -> $raw {
                self.0.get()
            }

            /// The stored form of an id that may be absent.
            #[inline]
            pub fn stored(id: Option<Self>) -> u64 {
                id.map_or(0, |id| u64::from(id.get()))
            }
        }
    )*};
}

ids! {
    /// An interned name: of a call together with its stack, or of a kernel together with its program and build options.
    NameId(NonZeroU32, u32);
    /// A call stack.
    StackId(NonZeroU32, u32);
    /// An object file or a Python function, which frames of stacks are in.
    CodeId(NonZeroU32, u32);
    /// A device.
    DeviceId(NonZeroU16, u16);
    /// A command queue or stream.
    QueueId(NonZeroU32, u32);
    /// A buffer, image or shared allocation.
    BufferId(NonZeroU32, u32);
    /// An event. Wait lists refer to these.
    EventId(NonZeroU64, u64);
    /// A process image within one recording. A `fork` or an `exec` starts a new one.
    ProcessId(NonZeroU32, u32);
}

impl EventId {
    /// The bit that marks an id that holds a correlation id. Such an id is still exact as a JSON
    /// number.
    const CORRELATED: u64 = 1 << 52;

    /// The id of a call with the driver's correlation id `n`, and of all the call's commands.
    #[inline]
    pub const fn correlated(n: u64) -> Self {
        Self::new(Self::CORRELATED | n & (Self::CORRELATED - 1)).expect("the mark is not zero")
    }

    /// The driver's correlation id, if this id was made from one.
    #[inline]
    pub const fn correlation(self) -> Option<u64> {
        let n = self.get() ^ Self::CORRELATED;
        if n < Self::CORRELATED { Some(n) } else { None }
    }
}
