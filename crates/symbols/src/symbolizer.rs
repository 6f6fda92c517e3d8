//! Looks up the frames that a process recorded.

use crate::elf::dwarf::{self, Call};
use crate::elf::{Elf, find, symbols};
use crate::owner::native::Origin;
use crate::owner::{InstalledPaths, cuda, native, python};
use crate::source::{SourceHashes, hash_as_of};
use crate::{Frame, Language, Owner, Unresolved, names};
use rustc_hash::FxHashMap;
use std::time::SystemTime;

/// About 4 MiB of frames. A cache that reaches its limit starts again.
const MOST_FRAMES: usize = 8 << 10;
const MOST_PYTHON_FILES: usize = 4 << 10;

/// An executable or a shared library, as a process had it loaded.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct ObjectFile {
    /// The absolute path.
    pub path: String,
    /// The GNU build id, in hexadecimal.
    pub build_id: Option<String>,
    /// Identifies a file without a build id: its `file_stamp`, or its inode if it was already deleted.
    pub inode: Option<u64>,
}

/// Remembers its answers, within a bounded size. It keeps no file open.
#[derive(Debug, Default)]
pub struct Symbolizer {
    frames: FxHashMap<ObjectFile, FxHashMap<u64, Vec<Frame>>>,
    frame_count: usize,
    /// Each file's owner and hash, as they were when the file was first seen.
    python_files: FxHashMap<String, (Owner, Option<u64>)>,
    installed: InstalledPaths,
    run_began: Option<SystemTime>,
}

impl Symbolizer {
    /// A symbolizer for a run that began at this time. A Python file that was changed since then gets no hash, because
    /// Python may have read the earlier text.
    pub fn since(run_began: SystemTime) -> Self {
        Self { run_began: Some(run_began), ..Self::default() }
    }

    /// For each address, its function and then the functions inlined into it, outermost first. No list is empty.
    /// `pid` is the process that loaded the object, which may have ended.
    pub fn native(
        &mut self,
        object: &ObjectFile,
        pid: Option<u32>,
        addresses: &[u64],
    ) -> Vec<Vec<Frame>> {
        if self.frame_count >= MOST_FRAMES {
            (self.frames, self.frame_count) = Default::default();
        }
        let known = self.frames.get(object);
        let is_new = |address: &u64| known.is_none_or(|it| !it.contains_key(address));
        let mut new = Vec::from_iter(addresses.iter().copied().filter(is_new));
        new.sort_unstable();
        new.dedup();
        // A file that is out of reach is not remembered, since another process may lead to it.
        if !new.is_empty()
            && let Some(elf) = find::loaded_file(object, pid)
        {
            let frames = self.read(&elf, &object.path, &new);
            self.frame_count += frames.iter().map(Vec::len).sum::<usize>();
            self.frames.entry(object.clone()).or_default().extend(new.into_iter().zip(frames));
        }
        let known = self.frames.get(object);
        let frames = |&address: &u64| {
            known.and_then(|it| it.get(&address)).cloned().unwrap_or_else(|| {
                let mut frame = Frame {
                    library: Some(object.path.clone()),
                    address: Some(address),
                    unresolved: Some(Unresolved::FileGone),
                    ..Frame::default()
                };
                let origin = Origin::of(&object.path, &mut self.installed);
                frame.owner = origin.owner(&frame, false, &mut self.installed);
                vec![frame]
            })
        };
        addresses.iter().map(frames).collect()
    }

    /// The frames of sorted addresses in the object at `path`.
    fn read(&mut self, elf: &Elf, path: &str, addresses: &[u64]) -> Vec<Vec<Frame>> {
        let origin = Origin::of(path, &mut self.installed);
        let calls = calls_at(elf, path, origin, addresses);
        let symbols = calls.iter().flatten().filter_map(|call| call.function.as_deref());
        let host_stubs = cuda::host_stubs(elf, symbols.filter(|_| origin.may_hold_sites()));
        let mut hashes = SourceHashes::as_built_at(elf.metadata.modified().ok());
        let mut frame = |address: u64, depth: usize, Call { function: symbol, file, line }| {
            let mut frame = Frame {
                function: symbol.as_deref().map(names::readable),
                line: line.filter(|_| file.is_some()),
                file,
                library: Some(path.into()),
                address: symbol.is_none().then_some(address),
                unresolved: symbol.is_none().then_some(Unresolved::Stripped),
                is_inlined: depth > 0,
                ..Frame::default()
            };
            let symbol = symbol.unwrap_or_default();
            frame.owner = match host_stubs.contains(&symbol) {
                true => Owner::Driver,
                false => origin.owner(&frame, names::is_rust(&symbol), &mut self.installed),
            };
            if frame.owner == Owner::User {
                frame.source_hash = frame.file.as_ref().and_then(|file| hashes.get(file));
            }
            frame
        };
        let frames = |(&address, calls): (&u64, Vec<Call>)| {
            calls.into_iter().enumerate().map(|(depth, call)| frame(address, depth, call)).collect()
        };
        addresses.iter().zip(calls).map(frames).collect()
    }

    /// The frame of a line of Python.
    pub fn python(&mut self, file: &str, function: &str, line: Option<u32>) -> Frame {
        if self.python_files.len() >= MOST_PYTHON_FILES {
            self.python_files.clear();
        }
        let &mut (owner, source_hash) = self.python_files.entry(file.into()).or_insert_with(|| {
            let owner = python::of_file(file, &mut self.installed);
            let is_hashed = owner == Owner::User;
            let as_of = self.run_began.unwrap_or_else(SystemTime::now);
            (owner, is_hashed.then(|| hash_as_of(file, as_of)).flatten())
        });
        Frame {
            language: Language::Python,
            owner,
            function: Some(function.into()),
            file: Some(file.into()),
            line,
            source_hash,
            ..Frame::default()
        }
    }

    /// Whose code a Python file is. Unlike [`python`](Self::python), it does not hash the file.
    pub fn python_owner(&mut self, file: &str) -> Owner {
        python::of_file(file, &mut self.installed)
    }

    /// Corrects the owners that only a frame's neighbours show. The frames are outermost first.
    pub fn finish(&mut self, frames: &mut [Frame]) {
        native::disown_entry_point(frames);
        cuda::disown_stubs_and_runtime(frames);
        python::disown_generated_strings(frames);
        frames.iter_mut().filter(|it| it.owner != Owner::User).for_each(|it| it.source_hash = None);
    }
}

/// For each of the sorted addresses, at least one call, outermost first.
fn calls_at(elf: &Elf, path: &str, origin: Origin, addresses: &[u64]) -> Vec<Vec<Call>> {
    let is_complete = elf.has_section(".debug_info") && elf.has_section(".symtab");
    let debug = (origin.may_hold_sites() && !is_complete)
        .then(|| find::debug_file(elf, path.as_ref()))
        .flatten();
    let with = |section| debug.as_ref().filter(|it| it.has_section(section)).unwrap_or(elf);
    let lines =
        origin.may_hold_sites().then(|| dwarf::calls_at(with(".debug_info"), path, addresses));
    let mut lines = lines.flatten().into_iter().flatten();
    let mut symbols = symbols::function_names(with(".symtab"), addresses).into_iter().flatten();
    let calls = |_| {
        let mut calls =
            lines.next().filter(|it| !it.is_empty()).unwrap_or_else(|| vec![Call::default()]);
        let symbol = symbols.next().flatten();
        // The debug information of a static C++ function lacks the namespace, which the symbol has.
        let described = calls[0].function.as_deref();
        if described.is_none_or(|it| {
            !names::is_mangled(it) && symbol.as_deref().is_some_and(names::is_mangled)
        }) {
            calls[0].function = symbol;
        }
        calls
    };
    addresses.iter().map(calls).collect()
}
