//! What an event is.

macro_rules! kinds {
    ($($(#[$doc:meta])* $variant:ident = $number:literal, $name:literal;)*) => {
        /// What an event is. The numbers are stored in traces, and the names appear in reports.
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        #[non_exhaustive]
        #[repr(u8)]
        pub enum Kind {
            $($(#[$doc])* $variant = $number,)*
        }

        impl Kind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The kind with this stored number, unless a later release added it.
            #[inline]
            pub const fn from_number(number: u8) -> Option<Self> {
                match number {
                    $($number => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The kind's name in reports and exports, such as `host_to_device`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

kinds! {
    /// A kernel's execution.
    Kernel = 1, "kernel";
    /// A transfer from the host to a device.
    HostToDevice = 2, "host_to_device";
    /// A transfer from a device to the host.
    DeviceToHost = 3, "device_to_host";
    /// A copy between places in device memory.
    DeviceToDevice = 4, "device_to_device";
    /// A copy between places in host memory, made by a queue.
    HostToHost = 5, "host_to_host";
    /// Filling memory with a pattern.
    Fill = 6, "fill";
    /// Mapping device memory into the host's address space.
    Map = 7, "map";
    /// Ending a map.
    Unmap = 8, "unmap";
    /// Moving memory objects to a device or to the host.
    Migrate = 9, "migrate";
    /// An operation on a queue itself: its creation, a marker, a barrier.
    Queue = 10, "queue";
    /// Building, compiling or linking device code.
    Compile = 11, "compile";
    /// Allocating device memory.
    Allocate = 12, "allocate";
    /// Releasing device memory.
    Free = 13, "free";
    /// A host thread waiting for the device.
    Wait = 14, "wait";
    /// Creating or completing an event that the program controls.
    UserEvent = 15, "user_event";
    /// Anything else, such as a command of a vendor's extension.
    Other = 16, "other";
    /// A span of a thread's time that the program has named. A range is not an API call.
    Range = 17, "range";
    /// Serving a group of a GPU's page faults on managed memory, during the kernels that caused them.
    PageFault = 18, "page_fault";
}

impl Kind {
    /// Whether this kind copies bytes from one place to another.
    pub const fn is_transfer(self) -> bool {
        matches!(
            self,
            Self::HostToDevice | Self::DeviceToHost | Self::DeviceToDevice | Self::HostToHost
        )
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name())
    }
}
