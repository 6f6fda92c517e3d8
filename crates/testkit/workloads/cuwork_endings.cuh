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

// Waits for kernels, while one that will not end in time runs on another stream for the last half.
static long wait_beside_a_long_kernel() {
    long seen = wait_for_kernels(count / 2);
    spin<<<1, 2, 0, new_stream()>>>(count * 2'000'000);
    return seen + wait_for_kernels(count / 2);
}

static void beside() { printf("{\"seen\":%ld}\n", wait_beside_a_long_kernel()); }

static void behind() { die(wait_beside_a_long_kernel()); }

// Waits for each of 50 tiny kernels that overtake a long one, and quits. Half are launched through the driver's own call.
static void overtakes() {
    cudaStream_t slow = new_stream(), quick = new_stream();
    CUfunction function;
    void *parameters[] = {&x};
    load(spin, tick);
    CHECK(cudaGetFuncBySymbol(&function, (void *)tick));
    spin<<<1, 1, 0, slow>>>(60'000'000'000);
    for (int i = 0; i < 50; i++) {
        if (i % 2 == 0) tick<<<1, 64, 0, quick>>>(x);
        else CHECK(cuLaunchKernel(function, 1, 1, 1, 64, 1, 1, 0, quick, parameters, nullptr));
        CHECK(cudaStreamSynchronize(quick));
    }
    if (count == 1) _exit(0);
}

// Two streams take turns for 3,000 launches, and then a kernel that has run before runs long beside `count` others.
static void overtakes_late() {
    cudaStream_t streams[] = {new_stream(), new_stream()};
    load(spin, tick);
    for (int i = 0; i < 3000; i++) spin<<<1, 1, 0, streams[i % 2]>>>(i < 2999 ? 0 : 60'000'000'000);
    for (long i = 0; i < count; i++) {
        spin<<<1, 1, 0, streams[0]>>>(1'000'000);
        CHECK(cudaStreamSynchronize(streams[0]));
    }
}

static void quits_late() { overtakes_late(), _exit(0); }

static void execs_late() { overtakes_late(), execlp("true", "true", nullptr); }

static void terminated_late() { overtakes_late(), raise(SIGTERM); }

// Waits for each of `count` tiny kernels, while a long one holds CUPTI's buffers.
static void persistent_lockstep() {
    tick<<<1, 64>>>(x);
    spin<<<1, 1, 0, new_stream()>>>(count * 60'000);
    double began = now_ns();
    for (long i = 0; i < count; i++) {
        tick<<<1, 64>>>(x);
        CHECK(cudaStreamSynchronize(0));
    }
    print_pace(began);
}

extern "C" __global__ void spin_until(volatile int *is_released) {
    while (!*is_released) {}
}

// A kernel spins until a thread has finished waiting for other kernels. Meanwhile the first thread is blocked in
// the driver behind it, in the way that `count` picks. So a flush that needed that thread's locks would deadlock.
static void entangled() {
    int *is_released;
    void *spare;
    float result;
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t event;
    load(spin, spin_until, tick);
    CHECK(cudaMallocHost(&is_released, sizeof *is_released));
    CHECK(cudaMalloc(&spare, MIB));
    CHECK(cudaEventCreate(&event));
    *is_released = 0;
    spin<<<1, 1, 0, second>>>(300'000'000);
    CHECK(cudaEventRecord(event, second));
    spin_until<<<1, 1, 0, first>>>(is_released);
    std::thread releaser([=] {
        CHECK(cudaEventSynchronize(event));
        *is_released = 1;
    });
    usleep(50'000);
    if (count == 0) CHECK(cudaFree(spare));
    if (count == 1) tock<<<1, 64, 0, first>>>(x);
    if (count == 2) CHECK(cudaMemcpyAsync(&result, x, sizeof result, cudaMemcpyDeviceToHost, first));
    for (int i = 0; i < 20'000 && count == 3; i++) tick<<<1, 64, 0, first>>>(x);
    CHECK(cudaDeviceSynchronize());
    releaser.join();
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

// The program exits without asking whether its kernels succeeded.
static void ignores_fault() {
    load(tick, stray);
    tick<<<1, 64>>>(x);
    stray<<<1, 1>>>(x);
    sleep(1);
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

// `spin` never ends. A wait for another stream returns, though in a capture that stream has waited for the first.
static void hangs_beside_capture() {
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t forked, joined;
    load(spin, tick);
    CHECK(cudaEventCreate(&forked));
    CHECK(cudaEventCreate(&joined));
    spin<<<1, 1, 0, first>>>(60'000'000'000);
    cudaGraph_t nodes;
    CHECK(cudaStreamBeginCapture(first, cudaStreamCaptureModeGlobal));
    CHECK(cudaEventRecord(forked, first));
    CHECK(cudaStreamWaitEvent(second, forked));
    tick<<<1, 64, 0, second>>>(x);
    CHECK(cudaEventRecord(joined, second));
    CHECK(cudaStreamWaitEvent(first, joined));
    CHECK(cudaStreamEndCapture(first, &nodes));
    CHECK(cudaStreamSynchronize(second));
    die_after(count);
    CHECK(cudaStreamSynchronize(first));
}

// `spin` never ends, on a stream of a context that is not the current one when the program waits for the stream.
static void hangs_elsewhere() {
    CUcontext first, second;
    cudaStream_t stream = new_stream();
    CHECK(cuCtxGetCurrent(&first));
    CHECK(cuCtxCreate(&second, nullptr, 0, 0));
    CHECK(cuCtxSetCurrent(first));
    spin<<<1, 1, 0, stream>>>(60'000'000'000);
    CHECK(cuCtxSetCurrent(second));
    die_after(count);
    CHECK(cuStreamSynchronize(stream));
}

// `spin` never ends, in the middle of a graph.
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

static void waits() { launch_and_wait(); }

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
