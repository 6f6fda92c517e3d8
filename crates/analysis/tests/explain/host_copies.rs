//! A host-to-host copy is counted and timed, but is no work of the device.

use crate::support::*;
use kernelscope_analysis::live::{Meter, Origin};
use kernelscope_trace::*;

/// A copy of 6 ms, and then a kernel of 1 ms, which the host waits for.
fn copy_and_kernel() -> Program {
    Program::of(1, |it, _| _ = it.copy(Kind::HostToHost, 3000, 6 * MS).kernel(MS))
}

#[test]
fn it_has_a_row_and_no_device_time() {
    let mut program = copy_and_kernel();
    program.events.insert(0, call(Kind::Range, (0, program.now)).with_device(None));
    let report = program.report();
    let row = |kind| report.operations.iter().find(|it| it.kind == kind).unwrap();
    let copy = row(Kind::HostToHost);
    assert_eq!((copy.timed, copy.bytes, copy.total_ns), (1, Some(3000), Some(6 * MS)));
    assert!(copy.on_device && !copy.is_device_command());
    assert_eq!(report.operations[0].kind, Kind::Kernel, "the device's rows come first");
    assert_eq!([report.devices[0].busy_ns, row(Kind::Range).device_ns], [Some(MS); 2]);
    let wall = report.wall_time.unwrap();
    assert_eq!(
        [wall.kernel_wait_ns, wall.transfer_wait_ns, wall.driver_ns],
        [MS, 0, 6 * MS + 2 * US]
    );
}

#[test]
fn live_totals_agree() {
    let mut dictionary = Dictionary::default();
    dictionary.define_device(DeviceId::new(1).unwrap(), &Device::default());
    let mut meter = Meter::default();
    let origin = Origin { source: 1, dictionary: &dictionary, to_common_ns: 0 };
    meter.add(origin, &copy_and_kernel().events);
    let snapshot = meter.snapshot();
    assert_eq!(snapshot.devices[0].busy_ns, Some(MS));
    let copy = &snapshot.series[0];
    assert_eq!((copy.timed, copy.bytes, copy.is_device_command()), (1, Some(3000), false));
}

#[test]
fn it_gets_no_advice_about_the_bus() {
    for (id, bytes) in [("small_transfers", 64), ("pageable_copies", 1 << 24)] {
        let is_found = |kind| {
            let pageable = |it: Event| it.with_flags(it.flags().with(Flags::PAGEABLE, true));
            let program =
                Program::of(1000, |it, _| _ = it.copy(kind, bytes, 40 * US).with(pageable));
            finding(&program.report(), id).is_some()
        };
        assert_eq!([Kind::HostToDevice, Kind::HostToHost].map(is_found), [true, false], "{id}");
    }
}
