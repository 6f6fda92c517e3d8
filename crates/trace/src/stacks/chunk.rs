//! A chunk of stacks: its frames, and then its stacks as positions among those frames.

use super::{Stack, StackLabels, Stacks};
use crate::Interner;
use crate::format::MAX_BODY_BYTES;
use crate::format::chunk::{self, Header};
use kernelscope_record::attributes::{is_set, key, put_some, text, unsigned};
use kernelscope_record::stack::Cut;
use kernelscope_record::{ProcessId, StackId, varint};
use kernelscope_symbols::{Frame, Language, Owner, Unresolved};

/// A chunk is finished at this size, before compression.
const FULL_BYTES: usize = MAX_BODY_BYTES / 8;

const OWNERS: [(Owner, &str); 2] = [(Owner::User, "user"), (Owner::Driver, "driver")];
const UNRESOLVED: [(Unresolved, &str); 2] =
    [(Unresolved::Stripped, "stripped"), (Unresolved::FileGone, "file_gone")];

fn word_for<T: PartialEq>(table: &[(T, &'static str)], value: T) -> Option<&'static str> {
    table.iter().find(|row| row.0 == value).map(|row| row.1)
}

fn value_of<T: Copy>(table: &[(T, &str)], word: Option<String>) -> Option<T> {
    table.iter().find(|row| Some(row.1) == word.as_deref()).map(|row| row.0)
}

/// Encodes the stacks of one process.
#[derive(Debug, Default)]
pub struct StackChunks {
    process: Option<ProcessId>,
    finished: Vec<Vec<u8>>,
    numbers: Interner<Frame>,
    frames: Vec<u8>,
    stacks: Vec<u8>,
}

impl StackChunks {
    pub(crate) fn new(process: Option<ProcessId>) -> Self {
        Self { process, ..Self::default() }
    }

    /// The size of the stacks that are not yet in a chunk.
    pub fn pending_bytes(&self) -> usize {
        self.frames.len() + self.stacks.len()
    }

    /// Takes the chunks of the stacks so far, now that their process is known.
    pub fn take_for(&mut self, process: ProcessId) -> Vec<Vec<u8>> {
        self.process = Some(process);
        self.take()
    }

    /// Adds a stack, whose frames are outermost first.
    pub fn push(&mut self, id: StackId, frames: &[Frame], labels: &StackLabels) {
        let mut numbers = Vec::new();
        for frame in frames {
            let known = self.numbers.count();
            varint::put(&mut numbers, self.numbers.intern(frame).into());
            if self.numbers.count() > known {
                varint::put_bytes(&mut self.frames, &encode_frame(frame));
            }
        }
        varint::put(&mut self.stacks, id.get().into());
        varint::put_bytes(&mut self.stacks, &numbers);
        varint::put_bytes(&mut self.stacks, &labels.encode());
        if self.pending_bytes() >= FULL_BYTES {
            self.finish_chunk();
        }
    }

    fn finish_chunk(&mut self) {
        let (mut expanded, mut body) = (Vec::new(), Vec::new());
        for section in [&mut self.frames, &mut self.stacks] {
            varint::put_bytes(&mut expanded, &std::mem::take(section));
        }
        self.numbers = Interner::default();
        varint::put(&mut body, expanded.len() as u64);
        varint::put_bytes(&mut body, &lz4_flex::block::compress(&expanded));
        let header = Header { process: self.process, ..Header::of_kind(chunk::STACKS) };
        self.finished.push(header.frame(&body));
    }

    /// Takes the whole chunks of the stacks so far.
    pub(crate) fn take(&mut self) -> Vec<Vec<u8>> {
        if !self.stacks.is_empty() {
            self.finish_chunk();
        }
        std::mem::take(&mut self.finished)
    }
}

impl Stacks {
    /// Adds the stacks in a chunk's body. `None` means that the chunk is malformed.
    pub(crate) fn add_chunk(&mut self, process: Option<ProcessId>, mut body: &[u8]) -> Option<()> {
        let size =
            usize::try_from(varint::take(&mut body)?).ok().filter(|&it| it <= MAX_BODY_BYTES)?;
        let expanded = lz4_flex::block::decompress(varint::take_bytes(&mut body)?, size).ok()?;
        let mut sections = &expanded[..];
        let mut encoded_frames = varint::take_bytes(&mut sections)?;
        let mut stacks = varint::take_bytes(&mut sections)?;
        let mut frames = Vec::new();
        while !encoded_frames.is_empty() {
            frames.push(self.add_frame(decode_frame(varint::take_bytes(&mut encoded_frames)?)));
        }
        while !stacks.is_empty() {
            let id = StackId::new(varint::take(&mut stacks)?.try_into().ok()?)?;
            let (mut numbers, mut listed) = (varint::take_bytes(&mut stacks)?, Vec::new());
            while !numbers.is_empty() {
                let position = varint::take(&mut numbers)?.checked_sub(1)?;
                listed.push(*frames.get(usize::try_from(position).ok()?)?);
            }
            let labels = StackLabels::decode(varint::take_bytes(&mut stacks)?);
            let index = self.add_stack(Stack { frames: listed.into(), labels });
            self.ids.insert((process, id), index);
        }
        Some(())
    }
}

impl StackLabels {
    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_some(&mut out, key::OPERATOR, self.operator.as_deref());
        put_some(&mut out, key::MODULE, self.module.as_deref());
        put_some(&mut out, key::BACKWARD, self.is_backward.then_some(true));
        put_some(&mut out, key::CUT, self.cut.map(|cut| cut as u64));
        out
    }

    /// A stack in a region has the same attributes.
    pub(super) fn decode(bytes: &[u8]) -> Self {
        Self {
            operator: text(bytes, key::OPERATOR),
            module: text(bytes, key::MODULE),
            is_backward: is_set(bytes, key::BACKWARD),
            cut: unsigned(bytes, key::CUT).and_then(Cut::from_code),
        }
    }
}

fn encode_frame(frame: &Frame) -> Vec<u8> {
    let mut out = Vec::new();
    put_some(&mut out, "python", (frame.language == Language::Python).then_some(true));
    put_some(&mut out, "owner", word_for(&OWNERS, frame.owner));
    put_some(&mut out, key::LIBRARY, frame.library.as_deref());
    put_some(&mut out, key::FILE, frame.file.as_deref());
    put_some(&mut out, "source_hash", frame.source_hash);
    put_some(&mut out, key::FUNCTION, frame.function.as_deref());
    put_some(&mut out, "line", frame.line.map(u64::from));
    put_some(&mut out, "unresolved", frame.unresolved.and_then(|it| word_for(&UNRESOLVED, it)));
    put_some(&mut out, "address", frame.address);
    put_some(&mut out, "inlined", frame.is_inlined.then_some(true));
    out
}

fn decode_frame(bytes: &[u8]) -> Frame {
    Frame {
        language: if is_set(bytes, "python") { Language::Python } else { Language::Native },
        owner: value_of(&OWNERS, text(bytes, "owner")).unwrap_or_default(),
        function: text(bytes, key::FUNCTION),
        file: text(bytes, key::FILE),
        line: unsigned(bytes, "line").and_then(|line| line.try_into().ok()),
        source_hash: unsigned(bytes, "source_hash"),
        library: text(bytes, key::LIBRARY),
        address: unsigned(bytes, "address"),
        unresolved: value_of(&UNRESOLVED, text(bytes, "unresolved")),
        is_inlined: is_set(bytes, "inlined"),
    }
}
