//! Finds the CPython in another process, and checks that its layout is the known one.

use super::Interpreter;
use super::code::Codes;
use crate::system::{self, Memory};
use kernelscope_record::cpython::layout::{
    COLLECTING_AFTER, DEBUG_FREE_THREADED, GENERATIONS_BEFORE, Layout, ThreadList,
};
use kernelscope_symbols::Image;

pub(crate) enum Found {
    /// The process has no Python, or has not started it yet.
    None,
    Unknown,
    Known(Box<Interpreter>),
}

/// `Py_Version` came with 3.11, `PyAIter_Check` with 3.10, and `PyFrame_GetCode` with 3.9.
const SYMBOLS: [&str; 5] =
    ["_PyRuntime", "PyCode_Type", "Py_Version", "PyAIter_Check", "PyFrame_GetCode"];
/// Up to 3.12, the collector's state is within this much of an interpreter's.
const COLLECTOR_WITHIN: usize = 2048;

pub(crate) fn find(memory: Memory) -> Found {
    let (files, program) = (
        system::mapped_files(memory.0),
        std::fs::read_link(format!("/proc/{}/exe", memory.0)).ok(),
    );
    let is_library = |path: &std::path::Path| {
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"libpython"))
    };
    // A program that embeds Python can have its own copy of a variable, and that copy is the one in use.
    let program = files.iter().filter(|it| Some(&it.path) == program.as_ref()).take(1);
    let images = program
        .chain(files.iter().filter(|it| is_library(&it.path)))
        .filter_map(|it| Image::of(memory.0, it));
    let first = |found: [Option<u64>; 5], later: [Option<u64>; 5]| {
        std::array::from_fn(|at| found[at].or(later[at]))
    };
    let symbols = images
        .map(|image| image.exports(SYMBOLS))
        .fold([None; 5], first)
        .map(|it| it.map(|it| it as usize));
    let [Some(runtime), Some(code_type), version, since_10, since_9] = symbols else {
        return Found::None;
    };
    let minor = match version {
        // Layouts still change in alpha and beta releases.
        Some(version) => {
            memory.word(version).filter(|it| it >> 4 & 15 >= 0xc).map(|it| (it >> 16) as u8)
        }
        None => since_10.map(|_| 10).or(since_9.map(|_| 9)),
    };
    let Some(layout) = minor.and_then(|minor| layout(memory, minor, runtime, code_type)) else {
        return Found::Unknown;
    };
    start(memory, layout, runtime, code_type).map_or(Found::None, |it| Found::Known(Box::new(it)))
}

fn layout(memory: Memory, minor: u8, runtime: usize, code_type: usize) -> Option<Layout> {
    let has_debug_offsets = minor >= 13;
    let layout =
        Layout::of(minor, has_debug_offsets && memory.word(runtime + DEBUG_FREE_THREADED)? != 0)?;
    let agrees = |&(at, offset): &(usize, usize)| memory.word(runtime + at) == Some(offset);
    let is_as_known = (!has_debug_offsets || layout.debug_offsets().iter().all(agrees))
        && memory.word(code_type + layout.object.tp_basicsize)? == layout.code.size;
    is_as_known.then_some(layout)
}

/// `None` until Python has made its main interpreter.
fn start(memory: Memory, layout: Layout, runtime: usize, code_type: usize) -> Option<Interpreter> {
    let (listed, stated) = (layout.thread_list(), |place: usize| {
        memory.word(runtime + place).filter(|&it| it < 1 << 24)
    });
    let threads = match listed.collecting {
        None => listed,
        Some(places) => ThreadList {
            interpreters_head: stated(listed.interpreters_head)?,
            threads_head: stated(listed.threads_head)?,
            thread_id: stated(listed.thread_id)?,
            collecting: Some([stated(places[0])?, stated(places[1])?]),
        },
    };
    let state = memory.word(runtime + threads.interpreters_head + 8)?;
    let fields = memory.bytes(state, COLLECTOR_WITHIN)?;
    let collecting = match threads.collecting {
        Some([collector, flag]) => collector + flag,
        None => {
            let is_generation_0 =
                |&at: &usize| fields.word(at) == Some(state + at - GENERATIONS_BEFORE);
            (GENERATIONS_BEFORE..COLLECTOR_WITHIN).step_by(8).find(is_generation_0)?
                + COLLECTING_AFTER
        }
    };
    let codes = Codes::new(memory, layout, code_type);
    Some(Interpreter {
        memory,
        layout,
        threads,
        runtime,
        state,
        collecting: state + collecting,
        codes,
    })
}
