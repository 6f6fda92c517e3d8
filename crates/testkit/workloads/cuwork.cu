// CUDA scenarios with known behaviour.
//
//   cuwork SCENARIO [COUNT]
#include "cuwork.cuh"
#include "cuwork_endings.cuh"
#include "cuwork_memory.cuh"

// A graph of three kernels, replayed `count` times.
static void graph() {
    cudaStream_t stream = new_stream();
    cudaGraphExec_t ready = capture(stream, [=] {
        for (auto kernel : {tick, tock, tack}) kernel<<<1, 64, 0, stream>>>(x);
    });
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
    print_pace(began);
}

// Waits for each launch, as a loop over `Tensor.item` does.
static void lockstep() {
    tick<<<1, 64>>>(x);
    double began = now_ns();
    for (long i = 0; i < count; i++) {
        tick<<<1, 64>>>(x);
        CHECK(cudaStreamSynchronize(0));
    }
    print_pace(began);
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

int main(int argc, char **argv) {
#define SCENARIO(name) {#name, name}
    const struct {
        const char *name;
        void (*run)();
    } scenarios[] = {
        SCENARIO(tour), SCENARIO(graph), SCENARIO(storm), SCENARIO(lockstep), SCENARIO(paced),
        SCENARIO(threads), SCENARIO(pageable), SCENARIO(pinned), SCENARIO(killed), SCENARIO(beside),
        SCENARIO(behind), SCENARIO(never_idle), SCENARIO(persistent), SCENARIO(persistent_lockstep), SCENARIO(entangled),
        SCENARIO(unfinished), SCENARIO(faulty), SCENARIO(asserts), SCENARIO(ignores_fault), SCENARIO(hangs),
        SCENARIO(graph_hangs), SCENARIO(forks), SCENARIO(waits), SCENARIO(quits), SCENARIO(execs),
        SCENARIO(terminated), SCENARIO(resets), SCENARIO(batches), SCENARIO(pool), SCENARIO(graph_memory),
        SCENARIO(mapped), SCENARIO(managed), SCENARIO(large_graph), SCENARIO(replays),
        SCENARIO(hangs_beside_capture), SCENARIO(hangs_elsewhere), SCENARIO(graph_nodes), SCENARIO(overtakes), SCENARIO(overtakes_late),
        SCENARIO(quits_late), SCENARIO(execs_late), SCENARIO(terminated_late),
    };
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
