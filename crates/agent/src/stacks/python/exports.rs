//! Finds the loaded object that holds a Python interpreter, and the symbols of the interpreter.
//!
//! `dlsym` would miss a library that was opened with `RTLD_LOCAL`, and can wait for a thread that is loading a library.

use crate::sys::objects::{self, Object};
use std::ops::Range;

/// The symbols that the reader needs. Each is the first definition in load order, as the dynamic linker chooses it: a
/// program that embeds Python can have its own copy of a variable.
#[derive(Default)]
pub(super) struct Exports {
    pub(super) this_thread_state: Option<usize>,
    pub(super) get_version: Option<usize>,
    pub(super) runtime: Option<usize>,
    pub(super) code_type: Option<usize>,
    pub(super) cell_type: Option<usize>,
    /// The machine code of the evaluation loop.
    pub(super) evaluation_loop: Option<Range<usize>>,
    /// The path of the library that holds the interpreter, unless the program is linked to it or holds it.
    pub(super) opened_library: Option<Vec<u8>>,
    /// The machine code that belongs to the interpreter, in ascending order.
    pub(super) machine_code: Vec<Range<usize>>,
    /// Whether there is an interpreter of any kind or version.
    pub(super) has_python: bool,
}

impl Exports {
    pub(super) fn find() -> Self {
        let mut exports = Self::default();
        let (mut is_program, mut is_linked) = (true, false);
        objects::for_each(|object| {
            if std::mem::take(&mut is_program) {
                is_linked = object.is_linked_to(is_python_library);
                exports.add(object);
                exports.add_program_code(object, is_linked);
            } else if is_python_library(object.file_name()) {
                let had_python = exports.has_python;
                exports.add(object);
                exports.machine_code.extend(object.segments(libc::PT_LOAD));
                if exports.has_python && !had_python && !is_linked {
                    exports.opened_library = Some(object.path.to_vec());
                }
            }
        });
        exports.machine_code.sort_by_key(|range| range.start);
        exports
    }

    fn add(&mut self, object: &Object<'_>) {
        object.exports(|name, addresses| {
            let symbol = match name {
                b"PyGILState_GetThisThreadState" => &mut self.this_thread_state,
                b"Py_GetVersion" => &mut self.get_version,
                b"_PyRuntime" => &mut self.runtime,
                b"PyCode_Type" => &mut self.code_type,
                b"PyCell_Type" => &mut self.cell_type,
                b"_PyEval_EvalFrameDefault" => {
                    self.evaluation_loop.get_or_insert(addresses);
                    return;
                }
                b"Py_IsInitialized" | b"PyPy_IsInitialized" => return self.has_python = true,
                _ => return,
            };
            symbol.get_or_insert(addresses.start);
        });
    }

    /// All of the `python` program is the interpreter. In a program that embeds Python statically, only the exported
    /// functions have names here, so the code between two of Python's functions counts as Python's.
    fn add_program_code(&mut self, program: &Object<'_>, is_linked: bool) {
        if !self.has_python && !is_linked {
            return;
        }
        if is_python_program() {
            return self.machine_code.extend(program.segments(libc::PT_LOAD));
        }
        // SAFETY: this has no requirements.
        let entry = unsafe { libc::getauxval(libc::AT_ENTRY) } as usize;
        // The program's own code follows its entry point, or ends a segment, and may export nothing.
        let bounds = program.segments(libc::PT_LOAD).map(|segment| segment.end).chain([entry]);
        let mut symbols: Vec<_> = bounds.map(|bound| (bound..bound, false)).collect();
        program.exports(|name, addresses| {
            symbols.push((addresses, name.starts_with(b"Py") || name.starts_with(b"_Py")));
        });
        symbols.sort_by_key(|(addresses, _)| addresses.start);
        for run in symbols.chunk_by(|left, right| left.1 == right.1) {
            let mut of_python = run.iter().filter(|(_, is_python)| *is_python).map(|it| &it.0);
            let Some(first) = of_python.next() else { continue };
            self.machine_code.push(first.start..of_python.next_back().unwrap_or(first).end);
        }
    }
}

fn is_python_library(file_name: &[u8]) -> bool {
    [b"libpython".as_slice(), b"libpypy"].iter().any(|prefix| file_name.starts_with(prefix))
}

/// Whether the program has a name such as `python3.13t`.
fn is_python_program() -> bool {
    let program = std::fs::read_link("/proc/self/exe").unwrap_or_default();
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    let name = name.strip_prefix("platform-").unwrap_or(&name);
    name.strip_prefix("python").is_some_and(|rest| rest.is_empty() || rest.starts_with(['2', '3']))
}
