//! The one page that the launcher and every process of a recording share.
//!
//! It exists before the program starts, so a loss can be counted even when the disk is full.

use crate::ProcessId;
use crate::mapping::{Access, Mapping};
use crate::spool::Spool;
use std::io;
use std::sync::atomic::Ordering;

const MAGIC: u64 = u64::from_le_bytes(*b"KSCTRL\0\x01");
const WORDS: usize = 512;
/// How many words of the messages have been taken.
const MESSAGE_WORDS: usize = 255;
const MESSAGE: usize = 256;

/// A word of the control page. Those that change often have a cache line to themselves.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    /// The id of the recording, which ties the spool to its trace.
    Recording = 1,
    /// The most regions that may exist at once.
    RegionCap = 2,
    /// The host time at which the program ended, or zero.
    EndedNs = 3,
    /// The program's wait status, once it has ended.
    WaitStatus = 4,
    /// The budget for the slowdown in parts per million, or zero to time every command.
    OverheadPpm = 5,
    /// How often `top` has asked for the totals. When it changes, the launcher writes them.
    TotalsAsked = 6,
    /// One if the agent is to wait after each launch, and otherwise zero.
    SyncEach = 7,
    /// Processes that have started to record.
    Processes = 8,
    /// Region numbers handed out.
    RegionNumbers = 9,
    /// Regions that exist.
    RegionsLive = 10,
    /// Regions made ready so far. When it changes, the launcher lists the folder again.
    RegionsReady = 11,
    /// Drivers that the agent hooked, over all processes.
    DriversHooked = 12,
    /// Processes whose latest CUDA work is still with CUPTI.
    Unflushed = 13,
    /// Processes that loaded GPU code which can launch kernels or graphs from the device.
    DeviceLaunches = 14,
    /// Events for which there was no room.
    Dropped = 16,
    /// The least that recording has cost the program's threads, as the agent estimates it.
    CostLowNs = 24,
    /// The most.
    CostHighNs = 25,
    /// The part of either that went on commands timed by a draw.
    CostOptionalNs = 26,
    /// A random number by which the launcher knows the [announcements](crate::announcement) of its own processes.
    AnnouncementKey = 254,
}

/// A mapping of the control page.
#[derive(Debug)]
pub struct Control(Mapping);

impl Control {
    /// Makes the control file in an existing folder.
    #[cfg(target_os = "linux")]
    pub fn create(spool: &Spool, recording: u64, region_cap: u64) -> io::Result<Self> {
        let control = Self(Mapping::create(&spool.control(), WORDS)?);
        control.set(Field::Recording, recording);
        control.set(Field::RegionCap, region_cap);
        control.0.store(0, MAGIC);
        Ok(control)
    }

    /// Maps the control file of a spool.
    pub fn open(spool: &Spool, access: Access) -> io::Result<Self> {
        let mapping = Mapping::open(&spool.control(), access, WORDS)?;
        if mapping.load(0) != MAGIC {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self(mapping))
    }

    /// Reads a field.
    #[inline]
    pub fn get(&self, field: Field) -> u64 {
        self.0.load(field as usize)
    }

    /// Writes a field.
    pub fn set(&self, field: Field, value: u64) {
        self.0.store(field as usize, value);
    }

    /// Adds to a field, and gives its new value.
    pub fn add(&self, field: Field, amount: i64) -> u64 {
        let before = self.0.words()[field as usize].fetch_add(amount as u64, Ordering::AcqRel);
        before.wrapping_add_signed(amount)
    }

    /// Gives the calling process its id.
    pub fn new_process(&self) -> Option<ProcessId> {
        ProcessId::new(self.add(Field::Processes, 1).try_into().ok()?)
    }

    /// Leaves the user a message about a failure of the agent. Different messages follow each other, while there is room.
    pub fn report_failure(&self, message: &str) {
        if self.failure().is_some_and(|known| known.contains(message)) {
            return;
        }
        // Zeros fill a message's last word, and part it from the next.
        let length = message.len() / 8 + 1;
        let first = self.0.words()[MESSAGE_WORDS].fetch_add(length as u64, Ordering::AcqRel);
        let room = self.0.words()[MESSAGE..WORDS].iter().skip(first as usize);
        for (word, bytes) in room.zip(message.as_bytes().chunks(8)) {
            word.store(crate::region::pack(bytes), Ordering::Release);
        }
    }

    /// The messages left by [`report_failure`](Self::report_failure).
    pub fn failure(&self) -> Option<String> {
        let bytes =
            Vec::from_iter((MESSAGE..WORDS).flat_map(|index| self.0.load(index).to_le_bytes()));
        let mut messages = Vec::new();
        for message in
            bytes.split(|&byte| byte == 0).filter(|it| !it.is_empty()).map(String::from_utf8_lossy)
        {
            // Two processes can leave the same one at the same moment.
            if !messages.contains(&message) {
                messages.push(message);
            }
        }
        (!messages.is_empty()).then(|| messages.join(" Also, "))
    }
}
