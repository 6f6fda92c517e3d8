// Launches ten kernels of unlike lengths in turn, for comparing one run with another.
//
//   ladder [RUNG]
//
// The kernel `rungN` loops 200 (N + 1) times. The one that RUNG names does a tenth more.
#include "workload.h"

enum { RUNGS = 10, ROUNDS = 20, ITEMS = 1 << 18 };

static const char *SOURCE = "#define RUNG(n) kernel void rung##n(global float *x, uint turns) { \\\n"
                            "    float v = x[get_global_id(0)];                                \\\n"
                            "    for (uint i = 0; i < turns; i++) v = v * 0.999f + sqrt(v + 1); \\\n"
                            "    x[get_global_id(0)] = v; }\n"
                            "RUNG(0) RUNG(1) RUNG(2) RUNG(3) RUNG(4) RUNG(5) RUNG(6) RUNG(7) RUNG(8) RUNG(9)\n";

int main(int argc, char **argv) {
    int slow = argc > 1 ? atoi(argv[1]) : -1;
    open_device(SOURCE);
    cl_command_queue queue = new_queue(0);
    cl_mem x = new_buffer(ITEMS * sizeof(float));
    cl_kernel kernels[RUNGS];
    for (int rung = 0; rung < RUNGS; rung++) {
        char name[16];
        snprintf(name, sizeof name, "rung%d", rung);
        cl_uint turns = (rung == slow ? 220 : 200) * (rung + 1);
        kernels[rung] = new_kernel(name, x, NULL);
        CHECK(clSetKernelArg(kernels[rung], 1, sizeof turns, &turns));
    }
    for (int i = 0; i < ROUNDS * RUNGS; i++) launch(queue, kernels[i % RUNGS], ITEMS, NULL);
    CHECK(clFinish(queue));
    return 0;
}
