// Uses the null driver's extensions, through function pointers that bypass the loader.
#include "truth.h"

typedef cl_int count_function(cl_command_queue, long *, cl_uint, const cl_event *, cl_event *);
typedef cl_command_queue queue_function(cl_context, cl_device_id, const cl_queue_properties *, cl_int *);

static void count_through(count_function *count_up) {
    REQUIRE(count_up);
    cl_command_queue queue = new_queue(0);
    long counter = 0;
    for (int i = 0; i < 7; i++) CHECK(count_up(queue, &counter, 0, NULL, NULL));
    did("other", "clEnqueueCountUpNULL", UNTIMED, 7, NO_BYTES);
    saw("counter", counter);
    saw("refusal", count_up(queue, NULL, 0, NULL, NULL));
    run_tiny(queue, tiny_kernel("tick"), "tick", 3);
}

static void with_platform(void) {
    count_through(clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueCountUpNULL"));
}

static void without_platform(void) {
    saw("unknown_is_null", !clGetExtensionFunctionAddress("clEnqueueNothingNULL"));
    count_through(clGetExtensionFunctionAddress("clEnqueueCountUpNULL"));
}

static void khr_queues(void) {
    queue_function *create =
        clGetExtensionFunctionAddressForPlatform(platform, "clCreateCommandQueueWithPropertiesKHR");
    REQUIRE(create);
    const cl_queue_properties plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    const struct {
        const char *name;
        const cl_queue_properties *list;
    } cases[] = {{"no_list", NULL}, {"plain", plain}, {"profiled", profiled}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cl_command_queue queue = MAKE(create, context, device, cases[i].list);
        did("queue", "clCreateCommandQueueWithPropertiesKHR", TIMED, 1, NO_BYTES);
        cl_command_queue_properties given;
        CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof given, &given, NULL));
        saw(cases[i].name, given);
        run_tiny(queue, tiny_kernel("tick"), "tick", 10);
    }
}

// Calls a function of an extension, and gives its result. The arguments must have the exact types of its parameters.
#define CALL(result, name, ...) ((result (*)())extension(#name))(__VA_ARGS__)
#define NO_WAITS 0u, NULL, NULL

static void vendors_memory(void) {
    static char host[8000];
    cl_command_queue queue = new_queue(0);
    const cl_bitfield none = 0, on_host = 1;
    cl_mem buffers[] = {
        CALL(cl_mem, clCreateBufferNV, context, none, none, (size_t)1000, NULL, NULL),
        CALL(cl_mem, clCreateBufferNV, context, none, on_host, (size_t)2000, NULL, NULL),
        CALL(cl_mem, clCreateBufferWithPropertiesINTEL, context, NULL, none, (size_t)4000, NULL, NULL),
        CALL(cl_mem, clImportMemoryARM, context, none, NULL, host, sizeof host, NULL),
    };
    did("allocate", "clCreateBufferNV", TIMED, 2, 3000);
    did("allocate", "clCreateBufferWithPropertiesINTEL", TIMED, 1, 4000);
    did("allocate", "clImportMemoryARM", TIMED, 1, sizeof host);
    CHECK(CALL(cl_int, clEnqueueMigrateMemObjectEXT, queue, 2u, buffers, none, NO_WAITS));
    did("migrate", "clEnqueueMigrateMemObjectEXT", TIMED, 1, 3000);

    void *shared = CALL(void *, clSVMAllocARM, context, none, (size_t)16000, 0u);
    did("allocate", "clSVMAllocARM", TIMED, 1, 16000);
    CHECK(CALL(cl_int, clEnqueueSVMMemcpyARM, queue, CL_TRUE, shared, host, (size_t)100, NO_WAITS));
    did("host_to_device", "clEnqueueSVMMemcpyARM", TIMED, 1, 100);
    CHECK(CALL(cl_int, clEnqueueSVMMapARM, queue, CL_TRUE, (cl_map_flags)CL_MAP_READ, shared, (size_t)200, NO_WAITS));
    did("map", "clEnqueueSVMMapARM", TIMED, 1, 200);
    CHECK(CALL(cl_int, clEnqueueSVMUnmapARM, queue, shared, NO_WAITS));
    did("unmap", "clEnqueueSVMUnmapARM", TIMED, 1, 200);
    CHECK(clFinish(queue));
    CALL(void, clSVMFreeARM, context, shared);
    did("free", "clSVMFreeARM", TIMED, 1, 16000);
    for (size_t i = 0; i < COUNT_OF(buffers); i++) CHECK(clReleaseMemObject(buffers[i]));
}

static void vendors_commands(void) {
    char host[64];
    cl_command_queue queue = new_queue(0);
    cl_mem buffer = new_buffer(TINY_BYTES);
    CHECK(CALL(cl_int, clEnqueueAcquireExternalMemObjectsKHR, queue, 1u, &buffer, NO_WAITS));
    did("queue", "clEnqueueAcquireExternalMemObjectsKHR", TIMED, 1, NO_BYTES);
    CHECK(CALL(cl_int, clEnqueueWaitSemaphoresKHR, queue, 1u, host, NULL, NO_WAITS));
    did("queue", "clEnqueueWaitSemaphoresKHR", TIMED, 1, NO_BYTES);
    CHECK(CALL(cl_int, clEnqueueReadHostPipeINTEL, queue, program, "pipe", CL_TRUE, host, (size_t)8, NO_WAITS));
    did("device_to_host", "clEnqueueReadHostPipeINTEL", TIMED, 1, 8);
    CHECK(CALL(cl_int, clEnqueueWriteGlobalVariableINTEL, queue, program, "x", CL_TRUE, (size_t)16, (size_t)4, host,
               NO_WAITS));
    did("host_to_device", "clEnqueueWriteGlobalVariableINTEL", TIMED, 1, 16);
    CHECK(CALL(cl_int, clEnqueueMemsetINTEL, queue, host, 7, (size_t)32, NO_WAITS));
    did("fill", "clEnqueueMemsetINTEL", TIMED, 1, 32);
    void *commands = CALL(void *, clCreateCommandBufferKHR, 1u, &queue, NULL, NULL);
    CHECK(CALL(cl_int, clEnqueueCommandBufferKHR, 0u, NULL, commands, NO_WAITS));
    ran("clEnqueueCommandBufferKHR", TIMED, 1);
    CHECK(clFinish(queue));
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"with-platform", with_platform},   {"without-platform", without_platform}, {"khr-queues", khr_queues},
        {"vendors-memory", vendors_memory}, {"vendors-commands", vendors_commands},
    };
    open_device(TINY_KERNELS);
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    print_truth();
}
