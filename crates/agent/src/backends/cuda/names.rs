//! Gives ids to the names of kernels, copies and devices.

use super::arguments::SymbolName;
use crate::recorder::{intern_device, intern_kernel, intern_name, named};
use crate::sys::demangle::{MAX_NAME_BYTES, demangled};
use crate::sys::guard::quietly;
use kernelscope_record::attributes::{key, put, put_some};
use kernelscope_record::{Abilities, DeviceId, NameId, TimeBase};
use rustc_hash::FxHashMap;

/// A program can give each launch its own amount of shared memory. Further amounts are not kept.
const MOST_BUILDS: usize = 256;
const MOST_ADDRESSES: usize = 1 << 16;

#[derive(Default)]
struct Kernel {
    name: String,
    /// By registers and shared memory.
    ids: FxHashMap<(u16, Option<u64>), Option<NameId>>,
    /// The one among those, while there is only one.
    only_build: Option<NameId>,
    /// The name with neither.
    plain: Option<NameId>,
}

#[derive(Default)]
pub(super) struct Names {
    kernels: Vec<Kernel>,
    /// Positions among those, by the kernels' symbols and by the addresses that launches give for those.
    by_symbol: FxHashMap<Box<[u8]>, usize>,
    by_address: FxHashMap<usize, usize>,
    fixed: FxHashMap<&'static str, Option<NameId>>,
    devices: FxHashMap<u32, Option<DeviceId>>,
}

impl Names {
    pub(super) fn fixed(&mut self, name: &'static str) -> Option<NameId> {
        *self.fixed.entry(name).or_insert_with(|| intern_name(named(name)))
    }

    fn position(&mut self, symbol: &[u8]) -> usize {
        if let Some(&known) = self.by_symbol.get(symbol) {
            return known;
        }
        let name = readable(symbol);
        self.kernels.push(Kernel {
            plain: intern_kernel(&name, named(&name)),
            name,
            ..Kernel::default()
        });
        *self.by_symbol.entry(symbol.into()).or_insert(self.kernels.len() - 1)
    }

    /// The name of a kernel that is being launched, whose registers and shared memory only its record will give.
    #[inline]
    pub(super) fn launched(&mut self, symbol: SymbolName<'_>) -> Option<NameId> {
        let position = self.by_address.get(&symbol.address()).copied();
        let position = position.unwrap_or_else(|| self.add_address(symbol));
        self.kernels[position].only_build.or(self.kernels[position].plain)
    }

    #[cold]
    fn add_address(&mut self, symbol: SymbolName<'_>) -> usize {
        if self.by_address.len() >= MOST_ADDRESSES {
            self.forget_addresses();
        }
        let position = quietly(|| self.position(symbol.bytes()));
        *self.by_address.entry(symbol.address()).or_insert(position)
    }

    /// How many kernels have been named.
    #[inline]
    pub(super) fn kernel_count(&self) -> usize {
        self.kernels.len()
    }

    /// Notes that a module has gone, so that its names' addresses can come to hold other names.
    pub(super) fn forget_addresses(&mut self) {
        self.by_address.clear();
    }

    pub(super) fn kernel(&mut self, symbol: &[u8], registers: u16, shared: u64) -> Option<NameId> {
        let position = self.position(symbol);
        let Kernel { name, ids, only_build, .. } = &mut self.kernels[position];
        let has_room = ids.len() < MOST_BUILDS || ids.contains_key(&(registers, Some(shared)));
        let shared = has_room.then_some(shared);
        if let Some(&known) = ids.get(&(registers, shared)) {
            return known;
        }
        let mut attributes = named(name);
        put(&mut attributes, key::REGISTERS, u64::from(registers));
        put_some(&mut attributes, key::SHARED_BYTES, shared);
        let id = intern_kernel(name, attributes);
        *only_build = id.filter(|_| ids.is_empty());
        *ids.entry((registers, shared)).or_insert(id)
    }

    /// The device with this ordinal. The callbacks have had the driver list its GPUs by now.
    pub(super) fn device(&mut self, ordinal: u32) -> Option<DeviceId> {
        *self.devices.entry(ordinal).or_insert_with(|| match super::driver::known_gpu(ordinal) {
            Some(gpu) => describe(&gpu.name, Some(gpu.uuid)),
            None => describe(&format!("CUDA device {ordinal}"), None),
        })
    }
}

/// The same name and identity as OpenCL gives, so that a GPU used through both is one in a report.
fn describe(name: &str, uuid: Option<u128>) -> Option<DeviceId> {
    let mut attributes = named(name);
    put(&mut attributes, key::API, "cuda");
    put(&mut attributes, key::STREAMS, true);
    Abilities { clock: TimeBase::Host, always_timed: true, ..Abilities::default() }
        .put(&mut attributes);
    put(&mut attributes, key::VENDOR, "NVIDIA Corporation");
    let about = std::fs::read_to_string("/proc/driver/nvidia/version").unwrap_or_default();
    put_some(&mut attributes, key::DRIVER, driver_version(&about));
    put_some(&mut attributes, key::IDENTITY, uuid.map(|it| format!("{it:032x}")).as_deref());
    intern_device(attributes)
}

fn driver_version(about: &str) -> Option<&str> {
    let is_version = |word: &&str| {
        word.contains('.') && word.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    about.lines().next()?.split_whitespace().find(is_version)
}

/// The C++ that a symbol stands for, or else the symbol itself.
fn readable(symbol: &[u8]) -> String {
    match demangled(symbol) {
        Some(text) => text,
        None if symbol.is_empty() => "(unnamed)".into(),
        None => String::from_utf8_lossy(&symbol[..symbol.len().min(MAX_NAME_BYTES)]).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_changed() {
        let reverse = "void shapes::reverse<float, 128>(float*)";
        assert_eq!(readable(b"_ZN6shapes7reverseIfLi128EEEvPT_"), reverse);
        for plain in ["f", "triton_poi_fused_add_0", "_Znonsense"] {
            assert_eq!(readable(plain.as_bytes()), plain);
        }
    }

    #[test]
    fn both_kernel_modules_tell_their_version() {
        for line in [
            "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.178.04  Tue Jul  7 2026\nGCC 12.2.0",
            "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release Build",
        ] {
            assert_eq!(driver_version(line), Some("580.178.04"));
        }
    }
}
