//! The pages of traces that have very many events, names or threads.

use std::fs::{self, File};

use kernelscope_trace::{
    Device, DeviceId, DeviceTimes, Dictionary, Ending, Event, Flags, Kind, Name, NameId, ProcessId,
    QueueId, Record, Recording, State, Status, Writer,
};

use super::{browse, make};
use crate::support::{Scene, TRACE};

/// A launch of one of a trace's kernels, which count from 0. The thread has a queue of its own.
struct Launch {
    kernel: u32,
    thread: u32,
    call_ns: [u64; 2],
    run_ns: [u64; 2],
}

fn write_launches(
    scene: &Scene,
    trace: &str,
    kernels: &[String],
    launches: impl Iterator<Item = Launch>,
) {
    let mut dictionary = Dictionary::default();
    for (id, text) in (1..).zip(["launch".into()].iter().chain(kernels).cloned()) {
        dictionary.define_name(NameId::new(id).unwrap(), &Name { text, ..Name::default() });
    }
    let device = DeviceId::new(1);
    dictionary.define_device(device.unwrap(), &Device { name: "gpu".into(), ..Device::default() });
    let mut end_ns = 0;
    let events = Vec::from_iter(launches.map(|Launch { kernel, thread, call_ns, run_ns }| {
        end_ns = end_ns.max(run_ns[1] + 1000);
        let [queued, submitted, start, end] =
            [call_ns[0], call_ns[0], run_ns[0], run_ns[1]].map(Some);
        Event::new(Kind::Kernel, Flags::COMMAND, NameId::new(1), call_ns[0])
            .with_name(NameId::new(2 + kernel))
            .with_device(device)
            .with_thread(thread)
            .with_queue(QueueId::new(thread))
            .with_host_end(call_ns[1])
            .with_status(Status::new(State::Done))
            .with_times(&DeviceTimes { queued, submitted, start, end })
    }));
    let file = File::create(scene.path(trace)).unwrap();
    let mut writer = Writer::new(file, &Recording::default()).unwrap();
    writer.write(ProcessId::new(1), &dictionary, events.iter().map(Record::plain)).unwrap();
    writer.finish(&Ending { end_ns: Some(end_ns), ..Ending::default() }).unwrap();
}

/// Steps of 200 launches, whose times are about as noisy as those of PyTorch. Every thousandth step is slow.
fn write_training(scene: &Scene, steps: u64) {
    let (mut random, mut now_ns) = (fastrand::Rng::with_seed(1), 1000);
    let launches = (0..steps * 200).map(|number| {
        let kernel = if number % 200 == 0 { 2 } else { number as u32 % 2 };
        let pause_ns = if number % 200_000 == 100_100 { 20_000_000 } else { 0 };
        let called = now_ns + pause_ns + random.u64(..2000);
        let returned = called + 3000 + random.u64(..2000);
        let start = returned + random.u64(..1000);
        now_ns = start + [12_000, 3000, 1000][kernel as usize] + 32 * random.u64(..16);
        Launch { kernel, thread: 1, call_ns: [called, returned], run_ns: [start, now_ns] }
    });
    write_launches(scene, TRACE, &["heavy", "light", "first"].map(String::from), launches);
}

#[test]
fn a_million_launches_are_kept_one_by_one() {
    let scene = Scene::null();
    write_training(&scene, 5000);
    make(&scene, "million", &[TRACE]);
    browse(&scene, &["million:unmerged"]);
}

#[test]
fn more_are_merged_but_for_some_steps_and_the_suggested_window_has_the_detail() {
    let scene = Scene::null();
    write_training(&scene, 6500);
    make(&scene, "more", &[TRACE]);
    browse(&scene, &["more:wholeSteps,everyRow,ownTime,merged"]);
    let command = fs::read_to_string(scene.path("more.command")).unwrap();
    let words: Vec<_> = command.split(' ').collect();
    let ["kernelscope", "report", TRACE, "--format", "html", window @ .., "-o", _] = &words[..]
    else {
        panic!("{command}")
    };
    make(&scene, "detail", &[&[TRACE], window].concat());
    browse(&scene, &["detail:unmerged"]);
}

/// Writes a trace in which 600 threads, each with a queue, launch kernels with long names.
fn write_crowd(scene: &Scene, trace: &str, names: u32, launches_each: u32, arguments: usize) {
    let arguments = "lib::Of<char>, ".repeat(arguments);
    let kernels = Vec::from_iter(
        (1..=names).map(|id| format!("void lib::kernel_{id}<{arguments}int>(float*)")),
    );
    let launches = (0..launches_each * names).map(|number| {
        let at = 1000 + u64::from(number) * 1000;
        let run_ns = [at + 500, at + 600 + u64::from(number % 9973)];
        Launch {
            kernel: number / launches_each,
            thread: 1 + number % 600,
            call_ns: [at, at + 300],
            run_ns,
        }
    });
    write_launches(scene, trace, &kernels, launches);
}

#[test]
fn thousands_of_long_names_on_hundreds_of_threads_fit() {
    let scene = Scene::null();
    write_crowd(&scene, "all", 10_000, 20, 60);
    make(&scene, "all", &["all"]);
    write_crowd(&scene, "most", 30_000, 1, 8);
    make(&scene, "most", &["most"]);
    browse(&scene, &["all:crowded", "most:overfull"]);
}
