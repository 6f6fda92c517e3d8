// An OpenCL driver (ICD) that computes nothing. Against it a profiler's own cost stands alone,
// kernel durations are known exactly, and timestamps can go wrong as real drivers' do.
// It serves what clwork.c and a profiler ask for; any other call gives CL_INVALID_OPERATION.
//
//   cc -O2 -shared -fPIC -o libnullcl.so nullcl.c
//   mkdir -p vendors && echo $PWD/libnullcl.so > vendors/null.icd
//   OCL_ICD_VENDORS=$PWD/vendors NULLCL_KERNEL_NS=20000 NULLCL_FAULT=backwards ./clwork storm 1000
//
// A kernel takes NULLCL_KERNEL_NS (10 by default), and NULLCL_ITEM_NS more for each work-item. Making an
// event takes NULLCL_EVENT_NS, and clFinish sleeps for NULLCL_FINISH_SECONDS; those three are 0 by default.
// Fixed costs are 0 by default too: NULLCL_LAUNCH_NS before each kernel, NULLCL_COMPILE_NS before a kernel object's
// first, NULLCL_COPY_NS in each read and write, NULLCL_WAIT_NS in clFinish, NULLCL_BUILD_NS in a build,
// NULLCL_FLUSH_NS in clFlush, and NULLCL_ALLOCATE_NS in making a buffer. With NULLCL_STEP_NS, a kernel takes that
// much more for each unit of the cl_uint in its second argument.
// NULLCL_CALL_NS is spent in each query, retain and release, in setting an argument, and in making a program
// or a kernel.
// A command stays queued while the first event of its wait list does, back to a user event; or, with no wait list,
// while its queue's first barrier does. No wait blocks, and a callback is called at once.
// clCountEventQueriesNULL gives the number of queries about events so far.
// Every kernel has NULLCL_ARGUMENTS parameters (1 by default), of no known type.
// With NULLCL_UUID=N, byte i of the device's UUID is 16 i + N. Each kernel's start and end, on CLOCK_MONOTONIC, are
// appended to the file NULLCL_KERNEL_LOG as two cl_ulongs before it runs.
// NULLCL_FAULT names one of `enum fault`. With NULLCL_ICD2=1 it lets the loader manage dispatch (cl_khr_icd 2.0), and
// with NULLCL_ICD2=2 it insists, by leaving its own table empty. Two macros build other kinds of driver:
//
//   NULLCL_READ_ONLY_TABLE  its dispatch table cannot be written, like a const table after relocation
//   NULLCL_OPENCL_1_2       its table stops at OpenCL 1.2, and it aborts at exit if what follows has changed
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_icd.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef NULLCL_OPENCL_1_2
#define VERSION "OpenCL 1.2 null"
#define TABLE_BYTES offsetof(cl_icd_dispatch, clCreateCommandQueueWithProperties)
#else
#define VERSION "OpenCL 3.0 null"
#define TABLE_BYTES sizeof(cl_icd_dispatch)
#endif

enum fault {
    HEALTHY,
    BACKWARDS,   // every tenth command ends before it starts
    ZERO,        // every tenth command has zero times
    UNWRITTEN,   // every tenth command's query succeeds and leaves the output untouched
    UNAVAILABLE, // every tenth command has no times
    FAILED,      // every tenth command ends in an error
    LATE_END,    // every tenth command ends a minute after its start
    EARLY_START, // queued and submitted times lie after the start
    DRIFT,       // the device clock is an hour ahead and 100 ppm fast
    SCALED,      // times are 3/125 of the truth
    STOPPED,     // every command's four times are 0, 1, 2 and 3, as on rusticl
    STALLED,     // no command ever starts
    HUGE_NAME,   // the device's name is said to take all the address space
    FAULTS
};
static const char *const FAULT_NAMES[FAULTS] = {
    [HEALTHY] = "",
    [BACKWARDS] = "backwards",
    [ZERO] = "zero",
    [UNWRITTEN] = "unwritten",
    [UNAVAILABLE] = "unavailable",
    [FAILED] = "failed",
    [LATE_END] = "late-end",
    [EARLY_START] = "early-start",
    [DRIFT] = "drift",
    [SCALED] = "scaled",
    [STOPPED] = "stopped",
    [STALLED] = "stalled",
    [HUGE_NAME] = "huge-name",
};

// One layout serves every kind of handle.
typedef struct object {
    cl_icd_dispatch *dispatch;
    void *loaders_data; // cl_khr_icd 2.0
    atomic_uint references;
    struct object *queue;    // events
    struct object *gate;     // events, and queues with a barrier: the user event that it waits for
    atomic_int status;       // user events
    cl_command_type command; // events
    cl_ulong began, took, number;
    cl_bitfield properties; // queues; events copy their queue's
    size_t bytes;           // buffers
    char *name;             // kernels
    cl_uint steps;          // kernels
    atomic_bool compiled;   // kernels
} object;

static cl_icd_dispatch *table;
static object platform, device, *context;
static cl_ulong kernel_ns, item_ns, event_ns, finish_seconds, kernel_arguments, epoch;
static cl_ulong launch_ns, compile_ns, copy_ns, wait_ns, flush_ns, build_ns, allocate_ns, step_ns, call_ns;
static cl_ulong uuid;
static int kernel_log = -1;
static enum fault fault;
static atomic_ulong commands, event_queries;

static cl_ulong now_ns(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return (cl_ulong)t.tv_sec * 1000000000u + t.tv_nsec;
}

static void spend(cl_ulong ns) {
    if (!ns) return;
    for (cl_ulong began = now_ns(); now_ns() - began < ns;) {}
}

static int every_tenth(const object *event, enum fault which) { return fault == which && event->number % 10 == 9; }

static cl_int reply(const void *from, size_t bytes, size_t room, void *to, size_t *needed) {
    spend(call_ns);
    if (to && room < bytes) return CL_INVALID_VALUE;
    if (to) memcpy(to, from, bytes);
    if (needed) *needed = bytes;
    return CL_SUCCESS;
}
#define QUERY cl_uint what, size_t room, void *to, size_t *needed
#define TEXT(s) return reply(s, strlen(s) + 1, room, to, needed)
#define VALUE(type, v) return reply(&(type){v}, sizeof(type), room, to, needed)

static object *create(cl_int *status) {
    object *o = calloc(1, sizeof *o);
    if (!o) abort();
    o->dispatch = table;
    o->loaders_data = platform.loaders_data;
    o->references = 1;
    if (status) *status = CL_SUCCESS;
    return o;
}
static cl_int succeed(void) { return CL_SUCCESS; }
static cl_int refuse(void) { return CL_INVALID_OPERATION; }
static cl_int retain(object *o) {
    spend(call_ns);
    o->references++;
    return CL_SUCCESS;
}
static cl_int release(object *o) {
    spend(call_ns);
    if (--o->references == 0) {
        if (o->gate) release(o->gate);
        free(o->name);
        free(o);
    }
    return CL_SUCCESS;
}
static cl_int finish(void) {
    if (finish_seconds) sleep(finish_seconds);
    spend(wait_ns);
    return CL_SUCCESS;
}
static cl_int flush(void) {
    spend(flush_ns);
    return CL_SUCCESS;
}
static cl_int build(object *program, cl_uint, void *, void *, void (*notify)(object *, void *), void *data) {
    spend(build_ns);
    if (notify) notify(program, data);
    return CL_SUCCESS;
}
static cl_int set_argument(object *kernel, cl_uint index, size_t bytes, const void *value) {
    spend(call_ns);
    if (step_ns && index == 1 && bytes == sizeof kernel->steps && value) memcpy(&kernel->steps, value, bytes);
    return CL_SUCCESS;
}

static cl_int platform_info(object *, QUERY) {
    switch (what) {
    case CL_PLATFORM_VERSION: TEXT(VERSION);
    case CL_PLATFORM_EXTENSIONS: TEXT("cl_khr_icd");
    case CL_PLATFORM_PROFILE: TEXT("FULL_PROFILE");
    case CL_PLATFORM_NAME:
    case CL_PLATFORM_VENDOR:
    case CL_PLATFORM_ICD_SUFFIX_KHR: TEXT("NULL");
    default: return CL_INVALID_VALUE;
    }
}

static cl_int device_info(object *, QUERY) {
    if (fault == HUGE_NAME && what == CL_DEVICE_NAME) return reply("", SIZE_MAX, 0, NULL, needed);
    if (uuid && what == CL_DEVICE_UUID_KHR) {
        cl_uchar bytes[CL_UUID_SIZE_KHR];
        for (size_t at = 0; at < sizeof bytes; at++) bytes[at] = 16 * at + uuid;
        return reply(bytes, sizeof bytes, room, to, needed);
    }
    switch (what) {
    case CL_DEVICE_NAME:
    case CL_DEVICE_VENDOR:
    case CL_DRIVER_VERSION: TEXT("null");
    case CL_DEVICE_VERSION: TEXT(VERSION);
    case CL_DEVICE_EXTENSIONS: TEXT(uuid ? "cl_khr_device_uuid" : "");
    case CL_DEVICE_PLATFORM: VALUE(void *, &platform);
    case CL_DEVICE_PARENT_DEVICE: VALUE(void *, NULL);
    case CL_DEVICE_TYPE: VALUE(cl_device_type, CL_DEVICE_TYPE_GPU);
    case CL_DEVICE_MAX_COMPUTE_UNITS:
    case CL_DEVICE_MAX_CLOCK_FREQUENCY: VALUE(cl_uint, 1);
    case CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS: VALUE(cl_uint, 3);
    case CL_DEVICE_PROFILING_TIMER_RESOLUTION: VALUE(size_t, 1);
    case CL_DEVICE_MAX_WORK_ITEM_SIZES: return reply((size_t[]){1024, 1024, 64}, 3 * sizeof(size_t), room, to, needed);
    case CL_DEVICE_MAX_PARAMETER_SIZE: VALUE(size_t, 1024);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE: VALUE(cl_ulong, 1u << 30);
    case CL_DEVICE_LOCAL_MEM_SIZE: VALUE(cl_ulong, 32768);
    case CL_DEVICE_MEM_BASE_ADDR_ALIGN: VALUE(cl_uint, 1024);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int context_info(object *self, QUERY) {
    switch (what) {
    case CL_CONTEXT_REFERENCE_COUNT: VALUE(cl_uint, self->references);
    case CL_CONTEXT_NUM_DEVICES: VALUE(cl_uint, 1);
    case CL_CONTEXT_DEVICES: VALUE(void *, &device);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int queue_info(object *queue, QUERY) {
    switch (what) {
    case CL_QUEUE_CONTEXT: VALUE(void *, context);
    case CL_QUEUE_DEVICE: VALUE(void *, &device);
    case CL_QUEUE_PROPERTIES: VALUE(cl_bitfield, queue->properties);
    case CL_QUEUE_REFERENCE_COUNT: VALUE(cl_uint, queue->references);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int buffer_info(object *buffer, QUERY) {
    switch (what) {
    case CL_MEM_SIZE: VALUE(size_t, buffer->bytes);
    case CL_MEM_TYPE: VALUE(cl_mem_object_type, CL_MEM_OBJECT_BUFFER);
    case CL_MEM_REFERENCE_COUNT: VALUE(cl_uint, buffer->references);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int kernel_info(object *kernel, QUERY) {
    switch (what) {
    case CL_KERNEL_FUNCTION_NAME: TEXT(kernel->name);
    case CL_KERNEL_REFERENCE_COUNT: VALUE(cl_uint, kernel->references);
    case CL_KERNEL_NUM_ARGS: VALUE(cl_uint, kernel_arguments);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int program_info(object *, QUERY) {
    if (what != CL_PROGRAM_KERNEL_NAMES) return CL_INVALID_VALUE;
    TEXT("");
}

static cl_int work_group_info(object *, object *, QUERY) {
    switch (what) {
    case CL_KERNEL_WORK_GROUP_SIZE: VALUE(size_t, 1024);
    case CL_KERNEL_COMPILE_WORK_GROUP_SIZE: return reply((size_t[3]){0}, 3 * sizeof(size_t), room, to, needed);
    case CL_KERNEL_LOCAL_MEM_SIZE: VALUE(cl_ulong, 0);
    default: return CL_INVALID_VALUE;
    }
}

// A locked addition would be a large part of what a query costs here. Threads can lose counts.
static void count_query(void) {
    cl_ulong before = atomic_load_explicit(&event_queries, memory_order_relaxed);
    atomic_store_explicit(&event_queries, before + 1, memory_order_relaxed);
}
static cl_ulong count_event_queries(void) { return event_queries; }

static cl_int status_of(const object *event) {
    if (event->command == CL_COMMAND_USER) return event->status;
    if (fault == STALLED || (event->gate && event->gate->status > CL_COMPLETE)) return CL_QUEUED;
    return every_tenth(event, FAILED) ? CL_OUT_OF_RESOURCES : CL_COMPLETE;
}

static cl_int event_info(object *event, QUERY) {
    count_query();
    switch (what) {
    case CL_EVENT_COMMAND_QUEUE: VALUE(void *, event->queue);
    case CL_EVENT_CONTEXT: VALUE(void *, context);
    case CL_EVENT_COMMAND_TYPE: VALUE(cl_command_type, event->command);
    case CL_EVENT_COMMAND_EXECUTION_STATUS: VALUE(cl_int, status_of(event));
    case CL_EVENT_REFERENCE_COUNT: VALUE(cl_uint, event->references);
    default: return CL_INVALID_VALUE;
    }
}

static cl_int event_timestamp(object *event, QUERY) {
    count_query();
    if (!(event->properties & CL_QUEUE_PROFILING_ENABLE) || status_of(event) || every_tenth(event, UNAVAILABLE))
        return CL_PROFILING_INFO_NOT_AVAILABLE;
    if (every_tenth(event, UNWRITTEN)) return CL_SUCCESS;
    cl_ulong t = event->began + (what >= CL_PROFILING_COMMAND_END ? event->took : 0);
    if (every_tenth(event, ZERO)) t = 0;
    if (every_tenth(event, BACKWARDS) && what == CL_PROFILING_COMMAND_END) t = event->began - 1000;
    if (every_tenth(event, LATE_END) && what == CL_PROFILING_COMMAND_END) t += 60000000000u;
    if (fault == EARLY_START && what < CL_PROFILING_COMMAND_START) t += 5000;
    if (fault == DRIFT) t += (t - epoch) / 10000 + 3600000000000u;
    if (fault == SCALED) t = t * 3 / 125;
    if (fault == STOPPED) t = what - CL_PROFILING_COMMAND_QUEUED;
    VALUE(cl_ulong, t);
}

static cl_int event_callback(cl_event event, cl_int, void (*call)(cl_event, cl_int, void *), void *data) {
    if (fault != STALLED) call(event, status_of((object *)event), data);
    return CL_SUCCESS;
}

static object *gate_of(object *event) { return event->command == CL_COMMAND_USER ? event : event->gate; }

#define WAITS cl_uint wait_count, object **waits, object **event
#define PASS_WAITS wait_count, waits, event
static cl_int run(object *queue, cl_command_type command, cl_ulong took, WAITS) {
    cl_ulong number = commands++, began = now_ns();
    if (kernel_log >= 0 && command == CL_COMMAND_NDRANGE_KERNEL) {
        cl_ulong span[] = {began, began + took};
        if (write(kernel_log, span, sizeof span) != sizeof span) abort();
    }
    while (now_ns() - began < took) {}
    if (!event) return CL_SUCCESS;
    while (event_ns && now_ns() - began < took + event_ns) {}
    object *e = *event = create(NULL);
    e->queue = queue;
    e->command = command;
    e->properties = queue->properties;
    e->began = began;
    e->took = took;
    e->number = number;
    e->gate = wait_count && waits ? gate_of(waits[0]) : queue->gate;
    if (e->gate) retain(e->gate);
    return CL_SUCCESS;
}
static cl_int launch(object *queue, object *kernel, cl_uint, void *, const size_t *items, void *, WAITS) {
    spend(launch_ns + (compile_ns && !atomic_exchange(&kernel->compiled, 1) ? compile_ns : 0));
    cl_ulong took = kernel_ns + (items ? item_ns * items[0] : 0) + (step_ns ? step_ns * kernel->steps : 0);
    return run(queue, CL_COMMAND_NDRANGE_KERNEL, took, PASS_WAITS);
}
static cl_int read_buffer(object *queue, void *, cl_bool, size_t, size_t bytes, void *, WAITS) {
    return run(queue, CL_COMMAND_READ_BUFFER, copy_ns + bytes / 16, PASS_WAITS);
}
static cl_int write_buffer(object *queue, void *, cl_bool, size_t, size_t bytes, void *, WAITS) {
    return run(queue, CL_COMMAND_WRITE_BUFFER, copy_ns + bytes / 16, PASS_WAITS);
}
static cl_int copy_buffer(object *queue, void *, void *, size_t, size_t, size_t bytes, WAITS) {
    return run(queue, CL_COMMAND_COPY_BUFFER, bytes / 256, PASS_WAITS);
}
static cl_int marker(object *queue, WAITS) { return run(queue, CL_COMMAND_MARKER, 0, PASS_WAITS); }
static cl_int barrier(object *queue, WAITS) {
    if (wait_count && waits && !queue->gate && (queue->gate = gate_of(waits[0]))) retain(queue->gate);
    return run(queue, CL_COMMAND_BARRIER, 0, PASS_WAITS);
}

static cl_int list(void *only, void **to, cl_uint *count) {
    if (to) *to = only;
    if (count) *count = 1;
    return CL_SUCCESS;
}
static cl_int device_ids(void *, cl_device_type, cl_uint, void **to, cl_uint *count) {
    return list(&device, to, count);
}
static object *new_context(void *, cl_uint, void *, void *, void *, cl_int *status) { return context = create(status); }
static object *new_program(void *, cl_uint, void *, void *, cl_int *status) {
    spend(call_ns);
    return create(status);
}
static object *new_user_event(void *, cl_int *status) {
    object *event = create(status);
    event->command = CL_COMMAND_USER;
    event->status = CL_SUBMITTED;
    return event;
}
static cl_int set_user_event(object *event, cl_int status) {
    event->status = status;
    return CL_SUCCESS;
}

static object *new_queue(void *, void *, cl_bitfield properties, cl_int *status) {
    object *queue = create(status);
    queue->properties = properties;
    return queue;
}
static object *new_queue_from_list(void *, void *, const cl_queue_properties *p, cl_int *status) {
    while (p && *p && *p != CL_QUEUE_PROPERTIES) p += 2;
    return new_queue(NULL, NULL, p && *p ? p[1] : 0, status);
}
static object *new_buffer(void *, cl_mem_flags, size_t bytes, void *, cl_int *status) {
    object *buffer = create(status);
    buffer->bytes = bytes;
    spend(allocate_ns);
    return buffer;
}
static object *new_kernel(void *, const char *name, cl_int *status) {
    object *kernel = create(status);
    kernel->name = strdup(name);
    spend(call_ns);
    return kernel;
}

static cl_int platform_ids(cl_uint, void **to, cl_uint *count) { return list(&platform, to, count); }

// The extensions have functions of their own, so that a profiler cannot know them by address.
static cl_int count_up(object *queue, long *counter, WAITS) {
    if (!counter) return CL_INVALID_VALUE;
    ++*counter;
    return run(queue, CL_COMMAND_MARKER, 0, PASS_WAITS);
}
static object *new_queue_khr(void *in, void *on, const cl_queue_properties *list, cl_int *status) {
    return new_queue_from_list(in, on, list, status);
}

// Every function that can be asked for by name.
static struct {
    const char *name;
    void *function;
} offers[96];
static size_t offer_count;

static void *offer(const char *name, void *function) {
    if (offer_count == sizeof offers / sizeof *offers) abort();
    offers[offer_count].name = name;
    return offers[offer_count++].function = function;
}
static void *offered(void *, const char *name) {
    for (size_t i = 0; i < offer_count; i++)
        if (!strcmp(name, offers[i].name)) return offers[i].function;
    return NULL;
}
void *clGetExtensionFunctionAddress(const char *name) { return offered(NULL, name); }

static cl_int set_loaders_data(void *, void *data) {
    platform.loaders_data = device.loaders_data = data;
    return CL_SUCCESS;
}

static void let_loader_dispatch(int insist) {
    offer("clIcdGetFunctionAddressForPlatformKHR", offered);
    offer("clIcdSetPlatformDispatchDataKHR", set_loaders_data);
    if (insist) memset(table, 0, sizeof *table);
    void *tag = (void *)(intptr_t)(sizeof tag == 8 ? 0x4f50454e434c3331 : 0x434c3331);
    table->clGetPlatformIDs = tag;
    table->clUnloadCompiler = tag;
}

#include "nullcl_extensions.h"

static void fill_table(void) {
    for (size_t i = 0; i < sizeof *table / sizeof(void *); i++) ((void **)table)[i] = refuse;
#define SLOT(name, function) table->name = offer(#name, function)
    SLOT(clGetPlatformInfo, platform_info);
    SLOT(clGetDeviceIDs, device_ids);
    SLOT(clGetDeviceInfo, device_info);
    SLOT(clGetExtensionFunctionAddressForPlatform, offered);
    SLOT(clRetainDevice, succeed);
    SLOT(clReleaseDevice, succeed);
    SLOT(clCreateContext, new_context);
    SLOT(clGetContextInfo, context_info);
    SLOT(clRetainContext, retain);
    SLOT(clReleaseContext, release);
    SLOT(clCreateCommandQueue, new_queue);
    SLOT(clGetCommandQueueInfo, queue_info);
    SLOT(clRetainCommandQueue, retain);
    SLOT(clReleaseCommandQueue, release);
    SLOT(clCreateBuffer, new_buffer);
    SLOT(clGetMemObjectInfo, buffer_info);
    SLOT(clRetainMemObject, retain);
    SLOT(clReleaseMemObject, release);
    SLOT(clCreateProgramWithSource, new_program);
    SLOT(clBuildProgram, build);
    SLOT(clGetProgramInfo, program_info);
    SLOT(clRetainProgram, retain);
    SLOT(clReleaseProgram, release);
    SLOT(clCreateKernel, new_kernel);
    SLOT(clGetKernelInfo, kernel_info);
    SLOT(clGetKernelWorkGroupInfo, work_group_info);
    SLOT(clSetKernelArg, set_argument);
    SLOT(clRetainKernel, retain);
    SLOT(clReleaseKernel, release);
    SLOT(clGetEventInfo, event_info);
    SLOT(clGetEventProfilingInfo, event_timestamp);
    SLOT(clSetEventCallback, event_callback);
    SLOT(clCreateUserEvent, new_user_event);
    SLOT(clSetUserEventStatus, set_user_event);
    SLOT(clRetainEvent, retain);
    SLOT(clReleaseEvent, release);
    SLOT(clWaitForEvents, succeed);
    SLOT(clFlush, flush);
    SLOT(clFinish, finish);
    SLOT(clEnqueueNDRangeKernel, launch);
    SLOT(clEnqueueMarkerWithWaitList, marker);
    SLOT(clEnqueueBarrierWithWaitList, barrier);
    SLOT(clEnqueueReadBuffer, read_buffer);
    SLOT(clEnqueueWriteBuffer, write_buffer);
    SLOT(clEnqueueCopyBuffer, copy_buffer);
    SLOT(clEnqueueBarrier, succeed);
    SLOT(clEnqueueWaitForEvents, succeed);
    SLOT(clCreateCommandQueueWithProperties, new_queue_from_list);
    offer("clIcdGetPlatformIDsKHR", platform_ids);
    offer("clCreateCommandQueueWithPropertiesKHR", new_queue_khr);
    offer("clCountEventQueriesNULL", count_event_queries);
    offer("clEnqueueCountUpNULL", count_up);
    offer_vendors_extensions();
}

static cl_ulong setting(const char *name, cl_ulong otherwise) {
    const char *value = getenv(name);
    return value ? strtoull(value, NULL, 10) : otherwise;
}

static enum fault chosen_fault(void) {
    const char *name = getenv("NULLCL_FAULT");
    for (int i = 0; i < FAULTS; i++)
        if (!strcmp(name ? name : "", FAULT_NAMES[i])) return i;
    // A misspelt fault would otherwise test a healthy driver, and pass.
    fprintf(stderr, "nullcl: unknown fault '%s'\n", name);
    abort();
}

// What follows the table is no valid address, so a call through it crashes.
enum { CANARY = 0xa5, MAPPED_BYTES = 4096 };

__attribute__((constructor)) static void start(void) {
    kernel_ns = setting("NULLCL_KERNEL_NS", 10);
    item_ns = setting("NULLCL_ITEM_NS", 0);
    event_ns = setting("NULLCL_EVENT_NS", 0);
    launch_ns = setting("NULLCL_LAUNCH_NS", 0);
    compile_ns = setting("NULLCL_COMPILE_NS", 0);
    copy_ns = setting("NULLCL_COPY_NS", 0);
    wait_ns = setting("NULLCL_WAIT_NS", 0);
    flush_ns = setting("NULLCL_FLUSH_NS", 0);
    build_ns = setting("NULLCL_BUILD_NS", 0);
    allocate_ns = setting("NULLCL_ALLOCATE_NS", 0);
    call_ns = setting("NULLCL_CALL_NS", 0);
    step_ns = setting("NULLCL_STEP_NS", 0);
    finish_seconds = setting("NULLCL_FINISH_SECONDS", 0);
    uuid = setting("NULLCL_UUID", 0);
    const char *log = getenv("NULLCL_KERNEL_LOG");
    if (log) kernel_log = open(log, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    kernel_arguments = setting("NULLCL_ARGUMENTS", 1);
    fault = chosen_fault();
    epoch = now_ns();
    table = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED) abort();
    platform.dispatch = device.dispatch = table;
    fill_table();
    cl_ulong icd2 = setting("NULLCL_ICD2", 0);
    if (icd2) let_loader_dispatch(icd2 == 2);
    memset((char *)table + TABLE_BYTES, CANARY, MAPPED_BYTES - TABLE_BYTES);
#ifdef NULLCL_READ_ONLY_TABLE
    if (mprotect(table, MAPPED_BYTES, PROT_READ)) abort();
#endif
}

__attribute__((destructor)) static void check_canary(void) {
    for (size_t i = TABLE_BYTES; i < MAPPED_BYTES; i++) {
        if (((unsigned char *)table)[i] == CANARY) continue;
        fprintf(stderr, "nullcl: byte %zu, past the dispatch table, was overwritten\n", i);
        abort();
    }
}
