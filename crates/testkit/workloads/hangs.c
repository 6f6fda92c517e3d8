// Hangs or crashes, each time for another reason. Just before, it prints its process id.
#include "workload.h"

#include <sys/mman.h>
#include <sys/wait.h>

#define KERNELS                                                                                \
    TINY_KERNELS                                                                               \
    "kernel void spin(volatile global int *x) { while (x[0] == 0) {} }\n"                      \
    "kernel void plod(volatile global int *x) { for (int i = 0; i < 2000000; i++) x[0]++; }\n" \
    "kernel void wild(global int *x) { x[(get_global_id(0) + 1) << 44] = 1; }\n"

static cl_command_queue queue;
static cl_kernel tick, tock;

static void announce(void) {
    printf("%d\n", getpid());
    fflush(stdout);
}

static void begin(void) {
    open_device(KERNELS);
    queue = new_queue(0);
    tick = tiny_kernel("tick");
    tock = tiny_kernel("tock");
    // Drivers compile at the first launch.
    launch_many(queue, tick, 1, NULL, NULL);
    launch_many(queue, tock, 1, NULL, NULL);
    char bytes[TINY_BYTES];
    CHECK(clEnqueueReadBuffer(queue, new_buffer(TINY_BYTES), CL_TRUE, 0, sizeof bytes, bytes, 0, NULL, NULL));
    // A driver's compiler may have installed handlers of its own.
    signal(SIGSEGV, SIG_DFL);
    signal(SIGINT, SIG_DFL);
}

static void finish(cl_command_queue which) {
    announce();
    for (;;) clFinish(which);
}

static void user_event(void) {
    begin();
    cl_event completed = new_user_event();
    launch_many(queue, tick, 100, completed, NULL);
    CHECK(clSetUserEventStatus(completed, CL_COMPLETE));
    launch_many(queue, tock, 1, new_user_event(), NULL);
    launch_many(queue, tick, 3, NULL, NULL);
    finish(queue);
}

static void endless_kernel(void) {
    begin();
    launch_many(queue, tick, 100, NULL, NULL);
    launch(queue, tiny_kernel("spin"), 1, NULL);
    launch_many(queue, tock, 3, NULL, NULL);
    finish(queue);
}

static void device_held(void) {
    begin();
    cl_event spinning;
    launch(queue, tiny_kernel("spin"), 1, &spinning);
    CHECK(clFlush(queue));
    while (execution_status(spinning) != CL_RUNNING) sleep_ms(5);
    cl_command_queue other = new_queue(0);
    launch_many(other, tock, 1, NULL, NULL);
    finish(other);
}

// A blocking read is behind a kernel that waits for another queue's, which a barrier holds back.
static void chain(void) {
    begin();
    cl_command_queue unordered = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event gate = new_user_event(), held;
    CHECK(clEnqueueBarrierWithWaitList(unordered, 1, &gate, NULL));
    launch_many(unordered, tick, 1, NULL, &held);
    CHECK(clFlush(unordered));
    launch_many(queue, tock, 1, held, NULL);
    char bytes[TINY_BYTES];
    cl_mem buffer = new_buffer(TINY_BYTES);
    announce();
    CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof bytes, bytes, 0, NULL, NULL));
}

// The barrier of OpenCL 1.1 has no event.
static void old_barrier(void) {
    begin();
    cl_command_queue unordered = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event held;
    launch_many(unordered, tick, 1, new_user_event(), NULL);
    CHECK(clEnqueueBarrier(unordered));
    launch_many(unordered, tock, 1, NULL, &held);
    announce();
    clWaitForEvents(1, &held);
}

static void plodding(void) {
    begin();
    cl_kernel plod = tiny_kernel("plod");
    for (int i = 0; i < 20000; i++) launch(queue, plod, 1, NULL);
    finish(queue);
}

static void long_chain(void) {
    begin();
    cl_event last = new_user_event();
    for (int i = 0; i < 2000; i++) launch_many(new_queue(0), tick, 1, last, &last);
    announce();
    clWaitForEvents(1, &last);
}

static void *finish_own_queue(void *) {
    cl_command_queue own = new_queue(0);
    launch_many(own, tock, 1, NULL, NULL);
    clFinish(own);
    return NULL;
}

static void many_threads(void) {
    begin();
    for (int i = 1; i < 100; i++) start_thread(finish_own_queue, NULL);
    finish(queue);
}

static void many_processes(void) {
    for (int i = 1; i < 20 && fork(); i++) {}
    begin();
    finish(queue);
}

static void poll_status(int flush) {
    open_device(KERNELS);
    queue = new_queue(0);
    cl_event last;
    launch_many(queue, tiny_kernel("tock"), 2, NULL, &last);
    if (flush) CHECK(clFlush(queue));
    announce();
    while (execution_status(last) != CL_COMPLETE) sleep_ms(5);
}

static void poll_unflushed(void) { poll_status(0); }
static void poll_flushed(void) { poll_status(1); }

static void just_finish(void) {
    begin();
    finish(queue);
}

// The null driver's build lasts for NULLCL_BUILD_NS.
static void endless_build(void) {
    find_device();
    announce();
    open_context(KERNELS);
}

static void idle(void) {
    begin();
    announce();
    for (;;) pause();
}

static void idle_with_work(void) {
    begin();
    launch_many(queue, tock, 5, NULL, NULL);
    CHECK(clFlush(queue));
    announce();
    for (;;) pause();
}

static void say_caught(int) { REQUIRE(write(STDOUT_FILENO, "caught\n", 7) == 7); }

static void stay_stuck(void (*on_interrupt)(int)) {
    begin();
    signal(SIGINT, on_interrupt);
    launch_many(queue, tock, 1, new_user_event(), NULL);
    finish(queue);
}

static void catches(void) { stay_stuck(say_caught); }
static void ignores(void) { stay_stuck(SIG_IGN); }

static void carries_on(void) {
    begin();
    signal(SIGINT, say_caught);
    announce();
    REQUIRE(getchar() == EOF);
}

static void *forbidden(void) { return mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

static void crash(void) { *(volatile char *)forbidden() = 1; }

static void crash_idle(void) {
    begin();
    crash();
}

static void crash_with_work(void) {
    begin();
    launch_many(queue, tock, 5, NULL, NULL);
    CHECK(clFlush(queue));
    sleep_ms(300);
    crash();
}

static void crash_in_call(void) {
    begin();
    clCreateKernel(program, forbidden(), NULL);
}

static void CL_CALLBACK crash_when_built(cl_program, void *) { crash(); }

static void crash_in_build(void) {
    begin();
    clBuildProgram(new_program(TINY_KERNELS), 1, &device, "", crash_when_built, NULL);
}

static void child_crashes(void) {
    pid_t child = fork();
    if (!child) crash_in_call();
    REQUIRE(waitpid(child, NULL, 0) == child);
    printf("%d\n", child);
}

// On a CPU device, the third of four kernels raises SIGSEGV. The gate keeps all four pending until then.
static void run_wild(int is_gated) {
    begin();
    static char bytes[TINY_BYTES];
    cl_kernel wild = tiny_kernel("wild");
    cl_event gate = is_gated ? new_user_event() : NULL;
    launch_many(queue, tick, 2, gate, NULL);
    if (!gate) CHECK(clEnqueueWriteBuffer(queue, new_buffer(TINY_BYTES), CL_FALSE, 0, sizeof bytes, bytes, 0, NULL, NULL));
    launch(queue, wild, 1, NULL);
    launch_many(queue, tick, 1, NULL, NULL);
    if (gate) CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    clFinish(queue);
}

static void wild_kernel(void) { run_wild(0); }
static void gated_wild_kernel(void) { run_wild(1); }

static atomic_int callbacks;

static void CL_CALLBACK launch_again(cl_event, cl_int, void *) {
    launch_many(queue, tock, 1, NULL, NULL);
    callbacks++;
}

// Correct, though a wait after each launch would never return.
static void late_gates(void) {
    begin();
    cl_event gate = new_user_event(), held;
    launch_many(queue, tick, 50, gate, &held);
    cl_command_queue other = new_queue(0);
    launch_many(other, tick, 50, held, NULL);
    CHECK(clSetEventCallback(held, CL_COMPLETE, launch_again, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(other));
    REQUIRE(await_count(&callbacks, 1));
    CHECK(clFinish(queue));
    launch_many(queue, tock, 7, NULL, NULL);
}

// Correct too: the kernel ends only once the host has set a flag.
static void handshake(void) {
    begin();
    static _Alignas(4096) volatile int flag[1024];
    cl_mem shared = MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, sizeof flag, (void *)flag);
    launch(queue, new_kernel("spin", shared, NULL), 1, NULL);
    launch_many(queue, tick, 50, NULL, NULL);
    flag[0] = 1;
    CHECK(clFinish(queue));
    launch_many(queue, tock, 7, NULL, NULL);
}

static void flushes(void) {
    begin();
    for (int i = 0; i < 3; i++) CHECK(clFlush(queue));
}

static void contexts(void) {
    begin();
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    CHECK(clReleaseContext(MAKE(clCreateContextFromType, properties, CL_DEVICE_TYPE_ALL, NULL, NULL)));
    for (int i = 0; i < 10000; i++) CHECK(clFlush(queue));
}

// The process ends with its last thread, so a profiler must not leave one of its own.
static void last_thread_exits(void) {
    begin();
    CHECK(clFinish(queue));
    pthread_exit(NULL);
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"user-event", user_event},
        {"endless-kernel", endless_kernel},
        {"device-held", device_held},
        {"chain", chain},
        {"old-barrier", old_barrier},
        {"plodding", plodding},
        {"long-chain", long_chain},
        {"many-threads", many_threads},
        {"many-processes", many_processes},
        {"poll-unflushed", poll_unflushed},
        {"poll-flushed", poll_flushed},
        {"finish", just_finish},
        {"endless-build", endless_build},
        {"idle", idle},
        {"idle-with-work", idle_with_work},
        {"catches", catches},
        {"ignores", ignores},
        {"carries-on", carries_on},
        {"crash-idle", crash_idle},
        {"crash-with-work", crash_with_work},
        {"crash-in-call", crash_in_call},
        {"crash-in-build", crash_in_build},
        {"child-crashes", child_crashes},
        {"wild-kernel", wild_kernel},
        {"gated-wild-kernel", gated_wild_kernel},
        {"late-gates", late_gates},
        {"handshake", handshake},
        {"flushes", flushes},
        {"contexts", contexts},
        {"last-thread-exits", last_thread_exits},
    };
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
}
