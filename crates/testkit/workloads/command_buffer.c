// Replays command buffers (cl_khr_command_buffer), through function pointers that bypass the loader.
#include "truth.h"

// The extension is provisional, and its type names differ between releases of the headers.
typedef void *create_function(cl_uint, const cl_command_queue *, const void *, cl_int *);
typedef cl_int record_function(void *, cl_command_queue, const void *, cl_kernel, cl_uint, const size_t *,
                               const size_t *, const size_t *, cl_uint, const void *, void *, void *);
typedef cl_int buffer_function(void *);
typedef cl_int enqueue_function(cl_uint, cl_command_queue *, void *, cl_uint, const cl_event *, cl_event *);

// `spin` runs until the host sets a flag, in memory that PoCL does not copy.
#define SPIN "kernel void spin(volatile global int *flags) { flags[1] = 1; while (!flags[0]) {} }\n"
#define REPLAY "clEnqueueCommandBufferKHR"

static enqueue_function *enqueue;

static void *unfinished_buffer(cl_command_queue queue, cl_kernel kernel, size_t items) {
    create_function *create = extension("clCreateCommandBufferKHR");
    record_function *record = extension("clCommandNDRangeKernelKHR");
    void *commands = MAKE(create, 1, &queue, NULL);
    // cppcheck-suppress invalidLifetime ; it takes the result of MAKE for a pointer to the status
    CHECK(record(commands, NULL, NULL, kernel, 1, NULL, &items, NULL, 0, NULL, NULL, NULL));
    return commands;
}

static void *buffer_of(cl_command_queue queue, cl_kernel kernel, size_t items) {
    void *commands = unfinished_buffer(queue, kernel, items);
    CHECK(((buffer_function *)extension("clFinalizeCommandBufferKHR"))(commands));
    return commands;
}

// A buffer stays pending until a driver thread has tidied up, a little after clFinish returns.
static void await_executable(void *commands) {
    enum { STATE = 0x1297, EXECUTABLE = 1 };
    cl_int (*ask)(void *, cl_uint, size_t, void *, size_t *) = extension("clGetCommandBufferInfoKHR");
    cl_uint state;
    for (int ms = 0; CHECK(ask(commands, STATE, sizeof state, &state, NULL)), state != EXECUTABLE; ms++) {
        REQUIRE(ms < 20000);
        sleep_ms(1);
    }
}

// Three replays on the buffer's own queue, one that names that queue, and one on another.
static void replays(void) {
    saw("unknown_is_null", !clGetExtensionFunctionAddressForPlatform(platform, "clEnqueueNothingAtAllKHR"));
    cl_command_queue queues[] = {new_queue(0), new_queue(0)};
    cl_mem buffer = new_buffer(TINY_BYTES);
    void *commands = buffer_of(queues[0], new_kernel("tick", buffer, NULL), TINY_ITEMS);
    CHECK(((buffer_function *)extension("clRetainCommandBufferKHR"))(commands));
    CHECK(((buffer_function *)extension("clReleaseCommandBufferKHR"))(commands));
    for (int i = 0; i < 5; i++) {
        cl_command_queue *named = i < 3 ? NULL : &queues[i - 3];
        cl_event event;
        await_executable(commands);
        CHECK(enqueue(named != NULL, named, commands, 0, NULL, i == 1 ? &event : NULL));
        CHECK(clFinish(named ? *named : queues[0]));
        if (i != 1) continue;
        cl_ulong end;
        saw("profiling", clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
        CHECK(clReleaseEvent(event));
    }
    ran(REPLAY, TIMED, 5);

    float result;
    CHECK(clEnqueueReadBuffer(queues[0], buffer, CL_TRUE, 0, sizeof result, &result, 0, NULL, NULL));
    did("device_to_host", "clEnqueueReadBuffer", TIMED, 1, sizeof result);
    saw("result", result);
}

static cl_kernel spinner(atomic_int *flags) {
    return new_kernel("spin", MAKE(clCreateBuffer, context, CL_MEM_USE_HOST_PTR, 2 * sizeof *flags, flags), NULL);
}

enum obstacle { KERNEL, USER_EVENT, BARRIER };

// Holds a replay back for 100 ms, lets it run for 20 ms, and says between which bounds its length lies.
static void held_back(enum obstacle by) {
    static _Alignas(128) atomic_int flags[2], earlier_flags[2];
    cl_command_queue queue = new_queue(by == BARRIER ? CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0);
    void *commands = buffer_of(queue, spinner(flags), 1);
    cl_event gate = new_user_event();
    if (by == KERNEL) launch(queue, spinner(earlier_flags), 1, NULL);
    if (by == BARRIER) CHECK(clEnqueueBarrierWithWaitList(queue, 1, &gate, NULL));
    CHECK(enqueue(0, NULL, commands, by == USER_EVENT, by == USER_EVENT ? &gate : NULL, NULL));
    CHECK(clFlush(queue));
    sleep_ms(100);
    uint64_t let_go = now_ns();
    earlier_flags[0] = 1;
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    REQUIRE(await_count(&flags[1], 1));
    uint64_t running = now_ns();
    sleep_ms(20);
    saw("at_least_ns", (now_ns() - running) / 100 * 99);
    flags[0] = 1;
    CHECK(clFinish(queue));
    saw("at_most_ns", (now_ns() - let_go) / 100 * 101);
}

static void behind_a_kernel(void) { held_back(KERNEL); }
static void behind_a_user_event(void) { held_back(USER_EVENT); }
static void behind_a_barrier(void) { held_back(BARRIER); }

// The replay overtakes a command that waits until the replay has ended. On PoCL 7.1 it never does.
static void out_of_order(void) {
    cl_command_queue queue = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_event gate = new_user_event(), replayed;
    launch_many(queue, tiny_kernel("tock"), 1, gate, NULL);
    CHECK(enqueue(0, NULL, buffer_of(queue, tiny_kernel("tick"), TINY_ITEMS), 0, NULL, &replayed));
    CHECK(clWaitForEvents(1, &replayed));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clFinish(queue));
    ran("tock", TIMED, 1);
    ran(REPLAY, TIMED, 1);
}

// The driver refuses a replay that would wait for ever, and the queue goes on.
static void refused(void) {
    cl_command_queue queue = new_queue(0);
    cl_event never = new_user_event();
    saw("refusal", enqueue(0, NULL, unfinished_buffer(queue, tiny_kernel("tick"), TINY_ITEMS), 1, &never, NULL));
    run_tiny(queue, tiny_kernel("tock"), "tock", 3);
}

int main(int, char **argv) {
    const struct scenario scenarios[] = {
        {"replays", replays},
        {"behind-a-kernel", behind_a_kernel},
        {"behind-a-user-event", behind_a_user_event},
        {"behind-a-barrier", behind_a_barrier},
        {"out-of-order", out_of_order},
        {"refused", refused},
    };
    open_device(TINY_KERNELS SPIN);
    enqueue = extension(REPLAY);
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    print_truth();
}
