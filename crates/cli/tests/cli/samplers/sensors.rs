//! Sensors and counters each go on without the other.

use std::time::{Duration, Instant};

use super::machine::{Machine, expect_the_true_figures, expect_warning, sensors};

#[test]
fn sensors_are_read_without_counters() {
    let (report, _) = Machine::failing("35", 0, "cuptiPmSamplingEnable").run(4);
    assert_eq!(sensors(&report)["power_max_w"], 200.0);
}

#[test]
fn counters_are_sampled_without_sensors() {
    let all = "nvmlDeviceGetPowerUsage nvmlDeviceGetTotalEnergyConsumption nvmlDeviceGetClockInfo \
               nvmlDeviceGetMaxClockInfo nvmlDeviceGetTemperature nvmlDeviceGetMemoryInfo_v2 \
               nvmlDeviceGetCurrentClocksThrottleReasons";
    for machine in [
        Machine::new().without("libnvidia-ml.so.1"),
        Machine::failing("9", 0, "nvmlInit_v2"),
        Machine::failing("3", 0, all),
    ] {
        let (report, _) = machine.run(2);
        expect_warning(&report, "were not read", "nvidia-smi");
        expect_the_true_figures(&report);
        assert!(sensors(&report).is_null());
    }
}

#[test]
fn a_sensor_that_does_not_answer_is_absent() {
    let (report, _) = Machine::failing("3", 0, "nvmlDeviceGetPowerUsage").run(4);
    let read = sensors(&report);
    assert!(read["power_max_w"].is_null() && read["temperature_max_c"] == 61, "{read}");
    // One that misses a turn does not count as zero.
    let (report, _) = Machine::failing("999", 3, "nvmlDeviceGetClockInfo").run(8);
    assert_eq!(sensors(&report)["clock_mean_mhz"], 1500.0);
}

#[test]
fn a_sensor_that_hangs_holds_nothing_up_and_is_not_blamed_on_cupti() {
    let machine = Machine::failing("hang", 1, "nvmlDeviceGetPowerUsage");
    let (began, (report, _)) = (Instant::now(), machine.run(2));
    expect_warning(&report, "NVML", "nvidia-smi");
    expect_the_true_figures(&report);
    assert!(began.elapsed() < Duration::from_secs(10) && sensors(&report).is_null());
    machine.await_no_sampler();
}
