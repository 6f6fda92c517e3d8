// Forks at each stage of using OpenCL. The parent launches `tick` and the children `tock`; each prints its own truth.
#include "truth.h"

#include <sys/time.h>
#include <sys/wait.h>

static cl_command_queue queue;

static void begin(void) {
    open_device(TINY_KERNELS);
    queue = new_queue(0);
}

static void work(const char *name, long count) {
    run_tiny(queue, tiny_kernel(name), name, count);
    print_truth();
}

static pid_t split(void) {
    pid_t child = fork();
    REQUIRE(child >= 0);
    return child;
}

static void reap(pid_t child) {
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    saw("child_status", status);
    print_truth();
}

static void start_afresh(void) {
    begin();
    work("tock", 100);
}

static void before_first_use(void) {
    pid_t children[3];
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        if ((children[i] = split())) continue;
        start_afresh();
        exit(0);
    }
    for (size_t i = 0; i < COUNT_OF(children); i++) reap(children[i]);
    begin();
    work("tick", 50);
}

static void exec_after_use(void) {
    begin();
    work("tick", 50);
    pid_t child = split();
    if (!child) {
        execl("/proc/self/exe", "forks", "afresh", (char *)NULL);
        _exit(2);
    }
    reap(child);
}

// The child inherits commands that the parent has not yet seen finish. They are the parent's to report.
static void fork_with_work_pending(void (*in_child)(void)) {
    begin();
    work("tick", 50);
    launch_many(queue, tiny_kernel("tick"), 25, NULL, NULL);
    pid_t child = split();
    if (!child) {
        in_child();
        exit(0);
    }
    ran("tick", TIMED, 25);
    reap(child);
    work("tick", 50);
}

static void do_nothing(void) {}
static void use_inherited_queue(void) { work("tock", 100); }
static void use_inherited_queue_and_die(void) {
    use_inherited_queue();
    raise(SIGKILL);
}

static void idle_child(void) { fork_with_work_pending(do_nothing); }
// Only the null driver keeps working in a forked child.
static void working_child(void) { fork_with_work_pending(use_inherited_queue); }
static void killed_child(void) { fork_with_work_pending(use_inherited_queue_and_die); }

enum { BUSY_LAUNCHES = 100000 };
static atomic_int stop;

static void *launch_until_stopped(void *kernel) {
    for (long launched = 0; !stop || launched < BUSY_LAUNCHES; launched += 2) {
        if (launched < BUSY_LAUNCHES) launch_many(queue, kernel, 2, NULL, NULL);
        CHECK(clFinish(queue));
        CHECK(clReleaseKernel(new_kernel("tick", NULL, NULL)));
    }
    return NULL;
}

// Some fork catches the other thread holding a lock of a profiler's.
static void beside_busy_thread(void) {
    begin();
    pthread_t busy = start_thread(launch_until_stopped, tiny_kernel("tick"));
    for (int i = 0; i < 40; i++) {
        pid_t child = split();
        if (!child) {
            work("tock", 5);
            exit(0);
        }
        reap(child);
    }
    stop = 1;
    pthread_join(busy, NULL);
    ran("tick", TIMED, BUSY_LAUNCHES);
    print_truth();
}

enum { HANDLER_FORKS = 300 };
static volatile sig_atomic_t handler_forks, failed_children, child_returns, is_child;

static void raise_soon(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200}, NULL); }

static void fork_in_handler(int) {
    int status, error = errno;
    pid_t child = fork();
    if (!child && !child_returns) _exit(0);
    if (child) {
        failed_children += waitpid(child, &status, 0) != child || status;
        if (++handler_forks < HANDLER_FORKS) raise_soon();
    }
    is_child = !child;
    errno = error;
}

// The signal lands anywhere in a launch or a wait, and so also in a profiler's own code.
static void from_handler(void) {
    begin();
    cl_kernel tick = tiny_kernel("tick");
    signal(SIGALRM, fork_in_handler);
    raise_soon();
    long launched = 0;
    for (; handler_forks < HANDLER_FORKS && !is_child; launched += 20) {
        launch_many(queue, tick, 20, NULL, NULL);
        CHECK(clFinish(queue));
    }
    if (is_child) {
        launch_many(queue, tiny_kernel("tock"), 5, NULL, NULL);
        CHECK(clFinish(queue));
        exit(0);
    }
    REQUIRE(!failed_children);
    printf("%ld\n", launched);
}

static void returning_from_handler(void) {
    child_returns = 1;
    from_handler();
}

static void raise_once(void) {
    static int has_raised;
    if (!has_raised++) raise(SIGUSR1);
}

// The fork handler that is registered first runs last, when a profiler's handlers hold their locks.
static void during_fork(void) {
    pthread_atfork(raise_once, NULL, NULL);
    handler_forks = HANDLER_FORKS;
    signal(SIGUSR1, fork_in_handler);
    working_child();
    REQUIRE(handler_forks > HANDLER_FORKS && !failed_children);
}

// Leaves a daemon behind, which starts its work once a file named `go` exists.
static void background(void) {
    if (!split()) {
        setsid();
        for (int waited = 0; access("go", F_OK); waited++) {
            REQUIRE(waited < 12000);
            sleep_ms(10);
        }
        start_afresh();
        exit(0);
    }
    begin();
    work("tick", 50);
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"before-first-use", before_first_use},     {"idle-child", idle_child},
        {"working-child", working_child},           {"killed-child", killed_child},
        {"beside-busy-thread", beside_busy_thread}, {"background", background},
        {"exec-after-use", exec_after_use},         {"afresh", start_afresh},
        {"from-handler", from_handler},             {"returning-from-handler", returning_from_handler},
        {"during-fork", during_fork},
    };
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
}
