//! A frame of a call stack, with its symbols.

/// What runs a frame.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Language {
    /// Machine code.
    #[default]
    Native,
    /// CPython.
    Python,
}

/// Whose code a frame is in.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Owner {
    /// The user's own code.
    User,
    /// A standard library, an installed package, a system library, or code that a compiler generated.
    #[default]
    Installed,
    /// A GPU's driver, loader or runtime library, or kernelscope's agent.
    Driver,
}

/// Why a native frame has no function name.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Unresolved {
    /// The object file has no symbol for the address.
    Stripped,
    /// The object file was deleted or replaced before its symbols were read.
    FileGone,
}

/// One call in a stack. What is not known is absent.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Frame {
    /// What runs the frame.
    pub language: Language,
    /// Whose code the frame is in.
    pub owner: Owner,
    /// The function: demangled and without parameters, or Python's qualified name.
    pub function: Option<String>,
    /// The source file.
    pub file: Option<String>,
    /// The line of the call in that file.
    pub line: Option<u32>,
    /// For a frame in the user's code, the [hash](crate::source_hash) of the source file.
    pub source_hash: Option<u64>,
    /// For a native frame, the path of the executable or shared library.
    pub library: Option<String>,
    /// For a native frame without a function, its virtual address in that library.
    pub address: Option<u64>,
    /// Why a native frame has no function.
    pub unresolved: Option<Unresolved>,
    /// Whether the compiler inlined this function into its caller.
    pub is_inlined: bool,
}
