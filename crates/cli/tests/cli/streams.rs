//! Hangs and faults on a device with streams, from made-up traces whose truth is known.

use kernelscope_analysis::live::{Meter, Origin};
use kernelscope_export::table::live::View;
use kernelscope_trace::attributes::{key, put};
use kernelscope_trace::*;
use serde_json::{Value, json};

use crate::hangs::{only, steps, suspects, words};
use crate::html::{browse, make};
use crate::support::{Report, Scene, TRACE, number, text};

const MS: u64 = 1_000_000;
const END_MS: u64 = 4000;
const SPIN: &str = "at::cuda::(anonymous namespace)::spin_kernel(long)";
const KILLED: Exit = Exit::Signal(9);

/// One process's records. Times are in milliseconds, and each record's id is its position from 1.
#[derive(Default)]
struct Made {
    names: Vec<String>,
    records: Vec<(Event, Vec<u64>, Vec<u8>)>,
    /// As the first release recorded CUDA.
    lacks_streams: bool,
}

impl Made {
    fn name(&mut self, name: &str) -> Option<NameId> {
        let known = self.names.iter().position(|it| it == name);
        self.names.extend(known.is_none().then(|| name.into()));
        NameId::new(known.map_or(self.names.len(), |at| at + 1) as u32)
    }

    /// A call that has not returned. Stream 0 is none.
    fn open(&mut self, kind: Kind, flags: Flags, call: &str, stream: u32, at: u64) -> &mut Self {
        let event = Event::new(kind, flags, self.name(call), at * MS)
            .with_device(DeviceId::new(1))
            .with_queue(QueueId::new(stream))
            .with_thread(77)
            .with_id(EventId::new(self.records.len() as u64 + 1));
        self.records.push((event, Vec::new(), Vec::new()));
        self
    }

    fn with(&mut self, change: impl FnOnce(Event) -> Event) -> &mut Self {
        let last = &mut self.records.last_mut().unwrap().0;
        *last = change(*last);
        self
    }

    fn returned(&mut self, state: State, after_ns: u64) -> &mut Self {
        self.with(|it| {
            it.with_host_end(it.host_begin_ns() + after_ns).with_status(Status::new(state))
        })
    }

    fn wait(&mut self, call: &str, stream: u32, at: u64) -> &mut Self {
        self.open(Kind::Wait, Flags::BLOCKING, call, stream, at)
    }

    fn command(&mut self, kind: Kind, name: &str, stream: u32, at: u64) -> &mut Self {
        let name = self.name(name);
        self.open(kind, Flags::COMMAND, "cudaLaunchKernel", stream, at);
        self.with(|it| it.with_name(name)).returned(State::Queued, 5000)
    }

    fn launch(&mut self, name: &str, stream: u32, at: u64) -> &mut Self {
        self.command(Kind::Kernel, name, stream, at)
    }

    fn gate(&mut self, stream: u32, at: u64) -> &mut Self {
        self.open(Kind::Queue, Flags::COMMAND, "cudaLaunchHostFunc", stream, at)
            .returned(State::Untimed, 5000)
    }

    /// The last command ran for the millisecond before `end`.
    fn ended(&mut self, end: u64) -> &mut Self {
        let times =
            DeviceTimes { start: Some((end - 1) * MS), end: Some(end * MS), ..Default::default() };
        self.with(|it| it.with_status(Status::new(State::Done)).with_times(&times))
    }

    /// The last command had not finished shortly before the end.
    fn checked(&mut self) -> &mut Self {
        self.with(|it| {
            it.with_status(Status(it.status().0 | (END_MS - 30 - it.host_begin_ns() / MS) << 33))
        })
    }

    fn after(&mut self, ids: &[u64]) -> &mut Self {
        self.records.last_mut().unwrap().1 = ids.into();
        self
    }

    /// A wait of 400 ms that returns a fault.
    fn fault(&mut self, what: &str, in_kernel: bool, at: u64) -> &mut Self {
        self.wait("cudaDeviceSynchronize", 0, at).returned(State::Done, 400 * MS);
        self.wait("cudaDeviceSynchronize", 0, at).returned(State::Refused, 400 * MS);
        let attributes = &mut self.records.last_mut().unwrap().2;
        put(attributes, key::CODE, "CUDA_ERROR");
        put(attributes, key::FAULT, what);
        put(attributes, key::IN_KERNEL, in_kernel);
        self
    }

    fn dictionary(&self) -> Dictionary {
        let mut dictionary = Dictionary::default();
        for (id, text) in (1..).zip(self.names.iter().cloned()) {
            dictionary.define_name(NameId::new(id).unwrap(), &Name { text, ..Name::default() });
        }
        for id in [1, 2] {
            let (name, api, streams) = (format!("GPU {id}"), "cuda".into(), !self.lacks_streams);
            let device = Device { name, api, streams, ..Device::default() };
            dictionary.define_device(DeviceId::new(id).unwrap(), &device);
        }
        dictionary
    }

    fn write(&self, exit: Exit) -> Scene {
        let scene = Scene::no_driver();
        let recording = Recording { start_unix_ns: 1 << 60, ..Recording::default() };
        let file = std::fs::File::create(scene.path(TRACE)).unwrap();
        let mut writer = Writer::new(file, &recording).unwrap();
        let records = self.records.iter().map(|(event, waits, attributes)| Record {
            event,
            waits,
            attributes,
        });
        writer.write(ProcessId::new(1), &self.dictionary(), records).unwrap();
        let (end_ns, exit) = (Some(END_MS * MS), Some(exit));
        writer
            .finish(&Ending { end_ns, exit, drivers_hooked: Some(1), ..Ending::default() })
            .unwrap();
        scene
    }

    /// The report and the table's words, which have nothing of OpenCL's.
    fn read(&self, exit: Exit) -> (Report, String) {
        let scene = self.write(exit);
        let table = words(&scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout);
        for word in ["clFlush", "clSetKernelArg", "flushed", "CPU device", "on queue", "its queue"]
        {
            assert!(!table.contains(word), "{word}: {table}");
        }
        (scene.report(), table)
    }

    fn hang(&self) -> (Value, String) {
        let (report, table) = self.read(KILLED);
        (only(&report), table)
    }
}

fn first_chain(diagnosis: &Value) -> Value {
    steps(&diagnosis["open_calls"][0]["waits_for"])
}

fn copy_behind_a_kernel() -> Made {
    let mut made = Made::default();
    made.launch("add", 7, 900).ended(902).launch(SPIN, 7, 990).checked().launch("add", 7, 995);
    made.open(Kind::DeviceToHost, Flags::COMMAND, "cudaMemcpyAsync", 7, 1000);
    made
}

#[test]
fn a_copy_is_behind_the_kernel_that_is_first_on_its_stream() {
    let (report, table) = copy_behind_a_kernel().read(KILLED);
    let diagnosis = only(&report);
    assert_eq!(
        json!([diagnosis["cause"], diagnosis["open_calls"][0]["call"]]),
        json!(["running", "cudaMemcpyAsync"])
    );
    assert_eq!(first_chain(&diagnosis), json!([["queue", SPIN, "queued"]]));
    let suspect = json!({"name": SPIN, "kind": "kernel", "queue": 7, "thread": 77, "age_ns": 3010 * MS, "site": null});
    assert_eq!(diagnosis["suspects"], json!([suspect]));
    assert_eq!(number(&report.json["wall_time"], "unknown_wait_ns"), 3000 * MS);
    let held_up = "Held up Kernel spin_kernel on stream 7 was the oldest unfinished command";
    assert!(table.contains(held_up), "{table}");
    assert!(table.contains("→ is behind kernel spin_kernel on stream 7, unfinished"), "{table}");
}

#[test]
fn top_has_the_open_call_and_the_oldest_command() {
    let (made, mut meter) = (copy_behind_a_kernel(), Meter::default());
    let origin = Origin { source: 1, dictionary: &made.dictionary(), to_common_ns: 0 };
    meter.add_open(origin, &Vec::from_iter(made.records.iter().map(|it| it.0)), END_MS * MS);
    let lines = |meter: &mut Meter| {
        View { now: &meter.snapshot(), earlier: None, span_ns: MS }.outstanding(4, 100)
    };
    let [thread, oldest] = lines(&mut meter).try_into().unwrap();
    assert!(thread.ends_with("77 in cudaMemcpyAsync on stream 7, called 3.00 s ago"), "{thread}");
    assert!(oldest.ends_with("spin_kernel on stream 7, enqueued 3.01 s ago"), "{oldest}");
    meter.forget_open();
    assert!(lines(&mut meter).is_empty());
}

#[test]
fn a_stream_on_which_commands_end_or_nobody_checked_has_no_suspect() {
    let mut made = Made::default();
    made.launch("a", 7, 10).ended(END_MS - 50).launch("b", 7, 11).checked();
    let (diagnosis, _) = made.wait("cudaStreamSynchronize", 7, 12).hang();
    assert_eq!(json!([diagnosis["cause"], diagnosis["suspects"]]), json!(["progressing", []]));
    let (diagnosis, _) =
        Made::default().launch("a", 7, 10).wait("cudaStreamSynchronize", 7, 12).hang();
    assert_eq!(json!([diagnosis["cause"], diagnosis["suspects"]]), json!(["unseen", []]));
}

#[test]
fn each_streams_first_command_is_a_suspect_unless_it_waits_for_another() {
    let mut made = Made::default();
    made.launch("a", 7, 10)
        .checked()
        .launch("b", 8, 11)
        .checked()
        .launch("c", 9, 12)
        .after(&[2])
        .checked();
    let (diagnosis, table) =
        made.launch("d", 9, 13).wait("cudaEventSynchronize", 0, 14).after(&[3]).hang();
    assert_eq!(suspects(&diagnosis), ["a", "b"]);
    assert_eq!(
        first_chain(&diagnosis),
        json!([["wait_list", "c", "queued"], ["wait_list", "b", "queued"]])
    );
    let queues = diagnosis["queues"].as_array().unwrap().iter();
    let queues = queues.map(|it| {
        json!([it["queue"], it["unfinished_commands"], it["oldest_command"]["steps"][0]["name"]])
    });
    assert_eq!(Value::from_iter(queues), json!([[7, 1, "a"], [8, 1, "b"], [9, 2, "c"]]));
    assert!(
        table.contains("Suspects 1 × a 1 × b") && table.matches("Oldest").count() == 3,
        "{table}"
    );
}

#[test]
fn a_call_on_no_stream_is_behind_its_own_devices_commands() {
    for (kind, flags, via, phrase) in [
        (Kind::Wait, Flags::BLOCKING, "device", "→ waits for kernel own"),
        (Kind::Free, Flags::NONE, "same_device", "→ is probably behind kernel own"),
        (Kind::Compile, Flags::NONE, "same_device", "→ is probably behind kernel own"),
    ] {
        let mut made = Made::default();
        made.launch("other", 8, 9).with(|it| it.with_device(DeviceId::new(2))).checked();
        let (diagnosis, table) =
            made.launch("own", 7, 10).checked().open(kind, flags, "call", 0, 11).hang();
        assert_eq!(first_chain(&diagnosis), json!([[via, "own", "queued"]]));
        assert!(diagnosis["cause"] == "running" && table.contains(phrase), "{table}");
    }
}

#[test]
fn a_host_function_is_a_suspect_until_something_after_it_has_ended() {
    let (diagnosis, table) = Made::default().gate(7, 10).launch("a", 7, 11).checked().hang();
    assert_eq!(suspects(&diagnosis), ["cudaLaunchHostFunc", "a"]);
    assert!(table.contains("But cudaLaunchHostFunc on stream 7 came earlier"), "{table}");
    let (diagnosis, _) = Made::default().gate(7, 10).wait("cudaStreamSynchronize", 7, 11).hang();
    assert_eq!(suspects(&diagnosis), ["cudaLaunchHostFunc"]);
    let (diagnosis, _) = Made::default()
        .gate(7, 10)
        .launch("a", 7, 11)
        .ended(20)
        .launch("b", 7, 12)
        .checked()
        .hang();
    assert_eq!(suspects(&diagnosis), ["b"]);
    let mut made = Made::default();
    made.gate(7, 10).wait("cudaDeviceSynchronize", 0, 11).returned(State::Done, MS);
    assert_eq!(suspects(&made.launch("b", 7, 13).checked().hang().0), ["b"]);
}

fn assert_among_others() -> Made {
    let mut made = Made::default();
    made.launch("done", 7, 1).ended(3).launch("gemm", 7, 10).checked();
    made.command(Kind::Fill, "memset", 7, 11)
        .launch("void index<float>(int)", 7, 12)
        .launch("gemm", 8, 13);
    made.launch("elsewhere", 9, 14).with(|it| it.with_device(DeviceId::new(2)));
    made.command(Kind::Other, "cudaGraphLaunch", 7, 15).fault("a device-side assert", true, 20);
    made
}

#[test]
fn a_fault_opens_the_summary_however_the_program_ends() {
    for exit in [Exit::Code(0), Exit::Code(1), Exit::Signal(6)] {
        let (report, table) = assert_among_others().read(exit);
        let diagnosis = only(&report);
        assert_eq!(
            json!([diagnosis["cause"], diagnosis["oldest_command"]]),
            json!(["device_fault", null])
        );
        assert_eq!(
            suspects(&diagnosis),
            ["gemm", "void index<float>(int)", "gemm", "cudaGraphLaunch"]
        );
        assert!(
            table.starts_with(
                "Fault A kernel hit a device-side assert. cudaDeviceSynchronize reported"
            ),
            "{table}"
        );
        assert!(table.contains("4 launches had not") && table.contains("run --sync"), "{table}");
        assert!(
            table.contains("Suspects 2 × gemm 1 × index<float> 1 × cudaGraphLaunch Program"),
            "{table}"
        );
        assert!(!table.contains("Oldest") && !table.contains("hang"), "{table}");
        assert_eq!(number(&report.json["wall_time"], "unknown_wait_ns"), 400 * MS);
    }
}

#[test]
fn a_fault_opens_the_page() {
    let scene = assert_among_others().write(Exit::Code(1));
    make(&scene, "fault", &[TRACE]);
    browse(&scene, &["fault:fault"]);
}

#[test]
fn after_a_reset_each_fault_and_a_hang_have_their_own_suspects() {
    let mut made = Made::default();
    made.launch("first", 7, 10).fault("a device-side assert", true, 20);
    made.command(Kind::DeviceToDevice, "copy", 7, 500).launch("second", 7, 501);
    made.fault("an illegal memory access", false, 510).launch("third", 7, 1000).checked();
    let (report, table) = made.wait("cudaStreamSynchronize", 7, 1001).read(KILLED);
    let found = report.list("diagnoses").iter().map(|it| json!([it["cause"], suspects(it)]));
    let expected = json!([
        ["device_fault", ["first"]],
        ["device_fault", ["copy", "second"]],
        ["running", ["third"]]
    ]);
    assert_eq!(Value::from_iter(found), expected);
    assert!(table.contains("Kernel first on stream 7 was the only unfinished launch."), "{table}");
    assert!(table.contains("The device hit an illegal memory access."), "{table}");
}

#[test]
fn a_fault_with_nothing_unfinished_blames_nothing() {
    let mut made = Made::default();
    let (report, _) =
        made.launch("a", 7, 1).ended(3).fault("an ECC error", false, 20).read(Exit::Code(0));
    let diagnosis = only(&report);
    assert!(suspects(&diagnosis).is_empty() && text(&diagnosis, "message").ends_with("not known."));
}

#[test]
fn a_long_list_of_suspects_keeps_every_name() {
    let mut made = Made::default();
    (0..1000).for_each(|at| _ = made.launch(if at == 900 { "rare" } else { "common" }, 7, at + 1));
    let (report, table) = made.fault("a device-side assert", true, 2000).read(Exit::Code(1));
    let diagnosis = only(&report);
    assert_eq!((suspects(&diagnosis).len(), number(&diagnosis, "suspects_omitted")), (257, 743));
    assert!(
        suspects(&diagnosis)[256] == "rare" && table.contains("999 × common 1 × rare"),
        "{table}"
    );
}

#[test]
fn a_signal_is_not_blamed_on_a_stream_but_a_hang_before_it_is_named() {
    let mut made = Made::default();
    let (report, _) =
        made.launch("a", 7, 10).wait("cudaStreamSynchronize", 7, 11).read(Exit::Signal(11));
    assert_eq!(
        json!([only(&report)["cause"], only(&report)["suspects"]]),
        json!(["crash_in_wait", []])
    );
    let (report, _) = Made::default().launch("a", 7, 10).ended(12).read(Exit::Signal(11));
    assert_eq!(only(&report)["cause"], "crash_in_program");
    let (report, _) = Made::default().launch("allreduce", 7, 10).checked().read(Exit::Signal(6));
    assert_eq!(suspects(&only(&report)), ["allreduce"]);
}

#[test]
fn an_exit_that_leaves_only_idle_threads_has_no_diagnosis() {
    let mut made = Made::default();
    made.launch("a", 7, 1).ended(3).wait("cudaEventSynchronize", 0, 10).after(&[1]);
    let (report, _) =
        made.open(Kind::Other, Flags::NONE, "cudaEventQuery", 0, 11).read(Exit::Code(0));
    assert!(report.list("diagnoses").is_empty(), "{report}");
}

#[test]
fn a_trace_that_has_no_open_calls_gets_no_diagnosis() {
    let mut made = Made { lacks_streams: true, ..Made::default() };
    made.launch("innocent", 7, 10);
    for exit in [Exit::Code(1), Exit::Signal(6), KILLED] {
        assert!(made.read(exit).0.list("diagnoses").is_empty());
    }
}
