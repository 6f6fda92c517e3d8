// Stands in for libnvidia-opencl.so.1, as far as starting the CUDA driver.
#include "stand_in.h"
#include <cuda.h>
#include <dlfcn.h>

void standin_start(void) { REQUIRE(!((__typeof__(cuInit) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuInit"))(0)); }
