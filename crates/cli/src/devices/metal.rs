//! What can be measured on a Metal device.

use super::{Ability, Device};
use kernelscope_analysis::report::Note;
use kernelscope_driver::metal::{self, Architecture, NoDevice};
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;

/// The properties that only Metal devices have.
#[derive(Debug, Serialize)]
pub(super) struct Details {
    #[serde(serialize_with = "by_name")]
    architecture: Architecture,
    unified_memory: bool,
    removable: bool,
    /// As text, because many readers of JSON would round the number.
    registry_id: String,
    pub(super) encoder_timing: Ability,
    counter_sets: BTreeMap<String, Vec<String>>,
}

fn by_name<S: Serializer>(architecture: &Architecture, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(architecture.name())
}

impl Details {
    pub(super) fn facts(&self) -> impl Iterator<Item = String> {
        let architecture = match self.architecture {
            Architecture::AppleSilicon => "Apple Silicon",
            Architecture::IntelMac => "Intel Mac",
        };
        let memory = if self.unified_memory { "unified memory" } else { "discrete memory" };
        let facts = [Some(architecture), Some(memory), self.removable.then_some("removable")];
        facts.into_iter().flatten().map(String::from)
    }

    pub(super) fn counter_sets(&self) -> Option<String> {
        let names: Vec<&str> = self.counter_sets.keys().map(String::as_str).collect();
        (!names.is_empty()).then(|| names.join(", "))
    }
}

/// Metal's devices, on a system that has Metal.
pub(super) fn found() -> Option<Vec<metal::Device>> {
    #[cfg(any(target_os = "macos", metal_stand_in))]
    return Some(metal::all().iter().map(|device| metal::describe(device)).collect());
    #[cfg(not(any(target_os = "macos", metal_stand_in)))]
    None
}

pub(super) fn list(found: Option<Vec<metal::Device>>) -> (Vec<Device>, Vec<Note>) {
    let warning = found.as_ref().is_some_and(Vec::is_empty).then(|| NoDevice.to_string());
    let warning = warning.map(|message| Note { id: "no_metal_device", message });
    (found.into_iter().flatten().map(describe).collect(), warning.into_iter().collect())
}

fn describe(device: metal::Device) -> Device {
    let no_encoder_timing = "it cannot take a timestamp where an encoder begins and ends; give each \
                             kernel a command buffer of its own";
    Device {
        name: Some(device.name.clone()),
        api: "metal",
        sort: Some("gpu"),
        platform: Some("Metal".into()),
        vendor: device.vendor().map(String::from),
        driver: None,
        version: None,
        memory_bytes: device.memory_bytes,
        timer_resolution_ns: None,
        recording: Ability::unless(Some(
            "`run` does not record Metal; hand the command buffers to the kernelscope library",
        )),
        timing: Ability::unless(None::<&str>),
        counters: Ability::unless(Some(
            "kernelscope reads no Metal counter but the timestamp; use Xcode's Metal debugger",
        )),
        metal: Some(Details {
            architecture: device.architecture,
            unified_memory: device.has_unified_memory,
            removable: device.is_removable,
            registry_id: device.identity(),
            encoder_timing: Ability::unless(
                (!device.times_encoders()).then_some(no_encoder_timing),
            ),
            counter_sets: device.counter_sets,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::super::{List, write_table};
    use super::*;
    use serde_json::{Value, json};

    fn apple() -> metal::Device {
        metal::Device {
            name: "Apple M2".into(),
            registry_id: 0x1_0000_04d2,
            architecture: Architecture::AppleSilicon,
            has_unified_memory: true,
            is_removable: false,
            memory_bytes: Some(16_000_000_000),
            samples_at_stage_boundaries: true,
            has_timestamp_counter: true,
            counter_sets: [("timestamp".into(), vec!["GPUTimestamp".into()])].into(),
        }
    }

    /// The JSON, and the table with its spacing evened out.
    fn shown(found: Option<Vec<metal::Device>>) -> (Value, String) {
        let ((devices, warnings), mut table) = (list(found), Vec::new());
        let list = List { format_version: 1, devices, opencl_loader: None, warnings };
        write_table(&mut table, &list).unwrap();
        let table = String::from_utf8(table).unwrap();
        (json!(list), table.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn an_apple_gpu_times_encoders() {
        let (json, table) = shown(Some(vec![apple()]));
        let device = &json["devices"][0];
        assert_eq!((&device["api"], &device["vendor"]), (&json!("metal"), &json!("Apple")));
        let details = json!({
            "architecture": "apple_silicon", "unified_memory": true, "removable": false,
            "registry_id": "0x1000004d2", "encoder_timing": {"available": true, "remedy": null},
            "counter_sets": {"timestamp": ["GPUTimestamp"]},
        });
        assert_eq!(device["metal"], details);
        for line in [
            "GPU, 16.0 GB, Metal, Apple Silicon, unified memory recording programs no:",
            "timing commands yes timing encoders yes hardware counters no:",
            "counter sets timestamp",
        ] {
            assert!(table.contains(line), "{table}");
        }
    }

    #[test]
    fn a_gpu_that_cannot_time_encoders_has_a_remedy() {
        let external = metal::Device {
            architecture: Architecture::IntelMac,
            has_unified_memory: false,
            is_removable: true,
            samples_at_stage_boundaries: false,
            ..apple()
        };
        let no_timestamp = metal::Device { has_timestamp_counter: false, ..apple() };
        let (_, table) = shown(Some(vec![external, no_timestamp]));
        assert!(table.contains("Intel Mac, discrete memory, removable"), "{table}");
        assert_eq!(table.matches("timing encoders no: it cannot").count(), 2, "{table}");
    }

    #[test]
    fn only_a_system_with_metal_warns_of_no_device() {
        assert_eq!(shown(Some(Vec::new())).0["warnings"][0]["id"], "no_metal_device");
        assert_eq!(shown(None).0["warnings"], json!([]));
    }
}
