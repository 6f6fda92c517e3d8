//! Each event reaches its row once, in the report and on the HTML timeline.

use crate::support::*;
use kernelscope_analysis::By;
use kernelscope_analysis::reader::Reader;
use kernelscope_trace::Kind;

#[test]
fn repeated_launches_count_once_among_other_sizes_and_long_launches() {
    // The long launches do not fit in 32 bits.
    let ns = |round: u64| if round % 37 == 5 { 5000 * MS + round } else { 100 + round % 7 };
    let program = Program::of(300, |it, round| {
        it.kernel(ns(round)).with(|launch| sized(launch, 64 << (round / 90), 8));
    });
    let row = program.report().operations.remove(0);
    let mut all = Vec::from_iter((0..300).map(ns));
    all.sort_unstable();
    assert_eq!((row.kind, row.timed, row.mixes_variants), (Kind::Kernel, 300, true));
    let expected = [all.iter().sum(), all[0], all[299]].map(Some);
    assert_eq!([row.total_ns, row.min_ns, row.max_ns], expected);
    assert_eq!(row.p50_ns, Some((all[149] + all[150]) as f64 / 2.0));
    let mean = expected[0].unwrap() as f64 / 300.0;
    let variance = all.iter().map(|&ns| (ns as f64 - mean).powi(2)).sum::<f64>() / 299.0;
    assert!((row.stddev_ns.unwrap() / variance.sqrt() - 1.0).abs() < 1e-9, "{row:?}");
}

#[test]
fn rows_that_look_alike_each_get_their_own_profile() {
    // Neither process has a pid or a name, and the second sorts first.
    let programs = [(3, US), (5, 9 * US)].map(|(launches, ns)| {
        Program::of(launches, |it, _| {
            it.kernel(ns);
        })
    });
    let processes = programs.each_ref().map(|it| plain(&it.events));
    let reader = Reader::new([trace(1 << 60, &processes, &ending(MS))]);
    let report = reader.report_by(By::Process).unwrap();
    let profiles = reader.html_timeline(&report).unwrap().profiles;
    let shapes = profiles[..2].iter().flatten().map(|it| (it.bins[0], it.slices[0].max_ns));
    assert_eq!(Vec::from_iter(shapes), [(5, 9 * US), (3, US)]);
}
