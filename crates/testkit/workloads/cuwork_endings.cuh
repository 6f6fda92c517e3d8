// Scenarios that hang, fault, or end in another way than by returning from `main` with the device idle.
#include "cuwork.cuh"

extern "C" __global__ void insist(float *x) { assert(x[0] < 0); }

extern "C" __global__ void count_after(unsigned long long ns, volatile long *finished) {
    wait_for(ns);
    *finished = *finished + 1;
}

// Waits for a kernel every millisecond, and gives how many it saw end.
static long wait_for_kernels(double ms) {
    long seen = 0;
    for (double began = now_ns(); now_ns() - began < ms * 1e6; seen++) {
        spin<<<1, 1>>>(1'000'000);
        CHECK(cudaStreamSynchronize(0));
    }
    return seen;
}

static void die(long seen) {
    printf("{\"seen\":%ld}\n", seen);
    fflush(stdout);
    raise(SIGKILL);
}

static void killed() { die(wait_for_kernels(count)); }

// The same, while a kernel that will not end in time runs on another stream for the last half.
static void behind() {
    long seen = wait_for_kernels(count / 2);
    spin<<<1, 2, 0, new_stream()>>>(count * 2'000'000);
    die(seen + wait_for_kernels(count / 2));
}

// Launches `count` kernels while an earlier one runs for longer than they take.
static void persistent() {
    tick<<<1, 64>>>(x);
    spin<<<1, 1, 0, new_stream()>>>(count * 9'000);
    double began = now_ns();
    for (long i = 1; i < count; i++) tick<<<1, 64>>>(x);
    CHECK(cudaStreamSynchronize(0));
    print_pace(began);
}

// Exits while a long kernel runs, with three more behind it.
static void unfinished() {
    for (int i = 0; i < 10; i++) tick<<<1, 64>>>(x);
    tock<<<1, 64>>>(x);
    spin<<<1, 1>>>(0);
    CHECK(cudaDeviceSynchronize());
    spin<<<1, 1>>>(1'500'000'000);
    for (int i = 0; i < 3; i++) tock<<<1, 64>>>(x);
}

// Loading a kernel waits for the device, so a scenario that must run ahead of the device loads its kernels first.
template <class... Kernel> static void load(Kernel... kernels) {
    cudaFuncAttributes attributes;
    for (auto kernel : {(void *)kernels...}) CHECK(cudaFuncGetAttributes(&attributes, kernel));
}

static void faulty() {
    load(stray, tack);
    for (int i = 0; i < 10; i++) tick<<<1, 64>>>(x);
    stray<<<1, 1>>>(x);
    for (int i = 0; i < 3; i++) tack<<<1, 64>>>(x);
    printf("{\"status\":%d}\n", cudaDeviceSynchronize());
}

// A child that ends by `exit` must neither hang nor record its parent's work again.
static void forks() {
    for (int i = 0; i < 10; i++) tick<<<1, 64>>>(x);
    CHECK(cudaDeviceSynchronize());
    int status = 0;
    if (!fork()) exit(0);
    wait(&status);
    for (int i = 0; i < 10; i++) tick<<<1, 64>>>(x);
    CHECK(cudaDeviceSynchronize());
    printf("{\"status\":%d}\n", status);
}

// Innocent kernels that are waited for, and then an assert that fails among other innocent commands.
static void asserts() {
    load(insist, spin, tack);
    for (int i = 0; i < 20; i++) tock<<<1, 64>>>(x);
    CHECK(cudaMemset(x, 0, MIB));
    CHECK(cudaDeviceSynchronize());
    spin<<<1, 1>>>(20'000'000);
    insist<<<1, 1>>>(x);
    cudaMemsetAsync(x, 0, MIB);
    for (int i = 0; i < 3; i++) tack<<<1, 64>>>(x);
    int status = cudaDeviceSynchronize();
    cudaFree(x);
    printf("{\"status\":%d}\n", status);
}

static void die_after(long ms) {
    std::thread([ms] { usleep(1000 * ms), raise(SIGKILL); }).detach();
}

// `spin` never ends. One thread's copy is behind it, and another thread waits for a stream that waits for it.
static void hangs() {
    load(spin, tock, tack);
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t event;
    float result;
    CHECK(cudaEventCreate(&event));
    for (int i = 0; i < 100; i++) tick<<<1, 64, 0, first>>>(x);
    spin<<<1, 1, 0, first>>>(60'000'000'000);
    tock<<<1, 64, 0, first>>>(x);
    CHECK(cudaEventRecord(event, first));
    CHECK(cudaStreamWaitEvent(second, event));
    tack<<<1, 64, 0, second>>>(x);
    die_after(count);
    std::thread([=] { CHECK(cudaStreamSynchronize(second)); }).detach();
    CHECK(cudaMemcpyAsync(&result, x, sizeof result, cudaMemcpyDeviceToHost, first));
}

// The same in the middle of a graph.
static void graph_hangs() {
    cudaStream_t stream = new_stream();
    cudaGraphExec_t ready = capture(stream, [=] {
        tick<<<1, 64, 0, stream>>>(x);
        spin<<<1, 1, 0, stream>>>(60'000'000'000);
        tock<<<1, 64, 0, stream>>>(x);
    });
    CHECK(cudaGraphLaunch(ready, stream));
    die_after(count);
    CHECK(cudaDeviceSynchronize());
}

// Launches 200 kernels, and learns that they have ended in the way that `count` picks.
static void launch_and_wait() {
    static volatile bool is_called;
    cudaStream_t stream;
    cudaEvent_t event;
    float result;
    CHECK(cudaStreamCreate(&stream));
    CHECK(cudaEventCreate(&event));
    for (int i = 0; i < 200; i++) spin<<<1, 1, 0, stream>>>(20'000);
    CHECK(cudaEventRecord(event, stream));
    if (count == 0) CHECK(cudaDeviceSynchronize());
    if (count == 1) CHECK(cudaStreamSynchronize(stream));
    if (count == 2) CHECK(cudaEventSynchronize(event));
    while (count == 3 && cudaEventQuery(event)) usleep(500);
    while (count == 4 && cudaStreamQuery(stream)) usleep(500);
    if (count == 5) CHECK(cudaMemcpy(&result, x, sizeof result, cudaMemcpyDeviceToHost));
    if (count == 6) CHECK(cudaMemcpyAsync(&result, x, sizeof result, cudaMemcpyDeviceToHost, stream));
    if (count == 7) CHECK(cudaFree(x));
    if (count == 8) CHECK(cudaLaunchHostFunc(stream, [](void *) { is_called = true; }, nullptr));
    while (count == 8 && !is_called) {}
}

static void quits() { launch_and_wait(), _exit(0); }

static void execs() { launch_and_wait(), execlp("true", "true", nullptr); }

static void terminated() { launch_and_wait(), raise(SIGTERM); }

// After a storm, keeps 20 kernels of 1 ms queued for `count` ms with no call that waits, and is killed.
static void never_idle() {
    volatile long *finished;
    long launched = 0;
    CHECK(cudaMallocHost((void **)&finished, sizeof *finished));
    *finished = 0;
    load(count_after);
    for (int i = 0; i < 50'000; i++) tick<<<1, 64>>>(x);
    for (double began = now_ns(); now_ns() - began < count * 1e6;)
        if (launched - *finished < 20) count_after<<<1, 1>>>(1'000'000, finished), launched++;
    printf("{\"launched\":%ld,\"seen\":%ld}\n", launched, *finished);
    fflush(stdout);
    raise(SIGKILL);
}
