// usage: crowd N. N threads each run one kernel, and all stay until the standard input ends.
#include "truth.h"

static cl_command_queue queue;
static cl_kernel kernel;
static pthread_barrier_t barrier;

static void *run_and_stay(void *) {
    run_tiny(queue, kernel, "tick", 1);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return NULL;
}

int main(int argc, char **argv) {
    unsigned count = argc > 1 ? atoi(argv[1]) : 1;
    open_device(TINY_KERNELS);
    queue = new_queue(0);
    kernel = tiny_kernel("tick");
    pthread_attr_t small_stack;
    CHECK(pthread_attr_init(&small_stack));
    CHECK(pthread_attr_setstacksize(&small_stack, 1 << 17));
    CHECK(pthread_barrier_init(&barrier, NULL, count + 1));
    pthread_t *threads = calloc(count, sizeof *threads);
    for (unsigned i = 0; i < count; i++) CHECK(pthread_create(threads + i, &small_stack, run_and_stay, NULL));
    pthread_barrier_wait(&barrier);
    print_truth();
    while (getchar() != EOF) continue;
    pthread_barrier_wait(&barrier);
    for (unsigned i = 0; i < count; i++) pthread_join(threads[i], NULL);
    free(threads);
}
