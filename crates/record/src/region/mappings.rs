//! The address ranges at which a process maps its regions.
//!
//! A range is never unmapped, so a [`Slot`](super::Slot) points to valid memory however long it is kept.
#![allow(unsafe_code)]

use crate::Loss;
use crate::mapping::Mapping;
use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicPtr};

/// An entry of the list of all ranges, which a signal handler can read at any moment.
struct Listed {
    mapping: Mapping,
    older: AtomicPtr<Listed>,
}

static NEWEST: AtomicPtr<Listed> = AtomicPtr::new(std::ptr::null_mut());
static IS_DETACHED: AtomicBool = AtomicBool::new(false);

fn new_range(bytes: usize) -> io::Result<&'static Mapping> {
    let listed = Listed { mapping: Mapping::vacant(bytes)?, older: AtomicPtr::default() };
    let listed: &Listed = Box::leak(Box::new(listed));
    _ = NEWEST.fetch_update(SeqCst, SeqCst, |newest| {
        listed.older.store(newest, SeqCst);
        Some(std::ptr::from_ref(listed).cast_mut())
    });
    Ok(&listed.mapping)
}

/// Replaces every region of this process with zeroed private memory, also a region that is just being mapped. The
/// child of a fork then cannot write to its parent's regions. This is safe in a signal handler.
pub fn detach_all() {
    IS_DETACHED.store(true, SeqCst);
    // SAFETY: each pointer is null or from a leaked box.
    let load = |link: &AtomicPtr<Listed>| unsafe { link.load(SeqCst).as_ref() };
    std::iter::successors(load(&NEWEST), |it| load(&it.older)).for_each(|it| it.mapping.vacate());
}

/// Ends [`detach_all`]'s effect on new regions. No writer from before that call may be used again.
pub fn allow_attaching() {
    IS_DETACHED.store(false, SeqCst);
}

/// Maps a region over a range.
pub(super) fn attach(mapping: &Mapping, file: &File, offset: u64) -> io::Result<()> {
    mapping.occupy(file, offset)?;
    if IS_DETACHED.load(SeqCst) {
        mapping.vacate();
    }
    Ok(())
}

/// Ranges that earlier regions used, kept for later regions to reuse.
#[derive(Debug, Default)]
pub struct SpareMappings(Vec<&'static Mapping>);

impl SpareMappings {
    /// An empty list.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn take(&mut self, bytes: usize) -> Result<&'static Mapping, Loss> {
        match self.0.iter().rposition(|mapping| 8 * mapping.words().len() == bytes) {
            Some(index) => Ok(self.0.swap_remove(index)),
            None => new_range(bytes).map_err(|_| Loss::Memory),
        }
    }

    pub(super) fn put(&mut self, mapping: &'static Mapping) {
        mapping.vacate();
        self.0.push(mapping);
    }
}
