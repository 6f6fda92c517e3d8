// Makes calls that have no record unless they take long.
// usage: queries each|binaries
#include "workload.h"

static void each(void) {
    char answer[256];
    size_t size;
    cl_event event;
    open_device(TINY_KERNELS);
    cl_mem buffer = new_buffer(TINY_BYTES);
    cl_kernel kernel = new_kernel("tick", buffer, NULL);
    cl_command_queue queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    launch(queue, kernel, TINY_ITEMS, &event);
    CHECK(clFinish(queue));
#define ANSWER sizeof answer, answer, &size
    CHECK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, ANSWER));
    CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, ANSWER));
    CHECK(clGetContextInfo(context, CL_CONTEXT_NUM_DEVICES, ANSWER));
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, ANSWER));
    CHECK(clGetMemObjectInfo(buffer, CL_MEM_SIZE, ANSWER));
    CHECK(clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, ANSWER));
    CHECK(clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, ANSWER));
    CHECK(clGetKernelWorkGroupInfo(kernel, device, CL_KERNEL_WORK_GROUP_SIZE, ANSWER));
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_TYPE, ANSWER));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, ANSWER));
    CHECK(clRetainMemObject(buffer));
    CHECK(clRetainContext(context));
    CHECK(clReleaseEvent(event));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseCommandQueue(queue));
}

// PoCL compiles the kernels when it is asked for the size of a program's binary.
static void binaries(void) {
    char source[256];
    size_t size;
    sprintf(source, "kernel void k(global float *x) { x[0] = sin(x[0]) * %" PRIu64 ".f; }", now_ns());
    open_device(source);
    uint64_t began = now_ns();
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    printf("{\"query_ns\":%" PRIu64 "}\n", now_ns() - began);
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {{"each", each}, {"binaries", binaries}};
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
}
