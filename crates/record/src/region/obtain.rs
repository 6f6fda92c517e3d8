//! How a recorded process gets its id and its regions: by itself where it can, or else from the
//! launcher.

use super::{Arena, RegionSpec};
use crate::broker::{Grant, Request};
use crate::control::{Control, Field};
use crate::spool::{Access, Spool};
use crate::{Loss, ProcessId, annex};
use rustix::process::{geteuid, getuid};
use std::io;

/// Why a request got no answer.
enum Unanswered {
    /// The launcher is stopped, and will read what is recorded meanwhile.
    Stopped,
    Gone,
}

/// Gives the calling process its id.
pub fn new_process(spool: &Spool, control: &Control) -> Result<ProcessId, Loss> {
    if control.get(Field::IsUserPage) == 0 {
        return control.new_process().ok_or(Loss::LiveThreads);
    }
    let grant = ask_launcher(spool, control, Request::Process).unwrap_or(Err(Loss::Unreachable))?;
    grant.offset.try_into().ok().and_then(ProcessId::new).ok_or(Loss::LiveThreads)
}

pub(super) fn obtain(spool: &Spool, control: &Control, spec: RegionSpec) -> Result<Grant, Loss> {
    let loss = match by_path(spool, control, spec) {
        Err(loss @ (Loss::Unreachable | Loss::FileSizeLimit | Loss::FileSystem)) => loss,
        result => return result,
    };
    leave_control_page_if_untrusted(spool, control);
    match ask_launcher(spool, control, Request::Region(spec)) {
        Ok(answer) => answer,
        Err(Unanswered::Stopped) => in_annex(control, spec).map_err(|_| loss),
        Err(Unanswered::Gone) => Err(loss),
    }
}

/// This process's user, if that is the launcher's user.
fn own_user(control: &Control) -> Option<u32> {
    let user = geteuid().as_raw();
    let is_own = u64::from(user) == control.get(Field::LauncherUser);
    (is_own && control.get(Field::IsUserPage) == 0).then_some(user)
}

fn by_path(spool: &Spool, control: &Control, spec: RegionSpec) -> Result<Grant, Loss> {
    let [direct, others @ ..] = match control.get(Field::Generation) {
        _ if control.get(Field::IsUserPage) != 0 => return Err(Loss::Unreachable),
        0 => spool.arenas(),
        _ => Spool::substitute(control.get(Field::Recording)).ok_or(Loss::Unreachable)?.arenas(),
    };
    let grant_in =
        |arena: Arena| Ok(Grant { offset: arena.allocate(control, spec)?, file: arena.file });
    let arena = Arena::open(&direct, Access::Write)?;
    // The job may have put a copy in the arena's place, as `git stash` does, which the launcher
    // would never read.
    if arena.inode()? != control.get(Field::ArenaInode) {
        return Err(Loss::Unreachable);
    }
    let user = match grant_in(arena) {
        Err(Loss::FileSizeLimit) if spec.is_within_size_limit() => own_user(control),
        result => return result,
    };
    let user = user.ok_or(Loss::FileSizeLimit)?;
    for (_, path) in (1..).zip(others).filter(|&(index, _)| control.claim_arena(index, user)) {
        match grant_in(Arena::open(&path, Access::Write)?) {
            Err(Loss::FileSizeLimit) => {}
            result => return result,
        }
    }
    in_annex(control, spec).map_err(|loss| match loss {
        Loss::Unreachable => Loss::FileSizeLimit,
        other => other,
    })
}

fn in_annex(control: &Control, spec: RegionSpec) -> Result<Grant, Loss> {
    let user =
        own_user(control).filter(|_| spec.is_within_size_limit()).ok_or(Loss::Unreachable)?;
    let first = control.get(Field::AnnexFullBelow);
    let (offset, arena, number) =
        annex::with_arena(control, user, first, |arena| arena.allocate(control, spec))?;
    control.set(Field::AnnexFullBelow, number);
    Ok(Grant { file: arena.file, offset })
}

/// A process that has given up its user gives up the control page too, for its new user's page.
fn leave_control_page_if_untrusted(spool: &Spool, control: &Control) {
    if control.get(Field::IsUserPage) == 0
        && !control.is_trusted(getuid().as_raw())
        && let Ok(Ok(page)) = ask_launcher(spool, control, Request::Control)
    {
        control.replace_with(&page);
    }
}

/// The launcher's answer. A stopped launcher delays a process only once.
fn ask_launcher(
    spool: &Spool,
    control: &Control,
    request: Request,
) -> Result<Result<Grant, Loss>, Unanswered> {
    let next_pass = control.get(Field::Passes).wrapping_add(1);
    if control.get(Field::SilentUntilPass) == next_pass {
        return Err(Unanswered::Stopped);
    }
    match spool.broker().ok_or(Unanswered::Gone)?.ask(request) {
        Ok(answer) => Ok(answer),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            control.set(Field::SilentUntilPass, next_pass);
            Err(Unanswered::Stopped)
        }
        Err(error) => (Loss::from(error) == Loss::Descriptors)
            .then_some(Err(Loss::Descriptors))
            .ok_or(Unanswered::Gone),
    }
}
