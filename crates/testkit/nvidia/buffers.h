// The activity buffers of the stand-in for CUPTI, which behave as CUPTI 12.8 to 13.5 do on an H200:
//
// - A record is in its buffer from its call, with no kind and no times.
// - A flush completes each buffer's records in order, up to the first that has not finished. With a buffer for
//   each thread, it stops there altogether.
// - Only the buffers before the first such record are given back, unless the flush is forced.
#pragma once
#include "capture.h"
#include <pthread.h>
#include <time.h>

enum { KINDS = 64, CALL_RECORD_BYTES = sizeof(CUpti_ActivityAPI) };

// What is known of a record that is in a buffer.
static struct entry {
    CUpti_Activity *record;
    uint32_t kind;
    uint64_t times[2];
} entries[1 << 18];
static struct buffer {
    uint8_t *memory;
    size_t size, used;
    // Its entries that are not complete.
    struct entry *from, *upto;
    long count;
} buffers[MOST_LINES];
static size_t entry_count, buffer_count, first_lent, dropped;
static uint32_t sizes[KINDS];
static uint8_t enabled[KINDS], attributes[16] = {[CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER] = 1};
static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc take_back;
static pthread_mutex_t buffers_lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t unix_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static struct buffer *buffer_with_room(size_t bytes) {
    struct buffer *last = buffers + buffer_count - 1;
    if (buffer_count && last->memory && last->used + bytes <= last->size && last->count < setting("STANDIN_PER_BUFFER", 1 << 30))
        return last;
    size_t most;
    REQUIRE(buffer_count < MOST_LINES);
    *(last = buffers + buffer_count++) = (struct buffer){.from = entries + entry_count, .upto = entries + entry_count};
    lend(&last->memory, &last->size, &most);
    REQUIRE(last->memory && (uintptr_t)last->memory % 8 == 0 && last->size >= bytes);
    if (!attributes[CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER]) memset(last->memory, 0, last->size);
    REQUIRE(!last->memory[0] && !memcmp(last->memory, last->memory + 1, last->size - 1));
    return last;
}

// Adds a record, whose times are `shift_ns` later than they were saved.
static void append(uint32_t kind, const void *bytes, const char *name, uint64_t shift_ns) {
    uint64_t copy[64], *times;
    pthread_mutex_lock(&buffers_lock);
    struct buffer *buffer = buffer_with_room(sizes[kind]);
    REQUIRE(entry_count < sizeof entries / sizeof *entries && sizes[kind] <= sizeof copy);
    struct entry *entry = entries + entry_count++;
    *entry = (struct entry){(CUpti_Activity *)(buffer->memory + buffer->used), kind, {0, 0}};
    memcpy(copy, bytes, sizes[kind]);
    memset(copy, 0, sizeof kind);
    if (kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) memcpy(FIELD(copy, CUpti_ActivityKernel10, name), &name, sizeof name);
    if (kind == CUPTI_ACTIVITY_KIND_MEMORY2) memcpy(FIELD(copy, CUpti_ActivityMemory4, name), &name, sizeof name);
    for (int at = times_of(kind, copy, &times); at--; times[at] = 0) entry->times[at] = times[at] ? times[at] + shift_ns : 0;
    memcpy(entry->record, copy, sizes[kind]);
    buffer->used += sizes[kind], buffer->upto++, buffer->count++;
    pthread_mutex_unlock(&buffers_lock);
}

// Gives a record its kind, and its times if it has finished. Unless `is_forced`, it leaves one that has not.
static int complete(struct entry *it, int is_forced) {
    uint64_t *times;
    int count = times_of(it->kind, it->record, &times), has_finished = count < 2 || (it->times[1] && it->times[1] <= unix_ns());
    if (!has_finished && !is_forced) return 0;
    while (has_finished && count--) times[count] = it->times[count];
    __atomic_store_n(&it->record->kind, it->kind, __ATOMIC_RELEASE);
    return 1;
}

static void flush(int is_forced) {
    pthread_mutex_lock(&buffers_lock);
    size_t complete_upto = buffer_count;
    for (size_t nth = first_lent; nth < buffer_count; nth++) {
        struct buffer *it = buffers + nth;
        while (it->from < it->upto && complete(it->from, is_forced)) it->from++;
        if (it->from < it->upto && nth < complete_upto) complete_upto = nth;
        if (it->from < it->upto && attributes[CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER]) break;
    }
    for (size_t nth = first_lent; nth < complete_upto; nth++) {
        struct buffer *it = buffers + (setting("STANDIN_REVERSE", 0) ? complete_upto - 1 - (nth - first_lent) : nth);
        take_back(NULL, 0, it->memory, it->size, it->used);
        it->memory = NULL;
    }
    first_lent = complete_upto;
    pthread_mutex_unlock(&buffers_lock);
}
