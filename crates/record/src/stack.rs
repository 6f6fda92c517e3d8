//! Call stacks as the agent stores them in a region, before the launcher has looked up their symbols.

use crate::CodeId;

/// Which frames `run` records.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub enum StackMode {
    /// No stacks.
    #[default]
    None = 0,
    /// Python frames only.
    Python = 1,
    /// Python and native frames.
    All = 2,
}

impl StackMode {
    /// The mode with this code. An unknown code is [`None`](Self::None).
    pub fn from_code(code: u64) -> Self {
        [Self::Python, Self::All].into_iter().find(|&it| it as u64 == code).unwrap_or_default()
    }
}

/// Why a stack lacks some of its frames.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Cut {
    /// A frame is in code without unwind tables, such as generated code.
    NoUnwindTables = 1,
    /// A frame points outside the thread's stack, or to no code.
    Corrupt = 2,
    /// The stack has more frames than are kept.
    TooDeep = 3,
    /// The process runs a Python whose frames cannot be read.
    UnknownPython = 4,
    /// The process has already defined as many stacks as are kept whole.
    TooMany = 5,
}

impl Cut {
    /// The cause with this code, unless a later release added it.
    pub fn from_code(code: u64) -> Option<Self> {
        [Self::NoUnwindTables, Self::Corrupt, Self::TooDeep, Self::UnknownPython, Self::TooMany]
            .into_iter()
            .find(|&it| it as u64 == code)
    }
}

/// A frame of a stack in a region.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct RawFrame {
    /// The object file or the Python function.
    pub code: CodeId,
    /// In an object file, the virtual address of a byte of the call instruction. In a Python function, the line, or
    /// zero if the line is not known.
    pub position: u64,
}

impl RawFrame {
    const POSITION_BITS: u32 = 40;
    const POSITION_MASK: u64 = (1 << Self::POSITION_BITS) - 1;

    /// The frame as one word: the code above 40 bits of position.
    pub fn stored(self) -> u64 {
        u64::from(self.code.get()) << Self::POSITION_BITS | self.position & Self::POSITION_MASK
    }

    /// Undoes [`stored`](Self::stored).
    pub fn load(stored: u64) -> Option<Self> {
        let code = CodeId::new((stored >> Self::POSITION_BITS) as u32)?;
        Some(Self { code, position: stored & Self::POSITION_MASK })
    }
}
