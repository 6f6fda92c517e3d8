//! Moves a window over a JSON file, so that a parser for slices can read a file of any size.

use crate::error::{Failure, MOST_VALUE_BYTES};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType};
use kernelscope_trace::Problem;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

const READ_BYTES: usize = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Why a piece of the file was not parsed.
pub(crate) enum Stop {
    CutShort,
    /// The window still begins where the piece does.
    Malformed {
        reason: String,
        offset: u64,
    },
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub(crate) struct Json {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    /// Where the window begins in `buffer`.
    at: usize,
    /// The bytes that came before `buffer`.
    passed_bytes: u64,
    has_ended: bool,
    /// Whether the gzip data is cut short or damaged.
    pub(crate) is_archive_broken: bool,
}

impl Json {
    /// Opens a file that may be gzipped, and may have a byte order mark.
    pub(crate) fn open(path: &Path) -> Result<Self, Failure> {
        let unreadable = |error| Failure::Input(Problem::Io(error));
        let mut file = BufReader::with_capacity(READ_BYTES, File::open(path).map_err(unreadable)?);
        let bytes: Box<dyn Read> =
            match file.fill_buf().map_err(unreadable)?.starts_with(&GZIP_MAGIC) {
                true => Box::new(MultiGzDecoder::new(file)),
                false => Box::new(file),
            };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let (buffer, at, passed_bytes, has_ended, is_archive_broken) = Default::default();
        Ok(Self { source: Box::new(text), buffer, at, passed_bytes, has_ended, is_archive_broken })
    }

    /// The window's offset in the text.
    pub(crate) fn offset(&self) -> u64 {
        self.passed_bytes + self.at as u64
    }

    fn window(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// Doubles the window, or returns false at the end of the file.
    fn widen(&mut self) -> Result<bool, Failure> {
        if self.has_ended {
            return Ok(false);
        }
        if self.window().len() >= MOST_VALUE_BYTES {
            return Err(Failure::LargeValue { offset: self.offset() });
        }
        self.buffer.drain(..self.at);
        self.passed_bytes += std::mem::take(&mut self.at) as u64;
        let wanted = self.buffer.len().max(READ_BYTES).min(MOST_VALUE_BYTES - self.buffer.len());
        match (&mut self.source).take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(read) => self.has_ended = read < wanted,
            Err(it) if matches!(it.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput) => {
                (self.has_ended, self.is_archive_broken) = (true, true);
            }
            Err(error) => return Err(Failure::Input(Problem::Io(error))),
        }
        Ok(true)
    }

    /// Parses the next piece, and moves past it. `parse` is called again if the window ends within the piece.
    #[inline]
    pub(crate) fn next<T>(
        &mut self,
        mut parse: impl FnMut(&mut Jiter<'_>) -> Result<T, JiterError>,
    ) -> Result<T, Stop> {
        loop {
            let mut parser = Jiter::new(self.window()).with_allow_inf_nan();
            let (parsed, length) = (parse(&mut parser), parser.current_index());
            match parsed {
                // A number that touches the window's end may go on.
                Ok(value) if length < self.window().len() || self.has_ended => {
                    self.at += length;
                    return Ok(value);
                }
                Ok(_) => {}
                Err(error) => self.stop_unless_at_end(error)?,
            }
            if !self.widen()? {
                return Err(Stop::CutShort);
            }
        }
    }

    #[cold]
    fn stop_unless_at_end(&self, error: JiterError) -> Result<(), Stop> {
        use JsonErrorType::*;
        let offset = self.offset() + error.index as u64;
        match error.error_type {
            JiterErrorType::JsonError(
                EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue,
            ) => Ok(()),
            JiterErrorType::JsonError(RecursionLimitExceeded) => Err(Failure::Limit(format!(
                "JSON that is nested more than 200 deep at byte {offset}"
            ))
            .into()),
            _ if error.index >= self.window().len() => Ok(()),
            other => Err(Stop::Malformed { reason: other.to_string(), offset }),
        }
    }

    /// Moves to the next `{` that follows a `}` and a comma, as an event does. Returns whether
    /// the text that was passed holds `word`.
    pub(crate) fn skip_to_next_object(&mut self, word: &str) -> Result<bool, Stop> {
        loop {
            let window = self.window();
            let follows_object = |&at: &usize| {
                let before = window[..at].trim_ascii_end().strip_suffix(b",");
                before.is_some_and(|it| it.trim_ascii_end().ends_with(b"}"))
            };
            if let Some(at) = memchr::memchr_iter(b'{', window).find(follows_object) {
                let has_word = memchr::memmem::find(&window[..at], word.as_bytes()).is_some();
                self.at += at;
                return Ok(has_word);
            }
            if !self.widen()? {
                return Err(Stop::CutShort);
            }
        }
    }

    /// Whether only white space is left.
    pub(crate) fn is_at_end(&mut self) -> Result<bool, Failure> {
        while self.window().trim_ascii_start().is_empty() {
            if !self.widen()? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
