//! Copies that were timed together.

use crate::support::*;
use kernelscope_trace::*;

/// Ten batches of 16 copies and 8 µs, and one copy alone.
fn program() -> Program {
    let mut program = Program::of(10, |it, _| {
        it.copy(Kind::HostToDevice, 16_000, 8 * US).with(|it| it.with_copies(16));
    });
    program.copy(Kind::HostToDevice, 5000, 2 * US).with(|it| it.with_copies(1)).wait(0);
    program
}

#[test]
fn a_row_counts_every_copy_and_has_one_duration_for_each_batch() {
    let row = &program().report().operations[0];
    assert_eq!((row.count, row.timed, row.batched, row.batches), (161, 161, 160, 10));
    assert_eq!((row.total_ns, row.bytes, row.durations()), (Some(82 * US), Some(165_000), 11));
    assert_eq!((row.min_ns, row.max_ns), (Some(2 * US), Some(8 * US)));
    assert!((row.mean_ns.unwrap() - 82e3 / 11.0).abs() < 1e-6);
    assert_eq!(row.gb_per_s, Some(165.0 / 82.0));

    let series = &live(&program().events).series[0];
    assert_eq!((series.count(), series.bytes), (161, Some(165_000)));
    assert_eq!((series.durations().count, series.durations().total_ns), (11, 82_000));
}

#[test]
fn a_batch_is_in_no_size_class() {
    let rows = program().report().memory.unwrap().transfers;
    let rows =
        rows.iter().map(|it| (it.size_from_bytes, it.count, it.timed, it.bytes, it.total_ns));
    assert_eq!(
        rows.collect::<Vec<_>>(),
        [
            (Some(4096), 1, 1, Some(5000), Some(2 * US)),
            (None, 160, 160, Some(160_000), Some(80 * US))
        ]
    );
}

#[test]
fn a_batch_is_no_small_transfer() {
    let is_found = |copies| {
        let program = Program::of(2000, |it, _| {
            it.copy(Kind::HostToDevice, 4096, 10 * US).with(|it| it.with_copies(copies)).wait(0);
        });
        finding(&program.report(), "small_transfers").is_some()
    };
    assert_eq!([is_found(1), is_found(16)], [true, false]);
}

#[test]
fn an_offset_or_a_work_size_is_no_number_of_copies() {
    let from = BufferId::new(1).map(|buffer| Place { buffer, offset: 64 });
    let read = command(Kind::DeviceToHost, (0, 1), (2, 3));
    let launch = command(Kind::Kernel, (0, 1), (2, 3));
    let read = read.with_detail(Detail::Move { bytes: 8, from, to: None });
    let launch = launch.with_detail(Detail::Launch(WorkSize::new(&[4, 1 << 32, 64], None)));
    assert_eq!([read.count(), launch.count()], [1, 1]);
}
