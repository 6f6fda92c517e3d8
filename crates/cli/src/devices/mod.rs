//! `kernelscope devices`.

mod metal;
mod opencl;

use crate::arguments::{Devices, Format};
use crate::output;
use anstyle::Style;
use kernelscope_analysis::report::{FORMAT_VERSION, Note};
use kernelscope_analysis::units::{bytes, duration};
use kernelscope_driver::opencl::{devices_with_clock_faults, loader};
use kernelscope_export::table::{BOLD, labelled};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Debug, Serialize)]
struct List {
    format_version: u32,
    devices: Vec<Device>,
    opencl_loader: Option<String>,
    warnings: Vec<Note>,
}

#[derive(Debug, Serialize)]
struct Device {
    name: Option<String>,
    api: &'static str,
    #[serde(rename = "type")]
    sort: Option<&'static str>,
    platform: Option<String>,
    vendor: Option<String>,
    driver: Option<String>,
    version: Option<String>,
    memory_bytes: Option<u64>,
    timer_resolution_ns: Option<u64>,
    /// Whether `run` can inject the agent into a program that uses the device.
    recording: Ability,
    timing: Ability,
    counters: Ability,
    metal: Option<metal::Details>,
}

#[derive(Debug, Serialize)]
struct Ability {
    available: bool,
    /// Why the ability is unavailable, and what to do.
    remedy: Option<String>,
}

impl Ability {
    fn unless(remedy: Option<impl ToString>) -> Self {
        Self { available: remedy.is_none(), remedy: remedy.map(|it| it.to_string()) }
    }
}

pub(crate) fn list(arguments: &Devices) -> anyhow::Result<()> {
    let (mut devices, mut warnings) = metal::list(metal::found());
    let (found, loader) = (devices_with_clock_faults(), loader());
    match found {
        Ok(found) => {
            let describe = |(device, fault)| opencl::describe(device, fault, loader.as_ref());
            devices.extend(found.into_iter().map(describe));
        }
        // A Mac's OpenCL is the system's, and there is nothing to install.
        Err(_) if cfg!(target_os = "macos") => {}
        Err(why) => warnings.push(Note { id: "no_opencl_device", message: why.to_string() }),
    }
    let opencl_loader = loader.map(|loader| loader.path.display().to_string());
    let list = List { format_version: FORMAT_VERSION, devices, opencl_loader, warnings };
    output::print(|out| match arguments.format {
        Format::Table => write_table(out, &list),
        Format::Json => kernelscope_export::json::write(out, &list),
    })
}

fn write_table(out: &mut dyn Write, list: &List) -> io::Result<()> {
    for device in &list.devices {
        labelled(out, BOLD, "Device", device.name.as_deref().unwrap_or("unnamed"))?;
        let facts = [
            device.sort.map(str::to_uppercase),
            device.memory_bytes.map(bytes),
            device.platform.clone(),
            device.driver.as_ref().map(|driver| format!("driver {driver}")),
        ];
        let more = device.metal.iter().flat_map(metal::Details::facts);
        let facts: Vec<String> = facts.into_iter().flatten().chain(more).collect();
        labelled(out, Style::new(), "", &facts.join(", "))?;
        let resolution = device.timer_resolution_ns.filter(|&ns| ns != 0);
        let resolution =
            resolution.map(|ns| format!(", to {}", duration(ns as f64))).unwrap_or_default();
        let metal = device.metal.as_ref();
        let sets = metal.and_then(metal::Details::counter_sets);
        let abilities = [
            Some(("recording programs", &device.recording, "")),
            Some(("timing commands", &device.timing, &resolution)),
            metal.map(|it| ("timing encoders", &it.encoder_timing, "")),
            Some(("hardware counters", &device.counters, "")),
        ];
        for (what, ability, how) in abilities.into_iter().flatten() {
            let answer = ability
                .remedy
                .as_ref()
                .map_or_else(|| format!("yes{how}"), |remedy| format!("no: {remedy}"));
            labelled(out, Style::new(), "", &format!("{what:20}{answer}"))?;
        }
        if let Some(sets) = sets {
            labelled(out, Style::new(), "", &format!("{:20}{sets}", "counter sets"))?;
        }
        writeln!(out)?;
    }
    if let Some(loader) = &list.opencl_loader {
        labelled(out, BOLD, "Loader", loader)?;
    }
    list.warnings.iter().try_for_each(|warning| labelled(out, BOLD, "Warning", &warning.message))
}
