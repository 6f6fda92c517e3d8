//! The agent states in the trace what its devices can do and what its calls mean.

use kernelscope_trace::attributes::{key, text};
use kernelscope_trace::{Api, Batch, Definition, Device, Dictionary, Name, Trace};
use std::collections::BTreeSet;

use crate::support::{Scene, TRACE};

/// Expects the trace to state what an older trace would get from the table. Gives the roles that it states.
pub(crate) fn stated_roles(scene: &Scene, api: &str) -> BTreeSet<String> {
    let (mut trace, mut batch) = (Trace::open(scene.path(TRACE)).unwrap(), Batch::default());
    let (mut roles, mut devices) = (BTreeSet::new(), 0);
    while trace.read(&mut batch).unwrap() {
        for device in batch.events().iter().filter_map(|it| batch.dictionary.device(it.device()?)) {
            let older = Device { stated_abilities: None, ..device.clone() };
            assert_eq!(device.stated_abilities, Some(older.abilities()));
            assert_eq!(Api::named(&device.api).title, api);
            devices += 1;
        }
        for id in batch.events().iter().filter_map(|it| it.call()) {
            let role = |of: &Dictionary| text(of.get(Definition::Name(id)).unwrap(), key::ROLE);
            let (name, mut older) = (batch.dictionary.name(id).unwrap(), Dictionary::default());
            older.define_name(id, &Name { role: None, ..name.clone() });
            assert_eq!(role(&batch.dictionary), role(&older), "{}", name.text);
            roles.extend(role(&batch.dictionary));
        }
    }
    assert_ne!(devices, 0);
    roles
}

#[test]
fn opencl_states_its_abilities_and_roles() {
    let (scene, mut roles) = (Scene::pocl(), BTreeSet::new());
    for part in ["enqueues markers", "enqueues svm"] {
        scene.record(part);
        roles.extend(stated_roles(&scene, "OpenCL"));
    }
    assert_eq!(Vec::from_iter(roles), ["barrier", "copy"]);
}
