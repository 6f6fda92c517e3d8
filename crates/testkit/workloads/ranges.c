// Marks named ranges, and launches variants of one kernel, for reports on a part of a run.
#include "truth.h"

#include "kernelscope.h"
#include <sys/wait.h>

static cl_command_queue queue;
static cl_kernel tick, tock;

static void mark(const char *name) {
    kernelscope_range_begin(name);
    did("range", name, TIMED, 1, NO_BYTES);
}

static void set_up(void) {
    open_device(TINY_KERNELS);
    queue = new_queue(0);
    tick = tiny_kernel("tick");
    tock = tiny_kernel("tock");
}

// A warm-up with a large buffer and a refusal; five frames of 4 ticks and 2 tocks, each with a
// buffer of its own, and 1 tick after each; then a pause with no call.
static void frames(void) {
    mark("set-up");
    set_up();
    cl_mem large = new_buffer(1 << 20);
    run_tiny(queue, tick, "tick", 10);
    REQUIRE(clEnqueueNativeKernel(queue, NULL, NULL, 0, 0, NULL, NULL, 0, NULL, NULL) != CL_SUCCESS);
    CHECK(clReleaseMemObject(large));
    kernelscope_range_end();
    for (int frame = 0; frame < 5; frame++) {
        mark("frame");
        cl_mem scratch = new_buffer(4096);
        run_tiny(queue, tick, "tick", 4);
        mark("inner");
        run_tiny(queue, tock, "tock", 2);
        kernelscope_range_end();
        CHECK(clReleaseMemObject(scratch));
        kernelscope_range_end();
        run_tiny(queue, tick, "tick", 1);
    }
    mark("pause");
    sleep_ms(20);
    kernelscope_range_end();
}

static void *work(void *) {
    cl_command_queue own = new_queue(0);
    cl_kernel kernel = tiny_kernel("tick");
    for (int i = 0; i < 50; i++) {
        mark("work");
        run_tiny(own, kernel, "tick", 2);
        kernelscope_range_end();
    }
    kernelscope_range_begin("abandoned");
    did("range", "abandoned", UNTIMED, 1, NO_BYTES);
    return NULL;
}

static void threads(void) {
    set_up();
    pthread_t workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++) workers[i] = start_thread(work, NULL);
    for (size_t i = 0; i < COUNT_OF(workers); i++) pthread_join(workers[i], NULL);
}

static void misuse(void) {
    errno = EDOM;
    kernelscope_range_end();
    kernelscope_range_begin(NULL);
    kernelscope_range_end();
    saw("errno_kept", errno == EDOM);
    did("range", "(unnamed)", TIMED, 1, NO_BYTES);
    set_up();
    mark("outer\x1b[2J");
    for (int i = 0; i < 100; i++) kernelscope_range_begin("deep");
    for (int i = 0; i < 100; i++) kernelscope_range_end();
    did("range", "deep", TIMED, 63, NO_BYTES);
    did("range", "deep", UNTIMED, 37, NO_BYTES);
    run_tiny(queue, tick, "tick", 3);
    kernelscope_range_end();
    kernelscope_range_end();
    run_tiny(queue, tick, "tick", 1);
}

// The child ends the range that it inherits, which must stay the parent's.
static void forked(void) {
    mark("parent");
    print_truth();
    pid_t child = fork();
    if (child) REQUIRE(waitpid(child, NULL, 0) == child);
    else kernelscope_range_end();
    mark("each");
    set_up();
    run_tiny(queue, tick, "tick", child ? 5 : 3);
    kernelscope_range_end();
    kernelscope_range_end();
}

// Enough launches follow the mark that its region is long full.
static void crash(void) {
    set_up();
    run_tiny(queue, tick, "tick", 2);
    kernelscope_range_begin("doomed");
    did("range", "doomed", UNFINISHED, 1, NO_BYTES);
    run_tiny(queue, tick, "tick", 10000);
    print_truth();
    raise(SIGKILL);
}

static void flood(void) {
    set_up();
    for (int i = 0; i < 10; i++) {
        run_tiny(queue, tick, "tick", 30000);
        mark("burst");
        run_tiny(queue, tick, "tick", 20000);
        kernelscope_range_end();
    }
}

// Each round's buffer outlives its range. It is released afterwards, unless `leaks`.
static void rounds(int leaks) {
    set_up();
    for (int i = 0; i < 64; i++) {
        mark("round");
        cl_mem buffer = new_buffer(1 << 16);
        run_tiny(queue, tick, "tick", 1);
        kernelscope_range_end();
        if (!leaks) CHECK(clReleaseMemObject(buffer));
    }
}

static void leaky(void) { rounds(1); }
static void tidy(void) { rounds(0); }

// The same work in two ranges. Only the one in which the host waits for it differs.
static void two_phases(int waits_late) {
    set_up();
    mark("launch");
    launch_many(queue, tick, 10, NULL, NULL);
    if (!waits_late) CHECK(clFinish(queue));
    kernelscope_range_end();
    mark("collect");
    if (waits_late) CHECK(clFinish(queue));
    kernelscope_range_end();
    ran("tick", TIMED, 10);
}

static void waits_early(void) { two_phases(0); }
static void waits_late(void) { two_phases(1); }

// The wait for many launches is in one of two ranges, and so is the profiler's reading of their times.
static void frame_with_wait(int waits_late) {
    set_up();
    mark("frame");
    run_tiny(queue, tock, "tock", 1);
    launch_many(queue, tick, 500, NULL, NULL);
    for (int is_late = 0; is_late < 2; is_late++) {
        mark(is_late ? "late" : "early");
        if (is_late == waits_late) CHECK(clFinish(queue));
        kernelscope_range_end();
    }
    kernelscope_range_end();
    ran("tick", TIMED, 500);
}

static void frame_early(void) { frame_with_wait(0); }
static void frame_late(void) { frame_with_wait(1); }

// A million ranges, with a launch in every second one and a launch after every fourth.
static void million(void) {
    set_up();
    for (int i = 0; i < 1000000; i++) {
        kernelscope_range_begin("step");
        if (i % 2 == 0) launch(queue, tick, 1, NULL);
        kernelscope_range_end();
        if (i % 4 == 0) launch(queue, tock, 1, NULL);
    }
    CHECK(clFinish(queue));
}

static void launch_variant(const char *source, const char *options, size_t local, int count) {
    program = new_program(source);
    CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
    cl_kernel kernel = tiny_kernel("tick");
    size_t global[] = {8, 8}, locals[] = {local, local};
    for (int i = 0; i < count; i++)
        CHECK(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, global, locals, 0, NULL, NULL));
    CHECK(clFinish(queue));
    ran("tick", TIMED, count);
}

static void variants(void) {
    set_up();
    launch_variant(TINY_KERNELS, "-D TILE=8 -cl-mad-enable", 2, 1);
    launch_variant(TINY_KERNELS, "-DTILE=16 -cl-mad-enable", 2, 2);
    launch_variant(TINY_KERNELS, "-DTILE=16 -cl-mad-enable", 4, 3);
    launch_variant(TINY_KERNELS "\n", "-DTILE=16 -cl-mad-enable", 4, 4);
    run_tiny(queue, tock, "tock", 5);
}

// For the null driver, which touches no memory.
static void sizes(void) {
    set_up();
    for (size_t items = 1; items <= 5000; items++) launch(queue, tick, items, NULL);
    CHECK(clFinish(queue));
    ran("tick", TIMED, 5000);
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"frames", frames}, {"threads", threads}, {"misuse", misuse},     {"fork", forked},
        {"crash", crash},   {"flood", flood},     {"variants", variants}, {"sizes", sizes},
        {"leaky", leaky},   {"tidy", tidy},       {"million", million},   {"waits-early", waits_early},
        {"waits-late", waits_late}, {"frame-early", frame_early}, {"frame-late", frame_late},
    };
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    print_truth();
}
