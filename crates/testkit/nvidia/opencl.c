// Stands in for libnvidia-opencl.so.1, as far as letting a profiler in.
#include "stand_in.h"
#include <dlfcn.h>

void standin_start(void) {
    void *profiler = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW);
    REQUIRE(((int (*)(void))dlsym(profiler, "InitializeInjection"))() == 1);
}
