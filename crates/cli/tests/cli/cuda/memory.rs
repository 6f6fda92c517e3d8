//! Each way in which CUDA gives out and moves memory, and work that the device launches.

use serde_json::Value;

use super::machine::{Machine, expect_missed};
use super::programs::{Run, twice};
use crate::support::{Report, number, text};

const MIB: u64 = 1 << 20;

twice! {
    resets: "resets" of "cuwork resets" => a_reset_releases_what_the_context_held;
    batches: "batches" of "cuwork batches" => each_copy_of_a_batch_counts;
    pool: "pool-1" of "cuwork pool 1" => |run| the_pool_counts_as_what_it_holds(run, 1);
    trimmed_pool: "pool-0" of "cuwork pool 0" => |run| the_pool_counts_as_what_it_holds(run, 50);
    graphs: "graph-memory" of "cuwork graph_memory" => a_graphs_memory_counts_once;
    graph_nodes: "graph-nodes" of "cuwork graph_nodes" => updated_and_nested_graphs_have_their_allocations;
    mapped: "mapped" of "cuwork mapped" => a_block_counts_until_it_is_released_and_unmapped;
    expandable: "expandable" of "python expandable" => expandable_segments_have_their_bytes;
    page_faults: "managed" of "cuwork managed 1" => a_kernel_has_its_page_faults;
    prefetched: "prefetched" of "cuwork managed 0" => a_prefetch_spares_the_faults;
    child_kernels: "nested" of "cunested kernels" => children_are_said_to_be_missing;
    device_graph: "device-graph" of "cunested graph" => |run: &Run| assert_eq!(run.report.warnings(), ["device_launches"]);
    conditional_node: "loop" of "cunested loop" => |run: &Run| run.report.expect_timed("looped", 5);
}

#[track_caller]
fn clean(run: &Run) -> &Report {
    let report = &run.report;
    assert!(
        report.complete() && report.warnings().is_empty() && report.list("errors").is_empty(),
        "{report}"
    );
    report
}

fn device_peak(report: &Report) -> u64 {
    number(&report.list("devices")[0], "peak_memory_bytes")
}

/// The count, the bytes and the leaked bytes.
fn totals(report: &Report) -> [u64; 3] {
    ["count", "bytes", "leaked_bytes"].map(|key| number(&report.json["memory"]["allocations"], key))
}

fn segment<'a>(report: &'a Report, name: &str) -> &'a Value {
    let segments = report.json["memory"]["allocations"]["by_segment"].as_array().unwrap();
    segments.iter().find(|it| it["segment"] == name).unwrap()
}

fn has_finding(report: &Report, id: &str) -> bool {
    report.list("findings").iter().any(|it| it["id"] == id)
}

fn a_reset_releases_what_the_context_held(run: &Run) {
    let report = clean(run);
    assert_eq!((device_peak(report), totals(report)), (256 * MIB, [7, (16 + 3 * 258) * MIB, 0]));
    // `cudaMalloc` makes each context, and has none of that time.
    let (contexts, allocations) =
        (report.row("other", "cuDevicePrimaryCtxRetain"), report.row("allocate", "cudaMalloc"));
    assert!(
        contexts["timed"] == 4 && number(allocations, "min_ns") < number(contexts, "min_ns"),
        "{report}"
    );
}

fn each_copy_of_a_batch_counts(run: &Run) {
    for (kind, name) in
        [("host_to_device", "memcpy HtoD pinned"), ("device_to_host", "memcpy DtoH pinned")]
    {
        let row = clean(run).row(kind, name);
        assert_eq!(
            [number(row, "timed"), number(row, "bytes")],
            [2 * 16, 2 * 4096 * (1..=16).sum::<u64>()]
        );
    }
}

/// The driver's own figures are 64 MiB reserved and 40 MiB used.
fn the_pool_counts_as_what_it_holds(run: &Run, growths: u64) {
    let report = clean(run);
    let peaks = ["pool", "from_pool"].map(|it| number(segment(report, it), "peak_bytes"));
    assert_eq!((peaks, device_peak(report)), ([64 * MIB, 40 * MIB], (16 + 64) * MIB));
    assert_eq!(number(segment(report, "pool"), "count"), growths);
    assert_eq!(number(report.row("allocate", "memory pool grew"), "count"), growths);
    assert_eq!(totals(report), [52, (16 + 50 * 40 + 8) * MIB, (16 + 8) * MIB]);
    assert!(
        !has_finding(report, "allocation_churn")
            && (growths > 1 || !has_finding(report, "pool_churn"))
    );
}

/// The count and the bytes of what graphs allocated, and of what they freed.
fn by_graphs(report: &Report) -> [[u64; 2]; 2] {
    [("allocate", "allocated by a graph"), ("free", "freed by a graph")]
        .map(|(kind, name)| ["count", "bytes"].map(|key| number(report.row(kind, name), key)))
}

fn updated_and_nested_graphs_have_their_allocations(run: &Run) {
    let report = clean(run);
    let all = [5 * 3 + 2, (3 * 7 + 2 * 14 + 8 + 16) * MIB];
    assert_eq!((by_graphs(report), totals(report)[2]), ([all, all], 0));
}

/// The driver's own figure is 128 MiB reserved.
fn a_graphs_memory_counts_once(run: &Run) {
    let report = clean(run);
    assert_eq!(by_graphs(report), [[7, 600 * MIB], [5, 500 * MIB]]);
    assert_eq!(number(segment(report, "from_pool"), "peak_bytes"), 100 * MIB);
    assert_eq!((device_peak(report), totals(report)), ((16 + 128) * MIB, [8, 616 * MIB, 0]));
    assert_eq!(number(report.row("free", "cudaFreeAsync"), "bytes"), 2 * 50 * MIB);
}

fn a_block_counts_until_it_is_released_and_unmapped(run: &Run) {
    let report = clean(run);
    assert_eq!(
        (device_peak(report), totals(report)),
        ((16 + 4 * 32) * MIB, [13, (16 + 12 * 32) * MIB, 0])
    );
    let freed = ["cuMemUnmap", "cuMemRelease"].map(|it| number(report.row("free", it), "bytes"));
    assert_eq!(freed, [4 * 32 * MIB, 8 * 32 * MIB]);
    assert_eq!(report.row("other", "cuMemMap")["timed"], 12);
}

/// PyTorch first asks for fabric memory, which this GPU refuses. That is no error to list.
fn expandable_segments_have_their_bytes(run: &Run) {
    let report = clean(run);
    assert_eq!((device_peak(report), totals(report)), (600 * MIB, [90, 3 * 600 * MIB, 0]));
    assert_eq!(
        ["cuMemMap", "cuMemUnmap"].map(|it| number(report.row("other", it), "timed")),
        [90, 90]
    );
}

#[test]
fn a_refusal_that_nothing_makes_good_is_no_probe() {
    let second = super::machine::correlation_of("expandable", "cuMemCreate", 1);
    let report = Machine::new("expandable").with("STANDIN_UNTIL", second).record("init work");
    assert!(matches!(report.list("errors"), [only] if only["call"] == "cuMemCreate"), "{report}");
}

fn migrated(report: &Report) -> Vec<(&str, u64)> {
    let mut rows: Vec<_> = report
        .of_kind("migrate")
        .iter()
        .map(|it| (text(it, "name"), number(it, "bytes")))
        .collect();
    rows.sort_unstable();
    rows
}

fn a_kernel_has_its_page_faults(run: &Run) {
    let report = clean(run);
    assert_eq!(
        migrated(report),
        [("managed DtoH on fault", 16 * MIB), ("managed HtoD on fault", 16 * MIB)]
    );
    let touch = report.row("kernel", "touch");
    assert!(3 * number(touch, "page_fault_ns") > number(touch, "total_ns"), "{touch}");
    assert!(report.row("kernel", "tick")["page_fault_ns"].as_u64() <= Some(0));
    assert!(run.summary().contains("page faults on managed memory were being served"));
    // The kernel's line already has the migrations that served its faults.
    let migrations = report.of_kind("migrate");
    let outside_kernels = migrations
        .iter()
        .map(|it| number(it, "total_ns") - it["page_fault_ns"].as_u64().unwrap_or(0));
    assert_eq!(
        number(&report.json["stacks"]["without_site"], "device_ns"),
        outside_kernels.sum::<u64>()
    );
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_managed_variable_has_its_page_faults_on_a_gpu() {
    let run = Run::on_gpu(&[], "cumanaged once");
    assert!(number(clean(&run).row("kernel", "touch"), "page_fault_ns") > 0);
}

fn a_prefetch_spares_the_faults(run: &Run) {
    let report = clean(run);
    assert_eq!(
        migrated(report),
        [("managed DtoH on fault", 16 * MIB), ("managed HtoD prefetch", 16 * MIB)]
    );
    assert!(report.row("kernel", "touch")["page_fault_ns"].is_null());
}

#[test]
fn a_system_that_cannot_record_migrations_is_named() {
    let fault = "28 0 cuptiActivityConfigureUnifiedMemoryCounter";
    let report = Machine::new("managed").with("STANDIN_FAULT", fault).record("init work");
    expect_missed(&report, &["managed memory are missing", "error 28"]);
    report.expect_timed("touch", 1);
}

fn children_are_said_to_be_missing(run: &Run) {
    assert_eq!(run.report.warnings(), ["device_launches"]);
    run.report.expect_timed("parent", 5);
    // Loading the module counts as compilation. Making the context, which takes longer, does not.
    let context_ns = number(run.report.row("other", "cuDevicePrimaryCtxRetain"), "total_ns");
    assert!(number(&run.report.json["wall_time"], "driver_ns") >= context_ns);
}
