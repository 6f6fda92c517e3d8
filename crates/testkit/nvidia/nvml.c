// Stands in for libnvidia-ml.so.1. GPU n draws a steady 200 + n watts.
#include "stand_in.h"
#include <nvml.h>
#include <stdint.h>
#include <time.h>

static unsigned watts(nvmlDevice_t device) { return 199 + (uintptr_t)device; }

nvmlReturn_t nvmlInit_v2(void) {
    MAY_FAIL();
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) { return NVML_SUCCESS; }

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    for (int gpu = 0; gpu < gpus(); gpu++) {
        char own[48] = "GPU";
        for (int at = 0; at < 16; at++) {
            int starts_group = at == 0 || at == 4 || at == 6 || at == 8 || at == 10;
            sprintf(own + strlen(own), "%s%02x", starts_group ? "-" : "", uuid_byte(gpu, at));
        }
        *device = (nvmlDevice_t)(uintptr_t)(gpu + 1);
        if (!strcmp(own, uuid)) return NVML_SUCCESS;
    }
    return NVML_ERROR_NOT_FOUND;
}

#define ANSWER(place, value) \
    MAY_FAIL();              \
    (void)device;            \
    place = value;           \
    return NVML_SUCCESS

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned *mw) { ANSWER(*mw, 1000 * watts(device)); }

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *mj) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    ANSWER(*mj, watts(device) * (now.tv_sec * 1000ull + now.tv_nsec / 1000000));
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *mhz) {
    ANSWER(*mhz, clock == NVML_CLOCK_SM ? 1500 : clock == NVML_CLOCK_MEM ? 2600 : 1);
}

nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *mhz) {
    ANSWER(*mhz, clock == NVML_CLOCK_SM ? 2000 : 1);
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *celsius) {
    ANSWER(*celsius, sensor == NVML_TEMPERATURE_GPU ? 61 : 1);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    REQUIRE(memory->version == nvmlMemory_v2);
    ANSWER(memory->used, 3000000000);
}

// Idleness is among the reasons, and is no throttling.
nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device, unsigned long long *reasons) {
    ANSWER(*reasons, nvmlClocksEventReasonGpuIdle | nvmlClocksEventReasonSwPowerCap);
}
