// Runs the kernels of accesses.h, and prints each one's total time.
//
//   accesses ITEMS ROUNDS|SECONDSs REPEATS [KERNEL...]
//
// In each round every kernel, or each that is named, is launched REPEATS times. All of a round is queued at once,
// so that each launch starts as the one before it ends.
#include "workload.h"

#define KERNELS(...)                                                                                         \
    static const char *SOURCE = "#define KERNEL(name, T) kernel void name(global const T *x, global T *y)\n" \
                                "#define ITEM ((unsigned)get_global_id(0))\n"                                \
                                "#define ITEMS ((unsigned)get_global_size(0))\n"                             \
                                "#define LOCAL local\n"                                                      \
                                "#define FAST_SINE native_sin\n"                                             \
                                "#define BARRIER barrier(CLK_LOCAL_MEM_FENCE)\n" #__VA_ARGS__;
#include "accesses.h"

enum { MOST_REPEATS = 256 };

struct job {
    const char *name;
    size_t items, group;
    cl_kernel kernel;
    cl_event events[MOST_REPEATS];
    uint64_t total_ns;
};

static int is_named(const char *name, int count, char **names) {
    for (int i = 0; i < count; i++)
        if (!strcmp(name, names[i])) return 1;
    return count == 0;
}

static uint64_t stamp(cl_event event, cl_profiling_info which) {
    cl_ulong ns;
    CHECK(clGetEventProfilingInfo(event, which, sizeof ns, &ns, NULL));
    return ns;
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 4);
    size_t items = atol(argv[1]), repeats = atol(argv[3]);
#define JOB(name, items, group) {#name, items, group, NULL, {NULL}, 0},
    struct job all[] = {EACH_KERNEL(JOB, items)}, *end = all;
    REQUIRE(items >= 1 << 20 && repeats <= MOST_REPEATS);
    open_device(SOURCE);
    cl_command_queue queue = new_queue(CL_QUEUE_PROFILING_ENABLE);
    cl_mem x = new_buffer(32 * items), y = new_buffer(16 * items);
    for (struct job *job = all; job < all + COUNT_OF(all); job++) {
        job->kernel = new_kernel(job->name, x, y);
        if (is_named(job->name, argc - 4, argv + 4)) *end++ = *job;
    }
    uint64_t most = atol(argv[2]), began = now_ns();
    for (uint64_t round = 0; (strchr(argv[2], 's') ? (now_ns() - began) / 1000000000 : round) < most; round++) {
        for (struct job *job = all; job < end; job++)
            for (cl_event *event = job->events; event < job->events + repeats; event++)
                CHECK(clEnqueueNDRangeKernel(queue, job->kernel, 1, NULL, &job->items, &job->group, 0, NULL, event));
        CHECK(clFinish(queue));
        for (struct job *job = all; job < end; job++)
            for (cl_event *event = job->events; event < job->events + repeats; event++) {
                job->total_ns += stamp(*event, CL_PROFILING_COMMAND_END) - stamp(*event, CL_PROFILING_COMMAND_START);
                CHECK(clReleaseEvent(*event));
            }
    }
    printf("{\"items\":%zu", items);
    for (struct job *job = all; job < end; job++) printf(",\"%s_ns\":%" PRIu64, job->name, job->total_ns);
    printf("}\n");
    return 0;
}
