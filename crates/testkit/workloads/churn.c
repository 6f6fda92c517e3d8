// Makes and releases objects, with one launch for each, and prints the size of its heap. For the null driver.
// usage: churn SCENARIO N
#include "workload.h"

static long count;
static cl_command_queue queue;
static cl_mem buffer;

static void run_once(cl_command_queue on, const char *name) {
    cl_kernel kernel = new_kernel(name, buffer, NULL);
    launch(on, kernel, TINY_ITEMS, NULL);
    CHECK(clFinish(on));
    CHECK(clReleaseKernel(kernel));
}

static void built(cl_program, void *) {}

static void programs(void) {
    for (long i = 0; i < count; i++) {
        char source[99];
        sprintf(source, "kernel void tick(global float *x) { x[0] = %ld; }", i);
        CHECK(clReleaseProgram(program));
        program = new_program(source);
        CHECK(clBuildProgram(program, 1, &device, "", built, NULL));
        run_once(queue, "tick");
    }
    run_once(queue, "tock");
}

static void long_options(void) {
    for (long i = 0; i < count; i++) {
        char options[8192];
        sprintf(options, "-DVALUE=%08000ld", i);
        CHECK(clBuildProgram(program, 1, &device, options, NULL, NULL));
        run_once(queue, "tick");
    }
}

// The names have the process's id, so that those of two runs differ.
static void names(void) {
    for (long i = 0; i < count; i++) {
        char name[99];
        sprintf(name, "kernel_%d_%ld", getpid(), i);
        run_once(queue, name);
    }
}

static void contexts(void) {
    for (long i = 0; i < count; i++) {
        CHECK(clReleaseCommandQueue(queue));
        CHECK(clReleaseMemObject(buffer));
        CHECK(clReleaseProgram(program));
        CHECK(clReleaseContext(context));
        open_context(TINY_KERNELS);
        queue = new_queue(0), buffer = new_buffer(TINY_BYTES);
        CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, 0, sizeof i, &i, 0, NULL, NULL));
        run_once(queue, "tick");
    }
}

static void user_events(void) {
    cl_kernel kernel = new_kernel("tick", buffer, NULL);
    for (long i = 0; i < count; i++) {
        cl_event gate = new_user_event(), done;
        launch_many(queue, kernel, 1, gate, &done);
        CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
        CHECK(clWaitForEvents(1, &done));
        CHECK(clReleaseEvent(gate));
        CHECK(clReleaseEvent(done));
    }
}

static long status_kib(const char *key) {
    char line[256];
    long kib = -1;
    FILE *status = fopen("/proc/self/status", "r");
    REQUIRE(status);
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, key, strlen(key))) kib = atol(line + strlen(key));
    fclose(status);
    return kib;
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        {"programs", programs}, {"long-options", long_options}, {"names", names},
        {"contexts", contexts}, {"user-events", user_events},
    };
    REQUIRE(argc == 3);
    count = atol(argv[2]);
    open_device(TINY_KERNELS);
    queue = new_queue(0), buffer = new_buffer(TINY_BYTES);
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    printf("{\"heap_kib\":%ld}\n", status_kib("RssAnon:"));
}
