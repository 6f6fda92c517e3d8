//! How a recorded process gets a new region: by the spool's path, or else from the launcher.

use super::{Arena, RegionSpec};
use crate::Loss;
use crate::broker::{Grant, Request};
use crate::control::{Control, Field};
use crate::spool::{Access, Spool};
use std::io;

pub(super) fn obtain(spool: &Spool, control: &Control, spec: RegionSpec) -> Result<Grant, Loss> {
    match by_path(spool, control, spec) {
        Err(loss @ (Loss::Unreachable | Loss::FileSizeLimit | Loss::FileSystem)) => {
            ask_launcher(spool, control, spec).unwrap_or(Err(loss))
        }
        result => result,
    }
}

fn by_path(spool: &Spool, control: &Control, spec: RegionSpec) -> Result<Grant, Loss> {
    let [path, ..] = match control.get(Field::Generation) {
        0 => spool.arenas(),
        _ => Spool::substitute(control.get(Field::Recording)).ok_or(Loss::Unreachable)?.arenas(),
    };
    let arena = Arena::open(&path, Access::Write)?;
    // The job may have put a copy in the arena's place, as `git stash` does, which the launcher
    // would never read.
    if arena.inode()? != control.get(Field::ArenaInode) {
        return Err(Loss::Unreachable);
    }
    Ok(Grant { offset: arena.allocate(control, spec)?, file: arena.file })
}

/// The launcher's answer, if it gives one. A stopped launcher delays a process only once.
fn ask_launcher(spool: &Spool, control: &Control, spec: RegionSpec) -> Option<Result<Grant, Loss>> {
    let next_pass = control.get(Field::Passes).wrapping_add(1);
    if control.get(Field::SilentUntilPass) == next_pass {
        return None;
    }
    match spool.broker()?.ask(Request::Region(spec)) {
        Ok(answer) => Some(answer),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            control.set(Field::SilentUntilPass, next_pass);
            None
        }
        Err(error) => (Loss::from(error) == Loss::Descriptors).then_some(Err(Loss::Descriptors)),
    }
}
