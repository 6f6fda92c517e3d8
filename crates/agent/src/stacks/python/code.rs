//! Reads a running code object, and caches what the fingerprint needs of it.

use super::raw::{bytes, mix, read};
use crate::stacks::frame::PythonFrame;
use kernelscope_record::cpython::layout::{CO_CELL2ARG, CO_CELLVARS, CO_NLOCALS, Layout};
use kernelscope_record::cpython::lines::line_at;
use kernelscope_record::cpython::text::{Characters, decode};
use xxhash_rust::xxh64::xxh64;

/// A code object that one of this thread's frames is running. The frame keeps it alive, and the parts that are read
/// here never change.
#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    layout: &'a Layout,
    address: usize,
}

/// What a function means for the path of the running module.
#[derive(Clone, Copy, Default)]
pub(super) enum Role {
    #[default]
    Other,
    /// PyTorch's `Module._call_impl`, with the index of `self` among its locals.
    CallsModule { local: u16 },
    /// PyTorch's activation checkpointing, which runs a part of a model again during the backward pass.
    Checkpoints,
}

impl<'a> Code<'a> {
    /// # Safety
    /// A code object must be at `address` during `'a`.
    pub(super) unsafe fn at(layout: &'a Layout, address: usize) -> Self {
        Self { layout, address }
    }

    fn field<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the offsets are the layout's.
        unsafe { read(self.address + offset) }
    }

    /// A string's bytes, and the width of its characters.
    fn string(self, offset: usize) -> (&'a [u8], usize) {
        // SAFETY: the code object holds the string.
        unsafe {
            Characters::of(&self.layout.object, self.field(offset), |address| Some(read(address)))
                .map_or((&[], 1), |it| (bytes(it.address, it.size_bytes), it.width))
        }
    }

    fn line_table(self) -> &'a [u8] {
        let (table, object) =
            (self.field::<usize>(self.layout.code.linetable), &self.layout.object);
        // SAFETY: the code object holds the `bytes` object.
        unsafe { bytes(table + object.ob_sval, read(table + object.ob_size)) }
    }

    /// The frame of the instruction that is `offset` bytes into the bytecode.
    pub(super) fn frame_at(self, offset: isize) -> PythonFrame {
        let code = &self.layout.code;
        let [file, function] = [code.filename, code.qualname].map(|offset| {
            let (characters, width) = self.string(offset);
            decode(characters, width)
        });
        let line =
            line_at(self.layout.minor, self.line_table(), self.field(code.firstlineno), offset);
        PythonFrame { file, function, line }
    }

    /// A hash of all that [`frame_at`](Self::frame_at) reads.
    fn hash(self) -> u64 {
        let code = &self.layout.code;
        let lines = xxh64(self.line_table(), self.field::<u32>(code.firstlineno).into());
        [code.filename, code.qualname].into_iter().fold(lines, |hash, offset| {
            let (characters, width) = self.string(offset);
            xxh64(characters, mix(hash, width as u64))
        })
    }

    fn role(self) -> Role {
        let (file, width) = self.string(self.layout.code.filename);
        let is_in = |path: &str| {
            let ending = file.chunks_exact(width).rev().take(path.len());
            ending.map(|character| character[0]).eq(path.bytes().rev())
        };
        if self.string(self.layout.code.name).0 == b"_call_impl"
            && is_in("torch/nn/modules/module.py")
        {
            Role::CallsModule { local: self.first_argument() }
        } else if is_in("torch/utils/checkpoint.py") {
            Role::Checkpoints
        } else {
            Role::Other
        }
    }

    /// Up to 3.10, an argument that a closure uses moves to a cell after the plain locals.
    fn first_argument(self) -> u16 {
        if self.layout.minor > 10 || self.field::<usize>(CO_CELL2ARG) == 0 {
            return 0;
        }
        let (arguments, cells) =
            (self.field::<usize>(CO_CELL2ARG), self.field::<usize>(CO_CELLVARS));
        // SAFETY: the array has an argument's index for each name in the tuple.
        let cell = unsafe {
            (0..read(cells + self.layout.object.ob_size))
                .find(|cell| read::<isize>(arguments + 8 * cell) == 0)
        };
        cell.map_or(0, |cell| (self.field::<u32>(CO_NLOCALS) as usize + cell) as u16)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Summary {
    address: usize,
    epoch: u64,
    /// Equal for code objects with equal files, names and lines.
    pub(super) hash: u64,
    pub(super) role: Role,
}

/// The summaries of the code objects that a thread ran last.
#[derive(Default)]
pub(super) struct Summaries {
    /// An address selects a pair, whose first summary is the newer. Empty until the thread has a Python frame.
    pairs: Vec<[Summary; 2]>,
}

impl Summaries {
    const INDEX_BITS: u32 = 9;

    /// `epoch` is that of [`CodeDeaths`](super::code_deaths::CodeDeaths).
    #[inline(always)]
    pub(super) fn of(&mut self, code: Code<'_>, epoch: u64) -> Summary {
        let index =
            code.address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - Self::INDEX_BITS);
        let is_current = |it: &&Summary| it.address == code.address && it.epoch == epoch;
        match self.pairs.get(index).and_then(|pair| pair.iter().find(is_current)) {
            Some(&summary) => summary,
            None => self.add(index, code, epoch),
        }
    }

    #[cold]
    fn add(&mut self, index: usize, code: Code<'_>, epoch: u64) -> Summary {
        self.pairs.resize(1 << Self::INDEX_BITS, Default::default());
        let summary =
            Summary { address: code.address, epoch, hash: code.hash(), role: code.role() };
        self.pairs[index] = [summary, self.pairs[index][0]];
        summary
    }
}
