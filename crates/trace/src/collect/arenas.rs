//! The arenas of a recording, and the user to whom each arena belongs.
//!
//! A process that is given an arena's file can read and write all of it. So two users never get the same arena.

use kernelscope_record::Loss;
use kernelscope_record::broker::Grant;
use kernelscope_record::control::Control;
use kernelscope_record::region::{Arena, RegionSpec};
use kernelscope_record::spool::Spool;
use std::io;
use std::path::Path;
use std::sync::Arc;

/// A user gets another arena when their existing arenas have reached the file size limit. The trace
/// has the same limit, and holds fewer events than this many arenas do.
const MOST_FOR_A_USER: usize = 64;

/// The arenas of one folder.
#[derive(Debug)]
pub(super) struct Arenas {
    /// The arena that processes open by its path.
    pub(super) direct: Arc<Arena>,
    /// The arenas that the broker hands out, each with its user's id once it has a user.
    brokered: Vec<(Option<u32>, Arc<Arena>)>,
}

impl Arenas {
    /// Makes the arenas that have a name in the folder.
    pub(super) fn create(spool: &Spool) -> io::Result<Self> {
        let [direct, brokered @ ..] = spool.arenas().map(|path| Arena::create(&path).map(Arc::new));
        let brokered = brokered.into_iter().map(|arena| Ok((None, arena?)));
        Ok(Self { direct: direct?, brokered: brokered.collect::<io::Result<_>>()? })
    }

    /// All arenas, in the order in which they were made.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Arena>> {
        [&self.direct].into_iter().chain(self.brokered.iter().map(|(_, arena)| arena))
    }

    /// Makes a region in one of the user's arenas.
    pub(super) fn grant(
        &mut self,
        user: u32,
        spec: RegionSpec,
        control: &Control,
        folder: &Path,
    ) -> Result<Grant, Loss> {
        if !spec.is_within_size_limit() {
            return Err(Loss::FileSizeLimit);
        }
        let grant_in = |arena: &Arena| -> Result<Grant, Loss> {
            Ok(Grant { file: arena.reopen()?, offset: arena.allocate(control, spec)? })
        };
        let mut full_arenas = 0;
        // Arenas are assigned in order, so the user's own arenas come before any unused arena.
        for (owner, arena) in &mut self.brokered {
            if *owner.get_or_insert(user) == user {
                match grant_in(arena) {
                    Err(Loss::FileSizeLimit) => full_arenas += 1,
                    result => return result,
                }
            }
        }
        if full_arenas >= MOST_FOR_A_USER {
            return Err(Loss::FileSizeLimit);
        }
        // This file has no name, because the folder must not gain an entry while the job runs.
        let file = tempfile::tempfile_in(folder).or_else(|_| tempfile::tempfile())?;
        let arena = Arc::new(Arena::create_in(file, control)?);
        self.brokered.push((Some(user), Arc::clone(&arena)));
        grant_in(&arena)
    }
}
