// Launches the kernels named in its arguments in turn, releasing each one and its queue, so that the driver hands
// out the same addresses for different things. The null driver accepts any name.
//
// When an address comes back is up to malloc and the driver's threads. With NAMES_AWAIT_REUSE it goes on until one has.
#include "truth.h"

enum { ROUNDS = 30, MAX_NAMES = 32, MAX_USES = 20000 };

int main(int argc, char **argv) {
    static struct {
        cl_kernel kernel;
        int name;
    } used[MAX_USES];
    int uses = 0, reused = 0, wrong_properties = 0, awaits_reuse = getenv("NAMES_AWAIT_REUSE") != NULL;
    REQUIRE(argc <= MAX_NAMES);
    open_device(TINY_KERNELS);
    cl_mem buffer = new_buffer(TINY_BYTES);
    for (int round = 0; round < ROUNDS || (awaits_reuse && !reused); round++) {
        REQUIRE(uses + argc <= MAX_USES);
        for (int name = 1; name < argc; name++) {
            cl_command_queue_properties asked = uses % 3 ? 0 : CL_QUEUE_PROFILING_ENABLE, given;
            cl_command_queue queue = new_queue(asked);
            CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof given, &given, NULL));
            wrong_properties += given != asked;

            cl_kernel kernel = new_kernel(argv[name], buffer, NULL);
            for (int i = 0; i < uses; i++) reused |= used[i].kernel == kernel && used[i].name != name;
            used[uses].kernel = kernel;
            used[uses++].name = name;
            run_tiny(queue, kernel, argv[name], name);
            CHECK(clReleaseKernel(kernel));
            CHECK(clReleaseCommandQueue(queue));
        }
    }
    if (awaits_reuse) saw("address_reused", reused);
    saw("wrong_properties", wrong_properties);
    print_truth();
}
