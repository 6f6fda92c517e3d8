// Learns of N commands' ends one by one, while N others wait for a user event that is never completed. It prints how
// often the null driver was asked about an event, and kills itself, so that only what was recorded by then is kept.
// usage: deep_waits SCENARIO N
#include "truth.h"

static long count;
static cl_kernel tick, tock;
static cl_event never;
static cl_command_queue loose;

static cl_event launch_after(cl_command_queue queue, cl_kernel kernel, cl_event after) {
    cl_event event;
    launch_many(queue, kernel, 1, after, &event);
    ran(kernel == tick ? "tick" : "tock", kernel == tick ? TIMED : UNFINISHED, 1);
    return event;
}

static void wait_for(cl_event event) { CHECK(clWaitForEvents(1, &event)); }
static void poll_for(cl_event event) { REQUIRE(execution_status(event) == CL_COMPLETE); }
static void called(cl_event, cl_int, void *) {}
static void subscribe_to(cl_event event) { CHECK(clSetEventCallback(event, CL_COMPLETE, called, NULL)); }

static void overtake(void (*learn)(cl_event)) {
    for (long i = 0; i < count; i++) launch_after(loose, tock, never);
    for (long i = 0; i < count; i++) learn(launch_after(loose, tick, NULL));
}

static void waits(void) { overtake(wait_for); }
static void polls(void) { overtake(poll_for); }
static void callbacks(void) { overtake(subscribe_to); }

static void blocking_reads(void) {
    cl_mem buffer = new_buffer(TINY_BYTES);
    float value;
    for (long i = 0; i < count; i++) launch_after(loose, tock, never);
    for (long i = 0; i < count; i++) {
        CHECK(clEnqueueReadBuffer(loose, buffer, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
        did("device_to_host", "clEnqueueReadBuffer", TIMED, 1, sizeof value);
    }
}

// Each command has a user event of its own, and they are completed in a scattered order.
static void any_order(void) {
    enum { STRIDE = 7919 };
    cl_event *gates = calloc(count, sizeof *gates), *events = calloc(count, sizeof *events);
    REQUIRE(count % STRIDE);
    for (long i = 0; i < count; i++) {
        launch_after(loose, tock, never);
        events[i] = launch_after(loose, tick, gates[i] = new_user_event());
    }
    for (long i = 0; i < count; i++) {
        CHECK(clSetUserEventStatus(gates[i * STRIDE % count], CL_COMPLETE));
        wait_for(events[i * STRIDE % count]);
    }
}

// Only the last of a chain is awaited, after many waits that found the whole chain pending.
static void chain_on(cl_command_queue (*next_queue)(void)) {
    cl_event gate = new_user_event(), last = gate, previous = NULL;
    for (long i = 0; i < count; i++) {
        launch_after(next_queue(), tock, never);
        last = launch_after(next_queue(), tick, last);
    }
    for (long i = 0; i < count; i++) wait_for(previous = launch_after(next_queue(), tick, previous));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    wait_for(last);
}

static cl_command_queue same_queue(void) { return loose; }
static cl_command_queue own_queue(void) { return new_queue(0); }
static void chain(void) { chain_on(same_queue); }
static void many_queues(void) { chain_on(own_queue); }

// A marker with no wait list ends after all earlier commands.
static void marker(void) {
    cl_event gate = new_user_event(), all;
    for (long i = 0; i < count; i++) launch_after(loose, tick, gate);
    for (long i = 0; i < count; i++) wait_for(launch_after(loose, tick, NULL));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    CHECK(clEnqueueMarkerWithWaitList(loose, 0, NULL, &all));
    wait_for(all);
}

// The awaited command names nothing, and ends only after a barrier and what the barrier names.
static void barrier(void) {
    cl_event gate = new_user_event(), open = new_user_event();
    CHECK(clSetUserEventStatus(open, CL_COMPLETE));
    for (long i = 0; i < count; i++) launch_after(loose, tock, never);
    cl_event first = launch_after(loose, tick, gate);
    CHECK(clEnqueueBarrierWithWaitList(loose, 1, &first, NULL));
    cl_event last = launch_after(loose, tick, NULL);
    // The null driver lets a command with a wait list pass the barrier.
    for (long i = 0; i < 100; i++) wait_for(launch_after(loose, tick, open));
    CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
    wait_for(last);
}

int main(int argc, char **argv) {
    const struct scenario scenarios[] = {
        {"waits", waits},         {"polls", polls}, {"callbacks", callbacks},     {"blocking-reads", blocking_reads},
        {"any-order", any_order}, {"chain", chain}, {"many-queues", many_queues}, {"marker", marker},
        {"barrier", barrier},
    };
    REQUIRE(argc == 3);
    count = atol(argv[2]);
    open_device(TINY_KERNELS);
    tick = tiny_kernel("tick"), tock = tiny_kernel("tock"), never = new_user_event();
    loose = new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    run_scenario(scenarios, COUNT_OF(scenarios), argv[1]);
    cl_ulong (*queries)(void) = clGetExtensionFunctionAddressForPlatform(platform, "clCountEventQueriesNULL");
    REQUIRE(queries);
    saw("event_queries", queries());
    print_truth();
    raise(SIGKILL);
}
