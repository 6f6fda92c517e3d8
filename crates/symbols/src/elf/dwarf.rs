//! Finds an address's line, and the functions that are inlined there.

use super::Elf;
use super::reader::Reader;
use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, DwarfSections, Reader as _, SectionId};
use rustc_hash::{FxHashMap, FxHashSet};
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

/// For each of the sorted addresses, its function and then the functions inlined into it. `elf` has the debug
/// information of the object at `path`. A list is empty where that information has nothing.
pub(crate) fn calls_at(elf: &Elf, path: &str, addresses: &[u64]) -> Option<Vec<Vec<Call>>> {
    elf.section(".debug_info")?;
    let sections = DwarfSections::load(|id| section(elf, id, Some(id.name()))).ok()?;
    let package = Elf::open(format!("{path}.dwp").as_ref()).and_then(|elf| {
        DwarfPackage::load(|id| section(&elf, id, id.dwo_name()), Reader::new(&elf, None)).ok()
    });
    let look_up = |dwarf: Dwarf<Reader>| {
        let lines = Lines { context: Context::from_dwarf(dwarf).ok()?, package: package.as_ref() };
        Some(Vec::from_iter(addresses.iter().map(|&address| lines.calls(address))))
    };
    let whole = || sections.borrow(Reader::clone);
    // After link-time optimisation, a function's name can be in any unit.
    let calls = without_other_units(whole(), addresses)
        .ok()
        .and_then(look_up)
        .filter(|calls| calls.iter().all(Result::is_ok))
        .or_else(|| look_up(whole()))?;
    Some(calls.into_iter().map(Result::unwrap_or_default).collect())
}

fn section(elf: &Elf, id: SectionId, name: Option<&str>) -> gimli::Result<Reader> {
    // These sections describe variables and macros, and would be decompressed for nothing.
    let is_unused = matches!(
        id,
        SectionId::DebugLoc
            | SectionId::DebugLocLists
            | SectionId::DebugMacinfo
            | SectionId::DebugMacro
    );
    // A package's index refers to its sections, so they must all be there.
    Ok(Reader::new(elf, name.filter(|&name| !is_unused || name != id.name())))
}

/// Hides the units that `.debug_aranges` shows to hold none of the addresses, by withholding their abbreviations.
/// addr2line skips a unit that it cannot parse, and would otherwise keep every unit's list of files in memory.
fn without_other_units(
    mut dwarf: Dwarf<Reader>,
    addresses: &[u64],
) -> gimli::Result<Dwarf<Reader>> {
    let (mut sets, mut is_needed) = (dwarf.debug_aranges.headers(), FxHashMap::default());
    while let Some(set) = sets.next()? {
        let (mut entries, is_needed) =
            (set.entries(), is_needed.entry(set.debug_info_offset().0).or_insert(false));
        while let Some(range) = entries.next()?.map(|entry| entry.range()) {
            let first = addresses.partition_point(|&address| address < range.begin);
            *is_needed |= addresses.get(first).is_some_and(|&address| address < range.end);
        }
    }
    let (mut units, mut tables) = (dwarf.units(), FxHashSet::default());
    while let Some(unit) = units.next()? {
        if is_needed.get(&unit.offset().0) != Some(&false)
            && tables.insert(unit.debug_abbrev_offset().0)
        {
            let table = Arc::new(unit.abbreviations(&dwarf.debug_abbrev)?);
            dwarf.abbreviations_cache.set::<Reader>(unit.debug_abbrev_offset(), table);
        }
    }
    let mut nothing = gimli::Section::reader(&dwarf.debug_abbrev).clone();
    nothing.empty();
    dwarf.debug_abbrev = nothing.into();
    Ok(dwarf)
}

struct Lines<'a> {
    context: Context<Reader>,
    /// The `.dwp` file that gathers the split units.
    package: Option<&'a DwarfPackage<Reader>>,
}

impl Lines<'_> {
    fn calls(&self, address: u64) -> gimli::Result<Vec<Call>> {
        let mut lookup = self.context.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load))
                }
            }
        };
        let mut calls = Vec::new();
        while let Some(frame) = frames.next()? {
            calls.push(Call {
                function: frame.function.and_then(|it| Some(it.raw_name().ok()?.into_owned())),
                file: frame.location.as_ref().and_then(|it| it.file).map(tidied),
                line: frame.location.and_then(|it| it.line),
            });
        }
        calls.reverse();
        Ok(calls)
    }

    /// addr2line's look-up goes on in the unit that this returns.
    #[allow(clippy::arc_with_non_send_sync, reason = "addr2line takes an Arc")]
    fn split_unit(&self, load: &SplitDwarfLoad<Reader>) -> Option<Arc<Dwarf<Reader>>> {
        let packaged = self.package.and_then(|it| it.find_cu(load.dwo_id, &load.parent).ok()?);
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
