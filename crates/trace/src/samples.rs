//! Device-wide measurements: hardware counters, sensor readings, and the reasons why any are
//! missing.

/// Defines the columns of one type of [`Samples`], with the names that they are stored under.
macro_rules! columns {
    ($(#[$about:meta])* $sort:ident { $($(#[$doc:meta])* $column:ident = $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
        pub enum $sort {
            $($(#[$doc])* $column,)*
        }

        impl $sort {
            /// All columns, in the order of their numbers.
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$column),*];

            /// The column's name.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$column => $name,)*
                }
            }
        }
    };
}

columns! {
    /// What a device did during a sample. All of these add up over samples.
    ///
    /// A *busy* time is how long the unit would have taken for the sample's work at its peak rate.
    Counter {
        /// The time in which a multiprocessor had work, averaged over all multiprocessors.
        ActiveNs = "active_ns",
        /// Cycles spent in switching from one context to another.
        SwitchCycles = "switch_cycles",
        /// Bytes read from the device's memory.
        DramReadBytes = "dram_read_bytes",
        /// Bytes written to the device's memory.
        DramWriteBytes = "dram_write_bytes",
        /// The busy time of the device's memory.
        DramBusyNs = "dram_busy_ns",
        /// Instructions, counted once for a warp.
        Instructions = "instructions",
        /// The busy time of the units that issue instructions.
        IssueBusyNs = "issue_busy_ns",
        /// The busy time of the units for logic, shifts, comparisons and sums of integers.
        LogicBusyNs = "logic_busy_ns",
        /// The busy time of the units that multiply integers, and floats too.
        MultiplyBusyNs = "multiply_busy_ns",
        /// The busy time of the units for sines, roots and conversions.
        SpecialBusyNs = "special_busy_ns",
        /// The busy time of the double-precision units.
        Fp64BusyNs = "fp64_busy_ns",
        /// The busy time of the tensor units.
        TensorBusyNs = "tensor_busy_ns",
        /// The resident warps as a share of the maximum, times the sample's length.
        OccupiedNs = "occupied_ns",
        /// Words of 4 bytes that loads and stores took through L1 or local memory.
        L1Words = "l1_words",
        /// The busy time of the banks that hold both L1 and local memory.
        L1BusyNs = "l1_busy_ns",
        /// The busy time of the path by which loads and stores reach L1.
        L1RequestBusyNs = "l1_request_busy_ns",
        /// Instructions that read local memory, counted once for a warp.
        LocalReads = "local_reads",
        /// Sectors of 32 bytes that moved between L1 and L2.
        L1ToL2Sectors = "l1_to_l2_sectors",
        /// L2's busy time.
        L2BusyNs = "l2_busy_ns",
    }
}

columns! {
    /// A device's state at a moment.
    Reading {
        /// The power that the board draws.
        PowerMw = "power_mw",
        /// The energy that the device has used since its driver was loaded.
        EnergyMj = "energy_mj",
        /// The multiprocessors' clock rate.
        ClockMhz = "clock_mhz",
        /// The multiprocessors' maximum clock rate.
        MaxClockMhz = "max_clock_mhz",
        /// The memory's clock rate.
        MemoryClockMhz = "memory_clock_mhz",
        /// The chip's temperature.
        TemperatureC = "temperature_c",
        /// The device memory in use by all processes.
        MemoryUsedBytes = "memory_used_bytes",
        /// Why the clock is throttled: bit *n* for the *n*th of [`THROTTLE_REASONS`].
        Throttling = "throttling",
    }
}

/// What the bits of [`Reading::Throttling`] stand for.
pub const THROTTLE_REASONS: [&str; 3] = ["power", "temperature", "hardware"];

/// A table of one device's [`Counter`]s or [`Reading`]s, with a row for each sample.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Samples {
    /// The device's [identity](crate::Device::identity).
    pub device: String,
    /// The time between samples. A longer sample merges several in which the device was idle.
    pub interval_ns: u64,
    /// The names of the columns.
    pub columns: Vec<String>,
    /// The names of the counters that are sampled in other passes, in rotation with these, whether
    /// or not those passes ran.
    pub other_columns: Vec<String>,
    /// Each row's host times, from and to, and then its columns.
    pub(crate) cells: Vec<u64>,
}

/// One row of [`Samples`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Sample<'a> {
    /// The host time at which the sample begins.
    pub from_ns: u64,
    /// The host time at which the sample ends. For a sensor reading, this equals `from_ns`.
    pub to_ns: u64,
    /// One value for each column.
    pub values: &'a [u64],
}

impl Samples {
    /// A table with no rows.
    pub fn new(device: &str, interval_ns: u64, columns: &[&str]) -> Self {
        let columns = columns.iter().map(|&name| name.into()).collect();
        Self { device: device.into(), interval_ns, columns, ..Self::default() }
    }

    pub(crate) fn width(&self) -> usize {
        2 + self.columns.len()
    }

    /// Adds a row, which has a value for each column.
    pub fn push(&mut self, sample: Sample<'_>) {
        assert_eq!(sample.values.len(), self.columns.len());
        self.cells.extend([sample.from_ns, sample.to_ns]);
        self.cells.extend(sample.values);
    }

    /// The rows, oldest first.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = Sample<'_>> + ExactSizeIterator {
        let rows = self.cells.chunks_exact(self.width());
        rows.map(|row| Sample { from_ns: row[0], to_ns: row[1], values: &row[2..] })
    }

    /// The position of a column.
    pub fn column(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|it| it == name)
    }

    /// Takes the rows, and leaves the table empty.
    pub fn take(&mut self) -> Self {
        let cells = std::mem::take(&mut self.cells);
        Self { cells, ..self.clone() }
    }
}

/// One device-wide measurement.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Measurement {
    /// Samples of [`Counter`]s.
    Counters(Samples),
    /// Samples of [`Reading`]s.
    Readings(Samples),
    /// Why some measurements are missing, and what to do about it.
    Missing(String),
}
