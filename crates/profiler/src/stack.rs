//! Call stacks and sites of a recorded program, in types that the library can keep stable.

use kernelscope_analysis::sites::{self, StackNumber, StackTable};
use kernelscope_export::text::printable;
use kernelscope_trace::{Language, Owner};
use std::fmt;
use std::sync::Arc;

/// The place that a call is attributed to: the innermost frame of its stack in the user's own code, or else the
/// innermost frame outside the driver. It prints as reports show it, such as `train.py:41 in step`.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub struct Site {
    /// The source file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The function.
    pub function: Option<String>,
    /// The executable or the shared library, if the source file is not known.
    pub library: Option<String>,
    /// The address in that library, if the function is not known either.
    pub address: Option<u64>,
    text: String,
}

impl Site {
    pub(crate) fn of(site: &sites::Site) -> Self {
        let sites::Site { file, line, function, library, address, .. } = site.clone();
        Self { file, line, function, library, address, text: site.described() }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&printable(&self.text))
    }
}

/// One call in a [`Stack`]. What is not known is `None`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The function: demangled and without parameters, or Python's qualified name.
    pub function: Option<&'a str>,
    /// The source file.
    pub file: Option<&'a str>,
    /// The line of the call in that file.
    pub line: Option<u32>,
    /// For a native frame, the executable or the shared library.
    pub library: Option<&'a str>,
    /// For a native frame without a function, its address in that library.
    pub address: Option<u64>,
    /// Whether the frame is Python's, and not machine code.
    pub is_python: bool,
    /// Whether the frame is in the user's own code.
    pub is_users: bool,
}

/// The Python and native frames of a call. A clone is cheap.
#[derive(Clone)]
pub struct Stack {
    table: Arc<StackTable>,
    number: StackNumber,
}

impl Stack {
    pub(crate) fn of(table: &Arc<StackTable>, number: Option<StackNumber>) -> Option<Self> {
        number.map(|number| Self { table: Arc::clone(table), number })
    }

    /// The frames, outermost first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'_>> {
        self.table.frames_of(self.number).map(|frame| Frame {
            function: frame.function.as_deref(),
            file: frame.file.as_deref(),
            line: frame.line,
            library: frame.library.as_deref(),
            address: frame.address,
            is_python: frame.language == Language::Python,
            is_users: frame.owner == Owner::User,
        })
    }

    /// The site. A stack with no frame outside the driver has none.
    pub fn site(&self) -> Option<Site> {
        self.table.site(self.table.stack(self.number).site).map(Site::of)
    }

    /// The framework's operator, such as `aten::linear`.
    pub fn operator(&self) -> Option<&str> {
        self.table.label(self.table.stack(self.number).operator)
    }

    /// The path of the framework's module, such as `layers.3.mlp`.
    pub fn module(&self) -> Option<&str> {
        self.table.label(self.table.stack(self.number).module)
    }

    /// Whether the call is part of a backward pass. Its site is then the line of the forward pass.
    pub fn is_backward(&self) -> bool {
        self.table.stack(self.number).is_backward
    }
}

/// Stacks are equal if they say the same, even in different traces.
impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        (self.operator(), self.module(), self.is_backward())
            == (other.operator(), other.module(), other.is_backward())
            && self.frames().eq(other.frames())
    }
}

impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack")
            .field("site", &self.site())
            .field("operator", &self.operator())
            .finish_non_exhaustive()
    }
}
