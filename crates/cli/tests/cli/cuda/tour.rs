//! What `cuwork tour` does, read off its source.

use serde_json::json;

use crate::support::{Report, number, text};

const MIB: u64 = 1 << 20;
pub(super) const REVERSE: &str = "void shapes::reverse<float, 128>(float*)";
pub(super) const KERNELS: u64 = 26;

#[track_caller]
pub(super) fn expect_commands(report: &Report) {
    let kernels = [("tick", 7 + 4), ("tock", 1 + 4), ("tack", 4), ("spin", 1), (REVERSE, 5)];
    assert_eq!(report.of_kind("kernel").len(), kernels.len(), "{report}");
    kernels.into_iter().for_each(|(name, count)| report.expect_timed(name, count));
    assert!((2_000_000..2_100_000).contains(&number(report.row("kernel", "spin"), "total_ns")));
    for (kind, name, count, bytes) in [
        ("host_to_device", "memcpy HtoD pageable", 1, MIB),
        ("device_to_host", "memcpy DtoH pageable", 1, MIB / 2),
        ("host_to_device", "memcpy HtoD pinned", 1, 2 * MIB),
        ("device_to_host", "memcpy DtoH pinned", 1, MIB / 4),
        ("device_to_device", "memcpy DtoD", 1, 4 * MIB),
        ("fill", "memset", 1, 3 * MIB),
        ("allocate", "cudaMalloc", 2, 20 * MIB),
        ("allocate", "cudaMallocHost", 1, 2 * MIB),
        ("allocate", "cudaMallocManaged", 1, 4096),
        ("allocate", "cudaMallocAsync", 1, 3 * MIB),
        ("free", "cudaFree", 2, 4 * MIB + 4096),
        ("free", "cudaFreeHost", 1, 2 * MIB),
    ] {
        let row = report.row(kind, name);
        assert_eq!([number(row, "timed"), number(row, "bytes")], [count, bytes], "{row}");
    }
}

/// For a tour that was built with CUDA 13, as the saved ones were.
#[track_caller]
pub(super) fn expect_all(report: &Report) {
    expect_all_of(report, false);
}

#[track_caller]
pub(super) fn expect_all_of(report: &Report, is_cuda_12: bool) {
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
    expect_commands(report);
    for (kind, name, count) in [
        ("wait", "cudaStreamSynchronize", 3),
        ("wait", "cudaEventSynchronize", 1),
        ("wait", "cudaDeviceSynchronize", 1),
        ("queue", "cudaStreamWaitEvent", 1),
        // The three that were captured, and so did not run.
        ("other", "cudaLaunchKernel", 3),
        ("other", "cudaGraphInstantiate", 1),
    ] {
        assert_eq!(number(report.row(kind, name), "timed"), count, "{name} in {report}");
    }
    let errors: Vec<_> =
        report.list("errors").iter().map(|it| (text(it, "call"), text(it, "code"))).collect();
    assert_eq!(errors.len(), 2, "{report}");
    assert!(errors.contains(&("cudaMalloc", "cudaErrorMemoryAllocation")), "{report}");
    let code =
        if is_cuda_12 { "cudaErrorInvalidConfiguration" } else { "CUDA_ERROR_INVALID_VALUE" };
    assert!(errors.contains(&("cudaLaunchKernel", code)), "{report}");

    let reverse = report.row("kernel", REVERSE);
    assert_eq!(reverse["short_name"], "reverse<float, 128>");
    let launch = &reverse["launch"];
    assert_eq!([&launch["grid"], &launch["block"]], [&json!([3, 2, 1]), &json!([128, 1, 1])]);
    assert!(launch["shared_memory_bytes"] == 512 + 256 && number(launch, "registers") >= 8);
    // It is launched as 2 blocks of 32 and as 1 of 64.
    assert!(report.row("kernel", "tock")["launch"]["block"].is_null());

    let [device] = report.list("devices") else { panic!("{report}") };
    assert!(device["api"] == "cuda" && text(device, "name").starts_with("NVIDIA"), "{device}");
    // The pool takes 32 MiB to hand out 3.
    assert_eq!(number(device, "peak_memory_bytes"), (20 + 32) * MIB + 4096);
    assert!(number(&report.json["wall_time"], "kernel_wait_ns") > 1_000_000);
}
