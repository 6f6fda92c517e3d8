// Work that the device launches. The device counts what ran. Build with -rdc=true -lcudadevrt.
//
//   cunested kernels|graph|loop
#include "cuwork.cuh"

__device__ unsigned children;

extern "C" __global__ void child() { atomicAdd(&children, 1); }

extern "C" __global__ void parent() {
    for (int i = 0; i < 3; i++) child<<<1, 1, 0, cudaStreamFireAndForget>>>();
}

extern "C" __global__ void graph_parent(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphFireAndForget); }

extern "C" __global__ void looped(cudaGraphConditionalHandle again) { cudaGraphSetConditional(again, atomicAdd(&children, 1) < 4); }

// A graph of `child` that only the device launches.
static void device_graph(cudaStream_t stream) {
    cudaGraph_t nodes;
    cudaGraphExec_t ready[2];
    for (int is_outer : {0, 1}) {
        CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        if (is_outer) graph_parent<<<1, 1, 0, stream>>>(ready[0]);
        else child<<<1, 1, 0, stream>>>();
        CHECK(cudaStreamEndCapture(stream, &nodes));
        CHECK(cudaGraphInstantiate(&ready[is_outer], nodes, is_outer ? 0 : cudaGraphInstantiateFlagDeviceLaunch));
        CHECK(cudaGraphUpload(ready[is_outer], stream));
    }
    for (int i = 0; i < 5; i++) CHECK(cudaGraphLaunch(ready[1], stream));
}

// A graph whose conditional node runs `looped` five times.
static void loop(cudaStream_t stream) {
    cudaGraph_t nodes;
    cudaGraphNode_t node;
    cudaGraphExec_t ready;
    cudaGraphNodeParams parameters = {cudaGraphNodeTypeConditional};
    CHECK(cudaGraphCreate(&nodes, 0));
    CHECK(cudaGraphConditionalHandleCreate(&parameters.conditional.handle, nodes, 1, cudaGraphCondAssignDefault));
    parameters.conditional.type = cudaGraphCondTypeWhile, parameters.conditional.size = 1;
    CHECK(cudaGraphAddNode(&node, nodes, nullptr, nullptr, 0, &parameters));
    CHECK(cudaStreamBeginCaptureToGraph(stream, parameters.conditional.phGraph_out[0], nullptr, nullptr, 0, cudaStreamCaptureModeGlobal));
    looped<<<1, 1, 0, stream>>>(parameters.conditional.handle);
    CHECK(cudaStreamEndCapture(stream, nullptr));
    CHECK(cudaGraphInstantiate(&ready, nodes, 0));
    CHECK(cudaGraphLaunch(ready, stream));
}

int main(int, char **argv) {
    cudaStream_t stream = new_stream();
    for (int i = 0; i < 5 && !strcmp(argv[1], "kernels"); i++) parent<<<1, 1, 0, stream>>>();
    if (!strcmp(argv[1], "graph")) device_graph(stream);
    if (!strcmp(argv[1], "loop")) loop(stream);
    CHECK(cudaDeviceSynchronize());
    unsigned ran;
    CHECK(cudaMemcpyFromSymbol(&ran, children, sizeof ran));
    printf("{\"children\":%u}\n", ran);
}
