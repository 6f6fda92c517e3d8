// Stands in for libcuda.so.1, as far as listing the GPUs and letting a profiler in.
#include "stand_in.h"
#include <cuda.h>

// A handle is not its ordinal, so that a caller cannot confuse the two.
enum { FIRST_HANDLE = 40 };

CUresult cuInit(unsigned flags) {
    MAY_FAIL();
    REQUIRE(flags == 0);
    let_profiler_in();
    return gpus() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = setting("STANDIN_CUDA", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = gpus();
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    REQUIRE(ordinal >= 0 && ordinal < gpus());
    *device = FIRST_HANDLE + ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    REQUIRE(device >= FIRST_HANDLE);
    for (int at = 0; at < 16; at++) uuid->bytes[at] = uuid_byte(device - FIRST_HANDLE, at);
    return CUDA_SUCCESS;
}

// The table is one word, for the stand-in for CUPTI that is attached.
CUresult cuGetExportTable(const void **table, const CUuuid *) {
    static const void *attached;
    *table = &attached;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    *name = code == CUDA_ERROR_INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE" : NULL;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
