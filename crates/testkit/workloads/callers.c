// Launches kernels from known functions. For each line on its standard input it takes a step, and prints a line.
//
//   pair N       launches `tick` from `first_caller` and `tock` from `second_caller`, N times each
//   novel N      launches `tick` from N stacks that no launch had before, and prints its resident memory
//   operations N launches `tick` in the ranges that XLA marks its operations with, and `tock` outside them
#include "workload.h"
#include <nvtx3/nvToolsExt.h>

static cl_command_queue queue;
static cl_kernel tick, tock;
static volatile int depth;

#define LAUNCH(kernel) CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){TINY_ITEMS}, NULL, 0, NULL, NULL))

__attribute__((noipa)) void first_caller(void) { LAUNCH(tick); }
__attribute__((noipa)) void second_caller(void) { LAUNCH(tock); }

// The bits of `path` choose the line of each call.
__attribute__((noipa)) void descend(long path, int levels) {
    if (!levels) first_caller();
    else if (path & 1) descend(path >> 1, levels - 1), depth += 1;
    else descend(path >> 1, levels - 1), depth *= 3;
    depth = 0;
}

static void operations(void) {
    nvtxDomainHandle_t domain = nvtxDomainCreateA("TSL");
    nvtxEventAttributes_t range = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
    const char *names[] = {"XlaModule:#hlo_module=jit_f#", "Thunk:#hlo_op=while.1#",
                           "Thunk:#name=jit(f)/exp,hlo_op=wrapped_exponential,unique_hlo_op_id=7#", "GpuExecutable::Run"};
    range.messageType = NVTX_MESSAGE_TYPE_ASCII;
    for (size_t nth = 0; nth < COUNT_OF(names); nth++)
        range.message.ascii = names[nth], nvtxDomainRangePushEx(domain, &range);
    for (size_t nth = 0; nth < COUNT_OF(names); nth++) first_caller(), nvtxDomainRangePop(domain);
    second_caller();
}

static long resident_kib(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1024);
}

int main(void) {
    open_device(TINY_KERNELS);
    queue = new_queue(0), tick = tiny_kernel("tick"), tock = tiny_kernel("tock");
    char step[16];
    for (long count, path = 0; scanf("%15s %ld", step, &count) == 2;) {
        for (long done = 0; done < count; done++) {
            if (!strcmp(step, "pair")) first_caller(), second_caller();
            if (!strcmp(step, "novel")) descend(path++, 20);
            if (!strcmp(step, "operations")) operations();
            if (done % 1000 == 999) CHECK(clFinish(queue));
        }
        CHECK(clFinish(queue));
        printf("%ld\n", resident_kib());
        fflush(stdout);
    }
}
