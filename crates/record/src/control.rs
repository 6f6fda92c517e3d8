//! The page that the launcher shares with its own user's processes.
//!
//! The page exists before the program starts, so a loss can be counted even when the disk is full.
//! Any other user's processes get a [page of their own](user_page) with the same layout.

pub mod user_page;

use crate::mapping::{Access, Mapping};
use crate::spool::Spool;
use crate::{Loss, ProcessId};
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering;

const MAGIC: u64 = u64::from_le_bytes(*b"KSCTRL\0\x01");
const WORDS: usize = 512;
/// The index of the word with the first named arena's user, plus one. Zero means no user yet.
#[cfg(target_os = "linux")]
const ARENA_USERS: usize = 120;
/// The index of the first per-cause drop counter. Each [`Loss`] is counted at this index plus its
/// code.
const DROPPED_BY_CAUSE: usize = 128;
/// The index of the word that counts the used words of the failure messages.
const MESSAGE_WORDS: usize = 255;
const MESSAGE: usize = 256;

/// A word of the control page. Fields that change often have their own cache line.
#[derive(Clone, Copy, Debug)]
pub enum Field {
    /// The id of the recording, which ties the spool to its trace.
    Recording = 1,
    /// The cap on [`RegionBytes`](Self::RegionBytes).
    RegionCapBytes = 2,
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
    /// The total size of the regions that exist, as they count against the cap.
    RegionBytes = 10,
    /// Regions made ready so far. When it changes, the launcher looks for the new ones.
    RegionsReady = 11,
    /// Drivers that the agent hooked, over all processes.
    DriversHooked = 12,
    /// How many processes' latest CUDA records are still in CUPTI's buffers.
    Unflushed = 13,
    /// Processes that loaded GPU code which can launch kernels or graphs from the device.
    DeviceLaunches = 14,
    /// The code of the [`StackMode`](crate::stack::StackMode).
    Stacks = 15,
    /// Events that were dropped, for any cause.
    Dropped = 16,
    /// The agent's lower estimate of what recording has cost the program's threads.
    CostLowNs = 24,
    /// The agent's upper estimate of that cost.
    CostHighNs = 25,
    /// The part of either cost that was spent on sampled commands.
    CostOptionalNs = 26,
    /// The free space that regions leave on their disk.
    ReserveBytes = 96,
    /// One if, on this file system, a mapping keeps its file locked after the file is closed.
    MappingsHoldLocks = 97,
    /// The offset of the launcher's time namespace.
    ClockOffsetNs = 98,
    /// How often the folder was deleted and a substitute was made.
    Generation = 99,
    /// One if this page is the mirror that a substitute folder holds for readers.
    IsMirror = 100,
    /// How many of [`RegionsReady`](Self::RegionsReady) hold definitions.
    DefinitionsReady = 101,
    /// The inode of the arena in which processes make regions by path.
    ArenaInode = 102,
    /// One if this is [another user's page](user_page).
    IsUserPage = 103,
    /// How many passes the launcher has made over the regions.
    Passes = 104,
    /// After the launcher leaves a request unanswered, processes do not ask again before this pass.
    SilentUntilPass = 105,
    /// The code of the [`Loss`] to report if the regions reach their cap.
    CapCause = 106,
    /// The id of the user who runs the launcher.
    LauncherUser = 107,
    /// Which folder the [annex](crate::annex) is in, from one, or zero if there is no such folder.
    AnnexPlace = 108,
    /// The identity of that folder.
    AnnexParent = 109,
    /// The random number in the annex's name.
    AnnexKey = 110,
    /// One if the annex may exist.
    HasAnnex = 111,
    /// How many arenas have been made in the annex.
    AnnexArenas = 112,
    /// The launcher's user's annex arenas before this one have been full since the launcher's last
    /// pass.
    AnnexFullBelow = 113,
    /// A random number by which the launcher recognises the [announcements](crate::announcement) of
    /// its own processes.
    AnnouncementKey = 254,
}

/// A mapping of the control page.
#[derive(Debug)]
pub struct Control(Mapping);

impl Control {
    /// Maps the control file of a spool.
    pub fn open(spool: &Spool, access: Access) -> io::Result<Self> {
        Self::checked(Mapping::open(&spool.control(), access, WORDS)?)
    }

    /// Maps the page at `offset` in an open file.
    pub fn map(file: &File, access: Access, offset: u64) -> io::Result<Self> {
        Self::checked(Mapping::part_of(file, access, offset, 8 * WORDS)?)
    }

    fn checked(mapping: Mapping) -> io::Result<Self> {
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

    /// Counts events that were dropped.
    pub fn count_dropped(&self, cause: Loss, events: u64) {
        self.add(Field::Dropped, events as i64);
        self.0.words()[DROPPED_BY_CAUSE + cause as usize].fetch_add(events, Ordering::AcqRel);
    }

    /// The events that were dropped for one cause.
    pub fn dropped(&self, cause: Loss) -> u64 {
        self.0.load(DROPPED_BY_CAUSE + cause as usize)
    }

    /// A new process's id.
    pub fn new_process(&self) -> Option<ProcessId> {
        ProcessId::new(self.add(Field::Processes, 1).try_into().ok()?)
    }

    /// Leaves the user a message about a failure of the agent. Distinct messages are appended while
    /// there is room.
    pub fn report_failure(&self, message: &str) {
        if self.failure().is_some_and(|known| known.contains(message)) {
            return;
        }
        // Zeros pad a message's last word, and separate the message from the next.
        let length = message.len() / 8 + 1;
        let first = self.0.words()[MESSAGE_WORDS].fetch_add(length as u64, Ordering::AcqRel);
        let room = self.0.words()[MESSAGE..WORDS].iter().skip(first as usize);
        for (word, bytes) in room.zip(message.as_bytes().chunks(8)) {
            word.store(crate::region::pack(bytes), Ordering::Release);
        }
    }

    /// The messages left by [`report_failure`](Self::report_failure).
    pub fn failure(&self) -> Option<String> {
        Some(self.messages().join(" Also, ")).filter(|it| !it.is_empty())
    }

    fn messages(&self) -> Vec<String> {
        let bytes =
            Vec::from_iter((MESSAGE..WORDS).flat_map(|index| self.0.load(index).to_le_bytes()));
        let mut messages = Vec::new();
        for message in bytes.split(|&byte| byte == 0).filter(|it| !it.is_empty()) {
            let message = String::from_utf8_lossy(message).into_owned();
            // Two processes can leave the same message at the same moment.
            if !messages.contains(&message) {
                messages.push(message);
            }
        }
        messages
    }
}

#[cfg(target_os = "linux")]
impl Control {
    /// Makes the control file in an existing folder. The mapping keeps a shared lock on the file.
    pub fn create(spool: &Spool, recording: u64, region_cap_bytes: u64) -> io::Result<Self> {
        let file = crate::disk::create(&spool.control(), 8 * WORDS)?;
        let mapping = Mapping::of(&file, Access::Write, WORDS)?;
        let is_locked = crate::lock::take(&file, 0);
        drop(file);
        let other = Access::Write.open(&spool.control())?;
        let stays_locked = crate::lock::is_held(&other, 0) == Some(true);
        let control = Self(mapping);
        control.set(Field::Recording, recording);
        control.set(Field::RegionCapBytes, region_cap_bytes);
        control.set(Field::MappingsHoldLocks, (is_locked && stays_locked).into());
        control.set(Field::ClockOffsetNs, crate::clock::namespace_offset_ns().unwrap_or(0) as u64);
        control.set(Field::LauncherUser, rustix::process::geteuid().as_raw().into());
        control.0.store(0, MAGIC);
        Ok(control)
    }

    /// Whether the spool's arena with this index belongs to `user`. An arena that has no user yet
    /// is given to `user` for the rest of the recording.
    pub fn claim_arena(&self, index: usize, user: u32) -> bool {
        let (word, claim) = (&self.0.words()[ARENA_USERS + index], u64::from(user) + 1);
        let claimed = word.compare_exchange(0, claim, Ordering::AcqRel, Ordering::Acquire);
        claimed.is_ok() || claimed == Err(claim)
    }

    /// Whether `user` may write this page, and the files of the spool.
    pub fn is_trusted(&self, user: u32) -> bool {
        user == 0 || u64::from(user) == self.get(Field::LauncherUser)
    }

    /// Maps the page for a process that is to record, by the spool's path or through the launcher.
    pub fn join(spool: &Spool) -> Option<Self> {
        let by_path =
            || Self::open(spool, Access::Write).ok().filter(|it| it.get(Field::IsMirror) == 0);
        let by_broker = || {
            let grant = spool.broker()?.ask(crate::broker::Request::Control).ok()?.ok()?;
            Self::map(&grant.file, Access::Write, grant.offset).ok()
        };
        if spool.is_own() { by_path().or_else(by_broker) } else { by_broker().or_else(by_path) }
    }

    /// Makes a copy of this page the control file of `spool`.
    pub fn create_mirror(&self, spool: &Spool) -> io::Result<Self> {
        let file = crate::disk::create(&spool.control(), 8 * WORDS)?;
        let mirror = Self(Mapping::of(&file, Access::Write, WORDS)?);
        mirror.set(Field::IsMirror, 1);
        mirror.set(Field::TotalsAsked, self.get(Field::TotalsAsked));
        self.update_mirror(&mirror);
        mirror.0.store(0, MAGIC);
        Ok(mirror)
    }

    /// Updates the mirror, and reads from it how often `top` has asked for the totals.
    pub fn update_mirror(&self, mirror: &Self) {
        let asked = &self.0.words()[Field::TotalsAsked as usize];
        asked.fetch_max(mirror.get(Field::TotalsAsked), Ordering::AcqRel);
        let own = [Field::IsMirror as usize, Field::TotalsAsked as usize];
        for index in (1..WORDS).filter(|index| !own.contains(index)) {
            mirror.0.store(index, self.0.load(index));
        }
    }
}
