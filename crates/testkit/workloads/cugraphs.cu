// Captures each node of its graphs in a function of its own, and then clones, nests, updates and replays the graphs.
#include "cuwork.cuh"

static cudaStream_t stream;

#define CALLER(name, work) \
    extern "C" __attribute__((noipa)) void name() { work; CHECK(cudaGetLastError()); }
CALLER(captures_tick, (tick<<<1, 64, 0, stream>>>(x)))
CALLER(captures_tock, (tock<<<1, 64, 0, stream>>>(x)))
CALLER(captures_tack, (tack<<<1, 64, 0, stream>>>(x)))
CALLER(captures_fill, CHECK(cudaMemsetAsync(x, 0, 64, stream)))
CALLER(captures_copy, CHECK(cudaMemcpyAsync(x + 64, x, 64, cudaMemcpyDeviceToDevice, stream)))
CALLER(launches_spin, (spin<<<1, 1, 0, stream>>>(50'000'000)))

extern "C" __attribute__((noipa)) void replays(cudaGraphExec_t ready) {
    for (int i = 0; i < 10; i++) CHECK(cudaGraphLaunch(ready, stream));
}

static cudaGraph_t ending_with(void (*last)()) {
    return capture_nodes(stream, [=] { captures_tick(), captures_fill(), captures_copy(), last(); });
}

int main() {
    CHECK(cudaMalloc(&x, MIB));
    stream = new_stream();
    load(tick, tock, tack, spin);
    cudaGraph_t first = ending_with(captures_tock), clone, parent;
    cudaGraphExec_t updated, nested;
    cudaGraphNode_t child;
    cudaGraphExecUpdateResultInfo result;
    CHECK(cudaGraphClone(&clone, first));
    CHECK(cudaGraphDestroy(first));
    CHECK(cudaGraphInstantiate(&updated, clone, 0));
    CHECK(cudaGraphCreate(&parent, 0));
    CHECK(cudaGraphAddChildGraphNode(&child, parent, nullptr, 0, clone));
    CHECK(cudaGraphInstantiate(&nested, parent, 0));
    // The update and the destruction come before the records of the earlier replays.
    launches_spin();
    replays(updated);
    CHECK(cudaGraphExecUpdate(updated, ending_with(captures_tack), &result));
    replays(updated);
    replays(nested);
    CHECK(cudaGraphExecDestroy(updated));
    CHECK(cudaStreamSynchronize(stream));
}
