// Stands in for CUPTI's activity API, by replaying what `collector.c` saved on a GPU. These variables steer it:
//
//   STANDIN_CAPTURE     the file, which also gives the version
//   STANDIN_VERSION     another version
//   STANDIN_PER_BUFFER  the most records in a buffer
//   STANDIN_REVERSE     1 to give buffers back from the newest
//   STANDIN_DROPPED     records to count as dropped
#include "stand_in.h"
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>
#include <time.h>

enum { MOST = 1 << 14, IDS = 2048, KINDS = 64 };

static struct saved {
    CUpti_Activity *record;
    uint32_t bytes;
    char *name;
} saved[MOST];
static struct buffer {
    uint8_t *memory;
    size_t size, used, records;
    int is_incomplete;
} buffers[MOST];
static size_t saved_count, buffer_count, dropped;
static uint32_t version = CUPTI_API_VERSION, sizes[KINDS];
static char enabled[KINDS], enabled_calls[2][IDS];
static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc take_back;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
// The driver's word for the copy of CUPTI that is attached to it.
static const void **owner;

static void *read_block(FILE *file, uint32_t *bytes) {
    if (fread(bytes, sizeof *bytes, 1, file) != 1) return NULL;
    char *block = calloc(1, *bytes + 1);
    REQUIRE(fread(block, 1, *bytes, file) == *bytes);
    return block;
}

__attribute__((constructor)) static void load(void) {
    FILE *file = fopen(getenv("STANDIN_CAPTURE"), "r");
    REQUIRE(file && fread(&version, sizeof version, 1, file) == 1);
    for (struct saved *it = saved; (it->record = read_block(file, &it->bytes)); it = saved + ++saved_count) {
        uint32_t length;
        if (it->bytes) it->name = read_block(file, &length), sizes[it->record->kind] = it->bytes;
    }
    fclose(file);
}

static CUptiResult attach(void) {
    if (owner) return CUPTI_SUCCESS;
    const void **word;
    __typeof__(cuGetExportTable) *table = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetExportTable");
    REQUIRE(table((const void **)&word, NULL) == CUDA_SUCCESS);
    if (*word) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    *(owner = word) = &owner;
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

static uint64_t unix_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static int is_call(const CUpti_Activity *it) {
    return it->kind == CUPTI_ACTIVITY_KIND_RUNTIME || it->kind == CUPTI_ACTIVITY_KIND_DRIVER;
}

// Points to a record's times, and gives how many it has.
static int times_of(CUpti_Activity *it, uint64_t **times) {
#define AT(type, field) (uint64_t *)((char *)it + offsetof(type, field))
    switch (it->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return *times = AT(CUpti_ActivityKernel10, start), 2;
    case CUPTI_ACTIVITY_KIND_MEMCPY: return *times = AT(CUpti_ActivityMemcpy6, start), 2;
    case CUPTI_ACTIVITY_KIND_MEMSET: return *times = AT(CUpti_ActivityMemset4, start), 2;
    case CUPTI_ACTIVITY_KIND_MEMORY2: return *times = AT(CUpti_ActivityMemory4, timestamp), 1;
    default: return *times = AT(CUpti_ActivityAPI, start), 2 * is_call(it);
    }
}

static void append(const struct saved *it, uint64_t shift, int is_new_buffer) {
    struct buffer *last = buffers + buffer_count - 1;
    if (is_new_buffer || last->used + it->bytes > last->size || (long)last->records == setting("STANDIN_PER_BUFFER", MOST)) {
        size_t most;
        *(last = buffers + buffer_count++) = (struct buffer){0};
        lend(&last->memory, &last->size, &most);
        REQUIRE(last->memory && (uintptr_t)last->memory % 8 == 0 && last->size >= it->bytes);
    }
    CUpti_Activity *record = memcpy(last->memory + last->used, it->record, it->bytes);
    last->used += it->bytes, last->records++;
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ((CUpti_ActivityKernel10 *)record)->name = it->name;
    if (record->kind == CUPTI_ACTIVITY_KIND_DEVICE) ((CUpti_ActivityDevice5 *)record)->name = it->name;
    uint64_t *times;
    for (int at = times_of(record, &times); at--;) {
        if (times[at]) times[at] += shift;
        else last->is_incomplete = 1;
    }
}

// Takes as long as the saved program did, and then has all its records, as if it had just run.
void standin_replay(void) {
    uint64_t first = UINT64_MAX, last = 0, *times, began = unix_ns();
    for (const struct saved *it = saved; it < saved + saved_count; it++)
        for (int at = it->bytes ? times_of(it->record, &times) : 0; at--;) {
            if (times[at] && times[at] < first) first = times[at];
            if (times[at] > last) last = times[at];
        }
    while (unix_ns() - began < last - first) usleep(1000);
    pthread_mutex_lock(&lock);
    int is_new_buffer = 1;
    for (const struct saved *it = saved; it < saved + saved_count && lend; it++) {
        const CUpti_ActivityAPI *call = (const void *)it->record;
        if (!it->bytes) is_new_buffer = 1;
        else if (enabled[call->kind] || (is_call(it->record) && enabled_calls[call->kind == CUPTI_ACTIVITY_KIND_RUNTIME][call->cbid]))
            append(it, began - first, is_new_buffer), is_new_buffer = 0;
    }
    dropped = setting("STANDIN_DROPPED", 0);
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiActivityFlushAll(uint32_t flag) {
    BEGIN();
    pthread_mutex_lock(&lock);
    for (size_t nth = 0; nth < buffer_count; nth++) {
        struct buffer *it = buffers + (setting("STANDIN_REVERSE", 0) ? buffer_count - 1 - nth : nth);
        if (!it->memory || (it->is_incomplete && flag != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)) continue;
        take_back(NULL, 0, it->memory, it->size, it->used);
        it->memory = NULL;
    }
    pthread_mutex_unlock(&lock);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizes[(*record)->kind] : buffer;
    if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
    *record = (CUpti_Activity *)next;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    CUpti_ActivityKind kind = domain == CUPTI_CB_DOMAIN_RUNTIME_API ? CUPTI_ACTIVITY_KIND_RUNTIME : CUPTI_ACTIVITY_KIND_DRIVER;
    for (const struct saved *it = saved; it < saved + saved_count; it++)
        if (it->bytes && it->record->kind == kind && ((CUpti_ActivityAPI *)it->record)->cbid == id)
            return *name = it->name, CUPTI_SUCCESS;
    return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc first, CUpti_BuffersCallbackCompleteFunc second) {
    BEGIN();
    lend = first, take_back = second;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    BEGIN();
    enabled[kind] = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled[kind] = 0; }

#ifndef BEFORE_12_5
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) { return enabled_calls[0][id] = on, CUPTI_SUCCESS; }

CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t on) { return enabled_calls[1][id] = on, CUPTI_SUCCESS; }
#endif

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *count) {
    *count = dropped, dropped = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) { return attach(); }

CUptiResult cuptiGetTimestamp(uint64_t *ns) { return *ns = unix_ns(), attach(); }

CUptiResult cuptiGetVersion(uint32_t *found) { return *found = setting("STANDIN_VERSION", version), CUPTI_SUCCESS; }

CUptiResult cuptiFinalize(void) {
    if (owner) *owner = NULL;
    owner = NULL, lend = NULL;
    return CUPTI_SUCCESS;
}
