// A library for CUDA_INJECTION64_PATH that asks CUPTI for the callbacks and records that kernelscope does, and throws
// them away: the floor for its cost. COLLECTOR_CUPTI is CUPTI's path.
//
// With COLLECTOR_FILE it saves them for the stand-in to replay, as the lines that `capture.h` describes. It ends a
// program that has waited for a second.
#define _GNU_SOURCE
#include "graph_node.h"
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BUFFER_BYTES = 1 << 20, MOST_CALLS = 1024, PARAMETER_BYTES = 88, POINTEE_BYTES = 56 };
// Frameworks make many of these calls for each launch, and the agent subscribes to none.
static const char *const UNWANTED[] = {"Get", "Attribute", "Occupancy", "CallConfiguration", "PeekAt", "IsCapturing",
                                       "SetDevice", "Current", "Register", "CaptureMode", "TensorMap", NULL};
static const char *const WANTED_ANYWAY[] = {"HostRegister", NULL};
// The first and third parameters of these can point to what the agent reads.
static const char *const INDIRECT[] = {"LaunchKernelEx", "MemCreate", "Handle", "StreamCreate", "alloc", "Alloc", "Instantiate", NULL};
static const char *const READS_GRAPH[] = {"Instantiate", "GraphExecUpdate", NULL};
static const char *const WAITS[] = {"Synchronize", "Memcpy", NULL};

static void *cupti;
static FILE *file;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint64_t waiting_since_ns;
#define CUPTI(function) ((__typeof__(function) *)dlsym(cupti, #function))

static int has_any(const char *call, const char *const *words) {
    return *words && (strstr(call, *words) || has_any(call, words + 1));
}

static uint64_t now_ns(void) {
    uint64_t ns = 0;
    CUPTI(cuptiGetTimestamp)(&ns);
    return ns;
}

struct line {
    const char *type, *name, *symbol;
    uint32_t domain, id, correlation, code, device;
    const void *context;
    struct iovec blocks[3];
};

static void save(struct line it) {
    uint64_t ns = now_ns();
    pthread_mutex_lock(&lock);
    fprintf(file, "%s %lu %d %u %u %u %u %lx %u ", it.type, ns, gettid(), it.domain, it.id, it.correlation, it.code,
            (uintptr_t)it.context, it.device);
    for (struct iovec *block = it.blocks; block < it.blocks + 3; block++) {
        for (size_t at = 0; at < block->iov_len; at++) fprintf(file, "%02x", ((uint8_t *)block->iov_base)[at]);
        fputs(block->iov_len ? " " : "- ", file);
    }
    fprintf(file, "%s %s\n", it.symbol && *it.symbol ? it.symbol : "-", it.name ? it.name : "-");
    pthread_mutex_unlock(&lock);
}

// A copy of what may be no address at all.
static struct iovec copy_of(const void *address, void *copy, size_t bytes) {
    struct iovec to = {copy, bytes}, from = {(void *)address, bytes};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)bytes ? to : (struct iovec){0};
}

static void save_stream(CUcontext context, CUstream stream) {
    struct line line = {.type = "stream", .context = context, .blocks = {{&stream, sizeof stream}}};
    if (!CUPTI(cuptiGetStreamIdEx)(context, stream, 0, &line.id)) save(line);
}

static void save_nodes(CUgraph graph, uint32_t correlation) {
#define DRIVER(function) ((__typeof__(function) *)dlsym(dlopen("libcuda.so.1", RTLD_NOW), #function))
    size_t count = 0;
    DRIVER(cuGraphGetNodes)(graph, NULL, &count);
    CUgraphNode *nodes = calloc(count, sizeof *nodes);
    DRIVER(cuGraphGetNodes)(graph, nodes, &count);
    for (size_t nth = 0; nth < count; nth++) {
        struct CUgraphNode_st it = {.graph = graph};
        DRIVER(cuGraphNodeGetType)(nodes[nth], &it.type);
        if (it.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) DRIVER(cuGraphMemAllocNodeGetParams)(nodes[nth], &it.allocation);
        if (it.type == CU_GRAPH_NODE_TYPE_MEM_FREE) DRIVER(cuGraphMemFreeNodeGetParams)(nodes[nth], &it.freed);
        if (it.type == CU_GRAPH_NODE_TYPE_GRAPH) DRIVER(cuGraphChildGraphNodeGetGraph)(nodes[nth], &it.child), save_nodes(it.child, correlation);
        save((struct line){.type = "node", .correlation = correlation, .blocks = {{&it, sizeof it}}});
    }
    free(nodes);
}

static void collect_managed_memory(void) {
    CUpti_ActivityUnifiedMemoryCounterConfig counters[] = {
        {.kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD},
        {.kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH},
        {.kind = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT}};
    for (int i = 0; i < 3; i++) counters[i].scope = CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_SINGLE_DEVICE, counters[i].enable = 1;
    CUPTI(cuptiActivityConfigureUnifiedMemoryCounter)(counters, 3);
    CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
}

static void save_call(CUpti_CallbackDomain domain, uint32_t id, const CUpti_CallbackData *call) {
    static __thread CUcontext known;
    const void *parameters[PARAMETER_BYTES / 8] = {0}, *pointees[2][POINTEE_BYTES / 8];
    int is_exit = call->callbackSite == CUPTI_API_EXIT;
    struct line line = {.type = is_exit ? "exit" : "enter", .name = call->functionName, .domain = domain, .id = id,
                        .correlation = call->correlationId, .context = call->context};
    int is_drivers = domain == CUPTI_CB_DOMAIN_DRIVER_API;
    if (is_drivers) line.blocks[0] = copy_of(call->functionParams, parameters, sizeof parameters);
    for (int nth = 0; nth < 2 && is_drivers && has_any(line.name, INDIRECT); nth++)
        line.blocks[1 + nth] = copy_of(parameters[2 * nth], pointees[nth], POINTEE_BYTES);
    if (is_exit && call->functionReturnValue) line.code = *(uint32_t *)call->functionReturnValue;
    if (is_drivers && !is_exit && strstr(line.name, "Launch") && strstr(line.name, "Kernel")) line.symbol = call->symbolName;
    if (call->context) CUPTI(cuptiGetDeviceId)(call->context, &line.device);
    if (call->context && known != call->context && (line.symbol || has_any(line.name, WAITS)))
        save_stream(known = call->context, NULL), save_stream(known, CU_STREAM_LEGACY);
    for (int at = 0; line.symbol && at < PARAMETER_BYTES / 8; at++)
        if (parameters[at] == CU_STREAM_PER_THREAD) save_stream(call->context, CU_STREAM_PER_THREAD);
    if (!is_exit && !strcmp(line.name, "cuMemAllocManaged")) collect_managed_memory();
    if (is_drivers && is_exit && !line.code && has_any(line.name, READS_GRAPH)) save_nodes((CUgraph)parameters[1], line.correlation);
    if (has_any(line.name, WAITS)) waiting_since_ns = is_exit ? 0 : now_ns();
    save(line);
}

static void save_resource(uint32_t id, const CUpti_ResourceData *resource) {
    struct line line = {.type = "resource", .domain = CUPTI_CB_DOMAIN_RESOURCE, .id = id, .context = resource->context};
    if (id == CUPTI_CBID_RESOURCE_MODULE_PROFILED || id == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED) return;
    if (id == CUPTI_CBID_RESOURCE_STREAM_CREATED) save_stream(resource->context, resource->resourceHandle.stream);
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED || id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        CUPTI(cuptiGetDeviceId)(resource->context, &line.device);
    line.blocks[0] = (struct iovec){(void *)&resource->resourceHandle, sizeof resource->resourceHandle};
    if (id >= CUPTI_CBID_RESOURCE_GRAPH_CREATED && id <= CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
        line.blocks[1] = (struct iovec){resource->resourceDescriptor, sizeof(CUpti_GraphData)};
    save(line);
}

static void called(void *, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {
    const CUpti_StateData *state = data;
    if (!file || !data) return;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) save_resource(id, data);
    else if (domain == CUPTI_CB_DOMAIN_STATE)
        save((struct line){.type = "state", .name = state->notification.message, .domain = domain, .id = id, .code = state->notification.result});
    else save_call(domain, id, data);
}

static void requested(uint8_t **buffer, size_t *size, size_t *most) {
    *buffer = malloc(BUFFER_BYTES), *size = BUFFER_BYTES, *most = 0;
}

static void completed(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
    CUpti_Activity *next = NULL;
    for (int more = file && !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &next); more;) {
        CUpti_Activity *record = next;
        more = !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &next);
        struct line line = {.type = "record", .id = record->kind, .blocks = {{record, (more ? (uint8_t *)next : buffer + used) - (uint8_t *)record}}};
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) line.name = ((CUpti_ActivityKernel9 *)record)->name;
        if (record->kind == CUPTI_ACTIVITY_KIND_MEMORY2) line.name = ((CUpti_ActivityMemory3 *)record)->name;
        save(line);
    }
    free(buffer);
}

static void flush(void) {
    CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    if (file) fflush(file);
}

static void *end_a_hang(void *) {
    for (uint64_t since_ns; !(since_ns = waiting_since_ns) || now_ns() - since_ns < 1000000000;) usleep(100000);
    flush();
    _exit(0);
}

int InitializeInjection(void) {
    const char *path = getenv("COLLECTOR_FILE"), *name;
    CUpti_SubscriberHandle subscriber;
    pthread_t watcher;
    uint32_t version;
    if (!(cupti = dlopen(getenv("COLLECTOR_CUPTI"), RTLD_NOW)) || CUPTI(cuptiGetVersion)(&version)) abort();
    int failed = CUPTI(cuptiSubscribe)(&subscriber, called, NULL);
    if (path && (file = fopen(path, "w"))) {
        save((struct line){.type = "version", .id = version});
        failed |= pthread_create(&watcher, NULL, end_a_hang, NULL);
        failed |= CUPTI(cuptiEnableDomain)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE);
        failed |= CUPTI(cuptiEnableDomain)(1, subscriber, CUPTI_CB_DOMAIN_STATE);
    }
    for (CUpti_CallbackDomain domain = CUPTI_CB_DOMAIN_DRIVER_API; domain <= CUPTI_CB_DOMAIN_RUNTIME_API; domain++)
        for (uint32_t id = 1; id < MOST_CALLS; id++)
            if (!CUPTI(cuptiGetCallbackName)(domain, id, &name) && name && (!has_any(name, UNWANTED) || has_any(name, WANTED_ANYWAY)))
                CUPTI(cuptiEnableCallback)(1, subscriber, domain, id);
    CUPTI(cuptiActivitySetAttribute)(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, &(size_t){1}, &(uint8_t){1});
    failed |= CUPTI(cuptiActivityRegisterCallbacks)(requested, completed);
    const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,  CUPTI_ACTIVITY_KIND_MEMCPY2,
        CUPTI_ACTIVITY_KIND_MEMSET,            CUPTI_ACTIVITY_KIND_MEMORY2, CUPTI_ACTIVITY_KIND_MEMORY_POOL};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) failed |= CUPTI(cuptiActivityEnable)(kinds[i]);
    if (failed) abort();
    atexit(flush);
    return 1;
}
