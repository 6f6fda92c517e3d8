//! A trace's file, which takes no descriptor between reads once many traces are open.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

/// How many trace files stay open. A cluster's job has more traces than a process may have
/// descriptors.
const MOST_OPEN: usize = 32;

static TRACE_FILES: AtomicUsize = AtomicUsize::new(0);

/// What distinguishes a file from a later file at the same path: its inode, and when it was
/// created.
type Identity = (Option<u64>, Option<SystemTime>);

fn identity(metadata: &Metadata) -> Identity {
    #[cfg(unix)]
    let inode = Some(std::os::unix::fs::MetadataExt::ino(metadata));
    #[cfg(not(unix))]
    let inode = None;
    (inode, metadata.created().ok())
}

pub(super) enum TraceFile {
    Open(File),
    Closed { path: PathBuf, identity: Identity, position: u64 },
}

impl TraceFile {
    /// `path` is the file's absolute path.
    pub(super) fn new(file: File, path: PathBuf) -> io::Result<Self> {
        let identity = identity(&file.metadata()?);
        Ok(match TRACE_FILES.fetch_add(1, Relaxed) {
            ..MOST_OPEN => Self::Open(file),
            _ => Self::Closed { path, identity, position: 0 },
        })
    }

    fn with_file<T>(&mut self, act: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        match self {
            Self::Open(file) => act(file),
            Self::Closed { path, identity: first, position } => {
                let mut file = File::open(path)?;
                if identity(&file.metadata()?) != *first {
                    return Err(io::Error::other("the file was replaced while it was being read"));
                }
                file.seek(SeekFrom::Start(*position))?;
                let result = act(&mut file)?;
                *position = file.stream_position()?;
                Ok(result)
            }
        }
    }
}

impl Drop for TraceFile {
    fn drop(&mut self) {
        TRACE_FILES.fetch_sub(1, Relaxed);
    }
}

impl Read for TraceFile {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.with_file(|file| file.read(out))
    }
}

impl Seek for TraceFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        if let (Self::Closed { position, .. }, SeekFrom::Start(offset)) = (&mut *self, to) {
            *position = offset;
            return Ok(offset);
        }
        self.with_file(|file| file.seek(to))
    }
}
