// Marks ranges in each of NVTX's ways, around launches of which each range has a number of its own.
// With an argument, it first nests that many ranges in the outermost.
#include "truth.h"
#include <nvtx3/nvToolsExt.h>

static cl_command_queue queue;
static cl_kernel tick;

static void run(long count) { run_tiny(queue, tick, "tick", count); }

static void *end_elsewhere(void *id) { return run(32), nvtxRangeEnd(*(nvtxRangeId_t *)id), NULL; }

static void *in_own_range(void *) { return nvtxRangePushA("other thread"), run(64), nvtxRangePop(), NULL; }

static void nest(long depth) {
    for (long at = 0; at < depth; at++) nvtxRangePushA("nested");
    for (long at = 0; at < depth; at++) nvtxRangePop();
}

int main(int argc, char **argv) {
    saw("depth", nvtxRangePushA("outer"));
    open_device(TINY_KERNELS);
    queue = new_queue(0), tick = tiny_kernel("tick");
    if (argc > 1) nest(atol(argv[1]));
    run(1);
    nvtxRangePushW(L"wide é");
    run(2);
    nvtxRangePop();

    // A domain has a stack of its own, so its range can outlast one that began earlier.
    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxEventAttributes_t registered = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    nvtxEventAttributes_t unnamed = registered;
    registered.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    registered.message.registered = nvtxDomainRegisterStringA(domain, "solve");
    nvtxRangePushEx(&unnamed);
    run(4);
    nvtxDomainRangePushEx(domain, &registered);
    nvtxRangePop();
    run(8);
    nvtxDomainRangePop(nvtxDomainCreateW(L"library"));

    nvtxRangeId_t id = nvtxRangeStartA("handed over");
    run(16);
    pthread_join(start_thread(end_elsewhere, &id), NULL);
    pthread_join(start_thread(in_own_range, NULL), NULL);
    nvtxMarkA("no range");
    saw("depth", nvtxRangePop());
    nvtxRangePop();
    nvtxRangeEnd(id);
    run(128);
    // So many that not all are in the trace from their start.
    nvtxRangeId_t many[100];
    for (size_t at = 0; at < COUNT_OF(many); at++) many[at] = nvtxRangeStartA("many");
    for (size_t at = 0; at < COUNT_OF(many); at++) nvtxRangeEnd(many[at]);
    nvtxRangeStartA("never ended");
    print_truth();
    return 0;
}
