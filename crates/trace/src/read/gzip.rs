//! Keeps a decompressed or converted trace in a temporary file, because a trace is read in any order.

use crate::format::FILE_HEADER_BYTES;
use flate2::read::MultiGzDecoder;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, PoisonError, Weak};

const MAGIC: [u8; 2] = [0x1f, 0x8b];

/// All open traces share one temporary file, and so one descriptor. The file is deleted when the
/// last of them is closed.
static SHARED: Mutex<Weak<Mutex<File>>> = Mutex::new(Weak::new());

/// The file header of the trace in `file`, or as much of it as there is, and whether the file is gzipped.
pub(super) fn file_header(mut file: &File) -> io::Result<(Vec<u8>, bool)> {
    let mut header = Vec::new();
    file.take(FILE_HEADER_BYTES as u64).read_to_end(&mut header)?;
    let is_gzipped = header.starts_with(&MAGIC);
    if is_gzipped {
        file.rewind()?;
        header.clear();
        let read =
            MultiGzDecoder::new(file).take(FILE_HEADER_BYTES as u64).read_to_end(&mut header);
        read.map_err(|error| {
            io::Error::new(ErrorKind::InvalidData, format!("its gzip data is damaged: {error}"))
        })?;
    }
    file.rewind()?;
    Ok((header, is_gzipped))
}

/// One trace's part of the temporary file.
pub(super) struct Decompressed {
    file: Arc<Mutex<File>>,
    start: u64,
    length: u64,
    position: u64,
}

impl Decompressed {
    pub(super) fn new(gzipped: &File) -> io::Result<Self> {
        Self::from_stream(MultiGzDecoder::new(gzipped), "decompress")
    }

    /// Stores any stream's bytes. `verb` says in an error what they are stored for.
    pub(super) fn from_stream(stream: impl Read, verb: &str) -> io::Result<Self> {
        Self::append(stream).map_err(|error| {
            let folder = std::env::temp_dir();
            let message = format!(
                "cannot {verb} it into {}: {error}; set TMPDIR to a folder with room",
                folder.display()
            );
            io::Error::new(error.kind(), message)
        })
    }

    fn append(mut stream: impl Read) -> io::Result<Self> {
        let file = shared_file()?;
        let mut out = file.lock().unwrap_or_else(PoisonError::into_inner);
        let start = out.seek(SeekFrom::End(0))?;
        let length = match io::copy(&mut stream, &mut *out) {
            // The archive is cut short or damaged. The trace's own checksums tell what is missing.
            Err(it) if matches!(it.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput) => {
                out.stream_position()? - start
            }
            copied => copied?,
        };
        drop(out);
        Ok(Self { file, start, length, position: 0 })
    }
}

fn shared_file() -> io::Result<Arc<Mutex<File>>> {
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(file) = shared.upgrade() {
        return Ok(file);
    }
    let file = Arc::new(Mutex::new(tempfile::tempfile()?));
    *shared = Arc::downgrade(&file);
    Ok(file)
}

impl Read for Decompressed {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Some(left) = self.length.checked_sub(self.position) else { return Ok(0) };
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + self.position))?;
        let bytes = (&*file).take(left).read(out)?;
        self.position += bytes as u64;
        Ok(bytes)
    }
}

impl Seek for Decompressed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.length.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
