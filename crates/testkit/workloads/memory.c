// Allocates and releases device memory so that each way of miscounting it gives a different peak,
// and moves it in known sizes and patterns.
#include "truth.h"

enum { KIB = 1024 };

static cl_mem allocate(long bytes) {
    did("allocate", "clCreateBuffer", TIMED, 1, bytes);
    return MAKE(clCreateBuffer, context, CL_MEM_READ_WRITE, bytes, NULL);
}

static void buffers(void) {
    cl_mem retained = allocate(100 * KIB), parent = allocate(200 * KIB);
    const cl_buffer_region half = {0, 128 * KIB};
    cl_mem part = MAKE(clCreateSubBuffer, parent, 0, CL_BUFFER_CREATE_TYPE_REGION, &half);
    // Neither release frees anything: one has another reference, and the other a sub-buffer.
    CHECK(clRetainMemObject(retained));
    CHECK(clReleaseMemObject(retained));
    CHECK(clReleaseMemObject(parent));
    cl_mem large = allocate(400 * KIB);
    saw("peak_bytes", 700 * KIB);
    CHECK(clReleaseMemObject(part));
    CHECK(clReleaseMemObject(retained));
    CHECK(clReleaseMemObject(allocate(250 * KIB)));
    CHECK(clReleaseMemObject(large));
    saw("allocated_bytes", 950 * KIB);
}

static void images_and_svm(void) {
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    const cl_image_desc shape = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = 64, .image_height = 64};
    cl_mem image = MAKE(clCreateImage, context, CL_MEM_READ_WRITE, &format, &shape, NULL);
    did("allocate", "clCreateImage", TIMED, 1, 64 * KIB);
    for (int i = 0; i < 3; i++) {
        void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, 100 * KIB, 0);
        REQUIRE(shared);
        clSVMFree(context, shared);
    }
    did("allocate", "clSVMAlloc", TIMED, 3, 300 * KIB);
    saw("peak_bytes", 164 * KIB);
    CHECK(clReleaseMemObject(image));
    CHECK(clReleaseMemObject(MAKE(clCreateBufferWithProperties, context, NULL, CL_MEM_READ_WRITE, 150 * KIB, NULL)));
    did("allocate", "clCreateBufferWithProperties", TIMED, 1, 150 * KIB);
    saw("allocated_bytes", 514 * KIB);
}

// One command frees three of five allocations.
static void svm_list(void) {
    cl_command_queue queue = new_queue(0);
    void *shared[5];
    for (size_t i = 0; i < COUNT_OF(shared); i++) {
        shared[i] = clSVMAlloc(context, CL_MEM_READ_WRITE, KIB << i, 0);
        REQUIRE(shared[i]);
    }
    CHECK(clEnqueueSVMFree(queue, 3, shared + 1, NULL, NULL, 0, NULL, NULL));
    CHECK(clFinish(queue));
}

static void write_at(cl_command_queue queue, cl_mem buffer, long offset, long bytes, cl_event after) {
    static char zeros[1024 * KIB];
    CHECK(clEnqueueWriteBuffer(queue, buffer, CL_FALSE, offset, bytes, zeros, !!after, after ? &after : NULL, NULL));
    did("host_to_device", "clEnqueueWriteBuffer", TIMED, 1, bytes);
}

// Twelve writes pile up behind a user event, and after a launch two reads find the queue empty.
// One buffer from each side of the launch is never released.
static void traffic(void) {
    cl_command_queue queue = new_queue(0);
    cl_mem in_order = allocate(2048 * KIB), in_strides = allocate(100 * KIB), at_random = allocate(200 * KIB);
    cl_event gate = new_user_event();
    const long jumps[] = {0, 50, 7, 90};
    for (int i = 0; i < 3; i++) write_at(queue, in_order, i * 64 * KIB, 64 * KIB, gate);
    for (int i = 0; i < 5; i++) write_at(queue, in_strides, i * 10 * KIB, 4 * KIB - 1, gate);
    for (int i = 0; i < 4; i++) write_at(queue, at_random, jumps[i] * KIB, 4 * KIB, gate);
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    CHECK(clReleaseMemObject(at_random));

    run_tiny(queue, new_kernel("tick", in_order, NULL), "tick", 1);
    MAKE(clCreateBuffer, context, CL_MEM_ALLOC_HOST_PTR, 30 * KIB, NULL);
    cl_mem table = MAKE(clCreateBuffer, context, CL_MEM_READ_ONLY, 5 * KIB, NULL);
    did("allocate", "clCreateBuffer", TIMED, 2, 35 * KIB);
    static char result[1024 * KIB];
    for (int i = 0; i < 2; i++)
        CHECK(clEnqueueReadBuffer(queue, in_order, CL_TRUE, i * sizeof result, sizeof result, result, 0, NULL, NULL));
    did("device_to_host", "clEnqueueReadBuffer", TIMED, 2, 2 * sizeof result);
    run_tiny(queue, new_kernel("tock", in_order, NULL), "tock", 1);
    CHECK(clReleaseMemObject(table));
    CHECK(clReleaseMemObject(in_order));
}

// Each round fills a buffer of its own from front to back, and releases it.
static void churn(void) {
    cl_command_queue queue = new_queue(0);
    const char *rounds = getenv("MEMORY_ROUNDS");
    for (long left = rounds ? atol(rounds) : 1000; left > 0; left--) {
        cl_mem buffer = allocate(20 * 256);
        for (int i = 0; i < 20; i++) write_at(queue, buffer, i * 256, 256, NULL);
        CHECK(clFinish(queue));
        CHECK(clReleaseMemObject(buffer));
    }
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"buffers", buffers}, {"images-and-svm", images_and_svm}, {"traffic", traffic}, {"churn", churn},
        {"svm-list", svm_list},
    };
    open_device(TINY_KERNELS);
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    print_truth();
}
