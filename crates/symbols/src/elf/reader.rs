//! Lets gimli read a section of which only the pages that it touches are in memory.

use super::{Elf, read};
use gimli::{Error, LittleEndian, ReaderOffsetId};
use std::borrow::Cow;
use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::rc::Rc;

const PAGE: usize = 4 << 10;
/// A compressed section has to be held whole.
const MOST_DECOMPRESSED_BYTES: u64 = 1 << 30;

#[derive(Debug)]
enum Bytes {
    Whole(Vec<u8>),
    Paged { file: Rc<File>, section: Range<u64>, pages: Vec<OnceCell<Option<Box<[u8]>>>> },
}

impl Bytes {
    /// Some bytes from this offset on.
    #[inline]
    fn starting_at(&self, offset: usize) -> Option<&[u8]> {
        match self {
            Self::Whole(bytes) => bytes.get(offset..),
            Self::Paged { file, section, pages } => {
                let page = pages.get(offset / PAGE)?.get_or_init(|| {
                    let start = section.start + (offset / PAGE * PAGE) as u64;
                    read(file, start..section.end.min(start + PAGE as u64))
                        .map(Vec::into_boxed_slice)
                });
                page.as_ref()?.get(offset % PAGE..)
            }
        }
    }
}

/// A part of a section.
#[derive(Clone, Debug)]
pub(super) struct Reader {
    bytes: Rc<Bytes>,
    part: Range<usize>,
}

impl Reader {
    /// A section that is missing or cannot be decompressed is empty.
    pub(super) fn new(elf: &Elf, name: Option<&str>) -> Self {
        let whole =
            |bytes: Vec<u8>| Self { part: 0..bytes.len(), bytes: Rc::new(Bytes::Whole(bytes)) };
        let Some(section) = name.and_then(|name| elf.section(name)) else {
            return whole(Vec::new());
        };
        if let Some((format, uncompressed_size)) = section.compression {
            let decompress = || {
                (uncompressed_size <= MOST_DECOMPRESSED_BYTES).then_some(())?;
                let data = &elf.read(section.bytes.clone())?;
                let compressed = object::CompressedData { format, data, uncompressed_size };
                compressed.decompress().ok().map(Cow::into_owned)
            };
            return whole(decompress().unwrap_or_default());
        }
        let size = (section.bytes.end - section.bytes.start) as usize;
        let pages = vec![OnceCell::new(); size.div_ceil(PAGE)];
        let bytes = Bytes::Paged { file: elf.file.clone(), section: section.bytes.clone(), pages };
        Self { bytes: Rc::new(bytes), part: 0..size }
    }

    fn ended(&self) -> Error {
        Error::UnexpectedEof(gimli::Reader::offset_id(self))
    }

    /// At least one byte of the part, from this offset in the section on.
    #[inline]
    fn piece(&self, offset: usize) -> gimli::Result<&[u8]> {
        let bytes =
            self.bytes.starting_at(offset).filter(|it| offset < self.part.end && !it.is_empty());
        bytes.map(|it| &it[..it.len().min(self.part.end - offset)]).ok_or_else(|| self.ended())
    }

    /// The offset in the section that is `len` bytes into the part.
    #[inline]
    fn after(&self, len: usize) -> gimli::Result<usize> {
        (len <= self.part.len()).then(|| self.part.start + len).ok_or_else(|| self.ended())
    }
}

impl gimli::Reader for Reader {
    type Endian = LittleEndian;
    type Offset = usize;

    fn endian(&self) -> LittleEndian {
        LittleEndian
    }

    #[inline]
    fn len(&self) -> usize {
        self.part.len()
    }

    fn empty(&mut self) {
        self.part.start = self.part.end;
    }

    fn truncate(&mut self, len: usize) -> gimli::Result<()> {
        self.after(len).map(|end| self.part.end = end)
    }

    #[inline]
    fn offset_from(&self, base: &Self) -> usize {
        self.part.start - base.part.start
    }

    fn offset_id(&self) -> ReaderOffsetId {
        ReaderOffsetId(self.part.start as u64)
    }

    /// Only gimli's error messages use this, and they are not shown.
    fn lookup_offset_id(&self, _: ReaderOffsetId) -> Option<usize> {
        None
    }

    fn find(&self, byte: u8) -> gimli::Result<usize> {
        let mut searched = 0;
        loop {
            let piece = self.piece(self.part.start + searched)?;
            match memchr::memchr(byte, piece) {
                Some(at) => return Ok(searched + at),
                None => searched += piece.len(),
            }
        }
    }

    #[inline]
    fn skip(&mut self, len: usize) -> gimli::Result<()> {
        self.after(len).map(|start| self.part.start = start)
    }

    fn split(&mut self, len: usize) -> gimli::Result<Self> {
        let part = self.part.start..self.after(len)?;
        self.part.start = part.end;
        Ok(Self { bytes: self.bytes.clone(), part })
    }

    fn to_slice(&self) -> gimli::Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; self.len()];
        self.clone().read_slice(&mut bytes).map(|()| bytes.into())
    }

    fn to_string(&self) -> gimli::Result<Cow<'_, str>> {
        String::from_utf8(self.to_slice()?.into_owned()).map(Cow::from).map_err(|_| Error::BadUtf8)
    }

    fn to_string_lossy(&self) -> gimli::Result<Cow<'_, str>> {
        Ok(String::from_utf8_lossy(&self.to_slice()?).into_owned().into())
    }

    #[inline]
    fn read_slice(&mut self, mut buffer: &mut [u8]) -> gimli::Result<()> {
        while !buffer.is_empty() {
            let piece = self.piece(self.part.start)?;
            let len = piece.len().min(buffer.len());
            buffer[..len].copy_from_slice(&piece[..len]);
            buffer = &mut buffer[len..];
            self.part.start += len;
        }
        Ok(())
    }

    #[inline]
    fn read_u8(&mut self) -> gimli::Result<u8> {
        let byte = self.piece(self.part.start)?[0];
        self.part.start += 1;
        Ok(byte)
    }
}
