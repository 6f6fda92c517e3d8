//! Finds the very file that a process loaded, and the file that holds its debug information.

use super::{Elf, c_string};
use crate::ObjectFile;
use kernelscope_record::maps::{FileMapping, file_stamp};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// While the process lives, /proc reaches a file that was deleted or is in another mount namespace.
pub(crate) fn loaded_file(object: &ObjectFile, pid: Option<u32>) -> Option<Elf> {
    let open = |path: &Path| Elf::open(path).filter(|elf| is_same(elf, object));
    open(object.path.as_ref()).or_else(|| {
        let process = PathBuf::from(format!("/proc/{}", pid?));
        let in_root =
            |path: &Path| process.join("root").join(path.strip_prefix("/").unwrap_or(path));
        let descriptors = || process.join("fd").read_dir().into_iter().flatten().flatten();
        open(&process.join("exe")).or_else(|| open(&in_root(object.path.as_ref()))).or_else(|| {
            let maps = std::fs::read(process.join("maps")).ok()?;
            let FileMapping { addresses, path, inode, .. } = maps
                .split(|&byte| byte == b'\n')
                .filter_map(FileMapping::parse)
                .find(|it| it.path.to_string_lossy() == object.path)?;
            // Only a privileged process may open `map_files`. A library that was loaded from memory is often still open.
            open(&process.join(format!("map_files/{:x}-{:x}", addresses.start, addresses.end)))
                .or_else(|| open(&in_root(&path)))
                .or_else(|| {
                    let is_mapped = |it: &PathBuf| it.metadata().is_ok_and(|it| it.ino() == inode);
                    descriptors().map(|it| it.path()).filter(is_mapped).find_map(|it| open(&it))
                })
        })
    })
}

fn is_same(elf: &Elf, object: &ObjectFile) -> bool {
    // The agent gives the bare inode of a file that was already deleted.
    let is_deleted_file = |inode| elf.metadata.nlink() == 0 && elf.metadata.ino() == inode;
    elf.build_id == object.build_id
        && (elf.build_id.is_some()
            || object
                .inode
                .is_some_and(|it| it == file_stamp(&elf.metadata) || is_deleted_file(it)))
}

/// The separate debug file of `elf`, which is at `path`. The places are those in which GDB looks.
pub(crate) fn debug_file(elf: &Elf, path: &Path) -> Option<Elf> {
    let by_build_id = elf.build_id.as_ref().and_then(|id| {
        let (first, rest) = id.split_at_checked(2)?;
        Elf::open(format!("{DEBUG_FOLDER}/.build-id/{first}/{rest}.debug").as_ref())
    });
    by_build_id.filter(|it| it.build_id == elf.build_id).or_else(|| {
        let link = elf.read(elf.section(".gnu_debuglink")?.bytes.clone())?;
        let (name, crc) =
            (OsStr::from_bytes(c_string(&link)), u32::from_le_bytes(*link.last_chunk()?));
        let folder = path.parent()?;
        let system = Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").ok()?);
        let is_match = |debug: &Elf| match elf.build_id {
            Some(_) => debug.build_id == elf.build_id && debug.has_section(".debug_info"),
            None => checksum(debug) == Some(crc),
        };
        [folder, &folder.join(".debug"), &system]
            .iter()
            .find_map(|it| Elf::open(&it.join(name)).filter(is_match))
    })
}

fn checksum(elf: &Elf) -> Option<u32> {
    const PIECE: usize = 256 << 10;
    let (mut hasher, size) = (crc32fast::Hasher::new(), elf.metadata.len());
    for start in (0..size).step_by(PIECE) {
        hasher.update(&elf.read(start..size.min(start + PIECE as u64))?);
    }
    Some(hasher.finalize())
}
