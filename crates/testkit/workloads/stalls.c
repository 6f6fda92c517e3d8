// Loops that leave the device idle for a known cause. Prints how long the cause lasted, and its line.
// As a library, this gives stalls.py its `step`.
#include "workload.h"

enum { STEPS = 30, PAUSE_MS = 30 };
static cl_command_queue queue;
static cl_kernel tick;
static uint64_t planted_ns;
static int planted_line;

void step(void) {
    if (!queue) {
        open_device(TINY_KERNELS);
        queue = new_queue(0);
        tick = tiny_kernel("tick");
    }
    launch(queue, tick, TINY_ITEMS, NULL);
    CHECK(clFinish(queue));
}

// A clock that stands still while the thread lacks a processor.
static uint64_t own_ns(void) {
    uint64_t ran_ns, waited_ns;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    REQUIRE(file && fscanf(file, "%" SCNu64 " %" SCNu64, &ran_ns, &waited_ns) == 2);
    fclose(file);
    return now_ns() - waited_ns;
}

#define PLANT(statement)                  \
    do {                                  \
        uint64_t began_ns = own_ns();     \
        statement;                        \
        planted_ns += own_ns() - began_ns; \
        planted_line = __LINE__;          \
    } while (0)

static void sleeping(void) {
    for (int i = 0; i < STEPS; i++) {
        step();
        PLANT(usleep(1000 * PAUSE_MS));
    }
}

static void computing(void) {
    static volatile double sum;
    for (int i = 0; i < STEPS; i++) {
        step();
        PLANT(for (int k = 0; k < 20000000; k++) sum = sum + k);
    }
}

// Reads a result in each step, which the next scenario does not.
static void reading(int reads) {
    step();
    cl_mem buffer = new_buffer(TINY_BYTES);
    float value;
    for (int i = 0; i < STEPS; i++) {
        launch(queue, tick, TINY_ITEMS, NULL);
        if (reads) PLANT(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
        step();
    }
}

static void with_reads(void) { reading(1); }
static void without_reads(void) { reading(0); }

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"sleep", sleeping}, {"host_compute", computing}, {"with_reads", with_reads}, {"without_reads", without_reads}};
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    printf("{\"ns\": %" PRIu64 ", \"line\": %d}\n", planted_ns, planted_line);
}
