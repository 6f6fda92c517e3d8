//! What every backend must do. Each case is a test of each backend, and checks computed results.
//!
//! A case opens one device, which costs a GPU about 0.3 s, so cases are few and broad. Faults are
//! only injected: no kernel here goes wrong on the device.

mod dispatches;
mod ordering;
mod recovery;
mod timing;
mod transfers;
mod zeros;

use crate::support::Rig;
use kernelscope::runtime::{Architecture, Backend};
use kernelscope_testkit::{Driver, isolated};

/// Makes a module of every case. `$host` is given a way to open a rig, and the case.
macro_rules! suite {
    ($backend:ident, $host:path $(, #[$attribute:meta])?) => {
        mod $backend {
            use super::*;
            cases! { $host, [$($attribute)?],
                plain transfers::ranges_of_any_element_size_arrive_whole,
                plain transfers::every_storage_holds_what_is_written,
                plain transfers::each_transfer_has_its_segment_and_pattern,
                plain zeros::no_reader_sees_leftovers,
                plain zeros::only_what_is_read_unwritten_is_zeroed,
                faulty zeros::no_failure_uncovers_leftovers,
                plain dispatches::every_texel_goes_through_a_kernel,
                plain dispatches::offsets_constants_and_threadgroups_reach_the_kernel,
                plain dispatches::each_launch_of_a_kernel_has_its_own_arguments,
                plain dispatches::launches_at_many_offsets_can_be_under_way_together,
                plain dispatches::an_encoder_runs_its_dispatches_in_order,
                plain dispatches::a_compile_error_has_the_compilers_text,
                faulty dispatches::an_encoder_refuses_before_the_driver_sees,
                plain ordering::a_buffer_orders_its_work_on_any_streams,
                plain ordering::an_event_orders_two_streams,
                plain ordering::a_graph_computes_and_can_be_awaited,
                plain ordering::a_dropped_buffer_outlives_its_work,
                plain timing::pairs_measurements_and_benchmarks_agree,
                plain timing::the_profile_has_every_command,
                faulty recovery::the_probe_runs_a_kernel,
                faulty recovery::each_recoverable_error_ends_in_the_right_result,
                faulty recovery::a_lost_device_computes_again,
                faulty recovery::the_fallback_computes_what_the_device_would,
            }
        }
    };
}

macro_rules! cases {
    ($host:path, $attributes:tt, $($rig:ident $topic:ident::$case:ident,)*) => {
        $(cases!($host, $attributes, $rig $topic::$case);)*
    };
    ($host:path, [$($attribute:meta)?], $rig:ident $topic:ident::$case:ident) => {
        #[test]
        $(#[$attribute])?
        fn $case() {
            $host(Rig::$rig, $topic::$case);
        }
    };
}

suite!(cpu, on_cpu);
#[cfg(target_os = "linux")]
suite!(pocl, on_pocl);
#[cfg(target_os = "linux")]
suite!(gpu, on_gpu, #[ignore = "needs a GPU"]);
#[cfg(all(feature = "metal", target_os = "macos"))]
suite!(metal, on_metal);
#[cfg(all(feature = "metal", metal_stand_in))]
suite!(metal_apple_silicon, on_apple_stand_in);
#[cfg(all(feature = "metal", metal_stand_in))]
suite!(metal_discrete, on_discrete_stand_in);

/// A driver's state is the process's, and the suite gives each case on PoCL a process of its own.
#[cfg(target_os = "linux")]
#[test]
fn runtimes_on_several_threads_share_a_driver() {
    let cases: [fn(&Rig); 6] = [
        dispatches::a_compile_error_has_the_compilers_text,
        dispatches::each_launch_of_a_kernel_has_its_own_arguments,
        ordering::a_buffer_orders_its_work_on_any_streams,
        ordering::a_dropped_buffer_outlives_its_work,
        ordering::a_graph_computes_and_can_be_awaited,
        recovery::a_lost_device_computes_again,
    ];
    isolated(Driver::Pocl, &[], || {
        std::thread::scope(|scope| {
            for case in cases {
                scope.spawn(move || case(&Rig::faulty(Backend::opencl())));
            }
        });
    });
}

fn on_cpu(open: fn(Backend) -> Rig, case: fn(&Rig)) {
    case(&open(Backend::cpu()));
}

fn on_pocl(open: fn(Backend) -> Rig, case: fn(&Rig)) {
    isolated(Driver::Pocl, &[], || {
        let rig = open(Backend::opencl());
        let device = rig.device();
        assert_eq!((device.backend, device.architecture), ("opencl", Architecture::Cpu));
        case(&rig);
    });
}

fn on_gpu(open: fn(Backend) -> Rig, case: fn(&Rig)) {
    let rig = open(Backend::opencl());
    assert_ne!(rig.device().architecture, Architecture::Cpu, "{}", rig.device().name);
    case(&rig);
}

#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
fn on_metal(open: fn(Backend) -> Rig, case: fn(&Rig)) {
    let rig = open(Backend::metal());
    assert_eq!(rig.device().backend, "metal");
    case(&rig);
}

#[cfg(all(feature = "metal", metal_stand_in))]
fn on_apple_stand_in(open: fn(Backend) -> Rig, case: fn(&Rig)) {
    crate::metal::with_devices("apple", || on_metal(open, case));
}

#[cfg(all(feature = "metal", metal_stand_in))]
fn on_discrete_stand_in(open: fn(Backend) -> Rig, case: fn(&Rig)) {
    crate::metal::with_devices("discrete", || on_metal(open, case));
}
