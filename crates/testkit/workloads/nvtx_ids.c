// Names ranges as XLA and PyTorch do, each time with a new id. The argument is the number of rounds.
#include "truth.h"
#include <nvtx3/nvToolsExt.h>

static cl_command_queue queue;
static cl_kernel tick;

static void in_range(const char *name, long launches) {
    nvtxRangePushA(name);
    if (launches) run_tiny(queue, tick, "tick", launches);
    nvtxRangePop();
}

int main(int, char **argv) {
    open_device(TINY_KERNELS);
    queue = new_queue(0), tick = tiny_kernel("tick");
    nvtxDomainHandle_t domain = nvtxDomainCreateA("TSL");
    nvtxEventAttributes_t pass = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    pass.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    for (long round = 0; round < atol(argv[1]); round++) {
        char name[128];
        snprintf(name, sizeof name, "XlaPass:#name=cse,module=fusion.%ld,program_id=%ld#", round, round);
        pass.message.registered = nvtxDomainRegisterStringA(domain, name);
        nvtxDomainRangePushEx(domain, &pass);
        nvtxDomainRangePop(domain);
        snprintf(name, sizeof name, "aten::add, seq = %ld, op_id = %ld", round, round + 50);
        in_range(name, round < 4 ? round : 0);
    }
    in_range("layer 1", 1);
    in_range("layer 2", 2);
    print_truth();
    return 0;
}
