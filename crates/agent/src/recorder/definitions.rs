//! Interns names and devices, and writes each one's definition before it is used.

use super::Launcher;
use super::kernel_names::Usage;
use crate::guard::quietly;
use kernelscope_record::attributes::{key, put, put_some};
use kernelscope_record::region::{Definition, RegionWriter, Role};
use kernelscope_record::{DeviceId, ProcessId, Record};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

pub(super) struct Definitions {
    ids: FxHashMap<Arc<[u8]>, Definition>,
    /// Kept whole, because the child of a fork writes them all again.
    all: Vec<(Definition, Arc<[u8]>)>,
    pub(super) kernels: Usage,
    devices: u16,
    written: usize,
    region: Option<RegionWriter>,
}

impl Definitions {
    pub(super) const fn new() -> Self {
        let ids = FxHashMap::with_hasher(FxBuildHasher);
        let kernels = Usage { count: 0, bytes: 0 };
        Self { ids, all: Vec::new(), kernels, devices: 0, written: 0, region: None }
    }

    /// What these attributes define. For new ones, `new` makes an id from the count so far.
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
        self.region.is_some()
    }

    pub(super) fn start_again(&mut self) {
        (self.written, self.region) = (0, None);
    }

    /// Writes what is not written yet, and tells whether there was room.
    pub(super) fn write(&mut self, launcher: &Launcher, process: ProcessId) -> bool {
        if self.region.is_none()
            && !self.append(launcher, process, Definition::Process, &quietly(describe_process))
        {
            return false;
        }
        while let Some((what, attributes)) = self.all.get(self.written).cloned() {
            if !self.append(launcher, process, what, &attributes) {
                return false;
            }
            self.written += 1;
        }
        true
    }

    fn append(
        &mut self,
        launcher: &Launcher,
        process: ProcessId,
        what: Definition,
        attributes: &[u8],
    ) -> bool {
        let record = Record { event: &what.carrier(), waits: &[], attributes };
        if self.region.as_mut().is_some_and(|region| region.append(record).is_some()) {
            return true;
        }
        let create =
            || RegionWriter::create(&launcher.spool, &launcher.control, process, Role::Definitions);
        quietly(create).is_ok_and(|region| self.region.insert(region).append(record).is_some())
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
    out
}
