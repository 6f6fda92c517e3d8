// Stands in for libcuda.so.1, as far as letting a profiler in and answering the profiler's own calls.
#include "stand_in.h"
#include "graph_node.h"

// A handle is not its ordinal, so that a caller cannot confuse the two.
enum { FIRST_HANDLE = 40 };

static driver_hook attached;

CUresult cuInit(unsigned flags) {
    MAY_FAIL();
    REQUIRE(flags == 0);
    let_profiler_in();
    return gpus() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
    *version = setting("STANDIN_CUDA", 13000);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    *count = gpus();
    return attached ? attached(DEVICE_GET_COUNT, NULL) : CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    REQUIRE(ordinal >= 0 && ordinal < gpus());
    *device = FIRST_HANDLE + ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device) {
    REQUIRE(device >= FIRST_HANDLE);
    snprintf(name, room, "NVIDIA H200");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    REQUIRE(device >= FIRST_HANDLE);
    for (int at = 0; at < 16; at++) uuid->bytes[at] = uuid_byte(device - FIRST_HANDLE, at);
    return CUDA_SUCCESS;
}

// The table is one word, for the stand-in for CUPTI that is attached.
CUresult cuGetExportTable(const void **table, const CUuuid *) {
    *table = &attached;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult code, const char **name) {
    *name = code == CUDA_ERROR_INVALID_VALUE ? "CUDA_ERROR_INVALID_VALUE" : NULL;
    if (code == CUDA_ERROR_ILLEGAL_ADDRESS) *name = "CUDA_ERROR_ILLEGAL_ADDRESS";
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// All memory is pageable.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *, void **values, CUdeviceptr) {
    while (count--) *(unsigned *)values[count] = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream, CUcontext *) { return CUDA_ERROR_INVALID_HANDLE; }

CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *) { return CUDA_SUCCESS; }

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) { return *status = CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS; }

CUresult cuStreamQuery(CUstream) { return attached(STREAM_QUERY, NULL); }

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    return attached(GRAPH_GET_NODES, &(struct node_query){graph, nodes, count});
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type) { return *type = node->type, CUDA_SUCCESS; }

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *allocation) {
    REQUIRE(node->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    return *allocation = node->allocation, CUDA_SUCCESS;
}

CUresult cuGraphMemFreeNodeGetParams(CUgraphNode node, CUdeviceptr *freed) {
    REQUIRE(node->type == CU_GRAPH_NODE_TYPE_MEM_FREE);
    return *freed = node->freed, CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *child) {
    REQUIRE(node->type == CU_GRAPH_NODE_TYPE_GRAPH);
    return *child = node->child, CUDA_SUCCESS;
}

// The saved program has no host function to run, so this runs the profiler's before it returns.
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void *data) {
    while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) usleep(100);
    function(data);
    return CUDA_SUCCESS;
}
