//! Hardware counters for a session's kernels, and for a device as a whole.

use crate::gpu::{Gpu, on_pocl};
use kernelscope::opencl::opencl3::device::Device;
use kernelscope::opencl::opencl3::kernel::Kernel;
use kernelscope::opencl::opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use kernelscope::opencl::opencl3::program::Program;
use kernelscope::opencl::{Command, default_device, hardware_counters, sample_counters};
use kernelscope::{AccessPattern, Bound, Error, Format, Kind, Profile, Session};
use kernelscope_testkit::{Driver, StandIn, isolated};
use std::ptr::{null, null_mut};

#[test]
fn without_counters_the_calls_say_why_and_the_session_times_as_usual() {
    on_pocl(|gpu| {
        let (device, session) = (default_device().unwrap(), Session::begin("plain").unwrap());
        for refusal in [hardware_counters(&device).map(drop), sample_counters(&session, &device)] {
            let said = refusal.unwrap_err().to_string();
            assert!(said.contains(&device.name().unwrap()) && said.contains("NVIDIA"), "{said}");
        }
        let null = hardware_counters(&Device::new(null_mut()));
        assert!(matches!(null, Err(Error::NullHandle("device"))));

        session.track(gpu.command(&gpu.launch(None))).unwrap();
        let profile = session.end().unwrap();
        let kernel = &profile.statistics().by_name[0];
        assert_eq!((kernel.timed, &kernel.counters), (1, &None));
        assert_eq!(profile.memory_operations().count(), 0);
        assert!(matches!(sample_counters(&session, &device), Err(Error::Ended)));
    });
}

/// Runs `test` on the null driver's device, as a GPU of the stand-ins for NVIDIA's libraries.
fn on_stand_ins(fault: &str, test: impl FnOnce(Device)) {
    let [cuda, cupti, nvml] = [StandIn::Cuda, StandIn::Cupti, StandIn::Nvml].map(StandIn::library);
    let folders = std::env::join_paths([&cuda, &nvml].map(|it| it.parent().unwrap())).unwrap();
    let variables = [
        ("LD_LIBRARY_PATH", folders.to_str().unwrap()),
        ("KERNELSCOPE_CUPTI", cupti.to_str().unwrap()),
        ("NULLCL_UUID", "1"),
        ("STANDIN_FAULT", fault),
    ];
    isolated(Driver::Null, &variables, || test(default_device().unwrap()));
}

#[test]
fn a_devices_counters_have_the_documented_names() {
    on_stand_ins("", |device| {
        let values = hardware_counters(&device).unwrap();
        let names = "active_ns clock_mhz dram_read_bytes dram_write_bytes energy_mj instructions max_clock_mhz \
            memory_clock_mhz memory_used_bytes power_mw sampled_ns temperature_c throttling";
        assert!(values.keys().eq(names.split(' ')), "{values:?}");
        assert_eq!((values["power_mw"], values["active_ns"]), (200_000.0, 0.0));
    });
}

#[test]
fn a_session_ends_though_cupti_hangs() {
    on_stand_ins("hang 1 cuptiPmSamplingDisable", |device| {
        let session = Session::begin("held up").unwrap();
        sample_counters(&session, &device).unwrap();
        let profile = session.end().unwrap().to_string();
        assert!(profile.contains("CUPTI stopped"), "{profile}");
    });
}

#[test]
fn a_start_that_hangs_is_an_error_and_leaves_no_warning() {
    on_stand_ins("hang 1 cuptiPmSamplingEnable", |device| {
        let session = Session::begin("held up").unwrap();
        let said = sample_counters(&session, &device).unwrap_err().to_string();
        let profile = session.end().unwrap().to_string();
        assert!(said.contains("CUPTI stopped") && !profile.contains("CUPTI"), "{said}{profile}");
    });
}

/// The profile of a trace recorded on an H100, and of its copy.
#[test]
fn a_trace_with_counters_gives_them_and_keeps_them_in_a_copy() {
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/../cli/tests/stored/v1-counters.kscope");
    let (profile, folder) = (Profile::open(stored).unwrap(), tempfile::tempdir().unwrap());
    let kernel = profile.statistics().operation(Kind::Kernel, "stride4").unwrap();
    let counters = kernel.counters.as_ref().unwrap();
    // Of the 20 sectors that a warp moves, it needs 8.
    assert!((counters.coalescing_efficiency.unwrap() - 0.4).abs() < 0.01, "{counters:?}");
    assert_eq!(counters.bound_by, Some(Bound::Memory));

    let launches =
        profile.memory_operations().map(Result::unwrap).filter(|it| it.name == "stride4");
    let figures: Vec<_> =
        launches.map(|it| (it.access.pattern, it.access.cache_hit_rate)).collect();
    let expected = (Some(AccessPattern::Scattered), counters.cache_hit_rate);
    assert_eq!(figures, vec![expected; kernel.count as usize]);

    let path = folder.path().join("copy.kscope");
    profile.export(&path, Format::Trace).unwrap();
    let copy = Profile::open(&path).unwrap();
    assert_eq!((copy.statistics(), copy.to_string()), (profile.statistics(), profile.to_string()));

    let path = folder.path().join("copy.json");
    profile.export(&path, Format::Json).unwrap();
    let accesses =
        |it: &Profile| it.memory_operations().map(|it| it.unwrap().access).collect::<Vec<_>>();
    assert_eq!(accesses(&Profile::open_json(&path).unwrap()), accesses(&profile));
}

#[test]
#[ignore = "needs a GPU: run scripts/test-gpu"]
fn a_session_on_the_gpu_counts_the_bytes_that_each_kernel_moves() {
    const ITEMS: usize = 1 << 30;
    const LAUNCHES: usize = 50;
    isolated(Driver::Gpu, &[], || {
        let (Gpu { queue, context, .. }, device) = (&Gpu::new(), default_device().unwrap());
        let source = "kernel void raise(global float *x) { x[get_global_id(0)] += 1; }
            kernel void clear(global float *x) { x[get_global_id(0)] = 0; }";
        let program = Program::create_and_build_from_source(context, source, "").unwrap();
        let kernels = ["raise", "clear"].map(|name| Kernel::create(&program, name).unwrap());
        // SAFETY: no host memory is lent.
        let x = unsafe { Buffer::<f32>::create(context, CL_MEM_READ_WRITE, ITEMS, null_mut()) }
            .unwrap();
        // SAFETY: that is the kernel's one argument, and it has a float for each work-item.
        let launch = |kernel: &Kernel| unsafe {
            kernel.set_arg(0, &x.get()).unwrap();
            queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &ITEMS, null(), &[]).unwrap()
        };
        kernels.iter().for_each(|it| launch(it).wait().unwrap());

        let session = Session::begin("counted").unwrap();
        sample_counters(&session, &device).unwrap();
        let said = hardware_counters(&device).unwrap_err().to_string();
        assert!(said.contains("another sampler"), "{said}");
        for kernel in kernels.iter().cycle().take(2 * LAUNCHES) {
            session.track(Command::kernel(kernel, &launch(kernel))).unwrap();
        }
        let profile = session.end().unwrap();
        println!("{profile}");
        for (name, share_read) in [("raise", 1.0), ("clear", 0.0)] {
            let kernel = profile.statistics().operation(Kind::Kernel, name).unwrap();
            let it = kernel.counters.as_ref().unwrap();
            for (bytes, truth) in [(it.dram_read_bytes, share_read), (it.dram_write_bytes, 1.0)] {
                let share = bytes.unwrap() as f64 / (4 * ITEMS * LAUNCHES) as f64;
                assert!((share - truth).abs() < 0.03, "{name}: {it:?}");
            }
        }

        let values = hardware_counters(&device).unwrap();
        println!("{values:?}");
        assert!(values["sampled_ns"] > 5e7 && values["power_mw"] > 1e4);
        assert_eq!(values["instructions"], 0.0);
    });
}
