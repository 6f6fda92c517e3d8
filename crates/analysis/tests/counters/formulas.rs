//! Each figure, from counts that are worked out by hand.

use crate::support::*;
use kernelscope_analysis::report::Counters;
use kernelscope_trace::Counter::{self, *};

fn figures(rates: &[(Counter, f64)]) -> Counters {
    let run = Run::of(2, |it| _ = it.kernel("a", 5 * MS, &rates.to_vec()).idle(MS));
    counters(&run.sampled().report(), "a").clone()
}

#[test]
fn totals_rates_and_shares() {
    let found = figures(&[
        (ActiveNs, 0.5),
        (OccupiedNs, 0.2),
        (DramReadBytes, 64.0),
        (DramWriteBytes, 36.0),
        (DramBusyNs, 0.04),
        (L1ToL2Sectors, 8.0),
        (Instructions, 3.0),
    ]);
    let totals = [found.dram_read_bytes, found.dram_write_bytes, found.instructions];
    assert_eq!(totals, [640_000_000, 360_000_000, 30_000_000].map(Some));
    expect_near(found.dram_gb_per_s, 100.0);
    expect_near(found.dram_share_of_peak, 0.04);
    // Two of eight sectors come from DRAM.
    expect_near(found.cache_hit_rate, 0.75);
    // Occupancy is that of the multiprocessors which have work.
    expect_near(found.occupancy, 0.4);
}

#[test]
fn coalescing_falls_with_the_stride_and_is_absent_behind_local_memory() {
    for (stride, pattern) in [(1.0, "sequential"), (2.0, "scattered"), (8.0, "scattered")] {
        // A warp's 32 words fill four sectors.
        let found = figures(&[(L1Words, 32.0), (L1ToL2Sectors, 4.0 * stride)]);
        expect_near(found.coalescing_efficiency, 1.0 / stride);
        assert_eq!(found.access_pattern, Some(pattern));
    }
    let reused = figures(&[(L1Words, 320.0), (L1ToL2Sectors, 4.0)]);
    assert_eq!(reused.coalescing_efficiency, Some(1.0));
    let tiled = figures(&[(L1Words, 64.0), (LocalReads, 1.0), (L1ToL2Sectors, 16.0)]);
    assert_eq!((tiled.coalescing_efficiency, tiled.access_pattern), (None, None));
}

#[test]
fn a_kernel_that_touches_no_memory_has_no_memory_ratios() {
    let found = figures(&[(IssueBusyNs, 0.9)]);
    assert_eq!(found.dram_read_bytes, Some(0));
    assert_eq!((found.cache_hit_rate, found.coalescing_efficiency), (None, None));
}

#[test]
fn the_busiest_unit_is_the_bound_if_it_is_near_its_peak() {
    let compute =
        [IssueBusyNs, LogicBusyNs, MultiplyBusyNs, SpecialBusyNs, Fp64BusyNs, TensorBusyNs]
            .map(|it| (it, "compute"));
    let memory = [DramBusyNs, L2BusyNs, L1BusyNs, L1RequestBusyNs].map(|it| (it, "memory"));
    for (unit, bound) in compute.into_iter().chain(memory) {
        let with =
            |share| figures(&[(IssueBusyNs, 0.3), (DramBusyNs, 0.3), (unit, share)]).bound_by;
        assert_eq!((with(0.65), with(0.55)), (Some(bound), Some("latency")), "{unit:?}");
    }
}

#[test]
fn latency_is_not_blamed_where_bank_conflicts_could_explain_the_time() {
    // A tenth of the instructions read local memory. At 32 cycles each, that is 12.8 times the share of issue.
    let bound =
        |issue| figures(&[(Instructions, 10.0), (LocalReads, 1.0), (IssueBusyNs, issue)]).bound_by;
    assert_eq!([0.04, 0.05].map(bound), [Some("latency"), Some("unknown")]);
}
