//! Jobs of several ranks with exact times, each rank on a host with a clock of its own.

use crate::support::*;
use kernelscope_analysis::html_timeline::{HtmlTimeline, RankClocks, Sort};
use kernelscope_analysis::report::{Cause, Report};
use kernelscope_analysis::window::{Request, StepChoice, Window};
use kernelscope_analysis::{By, summarize, summarize_part};
use kernelscope_trace::CollectiveKind::*;
use kernelscope_trace::*;

const STEPS: u64 = 40;
const BYTES: u64 = 8_000_000;
const SKEW_NS: u64 = 3000 * MS;

/// What a trace says of the collectives and the ranks.
#[derive(Clone, Copy, PartialEq)]
enum Stated {
    All,
    OnlyRanks,
    Nothing,
}

#[derive(Clone, Default)]
struct Rank {
    now: u64,
    /// Each kernel's name, start, duration unless it never ends, and details.
    kernels: Vec<(String, u64, Option<u64>, Option<Collective>)>,
}

struct Job(Vec<Rank>);

impl Job {
    fn of(ranks: usize, mut step: impl FnMut(&mut Self, u64)) -> Self {
        let mut job = Self(vec![Rank::default(); ranks]);
        (0..STEPS).for_each(|number| step(&mut job, number));
        job
    }

    fn compute(&mut self, name: &str, ns_of: impl Fn(u64) -> u64) -> &mut Self {
        for (number, rank) in (0..).zip(&mut self.0) {
            rank.kernels.push((name.into(), rank.now, Some(ns_of(number)), None));
            rank.now += ns_of(number);
        }
        self
    }

    fn pause(&mut self, rank: usize, ns: u64) -> &mut Self {
        self.0[rank].now += ns;
        self
    }

    fn launch(&mut self, kind: CollectiveKind, members: &[usize], rank: usize, end: Option<u64>) {
        let (communicator, own) = (Some(members.iter().map(|it| 1 << it).sum()), &mut self.0[rank]);
        let earlier =
            own.kernels.iter().filter_map(|it| it.3).filter(|it| it.communicator == communicator);
        let collective = Collective {
            kind,
            communicator,
            sequence: Some(earlier.count() as u64 + 1),
            bytes: Some(BYTES),
            ranks: Some(members.len() as u64),
            member: members.iter().position(|&it| it == rank).map(|it| it as u64),
        };
        let name = format!("ncclDevKernel_{kind:?}_RING_LL(ncclDevKernelArgsStorage<4096>)");
        own.kernels.push((name, own.now, end.map(|end| end - own.now), Some(collective)));
        own.now = end.unwrap_or(own.now + 5000 * MS);
    }

    /// All of the ranks end `ns` after the last has begun.
    fn exchange(&mut self, kind: CollectiveKind, members: &[usize], ns: u64) -> &mut Self {
        let end = members.iter().map(|&it| self.0[it].now).max().unwrap() + ns;
        members.iter().for_each(|&rank| self.launch(kind, members, rank, Some(end)));
        self
    }

    fn all_reduce(&mut self, ns: u64) -> &mut Self {
        self.exchange(AllReduce, &Vec::from_iter(0..self.0.len()), ns)
    }

    fn traces(&self, stated: Stated, skew_ns: u64) -> Vec<Trace> {
        let end_ns = self.0.iter().map(|it| it.now).max().unwrap();
        let trace = |(number, rank): (u64, &Rank)| {
            let recording = Recording {
                id: number,
                host: format!("host{number}"),
                rank: (stated != Stated::Nothing).then_some(number),
                start_ns: START,
                start_unix_ns: (1 << 60) + number % 2 * skew_ns,
                ..Recording::default()
            };
            let mut builder = Builder::new(Vec::new(), &recording).unwrap();
            let process = builder
                .add_process(Some(Process { pid: 100 + number as u32, ..Process::default() }));
            let device = builder.device(&Device {
                name: "GPU".into(),
                api: "cuda".into(),
                streams: true,
                ..Device::default()
            });
            let call = builder.name(&Name { text: "launch".into(), ..Name::default() });
            for (name, at, ns, collective) in &rank.kernels {
                let mut event = command(Kind::Kernel, (*at, at + US), (*at, at + ns.unwrap_or(0)));
                if ns.is_none() {
                    event = event
                        .with_times(&DeviceTimes::default())
                        .with_status(Status::new(State::Queued));
                }
                let (name, mut attributes) =
                    (builder.name(&Name { text: name.clone(), ..Name::default() }), Vec::new());
                collective.filter(|_| stated == Stated::All).inspect(|it| it.put(&mut attributes));
                let event = event
                    .with_call(call)
                    .with_name(name)
                    .with_device(device)
                    .with_thread(1)
                    .with_queue(QueueId::new(1));
                builder.push(process, &event.with_id(EventId::new(at + 1)), &attributes).unwrap();
            }
            Trace::from_bytes(builder.finish(&ending(end_ns)).unwrap()).unwrap()
        };
        (0..).zip(&self.0).map(trace).collect()
    }

    fn report(&self, stated: Stated) -> Report {
        summarize(&mut self.traces(stated, SKEW_NS)).unwrap()
    }
}

fn late(report: &Report) -> Vec<Option<u64>> {
    report.ranks.iter().map(|it| it.late_ns).collect()
}

fn straggler(report: &Report) -> Option<(Option<u64>, Option<u64>)> {
    finding(report, "straggler").map(|it| (it.rank, it.saving_per_step_ns))
}

fn ids(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|it| it.id).collect()
}

fn with_a_pause(ranks: usize, late: usize) -> Job {
    Job::of(ranks, |job, _| {
        _ = job.pause(late, 50 * MS).compute("gemm", |_| 20 * MS).all_reduce(MS)
    })
}

#[test]
fn the_late_rank_is_found_whatever_the_clocks_say() {
    for (ranks, stated, skew_ns) in [
        (2, Stated::All, 0),
        (2, Stated::All, SKEW_NS),
        (4, Stated::All, SKEW_NS),
        (4, Stated::OnlyRanks, SKEW_NS),
    ] {
        let report = summarize(&mut with_a_pause(ranks, 1).traces(stated, skew_ns)).unwrap();
        assert_eq!(
            (ids(&report)[0], straggler(&report)),
            ("straggler", Some((Some(1), Some(50 * MS))))
        );
        for (number, rank) in (0..).zip(&report.ranks) {
            let [late_ms, wait_ms] = if number == 1 { [50, 0] } else { [0, 50] };
            let found = [
                rank.compute_ns,
                rank.communication_ns,
                rank.exposed_communication_ns,
                rank.wait_ns,
                rank.late_ns,
            ];
            assert_eq!(
                found,
                [20, 1 + wait_ms, 1 + wait_ms, wait_ms, late_ms].map(|ms| Some(STEPS * ms * MS))
            );
            assert_eq!((rank.rank, rank.rank_inferred), (Some(number), false));
        }
        let [all] = &report.collectives[..] else { panic!("{:?}", report.collectives) };
        let launches = STEPS * ranks as u64;
        assert_eq!(
            (all.operation, all.matched, all.transfer_ns),
            (AllReduce, launches, Some(launches * MS))
        );
        assert_eq!(all.wait_ns, Some((launches - STEPS) * 50 * MS));
        assert_eq!(all.bytes, (stated == Stated::All).then_some(launches * BYTES));
    }
}

#[test]
fn the_html_timeline_has_all_hosts_on_one_clock_or_says_that_it_has_not() {
    let draw = |stated, skew_ns| {
        let mut traces = with_a_pause(4, 1).traces(stated, skew_ns);
        let report = summarize(&mut traces).unwrap();
        let timeline = HtmlTimeline::new(&mut traces, &report, None).unwrap();
        let lanes = timeline.lanes.list().iter().filter(|it| it.sort != Sort::Idle);
        let marks = lanes
            .flat_map(|it| it.marks.iter().map(|mark| (it.process, mark.start_ns, mark.end_ns)));
        let mut marks = Vec::from_iter(marks);
        marks.sort_unstable();
        (timeline.rank_clocks, marks)
    };
    let ((same, right), (aligned, marks)) = (draw(Stated::All, 0), draw(Stated::All, SKEW_NS));
    assert_eq!([same, aligned], [RankClocks::Same, RankClocks::Aligned]);
    assert!(marks.len() as u64 > 16 * STEPS && marks == right);
    assert_eq!(draw(Stated::OnlyRanks, SKEW_NS).0, RankClocks::MayDiffer);
}

/// The window is of one host's clock, so the other hosts' kernels of those steps are in no row.
#[test]
fn the_html_timeline_of_a_window_has_the_collectives_of_every_host() {
    let mut traces = with_a_pause(4, 1).traces(Stated::All, SKEW_NS);
    let window = Window::find(&mut traces, &Request::Steps(StepChoice::Numbers(5, 14))).unwrap();
    let report = summarize_part(&mut traces, Some(&window), By::Name).unwrap();
    let timeline = HtmlTimeline::new(&mut traces, &report, Some(&window)).unwrap();
    let communicates = |subject: usize| match subject.checked_sub(report.operations.len()) {
        None => report.operations[subject].communicates,
        Some(other) => timeline.subjects.others[other].communicates,
    };
    let queues = timeline.lanes.list().iter().filter(|it| it.sort == Sort::Queue);
    let counts = queues
        .map(|it| it.marks.iter().filter(|it| communicates(it.subject.unwrap() as usize)).count());
    assert_eq!(Vec::from_iter(counts), [10; 4]);
}

/// The factors are those of nccl-tests.
#[test]
fn bus_bandwidth_leaves_out_the_waiting() {
    for (kind, expected) in [
        (AllReduce, Some(12.0)),
        (AllGather, Some(24.0)),
        (ReduceScatter, Some(24.0)),
        (Broadcast, None),
    ] {
        let job = Job::of(4, |job, _| _ = job.pause(2, 50 * MS).exchange(kind, &[0, 1, 2, 3], MS));
        assert_eq!(job.report(Stated::All).collectives[0].bus_gb_per_s, expected, "{kind:?}");
        assert_eq!(
            summarize(&mut job.traces(Stated::All, 0)[..2]).unwrap().collectives[0].bus_gb_per_s,
            None
        );
    }
}

#[test]
fn processes_without_ranks_are_numbered_and_say_so() {
    let mut traces = with_a_pause(2, 1).traces(Stated::Nothing, 0);
    let report = summarize_part(&mut traces, None, By::Rank).unwrap();
    assert!(report.ranks.iter().all(|it| it.rank_inferred));
    assert!(
        finding(&report, "straggler").unwrap().message.starts_with("Rank 1 (pid 101) is late for ")
    );
    let waiting = report.operations.iter().find(|it| it.rank_wait_ns > Some(0)).unwrap();
    assert_eq!((waiting.rank, waiting.label.as_deref()), (Some(0), Some("rank 0")));
}

#[test]
fn two_runs_are_not_taken_for_one_job() {
    let job = with_a_pause(2, 1);
    let mut repeated =
        [job.traces(Stated::OnlyRanks, 0), job.traces(Stated::OnlyRanks, 0)].concat();
    for traces in [&mut repeated, &mut job.traces(Stated::Nothing, 100 * SKEW_NS)] {
        let report = summarize(traces).unwrap();
        assert!(late(&report).iter().all(Option::is_none) && straggler(&report).is_none());
        assert!(report.unmatched.unwrap().contains("one run's traces"));
    }
}

#[test]
fn a_rank_with_more_work_is_told_from_a_rank_that_pauses() {
    let job = Job::of(4, |job, _| {
        _ = job.compute("gemm", |rank| if rank >= 2 { 30 * MS } else { 20 * MS }).all_reduce(MS)
    });
    let report = job.report(Stated::All);
    let found = finding(&report, "straggler").unwrap();
    assert!(
        found.message.contains(
            "10.0 ms a step more than rank 1 on kernels and copies. Rank 2 is about as late."
        ),
        "{found:?}"
    );
    assert!(found.remedy.contains("equal work"));
    let unsampled = with_a_pause(2, 1).report(Stated::All);
    assert!(
        finding(&unsampled, "straggler")
            .unwrap()
            .message
            .contains("Its GPU has no work for 50.0 ms a step more")
    );
}

#[test]
fn a_healthy_job_gets_no_finding_despite_jitter_and_a_slow_start() {
    let job = Job::of(4, |job, step| {
        job.pause(3, if step == 0 { 20_000 * MS } else { 0 });
        job.compute("gemm", |rank| (20 + (rank + step) % 4) * MS).all_reduce(MS);
    });
    for stated in [Stated::All, Stated::OnlyRanks] {
        let report = job.report(stated);
        assert!(
            ids(&report).is_empty() && report.ranks[3].late_ns > Some(19_000 * MS),
            "{:?}",
            report.findings
        );
    }
}

#[test]
fn a_late_root_is_found_in_its_broadcast() {
    let job = Job::of(2, |job, _| {
        job.pause(0, 50 * MS)
            .exchange(Broadcast, &[0, 1], 10 * US)
            .compute("gemm", |_| 20 * MS)
            .all_reduce(MS);
    });
    assert_eq!(straggler(&job.report(Stated::All)), Some((Some(0), Some(50 * MS))));
}

/// Rank 2 waits for rank 3 in their pair, and so is late in turn.
#[test]
fn lateness_is_traced_through_communicators_and_never_guessed_across_them() {
    let job = Job::of(4, |job, _| {
        job.pause(3, 50 * MS).compute("gemm", |_| 20 * MS);
        for members in [[0, 1], [2, 3], [0, 2], [1, 3]] {
            job.exchange(AllReduce, &members, MS);
        }
    });
    let report = job.report(Stated::All);
    assert_eq!((straggler(&report), report.collectives.len()), (Some((Some(3), Some(50 * MS))), 4));
    assert!(!finding(&report, "straggler").unwrap().message.contains("about as late"));
    let by_order = job.report(Stated::OnlyRanks);
    assert_eq!((late(&by_order), straggler(&by_order)), (vec![None; 4], None));
    assert!(by_order.unmatched.unwrap().contains("order does not agree"));
}

#[test]
fn communication_is_exposed_until_it_overlaps_the_computing() {
    let job = Job::of(2, |job, _| _ = job.compute("gemm", |_| 20 * MS).all_reduce(10 * MS));
    let serial = job.report(Stated::All);
    assert_eq!(
        (ids(&serial), serial.findings[0].saving_per_step_ns),
        (vec!["exposed_communication"], Some(10 * MS))
    );
    let alone = summarize(&mut job.traces(Stated::All, 0)[..1]).unwrap();
    assert_eq!(
        [&serial, &alone].map(|it| it.findings[0].message.contains("may be waiting")),
        [false, true]
    );
    let overlapped = Job::of(2, |job, _| {
        job.all_reduce(10 * MS).0.iter_mut().for_each(|rank| rank.now -= 9 * MS);
        job.compute("gemm", |_| 20 * MS);
    });
    let overlapped = overlapped.report(Stated::All);
    assert_eq!(
        (ids(&overlapped), overlapped.ranks[1].exposed_communication_ns),
        (vec![], Some(STEPS * MS))
    );
}

#[test]
fn a_hang_names_the_waiting_ranks_and_the_missing_one() {
    let all = [0, 1, 2, 3];
    let mut job = with_a_pause(4, 1);
    [0, 1, 3].into_iter().for_each(|rank| job.launch(AllReduce, &all, rank, None));
    let stall = |job: &Job, stated| {
        let diagnosis = job
            .report(stated)
            .diagnoses
            .into_iter()
            .next()
            .filter(|it| it.cause == Cause::MissingRank)?;
        let stall = diagnosis.collective?;
        Some((
            stall.sequence,
            stall.waiting_ranks,
            Vec::from_iter(stall.missing.into_iter().map(|it| (it.rank, it.doing))),
        ))
    };
    let expected =
        |doing: &str| Some((STEPS + 1, [0, 1, 3].map(Some).into(), vec![(Some(2), doing.into())]));
    for stated in [Stated::All, Stated::OnlyRanks] {
        assert_eq!(stall(&job, stated), expected("is in no recorded call"));
    }
    let with = |change: &dyn Fn(&mut Job)| {
        let mut changed = Job(job.0.clone());
        change(&mut changed);
        stall(&changed, Stated::All)
    };
    assert_eq!(
        with(&|job| job.launch(AllGather, &all, 2, None)),
        expected("called all-gather of 8.00 MB instead")
    );
    assert_eq!(with(&|job| job.launch(AllReduce, &all, 2, None)), None, "every rank has arrived");
    let receiving = |job: &mut Job| {
        job.launch(SendReceive, &[1, 2], 2, None);
        let at = job.0[2].kernels.last().unwrap().1;
        job.0[2].kernels.push(("gemm".into(), at + MS, None, None));
    };
    assert_eq!(with(&receiving), expected("waits in a send or a receive"));
    let stuck = |job: &mut Job| {
        let now = job.0[2].now;
        job.0[2].kernels.push(("spin".into(), now, None, None));
        job.pause(2, MS).launch(AllReduce, &all, 2, None);
    };
    assert_eq!(with(&stuck), expected("has not finished the kernel spin, launched"));
    assert_eq!(
        with(&|job| job
            .0
            .iter_mut()
            .for_each(|it| it.now = it.kernels.last().unwrap().1 + 100 * MS)),
        None,
        "too brief"
    );
}

#[test]
fn a_window_of_steps_has_the_same_collectives_on_every_host() {
    let mut traces = with_a_pause(4, 1).traces(Stated::All, SKEW_NS);
    let window = Window::find(&mut traces, &Request::Steps(StepChoice::Numbers(5, 14))).unwrap();
    let report = summarize_part(&mut traces, Some(&window), By::Name).unwrap();
    assert_eq!(
        (straggler(&report), report.ranks[1].late_ns),
        (Some((Some(1), Some(50 * MS))), Some(500 * MS))
    );
    assert_eq!(
        Vec::from_iter(report.ranks.iter().map(|it| it.compute_ns)),
        [Some(200 * MS), None].repeat(2)
    );
    assert_eq!([report.collectives[0].launches, report.collectives[0].matched], [40, 40]);
}

#[test]
fn waiting_for_a_rank_without_a_trace_is_not_called_moving_data() {
    let traces = with_a_pause(4, 3).traces(Stated::All, 0);
    let report = summarize(&mut traces[..2].to_vec()).unwrap();
    assert_eq!((report.collectives[0].transfer_ns, straggler(&report)), (None, None));
    assert!(finding(&report, "exposed_communication").unwrap().message.contains("may be waiting"));
    let report = summarize(&mut traces[2..].to_vec()).unwrap();
    assert!(finding(&report, "straggler").unwrap().message.contains("Only 2 of 4 ranks"));
}

#[test]
fn ranks_that_take_turns_at_being_late_are_an_imbalance() {
    let job = Job::of(4, |job, step| {
        _ = job
            .compute("gemm", |rank| if rank == step % 4 { 60 * MS } else { 20 * MS })
            .all_reduce(MS)
    });
    let report = job.report(Stated::All);
    let found = finding(&report, "rank_imbalance").map(|it| it.saving_per_step_ns);
    assert_eq!((straggler(&report), found), (None, Some(Some(30 * MS))));
    assert!(finding(&with_a_pause(4, 1).report(Stated::All), "rank_imbalance").is_none());
}

/// Such a communicator's collectives never have all their ranks, and are settled as the traced ranks pass them.
#[test]
fn a_long_job_is_matched_from_some_of_its_ranks() {
    let job = Job::of(4, |job, _| {
        _ = job.pause(1, 5000 * MS).compute("gemm", |_| 20 * MS).all_reduce(MS)
    });
    let mut traces = job.traces(Stated::All, SKEW_NS);
    traces.splice(2.., [trace(1 << 60, &[plain(&[call(Kind::Wait, (0, 1))])], &ending(1))]);
    assert_eq!(summarize(&mut traces).unwrap().ranks[1].late_ns, Some(STEPS * 5000 * MS));
}

#[test]
fn in_a_large_job_the_devices_of_one_model_share_their_rows() {
    let rows = |ranks, by| {
        let report =
            summarize_part(&mut with_a_pause(ranks, 3).traces(Stated::All, SKEW_NS), None, by)
                .unwrap();
        assert_eq!((straggler(&report).unwrap().0, report.devices.len()), (Some(3), ranks));
        let rows = report.operations.into_iter().filter(|it| it.communicates);
        Vec::from_iter(rows.map(|it| (it.device.unwrap(), it.count)))
    };
    assert_eq!(rows(17, By::Name), [("GPU".into(), 17 * STEPS)]);
    for rows in [rows(16, By::Name), rows(17, By::Rank)] {
        assert!(
            rows.len() >= 16 && rows.iter().all(|it| it.0.contains(" on host") && it.1 == STEPS)
        );
    }
}

#[test]
fn a_later_clocks_start_up_is_not_in_the_steady_steps() {
    let report = summarize(&mut with_a_pause(2, 1).traces(Stated::All, 100 * MS)).unwrap();
    let start_up =
        report.idle.unwrap().causes.into_iter().find(|it| it.cause.words() == "start-up").unwrap();
    assert!(start_up.ns >= 100 * MS && start_up.steady_ns == Some(0), "{start_up:?}");
}

#[test]
fn a_device_that_works_only_at_start_up_is_none_of_the_steps_devices() {
    let mut job = with_a_pause(3, 1);
    job.0[2].kernels.truncate(1);
    let report = summarize(&mut job.traces(Stated::All, 0)).unwrap();
    assert_eq!((report.devices.len(), report.steps.unwrap().devices), (3, 2));
}
