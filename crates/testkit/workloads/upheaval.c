// Changes the process around a profiler between two runs of kernels. For the null driver, which minds none of it.
// With a second argument the change comes before the first OpenCL call.
#include "truth.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

static int own_files[32];
static size_t own_file_count;

// New files take over the closed numbers, where a write to or a close of a stale descriptor shows.
static void close_descriptors(void) {
    for (int descriptor = 3; descriptor < 4096; descriptor++) close(descriptor);
    while (own_file_count < COUNT_OF(own_files)) own_files[own_file_count++] = fileno(tmpfile());
}

static void change_folder(void) { CHECK(chdir("/")); }
static void clear_environment(void) { CHECK(clearenv()); }
static void limit_file_size(void) { CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, 4096})); }
static void limit_descriptors(void) { CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3})); }

static void change_user(void) { CHECK(setuid(65534)); }
static void change_root(void) { CHECK(chroot(".")); }

static void *run_ticks(void *) {
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = tiny_kernel("tick");
    for (int i = 0; i < 50; i++) run_tiny(queue, kernel, "tick", 1000);
    return NULL;
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        {"close-descriptors", close_descriptors}, {"change-folder", change_folder},
        {"clear-environment", clear_environment}, {"limit-file-size", limit_file_size},
        {"limit-descriptors", limit_descriptors}, {"change-user", change_user},
        {"change-root", change_root},
    };
    int early = argc > 2;
    if (early) run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    open_device(TINY_KERNELS);
    run_ticks(NULL);
    if (!early) run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    run_ticks(NULL);
    // A new thread makes a profiler look for new storage.
    pthread_join(start_thread(run_ticks, NULL), NULL);

    int disturbed = 0;
    for (size_t i = 0; i < own_file_count; i++) {
        struct stat file;
        disturbed += fstat(own_files[i], &file) || file.st_size;
    }
    saw("files_disturbed", disturbed);
    print_truth();
}
