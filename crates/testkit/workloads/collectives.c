// One rank of a job. It marks its collectives as NCCL does, and their kernels wait for the other ranks as NCCL's do.
//
// usage: collectives SCENARIO RANKS, with the rank in RANK or else in MEMBER. The ranks meet in the file `meeting`.
//   healthy   20 steps of a kernel and an all-reduce
//   late      rank 1 sleeps before each step
//   skipping  rank 1 leaves the last all-reduce out, and sleeps
//   groups    the ways in which calls can be grouped
#include "workload.h"
#include <fcntl.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>
#include <sys/mman.h>

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FIELD(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name
#define ID "NCCL communicator ID"

enum { MAKING = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, SENDING, SPLITTING };
static const uint64_t WORLD = 0xfedcba9876543210, OTHER = 7;

struct making {
    uint64_t communicator;
    int ranks, rank;
    uint64_t parent;
};
struct sending {
    uint64_t communicator;
    size_t bytes;
};

static cl_command_queue queue;
static nvtxDomainHandle_t domain;
static atomic_int *arrivals;
static int rank, ranks, round_number;

static void add_schema(uint64_t id, const nvtxPayloadSchemaEntry_t *entries, size_t count) {
    const nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = FIELD(TYPE) | FIELD(ENTRIES) | FIELD(NUM_ENTRIES) | FIELD(SCHEMA_ID),
        .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
        .entries = entries,
        .numEntries = count,
        .schemaId = id,
    };
    nvtxPayloadSchemaRegister(domain, &schema);
}

static void enter(const char *function, const struct sending *arguments) {
    nvtxPayloadData_t payload = {SENDING, sizeof *arguments, arguments};
    nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    range.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    range.message.registered = nvtxDomainRegisterStringA(domain, function);
    if (arguments) range.payloadType = NVTX_PAYLOAD_TYPE_EXT, range.reserved0 = 1, range.payload.ullValue = (uintptr_t)&payload;
    nvtxDomainRangePushEx(domain, &range);
}

static void call(const char *function, const struct sending *arguments) {
    enter(function, arguments);
    nvtxDomainRangePop(domain);
}

static void meet(void *) {
    atomic_fetch_add(arrivals, 1);
    for (round_number++; atomic_load(arrivals) < round_number * ranks;) usleep(200);
}

static void compute(void *) { sleep_ms(20); }

#define LAUNCH(kernel) CHECK(clEnqueueNativeKernel(queue, kernel, &(int){0}, sizeof(int), 0, NULL, NULL, 0, NULL, NULL))

__attribute__((noipa)) void all_reduce(void) {
    enter("ncclAllReduce", &(struct sending){WORLD, 4000000});
    LAUNCH(meet);
    nvtxDomainRangePop(domain);
}

static void group(const char *second, uint64_t communicator) {
    call("ncclGroupStart", NULL);
    call("ncclAllGather", &(struct sending){WORLD, 100});
    LAUNCH(compute);
    call(second, &(struct sending){communicator, 20});
    enter("ncclGroupEnd", NULL);
    LAUNCH(meet);
    nvtxDomainRangePop(domain);
}

__attribute__((noipa)) void dawdle(long ms) {
    struct timespec time = {ms / 1000, ms % 1000 * 1000000};
    nanosleep(&time, NULL);
    __asm__ volatile("");
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    rank = atoi(getenv("RANK") ?: getenv("MEMBER")), ranks = atoi(argv[2]);
    int file = open("meeting", O_RDWR | O_CREAT, 0600);
    REQUIRE(file >= 0 && !ftruncate(file, sizeof *arrivals));
    arrivals = mmap(NULL, sizeof *arrivals, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    open_device(TINY_KERNELS);
    queue = new_queue(0), domain = nvtxDomainCreateA("NCCL");
    const nvtxPayloadSchemaEntry_t making[] = {
        {.type = TYPE(UINT64), .name = ID},
        {.type = TYPE(INT), .name = "No. of ranks", .offset = offsetof(struct making, ranks)},
        {.type = TYPE(INT), .name = "Rank", .offset = offsetof(struct making, rank)},
        {.type = TYPE(UINT64), .name = "Parent " ID, .offset = offsetof(struct making, parent)},
    };
    const nvtxPayloadSchemaEntry_t sending[] = {
        {.type = TYPE(UINT64), .name = ID},
        {.type = TYPE(SIZE), .name = "Message size [bytes]", .offset = offsetof(struct sending, bytes)},
    };
    add_schema(MAKING, making, COUNT_OF(making) - 1);
    add_schema(SPLITTING, making, COUNT_OF(making));
    add_schema(SENDING, sending, COUNT_OF(sending));
    enter("ncclCommInitRankConfig", NULL);
    nvtxRangePopPayload(domain, &(nvtxPayloadData_t){MAKING, sizeof(struct making), &(struct making){WORLD, ranks, rank, 0}}, 1);
    enter("ncclCommSplit", NULL);
    nvtxRangePopPayload(domain, &(nvtxPayloadData_t){SPLITTING, sizeof(struct making), &(struct making){OTHER, ranks, rank, WORLD}}, 1);

    if (!strcmp(argv[1], "groups")) {
        group("ncclAllGather", WORLD), group("ncclReduceScatter", WORLD), group("ncclAllGather", OTHER);
        call("ncclBroadcast", &(struct sending){WORLD, 1});
        LAUNCH(compute);
        all_reduce();
        enter("ncclAllReduce", &(struct sending){OTHER, 8});
        LAUNCH(meet);
        nvtxDomainRangePop(domain);
        CHECK(clFinish(queue));
        return 0;
    }
    for (int step = 1; step <= 20; step++) {
        if (rank == 1 && !strcmp(argv[1], "late")) dawdle(60);
        LAUNCH(compute);
        if (rank == 1 && step == 20 && !strcmp(argv[1], "skipping")) CHECK(clFinish(queue)), dawdle(600000);
        all_reduce();
        CHECK(clFinish(queue));
    }
}
