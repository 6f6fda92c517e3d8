//! Finding NVIDIA's libraries, and what is said when there can be no counters.

use std::path::Path;

use kernelscope_testkit::StandIn;

use super::machine::{Machine, sensors};

#[test]
fn no_driver() {
    let machine = Machine::new().without("libcuda.so.1");
    let report = machine.expect_no_counters("libcuda.so.1", "use its own profiler");
    assert!(sensors(&report).is_null());
}

#[test]
fn no_gpu() {
    Machine::new().with("STANDIN_GPUS", "0").expect_no_counters("finds no GPU", "nvidia-smi");
}

#[test]
fn a_driver_too_old_for_any_cupti() {
    Machine::new().with("STANDIN_CUDA", "11080").expect_no_counters("CUDA 11", "update");
}

#[test]
fn another_vendors_device() {
    for uuid in ["0", "9"] {
        let machine = Machine::new().with("NULLCL_UUID", uuid);
        let report = machine.expect_no_counters("none of the NVIDIA GPUs", "its own profiler");
        assert!(sensors(&report).is_null());
    }
}

#[test]
fn no_cupti_with_unshare() {
    for (version, package) in [("13000", "nvidia-cuda-cupti`"), ("12080", "cupti-cu12`")] {
        let machine = Machine::new().without("libcupti.so.13").without("libcupti.so.12");
        let machine = machine.without_toolkits().with_folder("PATH", "bin").with_folder("HOME", "");
        machine.with("STANDIN_CUDA", version).expect_no_counters("was not found", package);
    }
}

#[test]
fn a_bad_kernelscope_cupti_is_not_passed_over() {
    for (path, cause) in
        [("absent.so", "No such file"), ("loaded/libcuda.so.1", "undefined symbol")]
    {
        let machine = Machine::new().with_folder("KERNELSCOPE_CUPTI", path);
        machine.expect_no_counters(cause, "correct or unset it");
    }
}

#[test]
fn cupti_is_found_where_it_is_installed_and_is_no_newer_than_the_driver() {
    let wheel = "it/lib/python3.12/site-packages/nvidia";
    for (variable, value, version, path) in [
        ("KERNELSCOPE_CUPTI", "it/mine.so", "13000", "it/mine.so"),
        ("CUDA_HOME", "it", "13000", "it/extras/CUPTI/lib64/libcupti.so.13"),
        ("CUDA_HOME", "[it]", "13010", "[it]/lib64/libcupti.so.13"),
        ("VIRTUAL_ENV", "it", "13000", &format!("{wheel}/cu13/lib/libcupti.so.13")),
        ("VIRTUAL_ENV", "it", "12080", &format!("{wheel}/cuda_cupti/lib/libcupti.so.12")),
    ] {
        let machine = Machine::new().without("libcupti.so.13").without("libcupti.so.12");
        let machine = machine.with_folder(variable, value).with("STANDIN_CUDA", version);
        let too_new = if version < "13" { 13 } else { 14 };
        machine.install(StandIn::Cupti, &format!("it/lib/libcupti.so.{too_new}"));
        machine.install(StandIn::Cupti, path);
        assert!(machine.run(1).0.warnings().is_empty());
        assert_eq!(Path::new(&machine.log("load")[0].2), machine.folder.path().join(path));
    }
}

#[test]
fn each_refusal_names_its_cause_and_remedy() {
    for (code, call, cause, remedy) in [
        ("35", "cuptiPmSamplingGetCounterAvailability", "denies", "NVreg_RestrictProfiling"),
        ("35", "cuptiPmSamplingEnable", "denies", "CAP_SYS_ADMIN"),
        ("46", "cuptiProfilerHostInitialize", "this chip", "Turing"),
        ("27", "cuptiPmSamplingSetConfig", "this chip", "Turing"),
        ("43", "cuptiPmSamplingEnable", "MIG", "a whole GPU"),
        ("26", "cuptiPmSamplingGetCounterAvailability", "another sampler", "dcgmi"),
        ("999", "cuptiPmSamplingStart", "cuptiPmSamplingStart gave error 999", "matches the"),
    ] {
        Machine::failing(code, 0, call).expect_no_counters(cause, remedy);
    }
}
