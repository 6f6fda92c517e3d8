// A library for CUDA_INJECTION64_PATH that has CUPTI collect the records that kernelscope does, and throws them
// away: the floor for its cost. COLLECTOR_CUPTI is CUPTI's path.
//
// With COLLECTOR_FILE it saves them, for the stand-in to replay. The file has CUPTI's version in 32 bits. Then come
// the records, each followed by the name that it points to or of its call. Both have a 32-bit length before them.
// An empty record ends a buffer.
#define _GNU_SOURCE
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20, MOST_CALLS = 1024 };
// The calls that the agent's `calls.rs` records have one of the first words, and none of the second.
static const char *const WANTED[] = {
    "Launch", "Memcpy", "Memset", "Synchronize", "Malloc", "Alloc", "MemCreate", "HostRegister", "Free", "MemRelease",
    "HostUnregister", "WaitEvent", "EventRecord", "StreamCreate", "ModuleLoad", "LibraryLoad", "LinkComplete",
    "Instantiate", "CtxCreate", "CtxRetain", "Prefetch", NULL};
static const char *const UNWANTED[] = {"Node", "Get", "Occupancy", "Attribute", "RetainAllocation", "AddressFree", NULL};

static void *cupti;
static FILE *file;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
#define CUPTI(function) ((__typeof__(function) *)dlsym(cupti, #function))

static const char *call_name(CUpti_CallbackDomain domain, uint32_t id) {
    const char *name = NULL;
    return CUPTI(cuptiGetCallbackName)(domain, id, &name) == CUPTI_SUCCESS ? name : NULL;
}

static const char *name_of(const CUpti_Activity *record) {
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return ((const CUpti_ActivityKernel9 *)record)->name;
    case CUPTI_ACTIVITY_KIND_DEVICE: return ((const CUpti_ActivityDevice4 *)record)->name;
    case CUPTI_ACTIVITY_KIND_DRIVER: return call_name(CUPTI_CB_DOMAIN_DRIVER_API, ((const CUpti_ActivityAPI *)record)->cbid);
    case CUPTI_ACTIVITY_KIND_RUNTIME: return call_name(CUPTI_CB_DOMAIN_RUNTIME_API, ((const CUpti_ActivityAPI *)record)->cbid);
    default: return NULL;
    }
}

static void save(const void *bytes, uint32_t length) {
    fwrite(&length, sizeof length, 1, file);
    if (bytes) fwrite(bytes, 1, length, file);
}

static void requested(uint8_t **buffer, size_t *size, size_t *most) {
    *buffer = malloc(BUFFER_BYTES), *size = BUFFER_BYTES, *most = 0;
}

static void completed(CUcontext, uint32_t, uint8_t *buffer, size_t, size_t used) {
    pthread_mutex_lock(&lock);
    CUpti_Activity *next = NULL;
    for (int more = file && !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &next); more;) {
        const CUpti_Activity *record = next;
        const char *name = name_of(record);
        more = !CUPTI(cuptiActivityGetNextRecord)(buffer, used, &next);
        save(record, (more ? (uint8_t *)next : buffer + used) - (const uint8_t *)record);
        save(name, name ? strlen(name) : 0);
    }
    if (file) save(NULL, 0), fflush(file);
    pthread_mutex_unlock(&lock);
    free(buffer);
}

static int has_any(const char *call, const char *const *words) {
    return *words && (strstr(call, *words) || has_any(call, words + 1));
}

static int is_wanted(const char *call) { return call && has_any(call, WANTED) && !has_any(call, UNWANTED); }

static void flush(void) { CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED); }

int InitializeInjection(void) {
    const char *path = getenv("COLLECTOR_FILE");
    uint32_t version;
    if (!(cupti = dlopen(getenv("COLLECTOR_CUPTI"), RTLD_NOW)) || CUPTI(cuptiGetVersion)(&version)) abort();
    if (path && (file = fopen(path, "w"))) fwrite(&version, sizeof version, 1, file);
    int failed = CUPTI(cuptiSetThreadIdType)(CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    failed |= CUPTI(cuptiActivityRegisterCallbacks)(requested, completed);
    const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET,           CUPTI_ACTIVITY_KIND_MEMORY2};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) failed |= CUPTI(cuptiActivityEnable)(kinds[i]);
    for (uint32_t id = 1; id < MOST_CALLS; id++) {
        if (is_wanted(call_name(CUPTI_CB_DOMAIN_RUNTIME_API, id))) failed |= CUPTI(cuptiActivityEnableRuntimeApi)(id, 1);
        if (is_wanted(call_name(CUPTI_CB_DOMAIN_DRIVER_API, id))) failed |= CUPTI(cuptiActivityEnableDriverApi)(id, 1);
    }
    if (failed) abort();
    atexit(flush);
    return 1;
}
