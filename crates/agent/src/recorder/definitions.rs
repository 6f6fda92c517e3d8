//! Interns names, devices and stacks, and writes each one's definition before it is used.

use super::{FIRST_INTERNED_NAME, Launcher};
use crate::sys::guard::quietly;
use kernelscope_record::attributes::{key, put, put_some};
use kernelscope_record::control::Field;
use kernelscope_record::region::{Definition, RegionWriter, Role, SpareMappings};
use kernelscope_record::{DeviceId, Loss, NameId, ProcessId, Record, word};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

/// Room in a process's first region for the names that it has yet to define.
const HEADROOM_WORDS: usize = 256;

/// How many definitions of one sort there are, and their size.
#[derive(Clone, Copy)]
pub(super) struct Usage {
    pub(super) count: u32,
    pub(super) bytes: usize,
}

pub(super) struct Definitions {
    ids: FxHashMap<Arc<[u8]>, Definition>,
    /// Every definition is kept, because the child of a fork writes them all again.
    all: Vec<(Definition, Arc<[u8]>)>,
    pub(super) kernels: Usage,
    pub(super) stacks: Usage,
    devices: u16,
    /// How many of `all` are in the spool, or `None` until the process's own definition has been
    /// written.
    written: Option<usize>,
    /// The generation of the folder that the written definitions are in.
    generation: u64,
    /// The last region is being filled. Each region holds a lock, by which the launcher knows that the process is running.
    regions: Vec<RegionWriter>,
    spare_mappings: SpareMappings,
}

impl Definitions {
    pub(super) const fn new() -> Self {
        let ids = FxHashMap::with_hasher(FxBuildHasher);
        Self {
            ids,
            all: Vec::new(),
            kernels: Usage { count: 0, bytes: 0 },
            stacks: Usage { count: 0, bytes: 0 },
            devices: 0,
            written: None,
            generation: 0,
            regions: Vec::new(),
            spare_mappings: SpareMappings::new(),
        }
    }

    /// The definition with these attributes. If they are new, `new` makes an id from the number of
    /// definitions so far.
    pub(super) fn intern(
        &mut self,
        attributes: Vec<u8>,
        new: impl FnOnce(u32) -> Option<Definition>,
    ) -> Option<Definition> {
        if let Some(&known) = self.ids.get(attributes.as_slice()) {
            return Some(known);
        }
        let (what, attributes) = (new(self.all.len().try_into().ok()?)?, Arc::from(attributes));
        self.ids.insert(Arc::clone(&attributes), what);
        self.all.push((what, attributes));
        Some(what)
    }

    pub(super) fn attributes_of(&self, name: NameId) -> Option<&[u8]> {
        let found = match name.get().checked_sub(FIRST_INTERNED_NAME) {
            Some(position) => self.all.get(position as usize),
            None => self.all.iter().find(|it| it.0 == Definition::Name(name)),
        };
        found.map(|it| &it.1[..])
    }

    pub(super) fn intern_device(&mut self, attributes: Vec<u8>) -> Option<DeviceId> {
        let next = DeviceId::new(self.devices.checked_add(1)?)?;
        let Definition::Device(id) = self.intern(attributes, |_| Some(Definition::Device(next)))?
        else {
            return None;
        };
        self.devices = self.devices.max(id.get());
        Some(id)
    }

    pub(super) fn has_begun(&self) -> bool {
        !self.regions.is_empty()
    }

    /// The child of a fork writes everything again.
    pub(super) fn start_child(&mut self) {
        self.regions.clear();
        self.written = None;
    }

    /// Writes what is not written yet: everything, if the folder has a new substitute.
    pub(super) fn write(&mut self, launcher: &Launcher, process: ProcessId) -> Result<(), Loss> {
        let generation = launcher.control.get(Field::Generation);
        let mut written = match self.written.filter(|_| generation == self.generation) {
            Some(written) => written,
            None => {
                let own = quietly(describe_process);
                let all = self.all.iter().map(|(_, attributes)| &attributes[..]);
                let words = all.chain([&own[..]]).map(|it| word::COUNT + it.len().div_ceil(8));
                self.add_region(
                    launcher,
                    process,
                    RegionWriter::bytes_for(HEADROOM_WORDS + words.sum::<usize>()),
                )?;
                self.append(launcher, process, Definition::Process, &own)?;
                (self.generation, self.written) = (generation, Some(0));
                0
            }
        };
        while let Some((what, attributes)) = self.all.get(written).cloned() {
            self.append(launcher, process, what, &attributes)?;
            written += 1;
            self.written = Some(written);
        }
        Ok(())
    }

    fn append(
        &mut self,
        launcher: &Launcher,
        process: ProcessId,
        what: Definition,
        attributes: &[u8],
    ) -> Result<(), Loss> {
        let record = Record { event: &what.carrier(), waits: &[], attributes };
        let words = RegionWriter::words_for(&record);
        if let Some(full) = self.regions.last().filter(|region| !region.has_room(words)) {
            let bytes = RegionWriter::bytes_for(words).max(2 * full.bytes());
            quietly(|| full.evict());
            self.add_region(launcher, process, bytes)?;
        }
        // The callers keep definitions far smaller than the largest region.
        self.regions.last_mut().and_then(|region| region.append(record));
        Ok(())
    }

    fn add_region(
        &mut self,
        launcher: &Launcher,
        process: ProcessId,
        bytes: usize,
    ) -> Result<(), Loss> {
        let add =
            || launcher.add_region(process, Role::Definitions, bytes, &mut self.spare_mappings);
        let region = quietly(add)?;
        self.regions.push(region);
        Ok(())
    }
}

fn describe_process() -> Vec<u8> {
    let executable = std::env::current_exe().unwrap_or_default();
    let namespace = std::fs::metadata("/proc/self/ns/pid").ok().map(|it| it.ino());
    let mut out = Vec::new();
    put(&mut out, key::NAME, &*executable.file_name().unwrap_or_default().to_string_lossy());
    put(&mut out, key::PID, u64::from(std::process::id()));
    put(&mut out, key::PARENT_PID, u64::from(std::os::unix::process::parent_id()));
    put_some(&mut out, key::PID_NAMESPACE, namespace);
    put_some(&mut out, key::RANK, kernelscope_record::rank::rank());
    out
}
