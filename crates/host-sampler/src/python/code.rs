//! Copies code objects out of a process, and remembers them.

use crate::system::{Bytes, Memory};
use kernelscope_record::cpython::layout::Layout;
use kernelscope_record::cpython::lines::line_at;
use kernelscope_record::cpython::text::{Characters, decode};
use kernelscope_symbols::{Owner, Symbolizer};
use kernelscope_trace::Activity;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// A cache that reaches this size starts again.
const MOST_CACHED_BYTES: usize = 512 << 10;
const MOST_TEXT_BYTES: usize = 16 << 10;
const MOST_LINE_TABLE_BYTES: usize = 256 << 10;

pub(super) struct Code {
    pub(super) file: String,
    pub(super) function: String,
    pub(super) is_user: bool,
    pub(super) activity: Option<Activity>,
    minor: u8,
    first_line: i32,
    line_table: Vec<u8>,
    /// The size of the bytecode, from 3.11.
    bytecode_bytes: Option<usize>,
}

impl Code {
    pub(super) fn line_at(&self, offset: isize) -> Option<u32> {
        line_at(self.minor, &self.line_table, self.first_line, offset)
    }

    /// Whether a frame of this code can be at `offset`. Before its first instruction, a frame is at -2.
    pub(super) fn has_offset(&self, offset: isize) -> bool {
        offset >= -2 && self.bytecode_bytes.is_none_or(|bytes| offset < bytes as isize)
    }
}

pub(super) struct Codes {
    memory: Memory,
    layout: Layout,
    code_type: usize,
    /// Python reuses addresses, so the key is also what the object refers to.
    known: FxHashMap<[usize; 5], Rc<Code>>,
    bytes: usize,
}

impl Codes {
    pub(super) fn new(memory: Memory, layout: Layout, code_type: usize) -> Self {
        Self { memory, layout, code_type, known: FxHashMap::default(), bytes: 0 }
    }

    /// `None` if no code object is at the address.
    pub(super) fn at(&mut self, address: usize, symbolizer: &mut Symbolizer) -> Option<Rc<Code>> {
        let Layout { code: offsets, object, .. } = self.layout;
        let fields = self.memory.bytes(address, offsets.size)?;
        (fields.word(object.ob_type)? == self.code_type).then_some(())?;
        let [file, function, lines] =
            [offsets.filename, offsets.qualname, offsets.linetable].map(|it| fields.word(it));
        let key = [address, file?, function?, lines?, fields.int(offsets.firstlineno)? as usize];
        if let Some(known) = self.known.get(&key) {
            return Some(Rc::clone(known));
        }
        let code = Rc::new(self.copy(&fields, symbolizer)?);
        self.bytes +=
            size_of::<Code>() + code.file.len() + code.function.len() + code.line_table.len();
        if self.bytes > MOST_CACHED_BYTES {
            (self.known, self.bytes) = Default::default();
        }
        self.known.insert(key, Rc::clone(&code));
        Some(code)
    }

    fn copy(&self, fields: &Bytes, symbolizer: &mut Symbolizer) -> Option<Code> {
        let (memory, Layout { code: offsets, object, minor, .. }) = (self.memory, self.layout);
        // No object is in the last pages, so adding an offset to a pointer below them cannot overflow.
        let pointer = |offset| fields.word(offset).filter(|&it| it < isize::MAX as usize);
        let text = |offset| {
            let characters =
                Characters::of(&object, pointer(offset)?, |address| memory.word(address))?;
            let Characters { address, size_bytes, width } =
                Some(characters).filter(|it| it.size_bytes <= MOST_TEXT_BYTES)?;
            Some(decode(&memory.bytes(address, size_bytes)?.0, width))
        };
        let (file, function, lines) =
            (text(offsets.filename)?, text(offsets.qualname)?, pointer(offsets.linetable)?);
        let length = memory.word(lines + object.ob_size)?.min(MOST_LINE_TABLE_BYTES);
        Some(Code {
            is_user: symbolizer.python(&file, "", None).owner == Owner::User,
            activity: Activity::of_python(&file, &function),
            minor,
            first_line: fields.int(offsets.firstlineno)?,
            line_table: memory.bytes(lines + object.ob_sval, length)?.0,
            bytecode_bytes: fields
                .word(object.ob_size)
                .filter(|_| minor >= 11)
                .map(|units| units.saturating_mul(2)),
            file,
            function,
        })
    }
}
