//! The object files of another process, and their unwind rules.

use crate::system;
use kernelscope_record::clock::now_ns;
use kernelscope_record::maps::FileMapping;
use kernelscope_record::unwind::{Rule, Tables};
use kernelscope_symbols::{Image, ObjectFile};
use rustc_hash::FxHashMap;

/// The process's mappings are read again after this long, or sooner for an address in no known file.
const REFRESH_NS: u64 = 1_000_000_000;
const LEAST_REFRESH_NS: u64 = 50_000_000;
/// Past these sizes, the unwind tables and the rules are dropped, and read again as they are needed.
const MOST_TABLE_BYTES: usize = 10 << 20;
const MOST_RULES: usize = 1 << 13;

/// An address in an object file.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) struct Place {
    pub(super) object: usize,
    pub(super) address: u64,
}

struct Object {
    file: ObjectFile,
    bias: u64,
    /// The addresses and the bytes of `.eh_frame_hdr` and `.eh_frame`.
    sections: Option<[(u64, Vec<u8>); 2]>,
}

pub(super) struct Objects {
    pid: u32,
    mapped: Vec<FileMapping>,
    refreshed_ns: u64,
    /// Positions in `opened`, by the mapping's start and inode. A file that cannot be read has none.
    positions: FxHashMap<(u64, u64), Option<usize>>,
    opened: Vec<Object>,
    rules: FxHashMap<Place, Option<Rule>>,
    table_bytes: usize,
}

impl Objects {
    pub(super) fn new(pid: u32) -> Self {
        let (mapped, refreshed_ns, positions, opened, rules, table_bytes) = Default::default();
        Self { pid, mapped, refreshed_ns, positions, opened, rules, table_bytes }
    }

    pub(super) fn file(&self, object: usize) -> &ObjectFile {
        &self.opened[object].file
    }

    /// The place of an instruction, and the rule that leads to its caller.
    pub(super) fn at(&mut self, pc: usize) -> Option<(Place, Option<Rule>)> {
        let find = |mapped: &[FileMapping]| {
            let at = mapped.partition_point(|it| it.addresses.end <= pc as u64);
            mapped.get(at).filter(|it| it.addresses.contains(&(pc as u64))).map(|_| at)
        };
        let age_ns = now_ns() - self.refreshed_ns;
        if age_ns >= if find(&self.mapped).is_some() { REFRESH_NS } else { LEAST_REFRESH_NS } {
            (self.mapped, self.refreshed_ns) = (system::mapped_files(self.pid), now_ns());
        }
        let mapping = &self.mapped[find(&self.mapped)?];
        let object = (*self
            .positions
            .entry((mapping.addresses.start, mapping.inode))
            .or_insert_with(|| {
                let Image { file, bias, .. } = Image::of(self.pid, mapping)?;
                self.opened.push(Object { file, bias, sections: None });
                Some(self.opened.len() - 1)
            }))?;
        let place = Place { object, address: (pc as u64).wrapping_sub(self.opened[object].bias) };
        if let Some(&rule) = self.rules.get(&place) {
            return Some((place, rule));
        }
        if self.table_bytes > MOST_TABLE_BYTES || self.rules.len() >= MOST_RULES {
            self.opened.iter_mut().for_each(|object| object.sections = None);
            (self.rules, self.table_bytes) = Default::default();
        }
        let sections = self.opened[object].sections.get_or_insert_with(|| {
            let image = Image::of(self.pid, mapping);
            let sections = [".eh_frame_hdr", ".eh_frame"]
                .map(|name| image.as_ref().and_then(|it| it.section(name)).unwrap_or_default());
            self.table_bytes += sections[0].1.len() + sections[1].1.len();
            sections
        });
        let bytes_from =
            |address: usize| sections.iter().find(|it| it.0 == address as u64).map(|it| &it.1[..]);
        let rule =
            Tables::new(sections[0].0 as usize, bytes_from).and_then(|tables| tables.rule(pc));
        self.rules.insert(place, rule);
        Some((place, rule))
    }
}
