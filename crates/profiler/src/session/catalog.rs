//! Gives ids to a session's names, devices, queues and buffers.

use super::checks::Verdicts;
use crate::error::require;
use crate::{Error, Result};
use kernelscope_trace::{BufferId, Device, DeviceId, Dictionary, Name, NameId, QueueId, Record};
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Numbers its keys from 1, in the order in which they come.
#[derive(Debug)]
struct Numbers<K>(FxHashMap<K, u32>);

impl<K> Default for Numbers<K> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Clone + Eq + Hash> Numbers<K> {
    fn of(&mut self, key: &K) -> u32 {
        self.0.get(key).copied().unwrap_or_else(|| {
            // No id is zero, so running out is noticed by whoever makes one.
            let next = u32::try_from(self.0.len() + 1).unwrap_or(0);
            self.0.insert(key.clone(), next);
            next
        })
    }

    fn after(&self, count: usize) -> impl Iterator<Item = (&K, u32)> {
        let all = (self.0.len() > count).then_some(&self.0).into_iter().flatten();
        all.map(|(key, &number)| (key, number)).filter(move |it| it.1 as usize > count)
    }
}

/// Refuses a name that the trace format has no room for.
pub(super) fn require_short(bytes: usize) -> Result<()> {
    require(bytes <= Record::MAX_ATTRIBUTE_BYTES, "the name is longer than 256 KiB; shorten it")
}

fn too_many(what: &str) -> Error {
    Error::InvalidArgument(format!("the session has too many {what}; end it and begin another"))
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    names: Numbers<Name>,
    devices: Numbers<Device>,
    queues: Numbers<usize>,
    buffers: Numbers<usize>,
    /// What is known of devices that events give only by name.
    pub(crate) described: Vec<Device>,
    pub(super) verdicts: Verdicts,
}

impl Catalog {
    pub(super) fn name(&mut self, name: Name) -> Result<NameId> {
        require_short(name.text.len() + name.options.as_ref().map_or(0, String::len))?;
        NameId::new(self.names.of(&name)).ok_or_else(|| too_many("names"))
    }

    pub(super) fn device(&mut self, device: &Device) -> Result<DeviceId> {
        require_short(device.name.len() + device.identity.as_ref().map_or(0, String::len))?;
        let number = self.devices.of(device).try_into().ok();
        number.and_then(DeviceId::new).ok_or_else(|| too_many("devices"))
    }

    pub(super) fn queue(&mut self, address: usize) -> Option<QueueId> {
        QueueId::new(self.queues.of(&address))
    }

    pub(super) fn buffer(&mut self, address: usize) -> Option<BufferId> {
        BufferId::new(self.buffers.of(&address))
    }

    /// What all the ids stand for.
    pub(crate) fn into_dictionary(self) -> Dictionary {
        let mut dictionary = Dictionary::default();
        self.define_after([0; 2], &mut dictionary);
        self.verdicts.define_in(&mut dictionary);
        dictionary
    }

    /// Defines the names and the devices that came after so many, and gives how many there are now.
    pub(super) fn define_after(
        &self,
        known: [usize; 2],
        dictionary: &mut Dictionary,
    ) -> [usize; 2] {
        for (name, number) in self.names.after(known[0]) {
            NameId::new(number).inspect(|&id| dictionary.define_name(id, name));
        }
        // An event that names a device which the session has recorded itself means that one.
        let met = self.devices.0.keys().filter(|it| !it.api.is_empty());
        for (device, number) in self.devices.after(known[1]) {
            let known = met.clone().chain(&self.described);
            let has_its_id =
                |it: &Device| device.identity.is_none() || it.identity == device.identity;
            let mut namesakes = known
                .filter(|it| device.api.is_empty() && it.name == device.name && has_its_id(it));
            let device = namesakes.next().filter(|_| namesakes.next().is_none()).unwrap_or(device);
            let id = number.try_into().ok().and_then(DeviceId::new);
            id.inspect(|&id| dictionary.define_device(id, device));
        }
        [self.names.0.len(), self.devices.0.len()]
    }
}
