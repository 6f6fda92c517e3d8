//! A driver call that has no record when it is short gets a row when it takes long.

use crate::support::{Scene, number, workload};

cases! {
    each_sort_of_call on null, null_toolkit => long_calls_have_rows();
    compiling_in_a_query on pocl => the_query_is_time_in_the_driver();
}

fn long_calls_have_rows(scene: &Scene) {
    const CALL_NS: u64 = 200_000;
    let scene = scene.with("NULLCL_CALL_NS", CALL_NS.to_string());
    scene.record("queries each");
    let report = scene.report();
    for call in [
        "clCreateProgramWithSource",
        "clCreateKernel",
        "clSetKernelArg",
        "clGetContextInfo",
        "clGetCommandQueueInfo",
        "clGetMemObjectInfo",
        "clGetProgramInfo",
        "clGetKernelInfo",
        "clGetKernelWorkGroupInfo",
        "clGetEventInfo",
        "clGetEventProfilingInfo",
        "clRetainMemObject",
        "clRetainContext",
        "clReleaseEvent",
        "clReleaseKernel",
        "clReleaseProgram",
        "clReleaseCommandQueue",
    ] {
        let row = report.row("other", call);
        assert_eq!(number(row, "count"), 1, "{row}");
        assert!(number(row, "total_ns") >= CALL_NS * 99 / 100, "{row}");
    }
    // A loader makes these calls too.
    for call in ["clGetPlatformInfo", "clGetDeviceInfo"] {
        report.row("other", call);
    }
}

fn the_query_is_time_in_the_driver(scene: &Scene) {
    let cache = tempfile::tempdir().unwrap();
    let scene = scene.with("POCL_CACHE_DIR", cache.path());
    let query_ns = number(&scene.record("queries binaries").json(), "query_ns");
    let report = scene.report();
    let recorded_ns = number(report.row("other", "clGetProgramInfo"), "total_ns");
    assert!((query_ns / 2..=query_ns).contains(&recorded_ns), "{recorded_ns} of {query_ns} ns");
    assert!(number(&report.json["wall_time"], "driver_ns") >= recorded_ns, "{}", report.json);
}

#[test]
fn short_calls_have_no_record() {
    let scene = Scene::null();
    scene.profiled(&workload("churn user-events 10000")).run().expect_status(0);
    // Of 20,000 releases, only those during which the thread lost its processor are long.
    let report = scene.report();
    let long: u64 =
        report.rows("other", "clReleaseEvent").iter().map(|it| number(it, "count")).sum();
    assert!(long < 1000, "{report}");
}
