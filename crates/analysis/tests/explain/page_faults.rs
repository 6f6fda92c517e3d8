//! Managed memory: page faults and migrations, which the driver reports after the kernels that they overlap.

use crate::support::*;
use kernelscope_analysis::report::{Operation, Report};
use kernelscope_analysis::summarize;
use kernelscope_trace::*;

fn by_driver(kind: Kind, name: Option<NameId>, (start, end): (u64, u64)) -> Event {
    let times =
        DeviceTimes { start: Some(START + start), end: Some(START + end), ..Default::default() };
    let event = Event::new(kind, Flags::COMMAND, None, START + start).with_name(name);
    event.with_device(DeviceId::new(1)).with_status(Status::new(State::Done)).with_times(&times)
}

fn fault(span: (u64, u64)) -> Event {
    by_driver(Kind::PageFault, LINK, span)
}

fn migration(name: Option<NameId>, span: (u64, u64)) -> Event {
    by_driver(Kind::Migrate, name, span).with_detail(Detail::Move {
        bytes: 4096,
        from: None,
        to: None,
    })
}

fn kernel(name: Option<NameId>, called: u64, ran: (u64, u64)) -> Event {
    command(Kind::Kernel, (called, called + US), ran).with_name(name)
}

fn row<'a>(report: &'a Report, kind: Kind, name: &str) -> &'a Operation {
    report.operations.iter().find(|it| it.kind == kind && it.name == name).unwrap()
}

/// In a range: a prefetch of 2 ms, then a kernel of 100 ms with 1,000 groups of faults of 90 µs. Each has
/// two migrations that overlap.
fn faulting() -> Vec<Event> {
    let mut events = vec![
        without_call(call(Kind::Range, (0, 110 * MS))),
        kernel(FIRST, MS, (5 * MS, 105 * MS)),
        call(Kind::Wait, (2 * MS, 105 * MS)),
        migration(SECOND, (2 * MS, 4 * MS)),
    ];
    for at in (0..1000).map(|group| 5 * MS + group * 100 * US) {
        events.extend([1, 2].map(|us| migration(FIRST, (at + us * US, at + (us + 80) * US))));
        events.push(fault((at, at + 90 * US)));
    }
    events
}

#[test]
fn a_kernel_says_how_long_it_faulted_and_nothing_counts_that_time_again() {
    let report = report(&faulting(), 110 * MS);
    let times = |kind, name| {
        let row = row(&report, kind, name);
        (row.page_fault_ns, row.exclusive_ns())
    };
    assert_eq!(times(Kind::Kernel, "first"), (Some(90 * MS), Some(100 * MS)));
    assert_eq!(times(Kind::Migrate, "first"), (Some(160 * MS), None));
    assert_eq!(times(Kind::Migrate, "second"), (None, Some(2 * MS)));
    assert_eq!(times(Kind::PageFault, "clLinkProgram"), (None, None));
    assert_eq!(row(&report, Kind::Range, "call").device_ns, Some(102 * MS));
    assert_eq!(
        [report.devices[0].busy_ns, live(&faulting()).devices[0].busy_ns],
        [Some(102 * MS); 2]
    );
    let wall = report.wall_time.unwrap();
    assert_eq!((wall.kernel_wait_ns, wall.transfer_wait_ns), (100 * MS, 2 * MS));
    assert_eq!(report.memory.as_ref().unwrap().queue_depth, None);

    let findings: Vec<_> = report.findings.iter().map(|it| (it.id, it.saving_at_most_ns)).collect();
    assert_eq!(findings, [("page_faults", Some(90 * MS))]);
    assert!(report.findings[0].message.starts_with("first ran for 100 ms, and for 90.0 ms"));
    assert!(report.warnings.is_empty(), "{:?}", report.warnings);
}

#[test]
fn a_fault_counts_for_the_kernels_of_its_process_that_it_overlaps() {
    let own = [
        kernel(FIRST, 0, (10 * MS, 30 * MS)),
        kernel(SECOND, MS, (20 * MS, 40 * MS)),
        fault((8 * MS, 12 * MS)),
        fault((22 * MS, 28 * MS)),
        fault((24 * MS, 32 * MS)),
        fault((50 * MS, 60 * MS)),
        fault((10 * MS, 40 * MS)).with_device(DeviceId::new(2)),
    ];
    let other = [kernel(LINK, 0, (10 * MS, 40 * MS))];
    let report =
        summarize(&mut [trace(1 << 60, &[plain(&own), plain(&other)], &ending(70 * MS))]).unwrap();
    let faulted =
        ["first", "second", "clLinkProgram"].map(|it| row(&report, Kind::Kernel, it).page_fault_ns);
    assert_eq!(faulted, [Some(10 * MS), Some(10 * MS), None]);
    assert_eq!(finding(&report, "page_faults").unwrap().saving_at_most_ns, Some(12 * MS));
}

#[test]
fn few_faults_are_no_finding() {
    let report = report(&[kernel(FIRST, 0, (MS, 500 * MS)), fault((MS, 7 * MS))], 500 * MS);
    assert_eq!(report.operations[0].page_fault_ns, Some(6 * MS));
    assert!(report.findings.is_empty());
}
