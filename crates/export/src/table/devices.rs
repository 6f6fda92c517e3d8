//! The devices, one by one, or by model where a job has many.

use super::{BOLD, Length, Sink, counters, tilde, write_more};
use crate::text::listed;
use kernelscope_analysis::report::{Device, Operation, Report};
use kernelscope_analysis::units::{bytes, count, counted, duration};
use kernelscope_trace::Kind;
use std::collections::BTreeSet;
use std::io;

/// A summary describes this many devices one by one, and a whole report this many.
pub(super) const BRIEF_DEVICES: usize = 2;
const FULL_DEVICES: usize = 8;
const BRIEF_MODELS: usize = 4;

pub(super) fn write(out: &mut dyn Sink, report: &Report, length: Length) -> io::Result<()> {
    if report.devices.len() <= length.limit(BRIEF_DEVICES).min(FULL_DEVICES) {
        return report.devices.iter().try_for_each(|device| write_one(out, report, device, length));
    }
    let mut seen = BTreeSet::new();
    let models =
        Vec::from_iter(report.devices.iter().map(|it| &it.model).filter(|&it| seen.insert(it)));
    let (shown, hidden) = models.split_at(length.limit(BRIEF_MODELS).min(models.len()));
    for &model in shown {
        match &Vec::from_iter(report.devices.iter().filter(|it| it.model == *model))[..] {
            [only] => write_one(out, report, only, length)?,
            alike => write_alike(out, report, alike)?,
        }
    }
    let more = report.devices.iter().filter(|it| hidden.contains(&&it.model)).count();
    write_more(out, "Device", more as u64, "more device")
}

/// What the rows have as their `device`, the busiest first.
pub(super) fn places(report: &Report) -> Vec<&str> {
    let mut used =
        BTreeSet::from_iter(report.operations.iter().filter_map(|it| it.device.as_deref()));
    let names = report.devices.iter().flat_map(|it| [&it.name, &it.model]);
    names.map(String::as_str).filter(|&name| used.remove(name)).collect()
}

fn write_alike(out: &mut dyn Sink, report: &Report, devices: &[&Device]) -> io::Result<()> {
    out.labelled(
        BOLD,
        "Devices",
        &format!("{} × {}", count(devices.len() as u64), devices[0].model),
    )?;
    let timed = Vec::from_iter(devices.iter().filter_map(|it| Some((it.busy_ns?, &it.name))));
    let which = if timed.len() == devices.len() {
        String::new()
    } else {
        format!("{} with timed work, ", count(timed.len() as u64))
    };
    let busy =
        timed.iter().min().zip(timed.iter().max()).map(|(&(least_ns, idlest), &(most_ns, _))| {
            let about = tilde(devices.iter().any(|it| it.busy_estimated));
            let [least, most] =
                [least_ns, most_ns].map(|ns| format!("{about}{}", duration(ns as f64)));
            let range = match least == most {
                true => format!("{most}{}", share_of_wall_time(report, most_ns)),
                false => format!("{least} to {most}, the least on {idlest}"),
            };
            format!("{which}each busy {range}{}", without_unfinished(report, devices))
        });
    let memory = devices.iter().filter_map(|it| it.peak_memory_bytes).max();
    let throttled = devices.iter().filter_map(|it| {
        Some((it.sensors.as_ref()?.throttled_ns.filter(|&ns| ns != 0)?, &it.name))
    });
    let throttled = throttled
        .max()
        .map(|(ns, name)| format!("throttled for up to {}, on {name}", duration(ns as f64)));
    out.continued(&listed([
        busy,
        memory.map(|peak| format!("peak memory up to {}", bytes(peak))),
        throttled,
    ]))
}

/// What a busy time leaves out.
fn without_unfinished(report: &Report, devices: &[&Device]) -> String {
    let places = BTreeSet::from_iter(devices.iter().flat_map(|it| [&it.name, &it.model]));
    let is_own_kernel = |it: &&Operation| {
        it.kind == Kind::Kernel && it.device.as_ref().is_some_and(|it| places.contains(it))
    };
    match report.operations.iter().filter(is_own_kernel).map(|it| it.unfinished).sum() {
        0 => String::new(),
        unfinished => format!(", not counting {}", counted(unfinished, "unfinished kernel")),
    }
}

fn share_of_wall_time(report: &Report, ns: u64) -> String {
    let wall_ns = report.timed_span_ns().filter(|&wall| wall != 0);
    wall_ns
        .map(|wall| format!(" ({:.1}% of wall time)", 100.0 * ns as f64 / wall as f64))
        .unwrap_or_default()
}

fn write_one(
    out: &mut dyn Sink,
    report: &Report,
    device: &Device,
    length: Length,
) -> io::Result<()> {
    let driver =
        device.driver.as_ref().map(|driver| format!(" (driver {driver})")).unwrap_or_default();
    out.labelled(BOLD, "Device", &format!("{}{driver}", device.name))?;
    let busy = device.busy_ns.map(|busy| {
        let share = share_of_wall_time(report, busy);
        let (about, without) =
            (tilde(device.busy_estimated), without_unfinished(report, &[device]));
        format!("busy {about}{}{share}{without}", duration(busy as f64))
    });
    let clock = device.clock_error_ns.filter(|_| length == Length::Full);
    let clock = clock.map(|ns| format!("clock aligned to ±{}", duration(ns as f64)));
    let memory = device.peak_memory_bytes.map(|peak| format!("peak memory {}", bytes(peak)));
    out.continued(&listed([busy, memory, clock]))?;
    device.sensors.iter().try_for_each(|sensors| out.continued(&counters::sensors(sensors)))
}
