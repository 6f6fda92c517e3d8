//! Finds an address's line, and the functions that are inlined there.

use super::Elf;
use super::reader::Reader;
use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, Reader as _, SectionId};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// A function, and the line at which it makes a call.
#[derive(Debug, Default)]
pub(crate) struct Call {
    /// Mangled, if the compiler recorded a linkage name.
    pub(crate) function: Option<String>,
    pub(crate) file: Option<String>,
    pub(crate) line: Option<u32>,
}

pub(crate) struct Lines {
    context: Context<Reader>,
    /// The `.dwp` file that gathers the split units.
    package: Option<DwarfPackage<Reader>>,
}

fn section(elf: &Elf, id: SectionId, name: Option<&str>) -> gimli::Result<Reader> {
    // The other sections describe variables and macros, and would be decompressed for nothing.
    let is_unused = matches!(
        id,
        SectionId::DebugLoc
            | SectionId::DebugLocLists
            | SectionId::DebugMacinfo
            | SectionId::DebugMacro
    );
    Ok(Reader::new(elf, name.filter(|_| !is_unused || name != Some(id.name()))))
}

impl Lines {
    /// `elf` has the debug information of the object at `path`.
    pub(crate) fn new(elf: &Elf, path: &str) -> Option<Self> {
        elf.section(".debug_info")?;
        let dwarf = Dwarf::load(|id| section(elf, id, Some(id.name()))).ok()?;
        let package = Elf::open(format!("{path}.dwp").as_ref()).and_then(|elf| {
            DwarfPackage::load(|id| section(&elf, id, id.dwo_name()), Reader::new(&elf, None)).ok()
        });
        Some(Self { context: Context::from_dwarf(dwarf).ok()?, package })
    }

    /// The function that holds the address, and then the functions inlined into it.
    pub(crate) fn calls(&self, address: u64) -> Option<Vec<Call>> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames.ok()?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load))
                }
            }
        };
        let mut calls = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            calls.push(Call {
                function: frame.function.and_then(|it| Some(it.raw_name().ok()?.into_owned())),
                file: frame.location.as_ref().and_then(|it| it.file).map(tidied),
                line: frame.location.and_then(|it| it.line),
            });
        }
        calls.reverse();
        Some(calls).filter(|it| !it.is_empty())
    }

    /// addr2line's look-up goes on in the unit that this returns.
    #[allow(clippy::arc_with_non_send_sync, reason = "addr2line takes an Arc")]
    fn split_unit(&self, load: &SplitDwarfLoad<Reader>) -> Option<Arc<Dwarf<Reader>>> {
        let packaged =
            self.package.as_ref().and_then(|it| it.find_cu(load.dwo_id, &load.parent).ok()?);
        let dwarf = packaged.or_else(|| {
            let text =
                |it: &Option<Reader>| Some(it.as_ref()?.to_string_lossy().ok()?.into_owned());
            let elf = Elf::open(
                &Path::new(&text(&load.comp_dir).unwrap_or_default()).join(text(&load.path)?),
            )?;
            let mut dwarf = Dwarf::load(|id| section(&elf, id, id.dwo_name())).ok()?;
            dwarf.make_dwo(&load.parent);
            // A later build may have replaced the file.
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
        });
        dwarf.map(Arc::new)
    }
}

/// The path without `.` and `..`, so that one file has one name.
fn tidied(path: &str) -> String {
    let path = Path::new(path);
    // A `..` after a symbolic link does not undo it.
    let has_parent = path.is_absolute() && path.components().any(|it| it == Component::ParentDir);
    let real = has_parent.then(|| path.canonicalize().ok()).flatten();
    let tidy = real.unwrap_or_else(|| {
        path.components().fold(PathBuf::new(), |mut tidy, component| {
            match component {
                Component::CurDir => {}
                Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
                _ => tidy.push(component),
            }
            tidy
        })
    });
    tidy.to_string_lossy().into()
}
