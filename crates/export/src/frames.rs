//! A stack's frames as text, the same in every export.

use kernelscope_analysis::sites::{StackNumber, StackTable};
use kernelscope_trace::{Frame, Language, Owner};
use std::borrow::Cow;

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The function, or else the library and the address, such as `libfoo.so+0x1a2b`.
pub(crate) fn function(frame: &Frame) -> Cow<'_, str> {
    let library = frame.library.as_deref().map_or("(unknown)", file_name);
    match (&frame.function, frame.address) {
        (Some(function), _) => function.into(),
        (None, Some(address)) => format!("{library}+{address:#x}").into(),
        (None, None) => library.into(),
    }
}

/// The function and its place, such as `step (/src/train.py:41)` or `gemm (libblas.so)`.
pub(crate) fn described(frame: &Frame) -> String {
    let function = function(frame);
    match (&frame.file, frame.line, &frame.library) {
        (Some(file), Some(line), _) => format!("{function} ({file}:{line})"),
        (Some(file), None, _) => format!("{function} ({file})"),
        (None, _, Some(library)) if frame.function.is_some() => {
            format!("{function} ({})", file_name(library))
        }
        _ => function.into(),
    }
}

/// A stack's frames, outermost first, with semicolons between them and nowhere else.
pub(crate) fn on_one_line(table: &StackTable, stack: StackNumber) -> String {
    Vec::from_iter(table.frames_of(stack).map(|frame| described(frame).replace(';', ":"))).join(";")
}

pub(crate) fn language(frame: &Frame) -> &'static str {
    match frame.language {
        Language::Native => "native",
        Language::Python => "python",
    }
}

pub(crate) fn owner(frame: &Frame) -> &'static str {
    match frame.owner {
        Owner::User => "user",
        Owner::Installed => "installed",
        Owner::Driver => "driver",
    }
}
