//! Makes the files of regions, within the cap on their sum and the disk's reserve.

use super::{MAX_BYTES, MIN_BYTES};
use crate::Loss;
use crate::broker::{Address, Request};
use crate::control::{Control, Field};
use crate::disk::FreeSpace;
use crate::mapping;
use crate::spool::{Access, Spool};
use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;

/// What a region counts for against the cap. The floor keeps the launcher, which maps every region, within
/// Linux's default of 65,530 mappings.
pub fn charge(bytes: usize) -> i64 {
    bytes.max(32 << 10) as i64
}

/// Opens the file of a region, and makes it empty if it is not there.
pub fn open_file(spool: &Spool, number: u64) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600).open(spool.region(number))
}

/// Adds a zeroed file to the spool, by the spool's path. Unless the launcher has opened the file in advance,
/// `hand_over` gets the region's number, and the file opened a second time so as to share no lock.
pub fn allocate(
    spool: &Spool,
    control: &Control,
    bytes: usize,
    hand_over: impl FnOnce(u64, File),
) -> Result<File, Loss> {
    let bytes = bytes.clamp(MIN_BYTES, MAX_BYTES);
    mapping::check_size_limit(bytes)?;
    let free = FreeSpace::at(spool.folder())?;
    free.check_bytes(bytes as u64, control.get(Field::ReserveBytes))?;
    free.check_inodes()?;
    let make = || {
        if control.add(Field::RegionBytes, charge(bytes)) > control.get(Field::RegionCapBytes) {
            return Err(
                Loss::from_code(control.get(Field::CapCause)).unwrap_or(Loss::LauncherBehind)
            );
        }
        // Read first, since the launcher makes no spare for a number that is taken.
        let last_spare = control.get(Field::LastSpare);
        let number = control.add(Field::RegionNumbers, 1);
        let path = spool.region(number);
        let (file, second) = match Access::Write.open(&path) {
            Ok(spare) => (spare, None),
            Err(error) => {
                if error.kind() == io::ErrorKind::NotFound && number <= last_spare {
                    control.set(Field::DeletionBegun, 1);
                }
                if control.is_being_deleted() {
                    return Err(Loss::Unreachable);
                }
                (open_file(spool, number)?, Some(Access::Write.open(&path)))
            }
        };
        // If the file has been deleted already, only the launcher can make one that it will find.
        let second = mapping::fill(&file, bytes)
            .and(second.transpose())
            .inspect_err(|_| drop(std::fs::remove_file(&path)))?;
        if let Some(second) = second {
            hand_over(number, second);
        }
        Ok(file)
    };
    make().inspect_err(|_| _ = control.add(Field::RegionBytes, -charge(bytes)))
}

/// A zeroed file for a recorded process, which the launcher makes if the process cannot.
pub(super) fn obtain(spool: &Spool, control: &Control, bytes: usize) -> Result<File, Loss> {
    let by_path = || allocate_in_current_folder(spool, control, bytes);
    if control.get(Field::Generation) == 0 && !spool.is_own() {
        // The launcher might be unable to open a file that another user has made.
        return ask_launcher(spool, control, bytes).unwrap_or_else(by_path);
    }
    match by_path() {
        Err(loss @ (Loss::Unreachable | Loss::FileSizeLimit | Loss::FileSystem)) => {
            ask_launcher(spool, control, bytes).unwrap_or(Err(loss))
        }
        result => result,
    }
}

/// [`allocate`], in the substitute if the launcher has made one.
fn allocate_in_current_folder(
    spool: &Spool,
    control: &Control,
    bytes: usize,
) -> Result<File, Loss> {
    let generation = control.get(Field::Generation);
    let substitute = match generation {
        0 => None,
        _ => Some(Spool::substitute(control.get(Field::Recording)).ok_or(Loss::Unreachable)?),
    };
    let file = allocate(substitute.as_ref().unwrap_or(spool), control, bytes, |number, file| {
        spool.broker().into_iter().for_each(|broker| hand_over(broker, control, number, &file));
    })?;
    if control.get(Field::Generation) != generation {
        // The launcher has left that folder meanwhile.
        control.add(Field::RegionBytes, -charge(bytes));
        return Err(Loss::Unreachable);
    }
    Ok(file)
}

/// A launcher that is stopped holds a process up only once. It still finds the file by path.
fn hand_over(broker: &Address, control: &Control, number: u64, file: &File) {
    let next_pass = control.get(Field::Passes).wrapping_add(1);
    if control.get(Field::FullUntilPass) != next_pass
        && broker.hand_over(number, file).is_err_and(|it| it.kind() == io::ErrorKind::WouldBlock)
    {
        control.set(Field::FullUntilPass, next_pass);
    }
}

/// The launcher's answer, if it gives one. A launcher that is stopped holds a process up only once.
fn ask_launcher(spool: &Spool, control: &Control, bytes: usize) -> Option<Result<File, Loss>> {
    let next_pass = control.get(Field::Passes).wrapping_add(1);
    if control.get(Field::SilentUntilPass) == next_pass {
        return None;
    }
    match spool.broker()?.ask(Request::Region { bytes }) {
        Ok(answer) => Some(answer),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            control.set(Field::SilentUntilPass, next_pass);
            None
        }
        Err(error) => (Loss::from(error) == Loss::Descriptors).then_some(Err(Loss::Descriptors)),
    }
}
