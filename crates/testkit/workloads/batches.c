// Runs one kernel as often and as wide as it is told, so that a test can fuse launches or stop early.
//
//   batches LAUNCHES ITEMS BUILD_OPTIONS [STEPS]
//
// With STEPS, that many ranges divide the launches among them. For the null driver, which touches no memory.
// It exits with BATCHES_STATUS, or else 0.
#include "truth.h"

#include "kernelscope.h"

int main(int argc, char **argv) {
    REQUIRE(argc >= 4);
    const int has_steps = argc > 4;
    const long launches = atol(argv[1]), steps = has_steps ? atol(argv[4]) : 1;
    open_device(TINY_KERNELS);
    program = new_program(TINY_KERNELS);
    CHECK(clBuildProgram(program, 1, &device, argv[3], NULL, NULL));
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = tiny_kernel("tick");
    for (long step = 0; step < steps; step++) {
        if (has_steps) kernelscope_range_begin("step");
        for (long i = 0; i < launches / steps; i++) launch(queue, kernel, atol(argv[2]), NULL);
        if (has_steps) kernelscope_range_end();
    }
    CHECK(clFinish(queue));
    const char *status = getenv("BATCHES_STATUS");
    return status ? atoi(status) : 0;
}
