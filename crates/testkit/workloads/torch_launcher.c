// Stands in for PyTorch's CUDA kernels: launches an OpenCL kernel from inside each CPU operator that allocates a tensor
// or loops over one. As on a GPU, a view launches nothing. Load it with RTLD_GLOBAL, before PyTorch.
#include "workload.h"

#include <dlfcn.h>

#define ALLOCATE "_ZN3c109alloc_cpuEm"
#define BUILD_LOOP "_ZN2at18TensorIteratorBase5buildERNS_20TensorIteratorConfigE"

static cl_command_queue queue;
static cl_kernel kernel;
static void (*on_work)(void);

static void launch_one(void) { launch(queue, kernel, TINY_ITEMS, NULL); }

// Loads kernelscope's agent, and makes calls that it records while there is no PyTorch.
void open_queue(void) {
    open_device(TINY_KERNELS);
    queue = new_queue(0);
    kernel = tiny_kernel("tick");
    CHECK(clFinish(queue));
}

// From now on, operators call `instead`, or launch if that is null.
void start(void (*instead)(void)) { on_work = instead ? instead : launch_one; }

void stop(void) {
    on_work = NULL;
    CHECK(clFinish(queue));
}

static void *original(const char *library, const char *name) {
    void *function = dlsym(dlopen(library, RTLD_LAZY | RTLD_NOLOAD), name);
    REQUIRE(function);
    return function;
}

void *allocate(size_t bytes) __asm__(ALLOCATE);
void *allocate(size_t bytes) {
    static void *(*_Atomic real)(size_t);
    if (!real) real = original("libc10.so", ALLOCATE);
    // A Python number becomes a tensor of at most 8 bytes, on the host.
    if (on_work && bytes > 8) on_work();
    return real(bytes);
}

void build_loop(void *loop, void *configuration) __asm__(BUILD_LOOP);
void build_loop(void *loop, void *configuration) {
    static void (*_Atomic real)(void *, void *);
    if (!real) real = original("libtorch_cpu.so", BUILD_LOOP);
    if (on_work) on_work();
    real(loop, configuration);
}
