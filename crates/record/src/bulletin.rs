//! A bulletin is a file whose contents the launcher replaces atomically, without the new folder
//! entry that a rename needs.
//!
//! The file is empty, or begins with three words: a serial number, and the offset and length of the
//! contents. New contents are written beside the old before those words change, so a kill leaves
//! either the old contents or the new.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

const HEADER_BYTES: u64 = 24;

#[derive(Clone, Copy, Default, Eq, PartialEq)]
struct Header {
    serial: u64,
    offset: u64,
    bytes: u64,
}

fn read_header(mut file: &File) -> io::Result<Header> {
    let mut words = [[0; 8]; 3];
    file.rewind()?;
    match file.read_exact(words.as_flattened_mut()) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(Header::default()),
        read => read?,
    }
    let [serial, offset, bytes] = words.map(u64::from_ne_bytes);
    Ok(Header { serial, offset, bytes })
}

/// Replaces the contents of a file that exists.
pub fn post(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let (old, bytes) = (read_header(&file)?, contents.len() as u64);
    let offset = match HEADER_BYTES + bytes <= old.offset {
        true => HEADER_BYTES,
        false => old.offset.saturating_add(old.bytes).max(HEADER_BYTES),
    };
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(contents)?;
    file.rewind()?;
    file.write_all([old.serial.wrapping_add(1), offset, bytes].map(u64::to_ne_bytes).as_flattened())
}

/// The latest contents, up to `most_bytes` of them. Before anything has been posted, the error is
/// `NotFound`.
pub fn read(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    loop {
        let (header, mut contents) = (read_header(&file)?, Vec::new());
        if header.serial == 0 {
            return Err(ErrorKind::NotFound.into());
        }
        file.seek(SeekFrom::Start(header.offset))?;
        (&file).take(header.bytes.min(most_bytes)).read_to_end(&mut contents)?;
        if read_header(&file)? == header {
            return Ok(contents);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_gets_whole_contents_while_they_are_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("bulletin");
        File::create(&path).unwrap();
        assert_eq!(read(&path, 1).unwrap_err().kind(), ErrorKind::NotFound);
        let contents = |byte: u8| vec![byte; 100 * usize::from(byte)];
        post(&path, &contents(1)).unwrap();
        std::thread::scope(|scope| {
            let bytes = (0..5000).map(|round: u32| (1 + round * 37 % 255) as u8);
            let writer = scope.spawn(|| bytes.for_each(|it| post(&path, &contents(it)).unwrap()));
            while !writer.is_finished() {
                let found = read(&path, u64::MAX).unwrap();
                assert!(found == contents(found[0]));
            }
        });
        assert!(path.metadata().unwrap().len() <= HEADER_BYTES + 3 * 25_500);
    }
}
