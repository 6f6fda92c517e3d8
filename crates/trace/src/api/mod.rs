//! The GPU APIs: each API's terminology, and defaults for what older traces do not state.
//!
//! Only [`table`] names an API or its calls. Analyses and outputs go by a device's [`Abilities`] and
//! a call's [`CallRole`], and take their words from an [`Api`].

pub mod table;

use crate::{Abilities, CallRole, Device, Frame, Loss, Owner, UntimedCause};
use table::{APIS, FRAMEWORKS, NEUTRAL};

/// One row of the [`table`].
#[derive(Debug)]
pub struct Api {
    /// The value of a device's `api` attribute.
    pub id: &'static str,
    /// The API's name in a sentence.
    pub title: &'static str,
    /// Whether `kernelscope run` records programs that use the API.
    pub has_backend: bool,
    /// The API's word for what commands are submitted to.
    pub queue: &'static str,
    /// The API's word for one instance of a kernel.
    pub work_item: &'static str,
    /// The instances of a kernel that can share memory and synchronise.
    pub work_group: &'static str,
    /// The fast on-chip memory that those instances share.
    pub local_memory: &'static str,
    /// The segment of memory that has one address on the host and the device.
    pub shared_segment: &'static str,
    /// The number of instances in a launch.
    pub global_size: &'static str,
    /// The number of instances in a group.
    pub local_size: &'static str,
    /// What a program calls to make the driver submit a queue's commands.
    pub flush_call: &'static str,
    /// What a program calls to complete a user event.
    pub complete_event_call: &'static str,
    /// Examples of calls that are not recorded.
    pub unrecorded_calls: &'static str,
    /// By a finding's id, a sentence that says how to apply the remedy in this API.
    hints: &'static [(&'static str, &'static str)],
    /// The names of the codes with which a command can fail.
    error_names: &'static [(i32, &'static str)],
    /// The names of the codes with which a call says that the device has no memory left.
    out_of_memory_codes: &'static [&'static str],
    /// The causes of dropped events that only this API's backend has.
    losses: &'static [(Loss, &'static str)],
    /// The causes of untimed commands that only this API's backend has.
    untimed_causes: &'static [(UntimedCause, &'static str)],
    /// How the names of the API's calls begin. Only the test that no other code names a call reads this.
    pub call_prefix: Option<&'static str>,
    /// Whether a kernel, on the device with this name, multiplies matrices without the tensor cores that the device has.
    pub skips_tensor_cores: fn(&str, &str) -> bool,
    /// For a trace that states no roles: the calls that have a role.
    roles: &'static [(&'static str, CallRole)],
    /// For a device that states no abilities: its default abilities.
    abilities: fn(&Device) -> Abilities,
}

/// A library through which programs use a GPU, as a row of the [`table`].
#[derive(Debug)]
pub struct Framework {
    /// The framework's name in a sentence.
    pub name: &'static str,
    /// Parts of the paths of its Python files and its libraries.
    paths: &'static [&'static str],
    /// How the names of its operators begin, for a stack that has no frames.
    operators: &'static [&'static str],
    /// Whether it keeps the memory that its program has released, for later allocations.
    pub caches_memory: bool,
    /// By a finding's id, the whole remedy in the framework's words.
    remedies: &'static [(&'static str, &'static str)],
}

impl Framework {
    /// The framework that a frame is in.
    pub fn of(frame: &Frame) -> Option<&'static Self> {
        let path = frame
            .library
            .as_ref()
            .or(frame.file.as_ref())
            .filter(|_| frame.owner == Owner::Installed)?;
        // A virtual environment can be in a folder that is named after a framework.
        let path = path.rsplit("-packages").next()?;
        FRAMEWORKS.iter().find(|it| it.paths.iter().any(|part| path.contains(part)))
    }

    /// The framework that has an operator.
    pub fn of_operator(operator: &str) -> Option<&'static Self> {
        FRAMEWORKS.iter().find(|it| it.operators.iter().any(|start| operator.starts_with(start)))
    }

    /// The remedy of the finding with this id.
    pub fn remedy(&self, finding: &str) -> Option<&'static str> {
        find(self.remedies, &finding)
    }
}

fn find<K: PartialEq, V: Copy>(pairs: &[(K, V)], key: &K) -> Option<V> {
    pairs.iter().find(|pair| pair.0 == *key).map(|pair| pair.1)
}

impl Api {
    /// The known APIs in a device's `api`. A report joins the APIs of one device with `+`.
    pub fn each_in(ids: &str) -> impl Iterator<Item = &'static Self> {
        ids.split('+').filter_map(|id| APIS.iter().find(|api| api.id == id))
    }

    /// The API in a device's `api`. An unknown API, or several, get neutral words.
    pub fn named(ids: &str) -> &'static Self {
        Self::common(Self::each_in(ids))
    }

    /// The only API among `apis`. No API, or several, get neutral words.
    pub fn common(apis: impl IntoIterator<Item = &'static Self>) -> &'static Self {
        let mut apis = apis.into_iter();
        apis.next().filter(|first| apis.all(|api| api.id == first.id)).unwrap_or(&NEUTRAL)
    }

    /// Puts this API's words in place of `{queue}`, `{work_item}`, `{work_group}` and `{local_memory}`.
    pub fn fill(&self, template: &str) -> String {
        let text = template
            .replace("{queue}", self.queue)
            .replace("{work_item}", self.work_item)
            .replace("{work_group}", self.work_group)
            .replace("{local_memory}", self.local_memory);
        debug_assert!(!text.contains('{'), "no such word: {text}");
        text
    }

    /// Whether a refusal's code says, in any API, that the device has no memory left.
    pub fn is_out_of_memory(code: &str) -> bool {
        APIS.iter().any(|api| api.out_of_memory_codes.contains(&code))
    }

    /// How to apply the remedy of the finding with this id.
    pub fn hint(&self, finding: &str) -> Option<&'static str> {
        find(self.hints, &finding)
    }

    /// The name of the code with which a command failed.
    pub fn error_name(&self, code: i32) -> String {
        find(self.error_names, &code).map_or_else(|| format!("code {code}"), String::from)
    }
}

/// The sentence for a cause of dropped events that only one API's backend has.
pub fn explain_loss(cause: Loss) -> Option<&'static str> {
    APIS.iter().find_map(|api| find(api.losses, &cause))
}

/// The sentence for a cause of untimed commands that only one API's backend has.
pub fn explain_untimed(cause: UntimedCause) -> Option<&'static str> {
    APIS.iter().find_map(|api| find(api.untimed_causes, &cause))
}

/// The abilities of a device for which the trace states none.
pub(crate) fn migrated_abilities(device: &Device) -> Abilities {
    (Api::named(&device.api).abilities)(device)
}

/// The role of a call for which the trace states none.
pub(crate) fn migrated_role(call: &str) -> Option<CallRole> {
    APIS.iter().find_map(|api| find(api.roles, &call))
}
