//! A descendant that loses kernelscope's variables is recorded if the agent still loads, and is named otherwise.

use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use kernelscope_testkit::python;

use crate::support::{Report, Scene, TRACE, argv, text, wait_until, workload};

cases! {
    regions_dropped on pocl, null, null_toolkit => is_recorded("env -u KERNELSCOPE_REGIONS \"$@\"");
    regions_dropped_by_the_program on null => is_recorded("exec env -u KERNELSCOPE_REGIONS \"$@\"");
    regions_overwritten on null => is_recorded("KERNELSCOPE_REGIONS=/nowhere \"$@\"; true");
    cleared on pocl, null, null_toolkit => is_named(CLEARED, "OPENCL_LAYERS");
    layers_overwritten on null => is_named("OPENCL_LAYERS= OCL_ICD_LAYERS= \"$@\"; true", "OPENCL_LAYERS");
    drivers_overwritten on null_toolkit => is_named("OCL_ICD_FILENAMES= \"$@\"; true", "OCL_ICD_FILENAMES");
}

/// Keeps only what picks the test's driver and loader.
const CLEARED: &str = r#"env -i PATH="$PATH" OCL_ICD_VENDORS="$OCL_ICD_VENDORS" POCL_CACHE_DIR="$POCL_CACHE_DIR" \
    LD_LIBRARY_PATH="$LD_LIBRARY_PATH" "$@"; true"#;

fn under(script: &str, program: Vec<OsString>) -> Vec<OsString> {
    [argv(&["sh", "-c", script, "sh"]), program].concat()
}

fn is_recorded(scene: &Scene, script: &str) {
    scene.profiled(&under(script, workload("clwork storm 100"))).run().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 100);
    assert!(report.complete() && report.warnings().is_empty(), "{report}");
}

#[track_caller]
fn expect_named(report: &Report, words: &[&str]) {
    assert!(!report.complete() && report.warnings() == ["recorder_failed"], "{report}");
    let message = text(&report.list("warnings")[0], "message");
    assert!(words.iter().all(|it| message.contains(it)), "{message}");
}

/// Runs a program that prints a line once it has a driver, and ends with its input.
fn run_while_watched(scene: &Scene, program: &[OsString]) -> Report {
    let mut running = scene.profiled(program).start();
    running.step(10);
    // kernelscope looks every few milliseconds, and shows nothing until the process has ended.
    std::thread::sleep(Duration::from_secs(1));
    running.finish().expect_status(0);
    scene.report()
}

fn is_named(scene: &Scene, script: &str, variable: &str) {
    let report = run_while_watched(scene, &under(script, workload("stepper")));
    expect_named(&report, &["stepper", "(process ", variable]);
}

fn python_running(code: &str) -> Vec<OsString> {
    [vec![python().into()], argv(&["-c", code])].concat()
}

#[test]
fn a_process_that_clears_its_own_environment_is_named_without_a_cause() {
    let code = "import ctypes, os, sys\n\
                for name in ['OPENCL_LAYERS', 'OCL_ICD_LAYERS']: del os.environ[name]\n\
                ctypes.CDLL('libOpenCL.so.1').clGetPlatformIDs(0, None, ctypes.byref(ctypes.c_uint()))\n\
                print(flush=True); sys.stdin.read()";
    let report = run_while_watched(&Scene::null(), &python_running(code));
    expect_named(&report, &["python", "The cause is not known"]);
}

#[test]
fn a_run_without_a_trace_says_what_was_not_recorded() {
    let scene = Scene::null();
    let program = under(CLEARED, workload("stepper"));
    let mut running = scene.profiled_with(&["--no-trace"], &program).start();
    running.step(10);
    std::thread::sleep(Duration::from_secs(1));
    let said = running.finish().expect_status(0).stderr;
    assert!(said.contains("Part of the program was not recorded: stepper"), "{said}");
    assert!(!said.contains("..") && !said.contains("No GPU work"), "{said}");
}

#[test]
fn a_process_that_is_left_running_is_named() {
    let scene = Scene::null();
    let script = format!("exec 3<&0; ({CLEARED}) <&3 >out & until [ -s out ]; do sleep 0.05; done");
    let mut running = scene.profiled(&under(&script, workload("stepper"))).start();
    running.send("10");
    running.wait().expect_status(0);
    std::thread::sleep(Duration::from_secs(1));
    running.finish();
    wait_until("the trace is finished", || scene.files() == ["out", TRACE]);
    expect_named(&scene.report(), &["stepper"]);
}

/// Any library stands for CUDA's driver, and any file for its device.
#[test]
fn cuda_counts_only_once_it_has_a_context() {
    for has_context in [false, true] {
        let scene = Scene::no_driver();
        let library = &kernelscope_testkit::Driver::Null.libraries()[0];
        fs::copy(library, scene.path("libcuda.so.1")).unwrap();
        fs::write(scene.path("nvidia-uvm"), "device").unwrap();
        let code = format!(
            "import ctypes, mmap, os, sys\n\
             ctypes.CDLL('./libcuda.so.1')\n\
             if {}: context = mmap.mmap(os.open('nvidia-uvm', os.O_RDWR), 0)\n\
             print(flush=True); sys.stdin.read()",
            u8::from(has_context)
        );
        let report = run_while_watched(&scene, &under(CLEARED, python_running(&code)));
        match has_context {
            true => expect_named(&report, &["libcuda.so.1", "CUDA_INJECTION64_PATH"]),
            false => assert!(report.complete(), "{report}"),
        }
    }
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn pytorch_without_the_agent_is_named_on_a_gpu() {
    let torch = |code: &str| {
        argv(&["python3", "-c", &format!("import torch, time; {code}; time.sleep(1)")])
    };
    let (scene, script) = (Scene::gpu(), "env -u CUDA_INJECTION64_PATH \"$@\"; true");
    scene.profiled(&under(script, torch("torch.ones(9)"))).run().expect_status(0);
    assert!(scene.report().complete(), "{}", scene.report());
    scene.profiled(&under(script, torch("torch.ones(9, device='cuda')"))).run().expect_status(0);
    expect_named(&scene.report(), &["libcuda.so", "CUDA_INJECTION64_PATH"]);
}

#[test]
fn processes_that_are_recorded_raise_no_alarm_as_they_start() {
    let scene = Scene::pocl();
    let script = "for i in 1 2 3 4; do \"$@\" & env -i sleep 0.1; done; wait";
    scene.profiled(&under(script, workload("clwork storm 10"))).run().expect_status(0);
    let report = scene.report();
    report.expect_timed("tick", 40);
    assert!(report.complete(), "{report}");
}
