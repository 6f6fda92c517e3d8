//! Gives ids to a session's names, devices, queues and buffers.

use super::checks::Verdicts;
use crate::error::require;
use crate::{Error, Result};
use kernelscope_trace::{
    Abilities, BufferId, CallStacks, Device, DeviceId, Dictionary, Frame, Interner, Name, NameId,
    QueueId, Record, StackLabels,
};

/// Refuses a name that the trace format has no room for.
pub(super) fn require_short(bytes: usize) -> Result<()> {
    require(bytes <= Record::MAX_ATTRIBUTE_BYTES, "the name is longer than 256 KiB; shorten it")
}

fn too_many(what: &str) -> Error {
    Error::InvalidArgument(format!("the session has too many {what}; end it and begin another"))
}

#[derive(Debug, Default)]
pub(crate) struct Catalog {
    names: Interner<(Name, CallStacks)>,
    devices: Interner<Device>,
    queues: Interner<usize>,
    buffers: Interner<usize>,
    /// A JSON export's descriptions of its devices, which its events give only by name.
    pub(crate) imported_devices: Vec<Device>,
    /// A JSON export's stacks, in the order of their ids.
    pub(crate) imported_stacks: Vec<(Vec<Frame>, StackLabels)>,
    pub(super) verdicts: Verdicts,
}

impl Catalog {
    pub(super) fn name(&mut self, name: Name) -> Result<NameId> {
        self.call(name, CallStacks::default())
    }

    pub(super) fn call(&mut self, name: Name, stacks: CallStacks) -> Result<NameId> {
        require_short(name.text.len() + name.options.as_ref().map_or(0, String::len))?;
        NameId::new(self.names.intern(&(name, stacks))).ok_or_else(|| too_many("names"))
    }

    pub(super) fn device(&mut self, device: &Device) -> Result<DeviceId> {
        require_short(device.name.len() + device.identity.as_ref().map_or(0, String::len))?;
        let number = self.devices.intern(device).try_into().ok();
        number.and_then(DeviceId::new).ok_or_else(|| too_many("devices"))
    }

    pub(super) fn queue(&mut self, address: usize) -> Option<QueueId> {
        QueueId::new(self.queues.intern(&address))
    }

    pub(super) fn buffer(&mut self, address: usize) -> Option<BufferId> {
        BufferId::new(self.buffers.intern(&address))
    }

    /// Defines every name and device, with the measured clock rates.
    pub(crate) fn define_all(&self, dictionary: &mut Dictionary) {
        self.define_after([0; 2], dictionary);
        self.verdicts.define_in(dictionary);
    }

    /// Defines the names and the devices after the first `known` of each, and returns how many there are now.
    pub(super) fn define_after(
        &self,
        known: [usize; 2],
        dictionary: &mut Dictionary,
    ) -> [usize; 2] {
        for ((name, stacks), number) in self.names.after(known[0]) {
            NameId::new(number).inspect(|&id| dictionary.define_call(id, name, *stacks));
        }
        // Where an event gives only a device's name, use the full description of the one device of that name.
        let from_drivers =
            self.devices.after(0).map(|(device, _)| device).filter(|it| !it.api.is_empty());
        for (device, number) in self.devices.after(known[1]) {
            let known = from_drivers.clone().chain(&self.imported_devices);
            let has_its_id =
                |it: &Device| device.identity.is_none() || it.identity == device.identity;
            let mut namesakes = known
                .filter(|it| device.api.is_empty() && it.name == device.name && has_its_id(it));
            let full = namesakes.next().filter(|_| namesakes.next().is_none()).unwrap_or(device);
            // A device that was used through two APIs has a clock for each, so the events' own clock is kept.
            let own =
                device.stated_abilities.map(|it| Abilities { clock: it.clock, ..full.abilities() });
            let device =
                &Device { stated_abilities: own.or(full.stated_abilities), ..full.clone() };
            let id = number.try_into().ok().and_then(DeviceId::new);
            id.inspect(|&id| dictionary.define_device(id, device));
        }
        [self.names.count(), self.devices.count()]
    }
}
