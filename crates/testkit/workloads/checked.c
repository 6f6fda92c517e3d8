// A program for sanitizers and Valgrind: threads share a queue, and everything is released.
// usage: checked clean|race|leak-buffer|leak-queue
#include "workload.h"

enum { THREADS = 2, ROUNDS = 30, LAUNCHES = 100 };

static cl_command_queue queue;
static cl_mem buffer;
static pthread_barrier_t round_begins;
static const char *mistake;
static volatile int unguarded;

static int makes(const char *name) { return !strcmp(mistake, name); }
static void called(cl_event, cl_int, void *) {}

static void *work(void *) {
    for (int round = 0; round < ROUNDS; round++) {
        cl_event events[2];
        pthread_barrier_wait(&round_begins);
        if (makes("race")) unguarded++;
        cl_kernel kernel = new_kernel("tick", buffer, NULL);
        launch_many(queue, kernel, LAUNCHES - 1, NULL, &events[0]);
        launch_many(queue, kernel, 1, events[0], &events[1]);
        CHECK(clSetEventCallback(events[1], CL_COMPLETE, called, NULL));
        CHECK(clWaitForEvents(COUNT_OF(events), events));
        CHECK(clReleaseEvent(events[0]));
        CHECK(clReleaseEvent(events[1]));
        CHECK(clReleaseKernel(kernel));
    }
    if (makes("leak-buffer")) new_buffer(TINY_BYTES);
    if (makes("leak-queue")) new_queue(0);
    return NULL;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    mistake = argv[1];
    open_device(TINY_KERNELS);
    queue = new_queue(0), buffer = new_buffer(TINY_BYTES);
    pthread_t threads[THREADS];
    pthread_barrier_init(&round_begins, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(work, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseProgram(program));
    CHECK(clReleaseContext(context));
}
