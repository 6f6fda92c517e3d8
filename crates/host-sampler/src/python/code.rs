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
/// How often a new code object must be found alive and unchanged.
const CHECKS: usize = 8;
/// Where an object has `ob_ref_local` and `ob_ref_shared` in a free-threaded build.
const LOCAL_COUNT: usize = 12;
const SHARED_COUNT: usize = 16;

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
        let (key, fields) = self.read(address)?;
        if let Some(known) = self.known.get(&key) {
            return Some(Rc::clone(known));
        }
        // If the object dies during the copy, its names' memory can hold any of the program's strings, which must not reach
        // the trace. A loop can even make an object with the same key again, so one check afterwards is not enough.
        let names = self.names(&fields)?;
        let is_alive = || self.read(address).is_some_and(|it| it.0 == key);
        let is_stable =
            (0..CHECKS).all(|_| is_alive() && self.names(&fields).as_ref() == Some(&names));
        let code = Rc::new(self.copy(&fields, is_stable.then_some(names)?, symbolizer)?);
        self.bytes +=
            size_of::<Code>() + code.file.len() + code.function.len() + code.line_table.len();
        if self.bytes > MOST_CACHED_BYTES {
            (self.known, self.bytes) = Default::default();
        }
        self.known.insert(key, Rc::clone(&code));
        Some(code)
    }

    /// The key and the fields of a living code object.
    fn read(&self, address: usize) -> Option<([usize; 5], Bytes)> {
        let Layout { code: offsets, object, is_free_threaded, .. } = self.layout;
        let fields = self.memory.bytes(address, offsets.size)?;
        // A freed object keeps its type. Its reference count is zero, or has become the allocator's pointer.
        let is_alive = match is_free_threaded {
            true => fields.int(LOCAL_COUNT)? != 0 || fields.word(SHARED_COUNT)? >> 2 != 0,
            false => matches!(fields.word(0)? as u64, 1..0x1_0000_0000 | 0x1_0000_0000_0000..),
        };
        (is_alive && fields.word(object.ob_type)? == self.code_type).then_some(())?;
        // No object is in the last pages, so adding an offset to a pointer below them cannot overflow.
        let [file, function, lines] = [offsets.filename, offsets.qualname, offsets.linetable]
            .map(|it| fields.word(it).filter(|&it| it < isize::MAX as usize));
        Some((
            [address, file?, function?, lines?, fields.int(offsets.firstlineno)? as usize],
            fields,
        ))
    }

    /// The names of the file and the function.
    fn names(&self, fields: &Bytes) -> Option<[String; 2]> {
        let (memory, Layout { code: offsets, object, .. }) = (self.memory, self.layout);
        let text = |offset| {
            let characters =
                Characters::of(&object, fields.word(offset)?, |address| memory.word(address))?;
            let Characters { address, size_bytes, width } =
                Some(characters).filter(|it| it.size_bytes <= MOST_TEXT_BYTES)?;
            Some(decode(&memory.bytes(address, size_bytes)?.0, width))
        };
        Some([text(offsets.filename)?, text(offsets.qualname)?])
    }

    fn copy(
        &self,
        fields: &Bytes,
        [file, function]: [String; 2],
        symbolizer: &mut Symbolizer,
    ) -> Option<Code> {
        let (memory, Layout { code: offsets, object, minor, .. }) = (self.memory, self.layout);
        let lines = fields.word(offsets.linetable)?;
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
