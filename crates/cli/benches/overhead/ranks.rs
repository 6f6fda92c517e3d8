//! The report of a large distributed job, whose traces are made up so that the late rank is known.

use crate::bench::{Bench, json};
use crate::memory::watch;
use kernelscope_trace::{Builder, Collective, CollectiveKind, Device, DeviceTimes, Ending, Event};
use kernelscope_trace::{Flags, Kind, Name, Process, Recording, State, Status};
use std::fs::File;
use std::io::{BufWriter, Write};

const RANKS: u64 = 1000;
const LATE_RANK: u64 = 617;
/// A step has this many launches, of which every tenth is an all-reduce.
const LAUNCHES: u64 = 100;
const STEPS: u64 = 1000;
const KERNEL_NS: u64 = 500_000;
const DELAY_NS: u64 = 10_000_000;
/// The clocks of the hosts, which have eight ranks each, differ by up to this much.
const SKEW_NS: u64 = 4_000_000_000;

fn write_rank(file: File, rank: u64) -> std::io::Result<()> {
    let recording = Recording {
        id: rank,
        host: format!("host{}", rank / 8),
        rank: Some(rank),
        start_ns: 1,
        start_unix_ns: (1 << 60) + rank / 8 % 5 * SKEW_NS / 4,
        ..Recording::default()
    };
    let mut builder = Builder::new(BufWriter::new(file), &recording)?;
    let process =
        builder.add_process(Some(Process { pid: 100 + rank as u32, ..Process::default() }));
    let identity = Some(rank.to_string());
    let device = builder.device(&Device {
        name: "GPU".into(),
        api: "cuda".into(),
        streams: true,
        identity,
        ..Device::default()
    });
    let mut name = |text: String| builder.name(&Name { text, ..Name::default() });
    let (call, exchange) = (name("launch".into()), name("exchange".into()));
    let kernels = Vec::from_iter((0..LAUNCHES).map(|number| name(format!("kernel_{number}"))));
    let (mut now_ns, mut attributes) = (1, Vec::new());
    for number in 0..STEPS * LAUNCHES {
        let (position, is_late) = (number % LAUNCHES, rank == LATE_RANK);
        now_ns += if position == 0 && is_late { DELAY_NS } else { 0 };
        let end_ns = now_ns + KERNEL_NS + if position == 9 && !is_late { DELAY_NS } else { 0 };
        attributes.clear();
        if position % 10 == 9 {
            let (sequence, kind) = (Some(number / 10 + 1), CollectiveKind::AllReduce);
            let (communicator, bytes, ranks, member) =
                (Some(1), Some(1 << 24), Some(RANKS), Some(rank));
            Collective { kind, communicator, sequence, bytes, ranks, member }.put(&mut attributes);
        }
        let times =
            DeviceTimes { start: Some(now_ns), end: Some(end_ns), ..DeviceTimes::default() };
        let event = Event::new(Kind::Kernel, Flags::COMMAND, call, now_ns)
            .with_name(if attributes.is_empty() { kernels[position as usize] } else { exchange })
            .with_device(device)
            .with_thread(1)
            .with_host_end(now_ns + 3000)
            .with_status(Status::new(State::Done))
            .with_times(&times);
        builder.push(process, &event, &attributes)?;
        now_ns = end_ns;
    }
    builder.finish(&Ending { end_ns: Some(now_ns), ..Ending::default() })?.flush()
}

pub(crate) fn report(bench: &Bench) {
    let traces = Vec::from_iter((0..RANKS).map(|rank| format!("job-{rank}.kscope")));
    (0..).zip(&traces).for_each(|(rank, name)| {
        write_rank(File::create(bench.path(name)).unwrap(), rank).unwrap()
    });
    let watched = watch(bench.kernelscope(&["report"]).args(&traces));
    println!(
        "`report` of {RANKS} ranks of {} launches takes {:.1} s and {:.0} MiB (targets: 30 s and 488 MiB)",
        STEPS * LAUNCHES,
        watched.seconds,
        watched.own_mib
    );
    let finding =
        json(bench.kernelscope(&["report", "--format", "json"]).args(&traces))["findings"][0]
            .take();
    assert!(finding["rank"] == LATE_RANK && finding["saving_per_step_ns"] == DELAY_NS, "{finding}");
}
