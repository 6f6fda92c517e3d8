// The OpenCL set-up that every workload shares. CLWORK_PLATFORM picks a platform by part of its name.
#pragma once
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static inline void check(cl_int status, const char *call, int line) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "%s: line %d: %s gave %d\n", program_invocation_short_name, line, call, status);
    exit(2);
}
#define CHECK(call) check((call), #call, __LINE__)
#define REQUIRE(condition) check((condition) ? CL_SUCCESS : CL_INVALID_VALUE, #condition, __LINE__)

// Calls a function whose last parameter receives the status, and gives its checked result.
#define MAKE(function, ...)                            \
    ({                                                 \
        cl_int status_;                                \
        void *made_ = function(__VA_ARGS__, &status_); \
        check(status_, #function, __LINE__);           \
        made_;                                         \
    })

// Two names for one tiny job, so that a report can tell two groups of launches apart.
#define TINY_KERNELS                                                       \
    "kernel void tick(global float *x) { x[get_global_id(0)] += 1.0f; }\n" \
    "kernel void tock(global float *x) { x[get_global_id(0)] -= 1.0f; }\n"
enum { TINY_ITEMS = 64, TINY_BYTES = TINY_ITEMS * sizeof(float) };

static cl_platform_id platform;
static cl_device_id device;
static cl_context context;
static cl_program program;

static inline uint64_t now_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (uint64_t)t.tv_sec * 1000000000u + t.tv_nsec;
}

static inline void sleep_ms(long ms) {
    struct timespec left = {ms / 1000, ms % 1000 * 1000000};
    while (nanosleep(&left, &left) && errno == EINTR) {}
}

// Waits, with no OpenCL call, for another thread to count up to `wanted`. Gives up after 20 s, so
// that a callback which never comes is a wrong answer rather than a hang.
static inline int await_count(atomic_int *count, int wanted) {
    for (int ms = 0; ms < 20000 && *count < wanted; ms++) sleep_ms(1);
    return *count;
}

static inline void find_device(void) {
    const char *wanted = getenv("CLWORK_PLATFORM");
    cl_platform_id platforms[8];
    cl_uint count;
    CHECK(clGetPlatformIDs(COUNT_OF(platforms), platforms, &count));
    for (cl_uint i = 0; i < count && i < COUNT_OF(platforms) && !device; i++) {
        char name[256];
        platform = platforms[i];
        CHECK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
        if (!wanted || strstr(name, wanted)) clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    }
    CHECK(device ? CL_SUCCESS : CL_DEVICE_NOT_FOUND);
}

static inline cl_program new_program(const char *source) {
    return MAKE(clCreateProgramWithSource, context, 1, &source, NULL);
}

// Points `context` and `program` at new ones for `device`.
static inline void open_context(const char *source) {
    context = MAKE(clCreateContext, NULL, 1, &device, NULL, NULL);
    program = new_program(source);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
}

static inline void open_device(const char *source) {
    find_device();
    open_context(source);
}

static inline cl_command_queue new_queue(cl_command_queue_properties properties) {
    return MAKE(clCreateCommandQueue, context, device, properties);
}

static inline cl_mem new_buffer(size_t bytes) {
    void *zeros = calloc(1, bytes);
    cl_mem buffer = MAKE(clCreateBuffer, context, CL_MEM_COPY_HOST_PTR, bytes, zeros);
    free(zeros);
    return buffer;
}

static inline cl_kernel new_kernel(const char *name, cl_mem x, cl_mem y) {
    cl_kernel kernel = MAKE(clCreateKernel, program, name);
    CHECK(clSetKernelArg(kernel, 0, sizeof x, &x));
    if (y) CHECK(clSetKernelArg(kernel, 1, sizeof y, &y));
    return kernel;
}

static inline cl_kernel tiny_kernel(const char *name) { return new_kernel(name, new_buffer(TINY_BYTES), NULL); }

// A function that the platform must have.
static inline void *extension(const char *name) {
    void *function = clGetExtensionFunctionAddressForPlatform(platform, name);
    REQUIRE(function);
    return function;
}

static inline cl_event new_user_event(void) { return MAKE(clCreateUserEvent, context); }

static inline void launch(cl_command_queue queue, cl_kernel kernel, size_t items, cl_event *event) {
    CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, event));
}

// Launches a tiny kernel `count` times. The first waits for `after`, and `last` receives the last one's event.
static inline void launch_many(cl_command_queue queue, cl_kernel kernel, long count, cl_event after, cl_event *last) {
    size_t items = TINY_ITEMS;
    for (long i = 0; i < count; i++) {
        cl_uint waits = after && i == 0;
        cl_event *event = i == count - 1 ? last : NULL;
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, waits, waits ? &after : NULL, event));
    }
}

static inline cl_int execution_status(cl_event event) {
    cl_int status;
    CHECK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    return status;
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument));
    return thread;
}

struct scenario {
    const char *name;
    void (*run)(void);
};

static inline void run_scenario(const struct scenario *scenarios, size_t count, const char *name) {
    for (size_t i = 0; name && i < count; i++) {
        if (strcmp(name, scenarios[i].name)) continue;
        scenarios[i].run();
        return;
    }
    fprintf(stderr, "%s: unknown scenario '%s'\n", program_invocation_short_name, name ? name : "");
    exit(2);
}
