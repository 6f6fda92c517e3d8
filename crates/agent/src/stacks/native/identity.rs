//! Finds out which file a loaded object came from, so that the launcher reads the symbols of that file and no other.

use crate::stacks::frame::ObjectFile;
use crate::sys::objects::Object;
use kernelscope_record::maps::{FileMapping, file_stamp};
use std::ffi::OsStr;
use std::fmt::Write;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::with_exposed_provenance;

const NT_GNU_BUILD_ID: usize = 3;

/// The GNU build id, in hexadecimal.
pub(super) fn build_id(object: &Object<'_>) -> Option<String> {
    let headers = object.headers.iter().filter(|it| it.p_type == libc::PT_NOTE);
    let id = headers.zip(object.segments(libc::PT_NOTE)).find_map(|(header, notes)| {
        (!notes.is_empty() && object.holds(notes.start) && object.holds(notes.end - 1))
            .then_some(())?;
        // SAFETY: the notes are inside the loaded object.
        let notes = unsafe {
            std::slice::from_raw_parts(with_exposed_provenance(notes.start), notes.len())
        };
        find_build_id(notes, if header.p_align == 8 { 8 } else { 4 })
    })?;
    Some(id.iter().fold(String::new(), |mut text, byte| {
        _ = write!(text, "{byte:02x}");
        text
    }))
}

fn find_build_id(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    loop {
        let field = |at: usize| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_end, size, kind) = (12 + field(0)?, field(4)?, field(8)?);
        let start = name_end.next_multiple_of(alignment);
        if kind == NT_GNU_BUILD_ID && notes.get(12..name_end)? == b"GNU\0" {
            return notes.get(start..start + size);
        }
        notes = notes.get((start + size).next_multiple_of(alignment)..)?;
    }
}

/// Sets the file's path and inode. `name` is what the dynamic linker calls the object that is mapped at `start`. That
/// name is empty for the program, and can be relative to a folder that the program has since left.
pub(super) fn locate(file: &mut ObjectFile, name: &[u8], start: usize) {
    let name = Path::new(OsStr::from_bytes(name));
    let (path, deleted_inode) = mapped_at(start).unwrap_or_else(|| {
        // The process has no /proc, or no free descriptor.
        let is_program = name.as_os_str().is_empty();
        let path = if is_program { std::env::current_exe() } else { name.canonicalize() };
        (path.unwrap_or_else(|_| name.into()), None)
    });
    if file.build_id.is_none() {
        file.inode = deleted_inode.or_else(|| path.metadata().ok().map(|it| file_stamp(&it)));
    }
    file.path = path.to_string_lossy().into();
}

/// The path of the file that is mapped at `address`, and the file's inode if the file has been deleted.
fn mapped_at(address: usize) -> Option<(PathBuf, Option<u64>)> {
    // /proc/self has no mappings once the main thread has exited.
    let maps = BufReader::new(File::open("/proc/thread-self/maps").ok()?);
    let mut mappings =
        maps.split(b'\n').map_while(Result::ok).filter_map(|line| FileMapping::parse(&line));
    let mapping = mappings.find(|it| it.addresses.contains(&(address as u64)))?;
    Some((mapping.path, mapping.is_deleted.then_some(mapping.inode)))
}
