// Smooths a signal in each of 40 frames, with small transfers, a build in each frame and a wait after each launch.
// Its argument is how many of those three faults to mend, from 0 to 3. The result is the same.
#include "workload.h"

enum { ITEMS = 1 << 16, BYTES = ITEMS * sizeof(float), FRAMES = 40, BLOCK = 64 };

static const char *SOURCE = "kernel void smooth(global float *x, global const float *input) {\n"
                            "  size_t i = get_global_id(0); float v = x[i];\n"
                            "  for (int k = 0; k < 32; k++) v += 0.125f * (input[i] - v);\n"
                            "  x[i] = v; }\n";

static float input[ITEMS], output[ITEMS];

static cl_kernel build_kernel(cl_mem x, cl_mem in) {
    CHECK(clReleaseProgram(program));
    program = new_program(SOURCE);
    CHECK(clBuildProgram(program, 1, &device, "", NULL, NULL));
    return new_kernel("smooth", x, in);
}

int main(int argc, char **argv) {
    int fixes = argc > 1 ? atoi(argv[1]) : 0;
    open_device(SOURCE);
    cl_command_queue queue = new_queue(0);
    cl_mem x = new_buffer(BYTES), in = new_buffer(BYTES);
    cl_kernel kernel = new_kernel("smooth", x, in);

    for (int frame = 0; frame < FRAMES; frame++) {
        for (int i = 0; i < ITEMS; i++) input[i] = (i + frame) % 100;

        if (fixes < 2) {
            CHECK(clReleaseKernel(kernel));
            kernel = build_kernel(x, in);
        }

        size_t piece = fixes < 1 ? BLOCK : ITEMS;
        for (size_t at = 0; at < ITEMS; at += piece)
            CHECK(clEnqueueWriteBuffer(queue, in, CL_TRUE, at * sizeof(float), piece * sizeof(float), input + at, 0,
                                       NULL, NULL));

        size_t items = fixes < 3 ? 2 * BLOCK : ITEMS, group = BLOCK;
        for (size_t at = 0; at < ITEMS; at += items) {
            CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, &at, &items, &group, 0, NULL, NULL));
            CHECK(clFinish(queue));
        }
    }

    CHECK(clEnqueueReadBuffer(queue, x, CL_TRUE, 0, BYTES, output, 0, NULL, NULL));
    double sum = 0;
    for (int i = 0; i < ITEMS; i++) sum += output[i];
    printf("mean %.3f\n", sum / ITEMS);
    return 0;
}
