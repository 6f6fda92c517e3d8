//! Makes and frees the regions of an arena, within the cap on their total size and the disk's
//! reserve.

use super::{
    Arena, BLOCK_BYTES, BLOCKS, FREES, PAGE_BYTES, TABLE_BYTES, USER_PAGE, locate, starts,
};
use crate::control::{Control, Field};
use crate::disk::{self, FreeSpace};
use crate::mapping::{Access, Mapping};
use crate::region::{self, MAX_BYTES, MIN_BYTES, Role};
use crate::{Loss, ProcessId};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

/// The index of the first word of the bits for holes.
const HOLES: usize = 8;
/// Disk space is released in whole segments. A write to a mapping needs blocks for a whole folio of
/// the page cache, of up to this size, so a smaller hole beside a region could raise SIGBUS on a
/// full disk.
const SEGMENT_BYTES: u64 = 2 << 20;
const SEGMENT_BLOCKS: usize = (SEGMENT_BYTES / BLOCK_BYTES) as usize;

/// The bytes that a region counts against the cap. The floor keeps the launcher, which maps every
/// region, within Linux's default of 65,530 mappings.
pub fn charge(bytes: usize) -> i64 {
    bytes.max(32 << 10) as i64
}

/// The region that a process wants.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct RegionSpec {
    pub(crate) process: ProcessId,
    pub(crate) role: Role,
    pub(crate) bytes: usize,
}

impl RegionSpec {
    /// `bytes` is rounded up to a size that can be mapped.
    pub(crate) fn new(process: ProcessId, role: Role, bytes: usize) -> Self {
        let least = MIN_BYTES.max(crate::mapping::page_bytes());
        Self { process, role, bytes: bytes.max(least).min(MAX_BYTES).next_power_of_two() }
    }

    /// Whether an empty arena can hold the region, under this process's limit on file sizes.
    pub fn is_within_size_limit(self) -> bool {
        disk::check_size_limit((self.bytes.max(TABLE_BYTES) + self.bytes) as u64).is_ok()
    }

    pub(crate) fn encode(self) -> u64 {
        u64::from(self.process.get()) << 32 | (self.role as u64) << 24 | self.bytes as u64
    }

    pub(crate) fn decode(word: u64) -> Option<Self> {
        let process = ProcessId::new((word >> 32) as u32)?;
        Some(Self::new(process, Role::from_code(word >> 24 & 0xff)?, word as usize & 0xff_ffff))
    }
}

/// The page bits of a region that starts at its block's first page.
fn pages_of(bytes: usize) -> u64 {
    u64::MAX >> (64 - bytes as u64 / PAGE_BYTES)
}

impl Arena {
    /// Makes an empty arena that only the user can open.
    pub fn create(path: &Path) -> io::Result<Self> {
        if disk::check_size_limit(TABLE_BYTES as u64).is_err() {
            // The program must still run. It gets no region, and its events are counted as dropped.
            let (file, table) = (disk::create(path, 0)?, Mapping::vacant(TABLE_BYTES)?);
            return Ok(Self { file, access: Access::Write, table });
        }
        Self::of(disk::create(path, TABLE_BYTES)?, Access::Write)
    }

    /// Opens an arena of the annex, or makes it. Several processes may do so at once.
    pub(crate) fn open_or_create(path: &Path, control: &Control) -> io::Result<Self> {
        disk::check_size_limit(TABLE_BYTES as u64)?;
        let file =
            match File::options().read(true).write(true).create_new(true).mode(0o600).open(path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    Access::Write.open(path)?
                }
                created => created.inspect(|_| _ = control.add(Field::AnnexArenas, 1))?,
            };
        if file.metadata()?.len() < TABLE_BYTES as u64 {
            let reserve_bytes = control.get(Field::ReserveBytes);
            FreeSpace::of(&file)?.check_bytes(TABLE_BYTES as u64, reserve_bytes)?;
            match disk::fill_shared(&file, 0..TABLE_BYTES as u64) {
                // glibc's substitute writes only to blocks that read as empty.
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                    disk::fill(&file, 0..TABLE_BYTES as u64)?
                }
                filled => filled?,
            }
        }
        Self::of(file, Access::Write)
    }

    /// Makes the page of the arena's user, and gives its offset too.
    pub fn add_user_page(&self, control: &Control) -> Result<(Control, u64), Loss> {
        let bytes = Control::BYTES.max(crate::mapping::page_bytes());
        let offset = self.take_pages(bytes).ok_or(Loss::FileSizeLimit)?;
        let page = self
            .provide_space(offset, bytes as u64, 0)
            .and_then(|()| control.create_user_page(&self.file, offset))
            .inspect_err(|_| self.release_pages(offset, bytes))?;
        self.table.store(USER_PAGE, offset);
        Ok((page, offset))
    }

    /// The inode, which distinguishes this file from a copy at the same path.
    pub fn inode(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.ino())
    }

    /// Opens the file again, even if it was deleted, so that the new descriptor shares no lock with
    /// the old.
    pub fn reopen(&self) -> io::Result<File> {
        Access::Write.open(format!("/proc/self/fd/{}", self.file.as_raw_fd()).as_ref())
    }

    fn taken(&self, block: usize) -> &AtomicU64 {
        &self.table.words()[starts(block) - 1]
    }

    /// The word and the bit that say whether a segment is a hole.
    fn hole(&self, segment: u64) -> (&AtomicU64, u64) {
        (&self.table.words()[HOLES + segment as usize / 64], 1 << (segment % 64))
    }

    /// Adds an empty region, and gives its offset.
    pub fn allocate(&self, control: &Control, spec: RegionSpec) -> Result<u64, Loss> {
        let charge = charge(spec.bytes);
        let is_in_cap =
            control.add(Field::RegionBytes, charge) <= control.get(Field::RegionCapBytes);
        let made = match is_in_cap.then(|| self.take_pages(spec.bytes)).flatten() {
            Some(offset) => self.begin_region(control, spec, offset).map_err(|error| {
                self.release_pages(offset, spec.bytes);
                Loss::from(error)
            }),
            None => {
                Err(Loss::from_code(control.get(Field::CapCause)).unwrap_or(Loss::LauncherBehind))
            }
        };
        made.inspect_err(|_| _ = control.add(Field::RegionBytes, -charge))
    }

    /// Takes the first free run of pages, which keeps the file short.
    fn take_pages(&self, bytes: usize) -> Option<u64> {
        let (pages, run) = (bytes / MIN_BYTES, pages_of(bytes));
        (0..BLOCKS).find_map(|block| {
            let table = if block == 0 { pages_of(TABLE_BYTES) } else { 0 };
            let first_free = |taken: u64| {
                let taken = Some(taken | table).filter(|&it| it != u64::MAX)?;
                (0..64).step_by(pages).find(|&page: &u64| taken & run << page == 0)
            };
            let mut page = 0;
            let take = |taken| {
                page = first_free(taken)?;
                Some(taken | run << page)
            };
            self.taken(block).fetch_update(AcqRel, Acquire, take).ok()?;
            Some(block as u64 * BLOCK_BYTES + page * PAGE_BYTES)
        })
    }

    fn release_pages(&self, offset: u64, bytes: usize) {
        let (block, page) = locate(offset);
        self.taken(block).fetch_and(!(pages_of(bytes) << page), AcqRel);
    }

    fn begin_region(&self, control: &Control, spec: RegionSpec, offset: u64) -> io::Result<u64> {
        self.provide_space(offset, spec.bytes as u64, control.get(Field::ReserveBytes))?;
        let header = region::header(spec, control.add(Field::RegionNumbers, 1));
        self.file.write_all_at(header.map(u64::to_ne_bytes).as_flattened(), offset)?;
        let (block, page) = locate(offset);
        self.table.words()[starts(block)].fetch_or(1 << page, AcqRel);
        control.add(Field::RegionsReady, 1);
        control.add(Field::DefinitionsReady, (spec.role == Role::Definitions).into());
        Ok(offset)
    }

    /// Allocates disk space for a range, and for any hole in its segment or between it and the
    /// file's end.
    fn provide_space(&self, offset: u64, bytes: u64, reserve_bytes: u64) -> io::Result<()> {
        let (end, segment) = (offset + bytes, offset / SEGMENT_BYTES);
        disk::check_size_limit(end)?;
        let (file_bytes, (holes, bit)) = (self.file.metadata()?.len(), self.hole(segment));
        let is_hole = holes.load(Acquire) & bit != 0;
        let first = segment * SEGMENT_BYTES;
        let lacking = match is_hole {
            true => first.min(file_bytes)..end.max(file_bytes.min(first + SEGMENT_BYTES)),
            false => file_bytes..end,
        };
        if !lacking.is_empty() {
            FreeSpace::of(&self.file)?.check_bytes(lacking.end - lacking.start, reserve_bytes)?;
            match disk::fill_shared(&self.file, lacking) {
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {}
                filled => return filled.map(|()| _ = holes.fetch_and(!bit, AcqRel)),
            }
        }
        disk::fill(&self.file, offset..end)
    }

    /// Frees a region that nothing will write to again. `erase` invalidates the region's header.
    pub(in crate::region) fn free(&self, offset: u64, bytes: usize, erase: impl FnOnce()) {
        let (block, page) = locate(offset);
        self.table.words()[starts(block)].fetch_and(!(1 << page), AcqRel);
        self.table.words()[FREES].fetch_add(1, AcqRel);
        erase();
        self.release_pages(offset, bytes);
    }

    /// Releases the disk space of the segments that hold no region. Returns whether there were any.
    pub fn trim(&self) -> bool {
        let segments = self.blocks_in_file().unwrap_or(0).div_ceil(SEGMENT_BLOCKS);
        // The first segment has the table.
        (1..segments).filter(|&segment| self.trim_segment(segment)).count() != 0
    }

    fn trim_segment(&self, segment: usize) -> bool {
        let blocks = || (0..SEGMENT_BLOCKS).map(|it| self.taken(segment * SEGMENT_BLOCKS + it));
        let ((holes, bit), first) = (self.hole(segment as u64), segment as u64 * SEGMENT_BYTES);
        if holes.load(Acquire) & bit != 0 || blocks().any(|it| it.load(Acquire) != 0) {
            return false;
        }
        let claim = |taken: &&AtomicU64| taken.compare_exchange(0, !0, AcqRel, Acquire).is_ok();
        let claimed = blocks().take_while(claim).count();
        let is_trimmed = claimed == SEGMENT_BLOCKS
            && disk::punch_hole(&self.file, first..first + SEGMENT_BYTES).is_ok();
        if is_trimmed {
            holes.fetch_or(bit, AcqRel);
        }
        blocks().take(claimed).for_each(|taken| _ = taken.swap(0, AcqRel));
        is_trimmed
    }
}
