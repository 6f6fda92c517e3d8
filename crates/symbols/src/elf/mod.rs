//! Reads ELF files a piece at a time.
//!
//! No file is mapped. The launcher would die of SIGBUS if a build truncated a mapped file, and a library's pages would
//! count as the launcher's memory.

pub(crate) mod dwarf;
pub(crate) mod find;
pub(crate) mod image;
mod reader;
pub(crate) mod symbols;

use object::elf::{self, FileHeader64};
use object::read::elf::{
    CompressionHeader, FileHeader, NoteIterator, ProgramHeader, SectionHeader,
};
use object::{CompressionFormat, LittleEndian, ReadCache};
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::rc::Rc;

type Header = FileHeader64<LittleEndian>;
const ENDIAN: LittleEndian = LittleEndian;

struct Section {
    name: Vec<u8>,
    address: u64,
    /// The section's bytes in the file, after any compression header.
    bytes: Range<u64>,
    /// The format, and the size when decompressed.
    compression: Option<(CompressionFormat, u64)>,
}

pub(crate) struct Elf {
    file: Rc<File>,
    pub(crate) metadata: Metadata,
    /// In hexadecimal.
    build_id: Option<String>,
    sections: Vec<Section>,
    /// The virtual address of the file's first byte.
    start_address: Option<u64>,
}

impl Elf {
    fn open(path: &Path) -> Option<Self> {
        // Checked first, since opening a pipe would block.
        path.metadata().ok().filter(Metadata::is_file)?;
        let file = File::open(path).ok()?;
        let metadata = file.metadata().ok()?;
        let cache = ReadCache::new(file);
        let header = Header::parse(&cache).ok().filter(|it| it.is_little_endian())?;
        let sections = sections(header, &cache, metadata.len()).unwrap_or_default();
        let build_id = build_id(header, &cache);
        let segments = header.program_headers(ENDIAN, &cache).unwrap_or_default();
        let first = segments.iter().find(|it| it.p_type(ENDIAN) == elf::PT_LOAD);
        let start_address =
            first.and_then(|it| it.p_vaddr(ENDIAN).checked_sub(it.p_offset(ENDIAN)));
        Some(Self {
            file: Rc::new(cache.into_inner()),
            metadata,
            build_id,
            sections,
            start_address,
        })
    }

    fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|it| it.name == name.as_bytes())
    }

    pub(crate) fn has_section(&self, name: &str) -> bool {
        self.section(name).is_some()
    }

    fn read(&self, bytes: Range<u64>) -> Option<Vec<u8>> {
        read(&self.file, bytes)
    }
}

fn read(file: &File, bytes: Range<u64>) -> Option<Vec<u8>> {
    let mut buffer = vec![0; bytes.end.checked_sub(bytes.start)?.try_into().ok()?];
    file.read_exact_at(&mut buffer, bytes.start).ok().map(|()| buffer)
}

/// The bytes before the first NUL.
fn c_string(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// The sections that have bytes in the file.
fn sections(header: &Header, cache: &ReadCache<File>, file_size: u64) -> Option<Vec<Section>> {
    let headers = header.section_headers(ENDIAN, cache).ok()?;
    let names = headers.get(header.section_strings_index(ENDIAN, cache).ok()?.0)?;
    let names = names.data(ENDIAN, cache).ok()?;
    let section = |header: &elf::SectionHeader64<LittleEndian>| {
        let name = c_string(names.get(header.sh_name(ENDIAN) as usize..)?).to_vec();
        let (mut range, mut compression) = (header.file_range(ENDIAN)?, None);
        if let Some((header, offset, size)) = header.compression(ENDIAN, cache).ok()? {
            let format = match header.ch_type(ENDIAN) {
                elf::ELFCOMPRESS_ZLIB => CompressionFormat::Zlib,
                elf::ELFCOMPRESS_ZSTD => CompressionFormat::Zstandard,
                _ => return None,
            };
            (range, compression) = ((offset, size), Some((format, header.ch_size(ENDIAN))));
        }
        let end = range.0.checked_add(range.1).filter(|&end| end <= file_size)?;
        Some(Section { name, address: header.sh_addr(ENDIAN), bytes: range.0..end, compression })
    };
    Some(headers.iter().filter_map(section).collect())
}

fn build_id(header: &Header, cache: &ReadCache<File>) -> Option<String> {
    let find = |mut notes: NoteIterator<'_, Header>| {
        let id = std::iter::from_fn(|| notes.next().ok()?).find(|it| {
            it.name() == elf::ELF_NOTE_GNU && it.n_type(ENDIAN) == elf::NT_GNU_BUILD_ID
        })?;
        Some(id.desc().iter().map(|byte| format!("{byte:02x}")).collect())
    };
    let sections = header.section_headers(ENDIAN, cache).unwrap_or_default();
    sections.iter().find_map(|it| find(it.notes(ENDIAN, cache).ok()??)).or_else(|| {
        let segments = header.program_headers(ENDIAN, cache).ok()?;
        segments.iter().find_map(|it| find(it.notes(ENDIAN, cache).ok()??))
    })
}
