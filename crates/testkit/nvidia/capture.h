// Loads what `collector.c` saved on a GPU: a gzipped text file, with a line for each callback and each record.
//
//   TYPE NS THREAD DOMAIN ID CORRELATION CODE CONTEXT DEVICE BYTES BYTES BYTES SYMBOL NAME
//
// CONTEXT and BYTES are in hexadecimal, and `-` is nothing. NAME is the rest of the line.
//
//   version       ID is CUPTI's version
//   enter, exit   A call. The bytes are its parameters, and what the first and the third of those point to
//   resource      The bytes are the handle, and a graph's data
//   stream        ID is CUPTI's id for the handle in the bytes, in this context and on this thread
//   state         An error of CUPTI's, with its message as NAME
//   record        ID is its kind, and the bytes are the record. NAME is a kernel's or a variable's
//   node          The bytes are a node, as in `graph_node.h`, of the graph that the call in progress has read
#pragma once
#include "stand_in.h"
#include "graph_node.h"
#include <cupti.h>

enum type { VERSION, ENTER, EXIT, RESOURCE, STREAM, STATE, RECORD, NODE, TYPES };
enum { MOST_LINES = 1 << 16, BLOCKS = 3 };

static struct line {
    enum type type;
    uint64_t ns;
    uint32_t thread, domain, id, correlation, code, device;
    CUcontext context;
    struct block {
        void *bytes;
        size_t length;
    } blocks[BLOCKS];
    char *symbol, *name;
    // The first record that comes to exist with this line; or for a record, the next that does.
    struct line *record;
} lines[MOST_LINES];
static size_t line_count;

static struct block from_hexadecimal(const char *text) {
    struct block block = {NULL, strlen(text) / 2};
    uint8_t *bytes = block.bytes = block.length ? malloc(block.length) : NULL;
    for (size_t at = 0; at < block.length; at++) bytes[at] = strtol((char[]){text[2 * at], text[2 * at + 1], 0}, NULL, 16);
    return block;
}

static struct line parse(char *text) {
    static const char *const NAMES[TYPES] = {"version", "enter", "exit", "resource", "stream", "state", "record", "node"};
    struct line it = {0};
    for (const char *type = strsep(&text, " "); strcmp(type, NAMES[it.type]);) REQUIRE(++it.type < TYPES);
    it.ns = strtoull(strsep(&text, " "), NULL, 10);
    uint32_t *numbers[] = {&it.thread, &it.domain, &it.id, &it.correlation, &it.code};
    for (int at = 0; at < 5; at++) *numbers[at] = strtoul(strsep(&text, " "), NULL, 10);
    it.context = (CUcontext)strtoull(strsep(&text, " "), NULL, 16);
    it.device = strtoul(strsep(&text, " "), NULL, 10);
    for (int at = 0; at < BLOCKS; at++) it.blocks[at] = from_hexadecimal(strsep(&text, " "));
    it.symbol = strdup(strsep(&text, " "));
    it.name = strdup(strsep(&text, "\n"));
    return it;
}

#define FIELD(record, type, field) ((void *)((char *)(record) + offsetof(type, field)))

// Points to the times of a record of this kind, and gives how many it has.
static int times_of(uint32_t kind, void *record, uint64_t **times) {
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return *times = FIELD(record, CUpti_ActivityKernel10, start), 2;
    case CUPTI_ACTIVITY_KIND_MEMCPY: return *times = FIELD(record, CUpti_ActivityMemcpy6, start), 2;
    case CUPTI_ACTIVITY_KIND_MEMSET: return *times = FIELD(record, CUpti_ActivityMemset4, start), 2;
    case CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER: return *times = FIELD(record, CUpti_ActivityUnifiedMemoryCounter3, start), 2;
    case CUPTI_ACTIVITY_KIND_MEMORY2: return *times = FIELD(record, CUpti_ActivityMemory4, timestamp), 1;
    case CUPTI_ACTIVITY_KIND_MEMORY_POOL: return *times = FIELD(record, CUpti_ActivityMemoryPool3, timestamp), 1;
    default: return 0;
    }
}

static uint32_t correlation_of(const struct line *it) {
    void *record = it->blocks[0].bytes;
    switch (it->id) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return *(uint32_t *)FIELD(record, CUpti_ActivityKernel10, correlationId);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return *(uint32_t *)FIELD(record, CUpti_ActivityMemcpy6, correlationId);
    case CUPTI_ACTIVITY_KIND_MEMSET: return *(uint32_t *)FIELD(record, CUpti_ActivityMemset4, correlationId);
    case CUPTI_ACTIVITY_KIND_MEMORY2: return *(uint32_t *)FIELD(record, CUpti_ActivityMemory4, correlationId);
    case CUPTI_ACTIVITY_KIND_MEMORY_POOL: return *(uint32_t *)FIELD(record, CUpti_ActivityMemoryPool3, correlationId);
    default: return 0;
    }
}

// A record exists by the exit of its driver call, or else by the first such exit after its times. That of a
// call which never returned exists from the call's entry.
static struct line *origin_of(struct line *record) {
    uint64_t *times;
    int count = times_of(record->id, record->blocks[0].bytes, &times);
    uint32_t correlation = correlation_of(record);
    struct line *own = NULL, *next = NULL;
    for (struct line *it = record; it-- > lines && (!own || it->correlation == correlation || !it->correlation);) {
        if (it->domain != CUPTI_CB_DOMAIN_DRIVER_API) continue;
        if (!own && correlation && it->correlation == correlation) own = it;
        if (it->type == EXIT && (!next || (count && it->ns >= times[count - 1]))) next = it;
    }
    // CUPTI can give a record back while its call is in progress.
    for (struct line *it = record; own && own->type == ENTER && it < lines + line_count; it++)
        if (it->type == EXIT && it->correlation == correlation) own = it;
    return own ? own : next;
}

static void load_capture(void) {
    FILE *file = popen("gzip -dcf \"$STANDIN_CAPTURE\"", "r");
    char *text = NULL;
    for (size_t room = 0; getline(&text, &room, file) > 0; REQUIRE(++line_count < MOST_LINES)) lines[line_count] = parse(text);
    REQUIRE(!pclose(file) && lines[0].type == VERSION);
    free(text);
    for (struct line *it = lines + line_count; it-- > lines;) {
        struct line *origin = it->type == RECORD ? origin_of(it) : NULL;
        if (origin) it->record = origin->record, origin->record = it;
    }
}
