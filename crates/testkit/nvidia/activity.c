// Stands in for CUPTI's callback and activity APIs, by replaying what `collector.c` saved on a GPU. These variables steer it:
//
//   STANDIN_CAPTURE     the file, which also gives the version
//   STANDIN_VERSION     another version
//   STANDIN_PER_BUFFER  the most records in a buffer
//   STANDIN_REVERSE     1 to give buffers back from the newest
//   STANDIN_DROPPED     records to count as dropped
//   STANDIN_UNTIL       the correlation id of the first call that the program does not make
//   STANDIN_STOP        the correlation id of the call at which CUPTI has a fatal error
//   STANDIN_SILENT      the correlation id from which CUPTI makes no records, and says nothing of that
//   STANDIN_UNREPORTED  the error of a fault that none of the saved calls returned
#include "player.h"
#include <dlfcn.h>

// The driver's word for the copy of CUPTI that is attached to it.
static driver_hook *owner;
static uint8_t records_idle_call;
static const char *call_names[DOMAINS][IDS] = {
    [CUPTI_CB_DOMAIN_DRIVER_API][CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount] = "cuDeviceGetCount"};

__attribute__((constructor)) static void load(void) {
    load_capture();
    const uint32_t usual[KINDS] = {
        [CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL] = sizeof(CUpti_ActivityKernel10),
        [CUPTI_ACTIVITY_KIND_MEMCPY] = sizeof(CUpti_ActivityMemcpy6),
        [CUPTI_ACTIVITY_KIND_MEMCPY2] = sizeof(CUpti_ActivityMemcpyPtoP4),
        [CUPTI_ACTIVITY_KIND_MEMSET] = sizeof(CUpti_ActivityMemset4),
        [CUPTI_ACTIVITY_KIND_MEMORY2] = sizeof(CUpti_ActivityMemory4),
        [CUPTI_ACTIVITY_KIND_MEMORY_POOL] = sizeof(CUpti_ActivityMemoryPool3),
        [CUPTI_ACTIVITY_KIND_DRIVER] = CALL_RECORD_BYTES,
    };
    memcpy(sizes, usual, sizeof sizes);
    for (const struct line *it = lines; it < lines + line_count; it++) {
        if (it->type == RECORD) sizes[it->id] = it->blocks[0].length;
        if (it->type == ENTER) call_names[it->domain][it->id] = it->name;
    }
}

// The first error of the saved program's that was a fault of the device's.
static int saved_fault(void) {
    for (const struct line *it = lines; it < lines + line_count; it++)
        if (it->type == EXIT && it->code >= CUDA_ERROR_ILLEGAL_ADDRESS && it->code <= CUDA_ERROR_LAUNCH_FAILED) return it->code;
    return setting("STANDIN_UNREPORTED", 0);
}

// The nodes that were saved during the call in progress.
static int list_nodes(const struct node_query *query) {
    size_t count = 0;
    for (const struct line *it = lines; it < turn; it++) {
        CUgraphNode node = it->blocks[0].bytes;
        if (it->type != NODE || it->correlation != turn->correlation || node->graph != query->graph) continue;
        if (query->nodes) REQUIRE(count < *query->count), query->nodes[count] = node;
        count++;
    }
    return *query->count = count, CUDA_SUCCESS;
}

static int driver_called(enum driver_call call, void *parameters) {
    if (call == GRAPH_GET_NODES) return list_nodes(parameters);
    if (call == STREAM_QUERY && unix_ns() < busy_until_ns) return CUDA_ERROR_NOT_READY;
    if (call == STREAM_QUERY) return !has_endless_command ? CUDA_SUCCESS : saved_fault() ? saved_fault() : CUDA_ERROR_NOT_READY;
    // CUPTI has no record of a driver call inside a runtime call.
    if (records_idle_call && lend && !is_in_runtime_call) append(CUPTI_ACTIVITY_KIND_DRIVER, &(CUpti_ActivityAPI){.cbid = 1}, NULL, 0);
    const CUpti_CallbackData data = {.callbackSite = CUPTI_API_EXIT};
    notify_of_call(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount, &data);
    return CUDA_SUCCESS;
}

static CUptiResult attach(void) {
    if (owner) return CUPTI_SUCCESS;
    driver_hook *word;
    __typeof__(cuGetExportTable) *table = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetExportTable");
    REQUIRE(table((const void **)&word, NULL) == CUDA_SUCCESS);
    if (*word) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *(owner = word) = driver_called;
    Dl_info self;
    dladdr(&owner, &self);
    note("attached", 0, self.dli_fname);
    return CUPTI_SUCCESS;
}

#define BEGIN()                          \
    do {                                 \
        MAY_FAIL();                      \
        CUptiResult attached = attach(); \
        if (attached) return attached;   \
    } while (0)

static void *do_nothing(void *) {
    for (;;) pause();
    return NULL;
}

// CUPTI starts a thread for its first client, or at its first flush.
static void start_worker(void) {
    static _Atomic int workers;
    pthread_t worker;
    if (!workers++) REQUIRE(!pthread_create(&worker, NULL, do_nothing, NULL));
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *) {
    BEGIN();
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback, *handle = (CUpti_SubscriberHandle)&subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    REQUIRE(handle == (CUpti_SubscriberHandle)&subscriber);
    subscriber = NULL;
    memset(subscribed, 0, sizeof subscribed);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    BEGIN();
    REQUIRE(handle == (CUpti_SubscriberHandle)&subscriber);
    subscribed[domain][id] = on;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    return (*name = call_names[domain][id]) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

// A handle can be used again, so the answer is the latest that was saved by about now, or else the first.
CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t, uint32_t *id) {
    const struct line *found = NULL;
    for (const struct line *it = lines; it < lines + line_count && (it < turn + 4 || !found); it++)
        if (it->type == STREAM && it->context == context && *(CUstream *)it->blocks[0].bytes == stream &&
            (stream != CU_STREAM_PER_THREAD || it->thread == saved_thread))
            found = it;
    return found ? (*id = found->id, CUPTI_SUCCESS) : CUPTI_ERROR_INVALID_STREAM;
}

CUptiResult cuptiGetDeviceId(CUcontext, uint32_t *id) { return *id = turn->device, CUPTI_SUCCESS; }

CUptiResult cuptiGetContextId(CUcontext, uint32_t *id) { return *id = contexts_made, CUPTI_SUCCESS; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc first, CUpti_BuffersCallbackCompleteFunc second) {
    BEGIN();
    start_worker();
    lend = first, take_back = second;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t *bytes, void *value) {
    BEGIN();
    REQUIRE(*bytes == (attribute == CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_SIZE ? sizeof(size_t) : 1) && attribute < sizeof attributes);
    attributes[attribute] = *(uint8_t *)value;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    BEGIN();
    enabled[kind] = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled[kind] = 0; }

CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig *, uint32_t) {
    BEGIN();
    return CUPTI_SUCCESS;
}

#ifndef BEFORE_12_5
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) {
    REQUIRE(id == CUPTI_DRIVER_TRACE_CBID_cuDeviceGetCount);
    return records_idle_call = on, CUPTI_SUCCESS;
}
#endif

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    BEGIN();
    start_worker();
    if (!has_stopped) flush(flag == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    CUpti_Activity *next = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizes[(*record)->kind] : buffer);
    if ((uint8_t *)next >= buffer + used || !next->kind) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *count) {
    *count = dropped, dropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t *ns) { return *ns = unix_ns(), attach(); }

CUptiResult cuptiGetVersion(uint32_t *found) {
    MAY_FAIL();
    return *found = setting("STANDIN_VERSION", lines[0].id), CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
    REQUIRE(is_in_exit_callback);
    // As on an H100: 12.8 lets go of the driver, and 13.0 does not.
    if (owner && lines[0].id < 130000) *owner = NULL, owner = NULL;
    lend = NULL, subscriber = NULL;
    return CUPTI_SUCCESS;
}
