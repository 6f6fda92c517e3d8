//! An arena: one file that holds many regions, so that making or freeing a region changes no folder.
//!
//! A job's `rm -r` or `git clean` fails on a folder that gains or loses an entry while the command
//! runs.
//!
//! The file is a sequence of blocks, each of 64 pages of 4 KiB. A region is an aligned run of pages
//! in one block. The first 16 pages are a table, which is all zeros in an empty arena:
//!
//! ```text
//! word  0      how many regions have been freed
//!       1      the offset of its user's page, or zero
//!       8..16  a bit for each segment of 8 blocks that is a hole in the file
//!      16..    two words for each block: a bit for each page that is taken, and a bit for each page that begins a region
//! ```
//!
//! Every change is one atomic operation, so no process waits for another, and a process that is
//! killed leaks at most one range.

use super::{MAX_BYTES, MIN_BYTES};
use crate::control::Control;
use crate::mapping::{Access, Mapping};
use std::fs::File;
use std::io;
use std::path::Path;

#[cfg(target_os = "linux")]
mod allocate;
#[cfg(target_os = "linux")]
pub use allocate::{RegionSpec, charge};

const PAGE_BYTES: u64 = MIN_BYTES as u64;
const BLOCK_BYTES: u64 = MAX_BYTES as u64;
const TABLE_BYTES: usize = 64 << 10;
const FREES: usize = 0;
const USER_PAGE: usize = 1;
const FIRST_BLOCK: usize = 16;
const BLOCKS: usize = (TABLE_BYTES / 8 - FIRST_BLOCK) / 2;

/// An open arena. Nothing in the file is trusted.
#[derive(Debug)]
pub struct Arena {
    pub(super) file: File,
    pub(super) access: Access,
    table: Mapping,
}

/// The index of the word that has a bit for each region of a block.
fn starts(block: usize) -> usize {
    FIRST_BLOCK + 2 * block + 1
}

/// The block that holds `offset`, and the page within that block.
fn locate(offset: u64) -> (usize, u32) {
    ((offset / BLOCK_BYTES) as usize, (offset % BLOCK_BYTES / PAGE_BYTES) as u32)
}

impl Arena {
    /// Opens the arena at `path`.
    pub fn open(path: &Path, access: Access) -> io::Result<Self> {
        Self::of(access.open(path)?, access)
    }

    fn of(file: File, access: Access) -> io::Result<Self> {
        let table = Mapping::part_of(&file, access, 0, TABLE_BYTES)?;
        Ok(Self { file, access, table })
    }

    /// The offsets of the regions.
    pub fn offsets(&self) -> io::Result<Vec<u64>> {
        let mut offsets = Vec::new();
        for block in 0..self.blocks_in_file()? {
            let mut pages = self.table.load(starts(block));
            while pages != 0 {
                let page = u64::from(pages.trailing_zeros());
                offsets.push(block as u64 * BLOCK_BYTES + page * PAGE_BYTES);
                pages &= pages - 1;
            }
        }
        Ok(offsets)
    }

    /// The [page of the arena's user](crate::control::user_page), if it is in this arena.
    pub fn user_page(&self) -> Option<Control> {
        let offset = self.table.load(USER_PAGE);
        let is_page = offset.is_multiple_of(PAGE_BYTES) && locate(offset).0 < BLOCKS;
        (offset != 0 && is_page).then(|| Control::map(&self.file, self.access, offset).ok())?
    }

    fn blocks_in_file(&self) -> io::Result<usize> {
        Ok(self.file.metadata()?.len().div_ceil(BLOCK_BYTES).min(BLOCKS as u64) as usize)
    }

    /// How many regions have been freed. While this stays the same, each offset still refers to the
    /// same region.
    pub fn frees(&self) -> u64 {
        self.table.load(FREES)
    }

    pub(super) fn has_region_at(&self, offset: u64) -> bool {
        let (block, page) = locate(offset);
        block < BLOCKS && self.table.load(starts(block)) >> page & 1 == 1
    }
}
