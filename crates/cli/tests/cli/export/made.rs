//! Traces made to order, for what no driver here does: exact overlaps, graph launches, other hosts.

use std::fs::File;

use kernelscope_trace::{
    Device, DeviceId, DeviceTimes, Dictionary, Ending, Event, Flags, Kind, Measurement, Name,
    NameId, Process, ProcessId, QueueId, Record, Recording, State, Status, Writer,
};

use crate::support::Scene;

/// The id of every made trace's process, and of its thread.
pub(crate) const PID: u32 = 77;
/// The identity of its device.
pub(crate) const GPU: &str = "gpu-0";
pub(crate) const END_NS: u64 = 10_000_000;

/// Its recording begins at the host time 0, and lasts until [`END_NS`].
#[derive(Default)]
pub(crate) struct Made {
    names: Vec<String>,
    pub(crate) events: Vec<Event>,
    pub(crate) measurements: Vec<Measurement>,
}

impl Made {
    pub(crate) fn name(&mut self, name: &str) -> Option<NameId> {
        self.names.push(name.into());
        NameId::new(self.names.len() as u32)
    }

    pub(crate) fn event(
        &mut self,
        kind: Kind,
        flags: Flags,
        name: &str,
        call: Option<NameId>,
        span: [u64; 2],
    ) -> Event {
        let event = Event::new(kind, flags, call, span[0]).with_host_end(span[1]).with_thread(PID);
        event.with_name(self.name(name)).with_status(Status::new(State::Done))
    }

    pub(crate) fn range(&mut self, name: &str, span: [u64; 2]) {
        let range = self.event(Kind::Range, Flags::NONE, name, None, span);
        self.events.push(range);
    }

    /// One call named `launch`, which makes kernels: each with its name, its queue and when it runs.
    pub(crate) fn launch(&mut self, span: [u64; 2], kernels: &[(&str, u32, [u64; 2])]) {
        let call = self.name("launch");
        for &(name, queue, [start, end]) in kernels {
            let times = DeviceTimes { start: Some(start), end: Some(end), ..Default::default() };
            let kernel = self.event(Kind::Kernel, Flags::COMMAND, name, call, span);
            let kernel = kernel.with_device(DeviceId::new(1)).with_queue(QueueId::new(queue));
            self.events.push(kernel.with_times(&times));
        }
    }

    /// Writes it to the file `host`, as that rank's, which starts `rank` seconds after rank 0.
    pub(crate) fn save(&self, scene: &Scene, host: &str, rank: u64) {
        let mut dictionary = Dictionary::default();
        dictionary.define_process(&Process { pid: PID, name: "made".into(), ..Default::default() });
        let (name, api, identity) = ("Card".into(), "cuda".into(), Some(GPU.into()));
        let device = Device { name, api, identity, ..Default::default() };
        dictionary.define_device(DeviceId::new(1).unwrap(), &device);
        for (id, text) in (1..).zip(self.names.iter().cloned()) {
            dictionary.define_name(NameId::new(id).unwrap(), &Name { text, ..Default::default() });
        }
        let recording = Recording {
            id: rank + 1,
            host: host.into(),
            rank: Some(rank),
            start_unix_ns: (1_800_000_000 + rank) * 1_000_000_000,
            ..Default::default()
        };
        let mut writer = Writer::new(File::create(scene.path(host)).unwrap(), &recording).unwrap();
        writer
            .write(ProcessId::new(1), &dictionary, self.events.iter().map(Record::plain))
            .unwrap();
        self.measurements.iter().for_each(|it| writer.measurement(it).unwrap());
        writer.finish(&Ending { end_ns: Some(END_NS), ..Default::default() }).unwrap();
    }
}
