//! An object file that another process has mapped, for code that reads that process from outside.

use super::{ENDIAN, Elf, c_string};
use crate::ObjectFile;
use kernelscope_record::maps::{FileMapping, file_stamp};
use object::LittleEndian;
use object::elf::Sym64;
use object::read::elf::Sym;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// A larger section is not read.
const MOST_BYTES: u64 = 8 << 20;

/// An executable or a library, with the addresses that it has in one process.
pub struct Image {
    elf: Elf,
    /// What identifies the file to a [`Symbolizer`](crate::Symbolizer).
    pub file: ObjectFile,
    /// What the process adds to the file's virtual addresses.
    pub bias: u64,
}

impl Image {
    /// Opens the file of which `first` is the lowest mapping in the process `pid`.
    pub fn of(pid: u32, first: &FileMapping) -> Option<Self> {
        let process = PathBuf::from(format!("/proc/{pid}"));
        let in_root = process.join("root").join(first.path.strip_prefix("/").ok()?);
        // On an overlay file system, a mapping has another inode than its path.
        let elf = match first.is_deleted {
            true => Elf::open(&process.join("exe")).filter(|it| it.metadata.ino() == first.inode),
            false => Elf::open(&in_root),
        }?;
        let file = ObjectFile {
            path: first.path.to_string_lossy().into(),
            build_id: elf.build_id.clone(),
            inode: Some(file_stamp(&elf.metadata)),
        };
        Some(Self { bias: first.addresses.start.wrapping_sub(elf.start_address?), elf, file })
    }

    /// A section's address in the process, and its bytes.
    pub fn section(&self, name: &str) -> Option<(u64, Vec<u8>)> {
        let section =
            self.elf.section(name).filter(|it| it.bytes.end - it.bytes.start <= MOST_BYTES)?;
        Some((section.address.wrapping_add(self.bias), self.elf.read(section.bytes.clone())?))
    }

    /// The address in the process of each name that the file exports.
    pub fn exports<const N: usize>(&self, names: [&str; N]) -> [Option<u64>; N] {
        let [symbols, strings] =
            [".dynsym", ".dynstr"].map(|it| self.section(it).unwrap_or_default().1);
        let symbols: &[Sym64<LittleEndian>] =
            object::pod::slice_from_all_bytes(&symbols).unwrap_or_default();
        names.map(|name| {
            let name_of = |it: &Sym64<_>| strings.get(it.st_name(ENDIAN) as usize..).map(c_string);
            let found = symbols
                .iter()
                .find(|it| !it.is_undefined(ENDIAN) && name_of(it) == Some(name.as_bytes()));
            Some(found?.st_value(ENDIAN).wrapping_add(self.bias))
        })
    }
}
