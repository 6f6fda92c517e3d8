//! The definitions of a process's ids: names, devices and the process itself.

use crate::CallStacks;
use crate::api::{migrated_abilities, migrated_role};
use kernelscope_record::attributes::{Value, get, is_set, key, put, put_some, text, unsigned};
use kernelscope_record::region::Definition;
use kernelscope_record::{Abilities, CallRole, DeviceId, NameId, StackId};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::OnceLock;

const CLOCK_RATE: &str = "clock_rate";

/// The name of a call or a kernel.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Name {
    /// The name itself.
    pub text: String,
    /// For a kernel, the XXH64 of its program's source, IL or binaries.
    pub program_hash: Option<u64>,
    /// For a kernel, the options that its program was built with.
    pub options: Option<String>,
    /// For a kernel, the registers of each thread, where the API reports them.
    pub registers: Option<u64>,
    /// For such a kernel, the static and dynamic shared memory of each block.
    pub shared_bytes: Option<u64>,
    /// For a call, what it does beyond the kind of its events.
    pub role: Option<CallRole>,
}

impl CallStacks {
    /// The stacks in the encoded definition of a call's name.
    pub fn decode(name: &[u8]) -> Self {
        let id = |key| StackId::new(unsigned(name, key)?.try_into().ok()?);
        Self { stack: id(key::STACK), replay: id(key::REPLAY_STACK) }
    }
}

/// A device, as its driver describes it.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Device {
    /// The model's name.
    pub name: String,
    /// The [id](crate::Api::id) of the API through which the device was used.
    pub api: String,
    /// The device's maker.
    pub vendor: Option<String>,
    /// The driver's version.
    pub driver: Option<String>,
    /// What distinguishes devices of one model in a machine: a UUID, or else a position.
    pub identity: Option<String>,
    /// Whether the queues are streams: all are in order, none needs a flush, and any call may block
    /// behind unfinished commands.
    pub streams: bool,
    /// The abilities that the recorder gave. Read them through [`abilities`](Self::abilities).
    pub stated_abilities: Option<Abilities>,
}

impl Device {
    /// What the device can measure: as the recorder stated, or else as the [table](crate::api::table) says.
    pub fn abilities(&self) -> Abilities {
        self.stated_abilities.unwrap_or_else(|| migrated_abilities(self))
    }
}

/// A recorded process.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Process {
    /// The operating system's id of the process.
    pub pid: u32,
    /// The id of the parent process.
    pub parent_pid: Option<u32>,
    /// The inode of the namespace in which `pid` has meaning.
    pub pid_namespace: Option<u64>,
    /// The executable's name.
    pub name: String,
    /// The rank that a job's launcher gave the process.
    pub rank: Option<u64>,
}

/// The definitions of one process. They stay encoded until they are looked up, since most are
/// looked up only once.
#[derive(Clone, Debug, Default)]
pub struct Dictionary {
    places: FxHashMap<Definition, Range<usize>>,
    bytes: Vec<u8>,
    /// A chunk's names. A reader knows most of them already, so they are indexed only when one is asked for.
    chunk_names: Vec<(Definition, Range<usize>)>,
    chunk_name_places: OnceLock<FxHashMap<Definition, Range<usize>>>,
}

impl Dictionary {
    /// Defines `what` by its encoded attributes.
    pub fn define(&mut self, what: Definition, attributes: &[u8]) {
        self.define_with(what, |out| out.extend_from_slice(attributes));
    }

    /// Fills an empty dictionary from a chunk. `places` are the definitions' attributes within `section`.
    pub(crate) fn define_chunk(
        &mut self,
        section: &[u8],
        places: impl Iterator<Item = (Definition, Range<usize>)>,
    ) {
        self.bytes.extend_from_slice(section);
        for (what, place) in places {
            match what {
                Definition::Name(_) => self.chunk_names.push((what, place)),
                _ => drop(self.places.insert(what, place)),
            }
        }
    }

    fn define_with(&mut self, what: Definition, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.bytes.len();
        write(&mut self.bytes);
        self.places.insert(what, start..self.bytes.len());
    }

    /// The encoded attributes of `what`.
    pub fn get(&self, what: Definition) -> Option<&[u8]> {
        let names =
            || self.chunk_name_places.get_or_init(|| self.chunk_names.iter().cloned().collect());
        let in_chunk = || matches!(what, Definition::Name(_)).then(names)?.get(&what);
        self.places.get(&what).or_else(in_chunk).map(|place| &self.bytes[place.clone()])
    }

    pub(crate) fn clear(&mut self) {
        self.places.clear();
        self.bytes.clear();
        self.chunk_names.clear();
        self.chunk_name_places.take();
    }

    /// Defines a name.
    pub fn define_name(&mut self, id: NameId, name: &Name) {
        self.define_with(Definition::Name(id), |out| {
            put(out, key::NAME, name.text.as_str());
            put_some(out, key::PROGRAM_HASH, name.program_hash);
            put_some(out, key::OPTIONS, name.options.as_deref());
            put_some(out, key::REGISTERS, name.registers);
            put_some(out, key::SHARED_BYTES, name.shared_bytes);
            put_some(
                out,
                key::ROLE,
                name.role.or_else(|| migrated_role(&name.text)).map(CallRole::name),
            );
        });
    }

    /// Defines the name of a call that was made from these stacks.
    pub fn define_call(&mut self, id: NameId, name: &Name, stacks: CallStacks) {
        self.define_name(id, name);
        let mut call = self.get(Definition::Name(id)).unwrap_or_default().to_vec();
        for (key, stack) in [(key::STACK, stacks.stack), (key::REPLAY_STACK, stacks.replay)] {
            put_some(&mut call, key, stack.map(|id| u64::from(id.get())));
        }
        self.define(Definition::Name(id), &call);
    }

    /// Defines a device.
    pub fn define_device(&mut self, id: DeviceId, device: &Device) {
        self.define_with(Definition::Device(id), |out| {
            put(out, key::NAME, device.name.as_str());
            put(out, key::API, device.api.as_str());
            put_some(out, key::VENDOR, device.vendor.as_deref());
            put_some(out, key::DRIVER, device.driver.as_deref());
            put_some(out, key::IDENTITY, device.identity.as_deref());
            put_some(out, key::STREAMS, device.streams.then_some(true));
            device.abilities().put(out);
        });
    }

    /// Adds to a device's definition the rate at which a session found its clock to run.
    pub fn define_clock_rate(&mut self, id: DeviceId, rate: f64) {
        let Some(device) = self.get(Definition::Device(id)) else { return };
        if get(device, CLOCK_RATE).is_none() {
            let mut device = device.to_vec();
            put(&mut device, CLOCK_RATE, Value::Float(rate));
            self.define(Definition::Device(id), &device);
        }
    }

    /// Device nanoseconds per host nanosecond, if a session found that ratio to be far from one.
    pub fn clock_rate(&self, id: DeviceId) -> Option<f64> {
        match get(self.get(Definition::Device(id))?, CLOCK_RATE)? {
            Value::Float(rate) => Some(rate).filter(|rate| rate.is_finite()),
            _ => None,
        }
    }

    /// Defines the process itself.
    pub fn define_process(&mut self, process: &Process) {
        self.define_with(Definition::Process, |out| {
            put(out, key::PID, u64::from(process.pid));
            put_some(out, key::PARENT_PID, process.parent_pid.map(u64::from));
            put_some(out, key::PID_NAMESPACE, process.pid_namespace);
            put(out, key::NAME, process.name.as_str());
            put_some(out, key::RANK, process.rank);
        });
    }

    /// A name, which is absent only where a full disk kept the definition from being written.
    pub fn name(&self, id: NameId) -> Option<Name> {
        let bytes = self.get(Definition::Name(id))?;
        let name = text(bytes, key::NAME)?;
        Some(Name {
            role: text(bytes, key::ROLE)
                .map_or_else(|| migrated_role(&name), |it| CallRole::named(&it)),
            text: name,
            program_hash: unsigned(bytes, key::PROGRAM_HASH),
            options: text(bytes, key::OPTIONS),
            registers: unsigned(bytes, key::REGISTERS),
            shared_bytes: unsigned(bytes, key::SHARED_BYTES),
        })
    }

    /// The text of a name.
    pub fn text_of(&self, id: NameId) -> Option<String> {
        text(self.get(Definition::Name(id))?, key::NAME)
    }

    /// The stacks of an event's [call](crate::Event::call). Calls from different stacks have different ids.
    pub fn stacks_of(&self, call: NameId) -> CallStacks {
        self.get(Definition::Name(call)).map(CallStacks::decode).unwrap_or_default()
    }

    /// The stacks of all calls, in the dictionary of a whole process.
    pub(crate) fn called_stacks(&self) -> impl Iterator<Item = StackId> {
        let names = self.places.iter().filter(|(what, _)| matches!(what, Definition::Name(_)));
        names.flat_map(|(_, place)| CallStacks::decode(&self.bytes[place.clone()]).ids())
    }

    /// Whether a name stands for several variants or kernels, because its process had defined too many.
    pub fn is_merged(&self, id: NameId) -> bool {
        self.get(Definition::Name(id)).is_some_and(|bytes| is_set(bytes, key::MERGED))
    }

    /// A device.
    pub fn device(&self, id: DeviceId) -> Option<Device> {
        let bytes = self.get(Definition::Device(id))?;
        Some(Device {
            name: text(bytes, key::NAME)?,
            api: text(bytes, key::API)?,
            vendor: text(bytes, key::VENDOR),
            driver: text(bytes, key::DRIVER),
            identity: text(bytes, key::IDENTITY),
            streams: is_set(bytes, key::STREAMS),
            stated_abilities: Abilities::stated_in(bytes),
        })
    }

    /// The devices of a whole process, whose ids count up from 1.
    pub fn devices(&self) -> Vec<Device> {
        (1..=u16::MAX).map_while(|id| self.device(DeviceId::new(id)?)).collect()
    }

    /// The process itself.
    pub fn process(&self) -> Option<Process> {
        let bytes = self.get(Definition::Process)?;
        let pid = |key| unsigned(bytes, key).and_then(|pid| u32::try_from(pid).ok());
        Some(Process {
            pid: pid(key::PID)?,
            parent_pid: pid(key::PARENT_PID),
            rank: unsigned(bytes, key::RANK),
            pid_namespace: unsigned(bytes, key::PID_NAMESPACE),
            name: text(bytes, key::NAME)?,
        })
    }
}
