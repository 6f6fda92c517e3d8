// Marks ranges through NVTX's payload extension, around launches of which each range has a number of its own.
#include "truth.h"
#include <nvtx3/nvToolsExtCounters.h>
#include <nvtx3/nvToolsExtMem.h>
#include <nvtx3/nvToolsExtPayload.h>

#define MESSAGE NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE
#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define FIELD(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name
#define PAYLOAD(id, value) (&(nvtxPayloadData_t){id, sizeof value, &value})

typedef nvtxPayloadSchemaEntry_t entry;

static const entry BYTE = {.type = TYPE(UINT8)}, WORD = {.type = TYPE(UINT64)};
static const entry TEXT = {.flags = MESSAGE, .type = TYPE(CSTRING)};

static cl_command_queue queue;
static cl_kernel tick;
static nvtxDomainHandle_t domain;

static void run(long count) { run_tiny(queue, tick, "tick", count); }

// Every schema has two entries. With an `id` of 0 the tool chooses one.
static uint64_t schema(entry first, entry second, size_t packing, uint64_t id) {
    const entry entries[] = {first, second};
    const nvtxPayloadSchemaAttr_t attributes = {
        .fieldMask = FIELD(TYPE) | FIELD(ENTRIES) | FIELD(NUM_ENTRIES) | FIELD(ALIGNMENT) | (id ? FIELD(SCHEMA_ID) : 0),
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
        .entries = entries,
        .numEntries = 2,
        .packAlign = packing,
        .schemaId = id,
    };
    return nvtxPayloadSchemaRegister(domain, &attributes);
}

static uint64_t after_a_byte(entry message) { return schema(BYTE, message, 0, 0); }

static void in_range(const nvtxPayloadData_t *payloads, size_t count, long launches) {
    nvtxRangePushPayload(domain, payloads, count);
    run(launches);
    nvtxRangePopPayload(domain, NULL, 0);
}

// NCCL pushes through the core, and pops with a payload that has no message.
static void like_nccl(void) {
    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(domain, "init");
    nvtxDomainRangePushEx(domain, &attributes);
    run(1);
    const uint64_t id = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, communicator[] = {7, 8};
    schema(WORD, WORD, 0, id);
    nvtxRangePopPayload(domain, PAYLOAD(id, communicator), 1);
}

static void each_form_of_message(void) {
    const struct {
        uint8_t byte;
        const void *text;
    } handle = {1, nvtxDomainRegisterStringA(domain, "registered")}, pointer = {1, "pointer"}, null = {1, NULL};
    const uint64_t by_handle = after_a_byte((entry){.flags = MESSAGE, .type = TYPE(NVTX_REGISTERED_STRING_HANDLE)});
    const uint64_t by_pointer = after_a_byte((entry){.flags = MESSAGE | FLAG(POINTER), .type = TYPE(CSTRING)});
    in_range(PAYLOAD(by_handle, handle), 1, 2);
    // The last message counts, and a null pointer is none.
    const nvtxPayloadData_t several[] = {*PAYLOAD(by_handle, handle), *PAYLOAD(by_pointer, pointer),
                                         *PAYLOAD(by_pointer, null)};
    in_range(several, COUNT_OF(several), 3);

    const entry fixed = {.flags = MESSAGE, .type = TYPE(CSTRING), .arrayOrUnionDetail = 5, .offset = 3};
    in_range(PAYLOAD(after_a_byte(fixed), "...fixed and more"), 1, 4);
    const entry wide = {.flags = MESSAGE | FLAG(ARRAY_ZERO_TERMINATED), .type = TYPE(CSTRING_UTF16)};
    in_range(PAYLOAD(after_a_byte(wide), u".wide é"), 1, 5);
    const entry counted = {.flags = MESSAGE | FLAG(ARRAY_LENGTH_INDEX), .type = TYPE(CSTRING)};
    in_range(PAYLOAD(after_a_byte(counted), "\7counted and more"), 1, 6);

    const struct __attribute__((packed)) {
        uint8_t byte;
        const char *text;
    } packed = {1, "packed"};
    const uint64_t id = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + 1;
    schema(BYTE, TEXT, 1, id);
    in_range(PAYLOAD(id, packed), 1, 7);

    // These have no name: the payload ends before its message, or nothing says where the message is.
    in_range(&(nvtxPayloadData_t){by_pointer, sizeof pointer - 1, &pointer}, 1, 4);
    in_range(PAYLOAD(schema((entry){.type = by_handle}, TEXT, 0, 0), pointer), 1, 4);
    in_range(PAYLOAD(NVTX_TYPE_PAYLOAD_SCHEMA_RAW, pointer), 1, 4);
    in_range(NULL, 0, 4);
}

static void mixed_with_the_core(void) {
    const uint64_t id = after_a_byte((entry){.flags = MESSAGE | FLAG(ARRAY_ZERO_TERMINATED), .type = TYPE(CSTRING)});
    nvtxRangeId_t range = nvtxRangeStartPayload(domain, PAYLOAD(id, ".started"), 1);
    run(8);
    nvtxDomainRangeEnd(domain, range);

    nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    const nvtxPayloadData_t attached[] = {*PAYLOAD(id, ".attached")};
    attributes.payloadType = NVTX_PAYLOAD_TYPE_EXT;
    attributes.reserved0 = COUNT_OF(attached);
    attributes.payload.ullValue = (uintptr_t)attached;
    range = nvtxDomainRangeStartEx(domain, &attributes);
    run(9);
    nvtxRangeEndPayload(domain, range, NULL, 0);
    nvtxMarkPayload(domain, PAYLOAD(id, ".no range"), 1);
}

// Their slots have the numbers of the payload extension's, so taking them would begin and end ranges.
static void other_extensions(void) {
    nvtxRangePushA("other extensions");
    saw("counter", nvtxCounterRegister(NULL, &(nvtxCounterAttr_t){.structSize = sizeof(nvtxCounterAttr_t)}));
    nvtxCounterSampleNoValue(NULL, 0, NVTX_COUNTER_SAMPLE_ZERO);
    saw("heap", nvtxMemHeapRegister(NULL, &(nvtxMemHeapDesc_t){.structSize = sizeof(nvtxMemHeapDesc_t)}) != NULL);
    nvtxMemRegionsResize(NULL, NULL);
    run(10);
    nvtxRangePop();
}

int main(void) {
    open_device(TINY_KERNELS);
    queue = new_queue(0), tick = tiny_kernel("tick");
    other_extensions();
    domain = nvtxDomainCreateA("library");
    like_nccl();
    each_form_of_message();
    mixed_with_the_core();
    const int is_enabled = nvtxDomainIsEnabled(domain);
    if (is_enabled) nvtxRangePushA("guarded");
    run(11);
    if (is_enabled) nvtxRangePop();
    run(100);
    print_truth();
    return 0;
}
