// Programs with one bad habit each, and the same job without it.
//
//   habits SCENARIO [mended]
#include "workload.h"

// The loop's length is the kernel's second argument, which the null driver reads too (NULLCL_STEP_NS).
static const char *SOURCE = "kernel void work(global float *x, uint steps) {\n"
                            "  size_t i = get_global_id(0); float v = x[i];\n"
                            "  for (uint k = 0; k < steps; k++) v = fma(v, 0.999f, 0.001f);\n"
                            "  x[i] = v; }\n";

static int mended;
static cl_command_queue queue;
static cl_mem data;
static cl_kernel kernel;
static char host[16 << 20];

static cl_mem empty_buffer(size_t bytes) { return MAKE(clCreateBuffer, context, 0, bytes, NULL); }

static void work_on(cl_command_queue on, cl_kernel which, cl_uint steps) {
    CHECK(clSetKernelArg(which, 1, sizeof steps, &steps));
    launch(on, which, TINY_ITEMS, NULL);
}

static void work(cl_uint steps) { work_on(queue, kernel, steps); }

static void upload(cl_command_queue on, cl_mem to, size_t offset, size_t bytes) {
    CHECK(clEnqueueWriteBuffer(on, to, CL_FALSE, offset, bytes, host + offset, 0, NULL, NULL));
}

static void tiny_kernels(void) {
    for (int i = 0; i < (mended ? 20 : 20000); i++) work(mended ? 1000 : 1);
}

static void round_trips(void) {
    cl_mem large = empty_buffer(sizeof host);
    for (int i = 0; i < 100; i++) {
        if (!mended || i == 0) upload(queue, large, 0, sizeof host);
        work(100);
    }
}

static void piecemeal(void) {
    cl_mem table = empty_buffer(4000 * 64);
    for (int i = 0; i < (mended ? 1 : 4000); i++) upload(queue, table, i * 64, mended ? 4000 * 64 : 64);
    work(100000);
}

static void waits(void) {
    for (int i = 0; i < 300; i++) {
        work(100);
        if (!mended) CHECK(clFinish(queue));
    }
}

static void *map(cl_mem buffer) {
    return MAKE(clEnqueueMapBuffer, queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, TINY_BYTES, 0, NULL, NULL);
}

// Eight frames, each with 100 ms of host work. When mended, that is on a buffer which stays mapped.
static void mapped(void) {
    cl_mem other = new_buffer(TINY_BYTES);
    void *lasting = mended ? map(other) : NULL;
    for (int i = 0; i < 8; i++) {
        work(100);
        void *pointer = mended ? lasting : map(data);
        memset(pointer, 0, TINY_BYTES);
        sleep_ms(100);
        if (!mended) CHECK(clEnqueueUnmapMemObject(queue, data, pointer, 0, NULL, NULL));
    }
    if (mended) CHECK(clEnqueueUnmapMemObject(queue, other, lasting, 0, NULL, NULL));
}

static void *upload_piece(void *to) {
    static cl_command_queue second;
    if (!second) second = new_queue(0);
    upload(second, to, 0, sizeof host);
    CHECK(clFinish(second));
    return NULL;
}

// The null driver works inside its calls, so it takes a second thread to overlap anything.
static void turns(void) {
    cl_mem piece = empty_buffer(sizeof host);
    for (int i = 0; i < 8; i++) {
        pthread_t copier = start_thread(upload_piece, piece);
        if (!mended) pthread_join(copier, NULL);
        work(40000);
        if (mended) pthread_join(copier, NULL);
    }
}

// When mended, each build has options of its own, and so is needed.
static void rebuilds(void) {
    for (int i = 0; i < 6; i++) {
        char options[32];
        snprintf(options, sizeof options, "-DTILE=%d", mended ? i : 0);
        cl_program again = new_program(SOURCE);
        CHECK(clBuildProgram(again, 1, &device, options, NULL, NULL));
        CHECK(clReleaseProgram(again));
    }
    work(1);
}

// A sweep of work-group sizes. When mended, it keeps to one, in a run that is long enough to bear it.
static void sweep(void) {
    cl_uint steps = 100;
    size_t items = TINY_ITEMS;
    for (size_t group = 1; group <= (mended ? 1 : 32); group *= 2) {
        cl_kernel variant = new_kernel("work", data, NULL);
        CHECK(clSetKernelArg(variant, 1, sizeof steps, &steps));
        for (int i = 0; i < 3; i++) {
            CHECK(clEnqueueNDRangeKernel(queue, variant, 1, NULL, &items, &group, 0, NULL, NULL));
            CHECK(clFinish(queue));
        }
    }
    if (mended) sleep_ms(2000);
}

static void scratch(int release) {
    cl_mem buffer = NULL;
    for (int i = 0; i < 100; i++) {
        if (!mended || i == 0) buffer = empty_buffer(1 << 20);
        work(200);
        if (!mended && release) CHECK(clReleaseMemObject(buffer));
    }
}
static void churn(void) { scratch(1); }
static void leak(void) { scratch(0); }

// Keeps every round's buffer, and releases them all at the end.
static void hoard(void) {
    cl_mem buffers[100];
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        buffers[i] = empty_buffer(1 << 20);
        work(200);
    }
    for (size_t i = 0; i < COUNT_OF(buffers); i++) CHECK(clReleaseMemObject(buffers[i]));
}

static void spikes(void) {
    for (int i = 0; i < 200; i++) work(!mended && i % 50 == 25 ? 40000 : 200);
}

static void growth(void) {
    for (int i = 0; i < 200; i++) work(mended || i >= 96 ? 1000 : 10);
}

// The kernel of the loop runs once more afterwards, as in an evaluation.
static void slow_end(void) {
    for (int i = 0; i < 40; i++) work(100);
    CHECK(clFinish(queue));
    work(mended ? 100 : 20000);
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"tiny-kernels", tiny_kernels},
        {"round-trips", round_trips},
        {"piecemeal", piecemeal},
        {"waits", waits},
        {"mapped", mapped},
        {"turns", turns},
        {"rebuilds", rebuilds},
        {"sweep", sweep},
        {"churn", churn},
        {"leak", leak},
        {"hoard", hoard},
        {"spikes", spikes},
        {"growth", growth},
        {"slow-end", slow_end},
    };
    mended = argc > 2;
    open_device(SOURCE);
    queue = new_queue(0);
    data = new_buffer(TINY_BYTES);
    kernel = new_kernel("work", data, NULL);
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    CHECK(clFinish(queue));
    return 0;
}
