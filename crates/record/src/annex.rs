//! The annex: a private folder for the arenas that a recording needs beyond those of its spool.
//!
//! The spool must not gain a file while the job runs, since that can make the job's `rm -r` fail.
//! So further arenas go to a temporary folder, where they have names, and so outlast a launcher
//! that is killed. The annex is made when it is first needed, by the launcher or by any process of
//! the launcher's user. Its name is random, so no other user can take the name first.

use crate::control::{Control, Field};
use std::fs::{self, DirEntry};
use std::path::PathBuf;

/// The folders that the annex can be in, the best first.
const PLACES: [&str; 3] = ["/var/tmp", "/tmp", "/dev/shm"];

fn path(control: &Control) -> Option<PathBuf> {
    let place =
        PLACES.get(usize::try_from(control.get(Field::AnnexPlace)).ok()?.checked_sub(1)?)?;
    Some(format!("{place}/kernelscope-{:016x}.arenas", control.get(Field::AnnexKey)).into())
}

/// The annex, if it has been made. If a job has deleted it, another user may have taken its name.
fn existing(control: &Control) -> Option<PathBuf> {
    let path = path(control).filter(|_| control.get(Field::HasAnnex) != 0)?;
    let metadata = path.symlink_metadata().ok()?;
    #[cfg(target_os = "linux")]
    {
        let owner = std::os::unix::fs::MetadataExt::uid(&metadata);
        let users = [control.get(Field::LauncherUser) as u32, rustix::process::geteuid().as_raw()];
        users.contains(&owner).then_some(())?;
    }
    metadata.is_dir().then_some(path)
}

/// The arenas' files. There are fewer than [`Field::AnnexArenas`] if some were deleted, or if this
/// is another machine.
pub fn files(control: &Control) -> Vec<DirEntry> {
    let entries = existing(control).and_then(|it| fs::read_dir(it).ok());
    entries.into_iter().flatten().flatten().collect()
}

/// Removes the annex, if there is one.
pub fn remove(control: &Control) {
    existing(control).into_iter().for_each(|it| drop(fs::remove_dir_all(it)));
}

#[cfg(target_os = "linux")]
pub use writing::{plan, with_arena};

#[cfg(target_os = "linux")]
mod writing {
    use super::*;
    use crate::Loss;
    use crate::region::Arena;
    use rustix::fs::Access;
    use std::os::unix::fs::DirBuilderExt;

    /// A user gets another arena when their existing arenas have reached the file size limit. The
    /// launcher has a descriptor for each.
    const MOST_FOR_A_USER: u64 = 512;

    /// A number that differs for another folder at the same path, as in a container.
    fn identity(folder: &std::path::Path) -> Option<u64> {
        let status = rustix::fs::stat(folder).ok()?;
        Some(status.st_dev.rotate_left(32) ^ status.st_ino)
    }

    /// Chooses the annex's path.
    pub fn plan(control: &Control) {
        let is_writable = |it: &&str| rustix::fs::access(*it, Access::WRITE_OK).is_ok();
        let mut key = [0; 8];
        if let Some(place) = PLACES.iter().position(is_writable)
            && let Some(identity) = identity(PLACES[place].as_ref())
            && rustix::rand::getrandom(&mut key[..], rustix::rand::GetRandomFlags::empty()).is_ok()
        {
            control.set(Field::AnnexKey, u64::from_ne_bytes(key));
            control.set(Field::AnnexParent, identity);
            control.set(Field::AnnexPlace, place as u64 + 1);
        }
    }

    /// Gives `take` the arenas of `user` from number `first` on, until one is not at the file size
    /// limit. Returns that arena's number too. The caller must be the launcher's user.
    pub fn with_arena<T>(
        control: &Control,
        user: u32,
        first: u64,
        take: impl Fn(&Arena) -> Result<T, Loss>,
    ) -> Result<(T, Arena, u64), Loss> {
        let is_launchers = |path: &PathBuf| {
            path.parent().and_then(identity) == Some(control.get(Field::AnnexParent))
        };
        let path = path(control).filter(is_launchers).ok_or(Loss::Unreachable)?;
        control.set(Field::HasAnnex, 1);
        drop(fs::DirBuilder::new().mode(0o700).create(path));
        let folder = existing(control).ok_or(Loss::Unreachable)?;
        for number in first..MOST_FOR_A_USER {
            let arena = Arena::open_or_create(&folder.join(format!("{user}-{number}")), control)?;
            match take(&arena) {
                Err(Loss::FileSizeLimit) => {}
                taken => return Ok((taken?, arena, number)),
            }
        }
        Err(Loss::FileSizeLimit)
    }
}
