//! Every kind of enqueue, build and allocation is recorded under its kind, with its bytes.

use crate::support::{Scene, TRACE, check, matches_truth, number};

cases! {
    buffer_commands on pocl, pocl_toolkit, gpu => matches_truth("enqueues buffers");
    image_commands on pocl, pocl_toolkit, gpu => matches_truth("enqueues images");
    svm_commands on pocl, pocl_toolkit, gpu => matches_truth("enqueues svm");
    host_to_host_copy on pocl, gpu => is_not_on_the_device();
    kernels_and_tasks on pocl, pocl_toolkit, gpu => matches_truth("enqueues kernels");
    native_kernel on pocl, pocl_toolkit => matches_truth("enqueues native");
    markers_and_barriers on pocl, pocl_toolkit, gpu => check("enqueues markers");
    enqueued_wait on null, null_toolkit => check("enqueues wait-for-events");

    compile_and_link on pocl, pocl_toolkit, gpu => compiles_and_links();
    build_with_a_callback on pocl, gpu => matches_truth("builds notify");
    program_from_a_binary on pocl, gpu => matches_truth("builds binary");
    all_kernels_of_a_program on pocl, gpu => matches_truth("builds all-kernels");
    cloned_kernel on pocl => matches_truth("builds clone");
    variants on pocl, null, gpu => variants_of_one_name_share_a_row();

    peak_of_buffers on pocl, gpu => memory_adds_up("memory buffers");
    peak_of_images_and_svm on pocl, gpu => memory_adds_up("memory images-and-svm");
}

/// The test runs once for each loader, and with its own cache no other run can be writing what PoCL links.
fn compiles_and_links(scene: &Scene) {
    let cache = tempfile::tempdir().unwrap();
    matches_truth(&scene.with("POCL_CACHE_DIR", cache.path()), "builds link");
}

fn is_not_on_the_device(scene: &Scene) {
    scene.record("enqueues svm");
    let table = scene.kernelscope(&["report", TRACE]).run().expect_status(0).stdout;
    let (device, host) = table.split_once("On the host").unwrap();
    let has_copy = |part: &str| {
        part.lines().any(|row| row.starts_with("clEnqueueSVMMemcpy") && row.contains("1.00 kB"))
    };
    assert_eq!([device, host].map(has_copy), [false, true], "{table}");
}

fn variants_of_one_name_share_a_row(scene: &Scene) {
    assert_eq!(matches_truth(scene, "builds variants").report.counts("tick"), [10]);
}

fn memory_adds_up(scene: &Scene, line: &str) {
    let checked = check(scene, line);
    let (truth, report) = (&checked.truth, &checked.report);
    assert_eq!(report.json["peak_memory_bytes"], truth.saw("peak_bytes"));
    assert_eq!(report.list("devices")[0]["peak_memory_bytes"], truth.saw("peak_bytes"));
    for kind in ["allocate", "free"] {
        let bytes: u64 = report.of_kind(kind).iter().map(|row| number(row, "bytes")).sum();
        assert_eq!(i64::try_from(bytes), Ok(truth.saw("allocated_bytes")), "{kind} in {report}");
    }
}
