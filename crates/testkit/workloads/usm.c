// Uses unified shared memory (cl_intel_unified_shared_memory) as a SYCL runtime does, and PoCL's rectangular copy.
#include "truth.h"

#include <CL/cl_ext.h>

// Calls a function of an extension, with the signature that the header declares for it.
#define USM(name) ((__typeof__(name) *)extension(#name))
#define NO_WAITS 0, NULL, NULL

// `spin` runs until the host sets a flag.
#define SPIN "kernel void spin(volatile global int *flags) { flags[1] = 1; while (!flags[0]) {} }\n"

enum { BYTES = 4096 };
static cl_command_queue queue;

static void *on_device(size_t bytes) {
    did("allocate", "clDeviceMemAllocINTEL", TIMED, 1, bytes);
    return MAKE(USM(clDeviceMemAllocINTEL), context, device, NULL, bytes, 0);
}

static void *on_host(size_t bytes) {
    did("allocate", "clHostMemAllocINTEL", TIMED, 1, bytes);
    return MAKE(USM(clHostMemAllocINTEL), context, NULL, bytes, 0);
}

static void *shared(size_t bytes) {
    did("allocate", "clSharedMemAllocINTEL", TIMED, 1, bytes);
    return MAKE(USM(clSharedMemAllocINTEL), context, device, NULL, bytes, 0);
}

static void release(void *pointer, size_t bytes) {
    CHECK(USM(clMemFreeINTEL)(context, pointer));
    did("free", "clMemFreeINTEL", TIMED, 1, bytes);
}

static void copy(const char *kind, void *to, const void *from, size_t bytes) {
    CHECK(USM(clEnqueueMemcpyINTEL)(queue, CL_FALSE, to, from, bytes, NO_WAITS));
    did(kind, "clEnqueueMemcpyINTEL", TIMED, 1, bytes);
}

static void commands(void) {
    static float own[BYTES / sizeof(float)];
    float *global = on_device(BYTES), *pinned = on_host(BYTES), *both = shared(BYTES);
    const float two = 2;
    CHECK(USM(clEnqueueMemFillINTEL)(queue, global, &two, sizeof two, BYTES, NO_WAITS));
    did("fill", "clEnqueueMemFillINTEL", TIMED, 1, BYTES);
    cl_kernel tick = MAKE(clCreateKernel, program, "tick");
    CHECK(USM(clSetKernelArgMemPointerINTEL)(tick, 0, global));
    run_tiny(queue, tick, "tick", 3);

    copy("device_to_device", both, global, 1024);
    copy("device_to_host", pinned, both, 512);
    copy("host_to_host", own, pinned, 256);
    copy("host_to_device", global + 100, own, 128);
    copy("host_to_device", both + 500, pinned, 64);
    copy("device_to_host", own + 200, global + 100, 32);
    CHECK(USM(clEnqueueMigrateMemINTEL)(queue, both, 2048, CL_MIGRATE_MEM_OBJECT_HOST, NO_WAITS));
    did("migrate", "clEnqueueMigrateMemINTEL", TIMED, 1, 2048);
    CHECK(USM(clEnqueueMemAdviseINTEL)(queue, both, BYTES, 0, NO_WAITS));
    did("queue", "clEnqueueMemAdviseINTEL", TIMED, 1, NO_BYTES);
    CHECK(clFinish(queue));
    saw("result", own[200]);

    size_t size;
    CHECK(USM(clGetMemAllocInfoINTEL)(context, both, CL_MEM_ALLOC_SIZE_INTEL, sizeof size, &size, NULL));
    saw("size", size);
}

typedef cl_int copy_rectangle(cl_command_queue, cl_bool, void *, const void *, const size_t *, const size_t *,
                              const size_t *, size_t, size_t, size_t, size_t, cl_uint, const cl_event *, cl_event *);

static void rectangles(void) {
    static char own[BYTES];
    char *both = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
    both[4 * 64 + 8 + 15] = 7;
    const size_t origin[] = {8, 1, 0}, zero[] = {0, 0, 0}, region[] = {16, 4, 1};
    copy_rectangle *read = extension("clEnqueueSVMMemcpyRectPOCL");
    CHECK(read(queue, CL_TRUE, own, both, zero, origin, region, 0, 0, 64, 0, NO_WAITS));
    did("device_to_host", "clEnqueueSVMMemcpyRectPOCL", TIMED, 1, 64);
    saw("result", own[63]);
}

static void memory(void) {
    release(on_device(2500), 2500);
    void *first = on_device(1000), *second = on_device(2000), *pinned = on_host(40000), *both = shared(500000);
    copy("device_to_device", second, first, 1000);
    CHECK(clFinish(queue));
    release(first, 1000);
    release(second, 2000);
    release(pinned, 40000);
    CHECK(USM(clMemBlockingFreeINTEL)(context, both));
    did("free", "clMemBlockingFreeINTEL", TIMED, 1, 500000);
}

static void refusals(void) {
    char *global = on_device(1000);
    cl_int status;
    saw("is_null", !USM(clDeviceMemAllocINTEL)(context, device, NULL, 0, 0, &status));
    saw("allocate", status);
    saw("copy", USM(clEnqueueMemcpyINTEL)(queue, CL_TRUE, NULL, global, 8, NO_WAITS));
    saw("argument", USM(clSetKernelArgMemPointerINTEL)(MAKE(clCreateKernel, program, "tick"), 9, global));
    saw("free", USM(clMemFreeINTEL)(NULL, global));
    release(global, 1000);
}

static void *stop_soon(void *flags) {
    sleep_ms(300);
    *(atomic_int *)flags = 1;
    return NULL;
}

// Gives the flags of a kernel that is running, and will be for a while.
static atomic_int *start_spinning(void) {
    atomic_int *flags = shared(BYTES);
    flags[0] = flags[1] = 0;
    cl_kernel spin = MAKE(clCreateKernel, program, "spin");
    CHECK(USM(clSetKernelArgMemPointerINTEL)(spin, 0, flags));
    launch(queue, spin, 1, NULL);
    CHECK(clFlush(queue));
    REQUIRE(await_count(&flags[1], 1));
    start_thread(stop_soon, flags);
    return flags;
}

static void blocking_copy(void) {
    int flag;
    CHECK(USM(clEnqueueMemcpyINTEL)(queue, CL_TRUE, &flag, start_spinning(), sizeof flag, NO_WAITS));
    raise(SIGKILL);
}

static void blocking_free(void) {
    CHECK(USM(clMemBlockingFreeINTEL)(context, start_spinning()));
    raise(SIGKILL);
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"commands", commands}, {"rectangles", rectangles},       {"memory", memory},
        {"refusals", refusals}, {"blocking-copy", blocking_copy}, {"blocking-free", blocking_free},
    };
    open_device(TINY_KERNELS SPIN);
    queue = new_queue(0);
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    print_truth();
}
