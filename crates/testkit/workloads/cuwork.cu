// CUDA scenarios with known behaviour.
//
//   cuwork SCENARIO [COUNT]
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#define CHECK(call) ((call) ? (fprintf(stderr, "cuwork: line %d: %s failed\n", __LINE__, #call), exit(2)) : (void)0)

extern "C" __global__ void tick(float *x) { x[threadIdx.x] += 1; }
extern "C" __global__ void tock(float *x) { x[threadIdx.x] -= 1; }
extern "C" __global__ void tack(float *x) { x[threadIdx.x] *= 2; }

extern "C" __global__ void spin(unsigned long long ns) {
    unsigned long long from, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(from));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - from < ns);
}

extern "C" __global__ void stray(float *x) { x[1L << 40] = 0; }

namespace shapes {
template <class T, int N> __global__ void reverse(T *x) {
    __shared__ T tile[N];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = tile[N - 1 - threadIdx.x];
}
}

constexpr size_t MIB = 1 << 20;
static float *x;
static long count;

static double now_ns() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

static cudaStream_t new_stream() {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

// A graph of three kernels, replayed `count` times.
static void graph() {
    cudaStream_t stream = new_stream();
    cudaGraph_t nodes;
    cudaGraphExec_t ready;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (auto kernel : {tick, tock, tack}) kernel<<<1, 64, 0, stream>>>(x);
    CHECK(cudaStreamEndCapture(stream, &nodes));
    CHECK(cudaGraphInstantiate(&ready, nodes, 0));
    for (long i = 0; i < count; i++) CHECK(cudaGraphLaunch(ready, stream));
    CHECK(cudaStreamSynchronize(stream));
}

// One of everything.
static void tour() {
    std::vector<char> pageable(MIB);
    void *pinned, *other, *pooled, *managed;
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t event;
    CHECK(cudaMallocHost(&pinned, 2 * MIB));
    CHECK(cudaMalloc(&other, 4 * MIB));
    CHECK(cudaMallocManaged(&managed, 4096));
    CHECK(cudaMallocAsync(&pooled, 3 * MIB, first));
    CHECK(cudaEventCreate(&event));

    nvtxRangePushA("copies");
    CHECK(cudaMemcpy(x, pageable.data(), MIB, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(pageable.data(), x, MIB / 2, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpyAsync(x, pinned, 2 * MIB, cudaMemcpyHostToDevice, first));
    CHECK(cudaMemcpyAsync(pinned, x, MIB / 4, cudaMemcpyDeviceToHost, first));
    CHECK(cudaMemcpyAsync(other, x, 4 * MIB, cudaMemcpyDeviceToDevice, first));
    CHECK(cudaMemsetAsync(pooled, 0, 3 * MIB, first));
    CHECK(cudaStreamSynchronize(first));
    nvtxRangePop();

    nvtxRangePushA("kernels");
    spin<<<1, 1, 0, first>>>(2'000'000);
    CHECK(cudaEventRecord(event, first));
    CHECK(cudaStreamWaitEvent(second, event));
    for (int i = 0; i < 5; i++) shapes::reverse<float, 128><<<dim3(3, 2), 128, 256, second>>>(x);
    CHECK(cudaEventSynchronize(event));
    CUfunction function;
    void *arguments[] = {&x};
    CHECK(cudaGetFuncBySymbol(&function, (void *)tock));
    CHECK(cuLaunchKernel(function, 2, 1, 1, 32, 1, 1, 0, second, arguments, nullptr));
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();

    tick<<<1, 4096>>>(x);
    CHECK(!cudaGetLastError());
    CHECK(!cudaMalloc(&pooled, size_t(1) << 50) || !cudaGetLastError());
    std::thread([] {
        for (int i = 0; i < 7; i++) tick<<<1, 64, 0, cudaStreamPerThread>>>(x);
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    }).join();
    count = 4, graph();
    CHECK(cudaFree(other));
    CHECK(cudaFree(managed));
    CHECK(cudaFreeHost(pinned));
}

static void storm() {
    for (int i = 0; i < 1000; i++) tock<<<1, 64>>>(x);
    CHECK(cudaDeviceSynchronize());
    double began = now_ns();
    for (long i = 0; i < count; i++) tick<<<1, 64>>>(x);
    CHECK(cudaDeviceSynchronize());
    double ns = (now_ns() - began) / count;
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"ns_per_launch\":%.0f,\"peak_mib\":%ld}\n", ns, usage.ru_maxrss / 1024);
    fflush(stdout);
}

// The graph's kernels, each with a call of its own after 10 us of the host's work, as from a framework.
static void paced() {
    for (long i = 0; i < count / 3; i++)
        for (auto kernel : {tick, tock, tack}) {
            for (double began = now_ns(); now_ns() - began < 10'000;) {}
            kernel<<<1, 64>>>(x);
        }
    CHECK(cudaDeviceSynchronize());
}

static void threads() {
    std::vector<std::thread> all;
    for (int i = 0; i < 8; i++)
        all.emplace_back([] {
            cudaStream_t stream = new_stream();
            for (long i = 0; i < count; i++) tick<<<1, 64, 0, stream>>>(x);
            CHECK(cudaStreamSynchronize(stream));
        });
    for (auto &thread : all) thread.join();
}

static void copies(void *host) {
    for (long i = 0; i < count; i++) {
        CHECK(cudaMemcpyAsync(x, host, 16 * MIB, cudaMemcpyHostToDevice));
        tick<<<1, 64>>>(x);
    }
    CHECK(cudaDeviceSynchronize());
}

static void pageable() { copies(std::vector<char>(16 * MIB).data()); }

static void pinned() {
    void *host;
    CHECK(cudaMallocHost(&host, 16 * MIB));
    copies(host);
}

// Waits for a kernel every millisecond for `count` ms, says how many it saw end, and is killed.
static void killed() {
    long seen = 0;
    for (double began = now_ns(); now_ns() - began < count * 1e6; seen++) {
        spin<<<1, 1>>>(1'000'000);
        CHECK(cudaStreamSynchronize(0));
    }
    printf("{\"seen\":%ld}\n", seen);
    fflush(stdout);
    raise(SIGKILL);
}

// The same, while a kernel that will not end in time runs on another stream for the last half.
static void behind() {
    std::thread([] {
        usleep(count * 500);
        spin<<<1, 2, 0, new_stream()>>>(count * 10'000'000);
        pause();
    }).detach();
    killed();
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
    for (int i = 0; i < 10; i++) tick<<<1, 64>>>(x);
    stray<<<1, 1>>>(x);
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

int main(int argc, char **argv) {
#define SCENARIO(name) {#name, name}
    const struct {
        const char *name;
        void (*run)();
    } scenarios[] = {SCENARIO(tour),    SCENARIO(graph),      SCENARIO(storm),  SCENARIO(paced),
                     SCENARIO(threads), SCENARIO(pageable),   SCENARIO(pinned), SCENARIO(killed),
                     SCENARIO(behind),  SCENARIO(unfinished), SCENARIO(faulty), SCENARIO(forks)};
    count = argc > 2 ? atol(argv[2]) : 1;
    for (auto &scenario : scenarios) {
        if (argc < 2 || strcmp(argv[1], scenario.name)) continue;
        CHECK(cudaMalloc(&x, 16 * MIB));
        scenario.run();
        return 0;
    }
    fprintf(stderr, "cuwork: unknown scenario\n");
    return 2;
}
