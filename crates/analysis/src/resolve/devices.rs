//! The physical devices of a report, whichever processes and traces used them.

use kernelscope_trace::Device;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug)]
pub(crate) struct UsedDevice {
    pub(crate) device: Device,
    /// The rate of the device's clock, as a library session measured it.
    pub(crate) stated_rate: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Devices {
    pub(crate) list: Vec<UsedDevice>,
    positions: BTreeMap<(String, String, Option<String>), usize>,
}

impl Devices {
    /// The position of a device in the list.
    pub(crate) fn position(&mut self, host: &str, device: Device) -> usize {
        let key = (device.name.clone(), host.into(), device.identity.clone());
        let (api, abilities) = (device.api.clone(), device.abilities());
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.list.push(UsedDevice { device, stated_rate: None });
            self.list.len() - 1
        });
        let known = &mut self.list[position].device;
        known.stated_abilities = Some(known.abilities().merged(abilities));
        let apis: BTreeSet<_> = known.api.split('+').chain([api.as_str()]).collect();
        known.api = Vec::from_iter(apis).join("+");
        position
    }

    /// The position of the device that has an identity on a host, if it has been used.
    pub(crate) fn find(&self, host: &str, identity: &str) -> Option<usize> {
        let mut all = self.positions.iter();
        all.find(|(key, _)| key.1 == host && key.2.as_deref() == Some(identity)).map(|it| *it.1)
    }

    /// A distinct name for each device: the model, with a host and a number only where they are needed.
    pub(crate) fn labels(&self) -> Vec<String> {
        let mut labels = vec![String::new(); self.list.len()];
        let sorted: Vec<_> = self.positions.iter().collect();
        for model in sorted.chunk_by(|a, b| a.0.0 == b.0.0) {
            for on_host in model.chunk_by(|a, b| a.0.1 == b.0.1) {
                for (number, &((name, host, _), &position)) in on_host.iter().enumerate() {
                    let number =
                        if on_host.len() > 1 { format!(" #{number}") } else { String::new() };
                    let host = if on_host.len() < model.len() {
                        format!(" on {host}")
                    } else {
                        String::new()
                    };
                    labels[position] = format!("{name}{number}{host}");
                }
            }
        }
        labels
    }
}
