//! Reads from an object's `.eh_frame` how to get from a frame to its caller's.
#![allow(missing_docs, reason = "the terms are DWARF's")]

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, NativeEndian,
    Operation, Register, RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression,
    UnwindSection, UnwindTableRow,
};

#[cfg(not(target_arch = "aarch64"))]
mod processor {
    pub(super) const SP: gimli::Register = gimli::X86_64::RSP;
    pub(super) const FP: gimli::Register = gimli::X86_64::RBP;
    pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::Default;
    pub const ADDRESS_MASK: usize = usize::MAX;
}

#[cfg(target_arch = "aarch64")]
mod processor {
    pub(super) const SP: gimli::Register = gimli::AArch64::SP;
    pub(super) const FP: gimli::Register = gimli::AArch64::X29;
    pub(super) const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
    /// The bits above hold a return address's authentication code.
    pub const ADDRESS_MASK: usize = (1 << 48) - 1;
}

pub use processor::ADDRESS_MASK;
use processor::{FP, SP, VENDOR};

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Base {
    StackPointer,
    FramePointer,
    /// The *canonical frame address*, which is the caller's stack pointer.
    Cfa,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Address {
    pub base: Base,
    pub offset: i32,
}

/// Where a function keeps its caller's value of a register.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Saved {
    Unchanged,
    At(Address),
    Unknown,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Step {
    pub cfa: Address,
    /// Whether `cfa` is where the CFA is stored, as in a function that realigns its stack.
    pub is_cfa_stored: bool,
    pub return_address: Address,
    pub frame_pointer: Saved,
    /// Whether the caller was interrupted by a signal, and so is not at a call.
    pub is_signal: bool,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Rule {
    Step(Step),
    /// The function is the first of its thread.
    Outermost,
}

/// gimli's default would put tens of kilobytes on the program's stack.
struct OnHeap;

impl UnwindContextStorage<usize> for OnHeap {
    type Rules = Vec<(Register, RegisterRule<usize>)>;
    type Stack = Vec<UnwindTableRow<usize, Self>>;
}

/// An object's unwind tables, where they are loaded.
pub struct Tables<'a> {
    index: gimli::ParsedEhFrameHdr<Bytes<'a>>,
    frames: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
}

impl<'a> Tables<'a> {
    /// `index` is the address of `.eh_frame_hdr`. `bytes_from` gives the rest of the segment that holds an address.
    pub fn new(index: usize, bytes_from: impl Fn(usize) -> Option<&'a [u8]>) -> Option<Self> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index as u64);
        let index = EhFrameHdr::new(bytes_from(index)?, NativeEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let mut frames = EhFrame::new(bytes_from(start as usize)?, NativeEndian);
        frames.set_vendor(VENDOR);
        Some(Self { index, frames, bases: bases.set_eh_frame(start) })
    }

    fn function(&self, address: usize) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let table = self.index.table()?;
        table
            .fde_for_address(&self.frames, &self.bases, address as u64, EhFrame::cie_from_offset)
            .ok()
    }

    pub fn starts_function(&self, address: usize) -> bool {
        self.function(address).is_some_and(|it| it.initial_address() == address as u64)
    }

    /// `None` if the tables do not cover the instruction, or need a register other than the stack and frame pointers.
    pub fn rule(&self, address: usize) -> Option<Rule> {
        let function = self.function(address)?;
        let mut context = UnwindContext::<usize, OnHeap>::new_in();
        let row = function
            .unwind_info_for_address(&self.frames, &self.bases, &mut context, address as u64)
            .ok()?;
        let evaluate = |expression| self.evaluate(expression, function.cie().encoding());
        let saved = |rule| match rule {
            None | Some(RegisterRule::SameValue) => Saved::Unchanged,
            Some(RegisterRule::Offset(offset)) => i32::try_from(offset)
                .map_or(Saved::Unknown, |offset| Saved::At(Address { base: Base::Cfa, offset })),
            Some(RegisterRule::Expression(expression)) => match evaluate(expression) {
                Some((address, false)) => Saved::At(address),
                _ => Saved::Unknown,
            },
            Some(_) => Saved::Unknown,
        };
        let return_address = match row.register(function.cie().return_address_register()) {
            Some(RegisterRule::Undefined) => return Some(Rule::Outermost),
            rule => saved(rule),
        };
        let Saved::At(return_address) = return_address else { return None };
        let (cfa, is_cfa_stored) = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => (relative(register, offset)?, false),
            CfaRule::Expression(expression) => evaluate(expression)?,
        };
        let (frame_pointer, is_signal) = (saved(row.register(FP)), function.is_signal_trampoline());
        Some(Rule::Step(Step { cfa, is_cfa_stored, return_address, frame_pointer, is_signal }))
    }

    /// An expression that is a register plus an offset, and whether the expression then reads that address.
    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        encoding: gimli::Encoding,
    ) -> Option<(Address, bool)> {
        let mut operations = expression.get(&self.frames).ok()?.operations(encoding);
        let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else {
            return None;
        };
        let is_read = match (operations.next().ok()?, operations.next().ok()?) {
            (None, _) => false,
            (Some(Operation::Deref { size: 8, .. }), None) => true,
            _ => return None,
        };
        Some((relative(register, offset)?, is_read))
    }
}

fn relative(register: Register, offset: i64) -> Option<Address> {
    let base = match register {
        SP => Base::StackPointer,
        FP => Base::FramePointer,
        _ => return None,
    };
    Some(Address { base, offset: offset.try_into().ok()? })
}
