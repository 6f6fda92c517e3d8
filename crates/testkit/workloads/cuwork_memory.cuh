// Scenarios for each way in which CUDA gives out and moves memory.
#include "cuwork.cuh"

extern "C" __global__ void touch(char *bytes) { bytes[(blockIdx.x * size_t(blockDim.x) + threadIdx.x) * 64]++; }

// Each reset releases the device's memory and the pinned memory.
static void resets() {
    for (int round = 0; round < 3; round++) {
        void *pinned;
        CHECK(cudaDeviceReset());
        CHECK(cudaMalloc(&x, 256 * MIB));
        CHECK(cudaMallocHost(&pinned, 2 * MIB));
        for (int i = 0; i < 10; i++) tick<<<1, 64>>>(x);
        CHECK(cudaDeviceSynchronize());
    }
    CHECK(cudaDeviceReset());
}

// Sixteen copies in each of four calls.
static void batches() {
    constexpr int COPIES = 16;
    char *pinned;
    void *on_host[COPIES], *on_device[COPIES];
    size_t sizes[COPIES], first = 0;
    cudaStream_t stream = new_stream();
    CHECK(cudaMallocHost(&pinned, COPIES * MIB));
    for (int i = 0; i < COPIES; i++) on_host[i] = pinned + i * MIB, on_device[i] = (char *)x + i * MIB, sizes[i] = 4096 * (i + 1);
    cudaMemcpyAttributes attributes = {};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    for (unsigned flags : {0, int(cudaMemcpyFlagPreferOverlapWithCompute)}) {
        attributes.flags = flags;
        for (auto [to, from] : {std::pair(on_device, on_host), std::pair(on_host, on_device)}) {
#if CUDART_VERSION >= 13000
            CHECK(cudaMemcpyBatchAsync(to, from, sizes, COPIES, &attributes, &first, 1, stream));
#else
            size_t failed;
            CHECK(cudaMemcpyBatchAsync(to, from, sizes, COPIES, &attributes, &first, 1, &failed, stream));
#endif
        }
    }
    CHECK(cudaStreamSynchronize(stream));
}

// The default pool hands out 40 MiB fifty times. It keeps its memory if `count` is 1, and else gives it back at each wait.
static void pool() {
    cudaStream_t stream = new_stream();
    cudaMemPool_t pool;
    cuuint64_t threshold = count == 1 ? UINT64_MAX : 0, reserved, used;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold));
    for (int i = 0; i < 50; i++) {
        float *lent;
        CHECK(cudaMallocAsync(&lent, 40 * MIB, stream));
        tick<<<1, 64, 0, stream>>>(lent);
        CHECK(cudaFreeAsync(lent, stream));
        CHECK(cudaStreamSynchronize(stream));
    }
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemHigh, &reserved));
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &used));
    CHECK(cudaMemPoolTrimTo(pool, 0));
    CHECK(cudaMalloc(&x, 8 * MIB));
    printf("{\"reserved\":%zu,\"used\":%zu}\n", size_t(reserved), size_t(used));
}

// A graph that allocates and frees 100 MiB, five times; and one that leaves 50 MiB for the program to free, twice.
static void graph_memory() {
    cudaStream_t stream = new_stream();
    float *inner, *kept;
    cuuint64_t reserved;
    cudaGraphExec_t balanced = capture(stream, [&] {
        CHECK(cudaMallocAsync(&inner, 100 * MIB, stream));
        tick<<<1, 64, 0, stream>>>(inner);
        CHECK(cudaFreeAsync(inner, stream));
    });
    cudaGraphExec_t leaving = capture(stream, [&] {
        CHECK(cudaMallocAsync(&kept, 50 * MIB, stream));
        tock<<<1, 64, 0, stream>>>(kept);
    });
    for (int i = 0; i < 5; i++) CHECK(cudaGraphLaunch(balanced, stream));
    for (int i = 0; i < 2; i++) {
        CHECK(cudaGraphLaunch(leaving, stream));
        CHECK(cudaFreeAsync(kept, stream));
    }
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaDeviceGetGraphMemAttribute(0, cudaGraphMemAttrReservedMemHigh, &reserved));
    CHECK(cudaGraphExecDestroy(balanced));
    CHECK(cudaGraphExecDestroy(leaving));
    CHECK(cudaDeviceGraphMemTrim(0));
    CHECK(cudaFree(x));
    printf("{\"reserved\":%zu}\n", size_t(reserved));
}

// A graph allocates and frees 1, 2 and 4 MiB, of which it holds at most 6 at once. It is launched three times, and twice more after
// an update doubles the sizes. Then one launch each of a graph that leaves 8 MiB, and of one that frees those
// and has a child graph which allocates and frees 16 MiB.
static void graph_nodes() {
    cudaStream_t stream = new_stream();
    float *first, *second, *third;
    auto allocate = [&](size_t unit) {
        CHECK(cudaMallocAsync(&first, unit, stream));
        CHECK(cudaMallocAsync(&second, 2 * unit, stream));
        tick<<<1, 64, 0, stream>>>(first);
        CHECK(cudaFreeAsync(first, stream));
        CHECK(cudaMallocAsync(&third, 4 * unit, stream));
        tick<<<1, 64, 0, stream>>>(third);
        CHECK(cudaFreeAsync(second, stream));
        CHECK(cudaFreeAsync(third, stream));
    };
    cudaGraphExec_t ready = capture(stream, [&] { allocate(MIB); });
    for (int i = 0; i < 3; i++) CHECK(cudaGraphLaunch(ready, stream));
    cudaGraphExecUpdateResultInfo result;
    CHECK(cudaGraphExecUpdate(ready, capture_nodes(stream, [&] { allocate(2 * MIB); }), &result));
    for (int i = 0; i < 2; i++) CHECK(cudaGraphLaunch(ready, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaGraphExecDestroy(ready));

    CHECK(cudaGraphLaunch(capture(stream, [&] { CHECK(cudaMallocAsync(&first, 8 * MIB, stream)); }), stream));
    cudaGraphNodeParams child = {cudaGraphNodeTypeGraph};
    child.graph.ownership = cudaGraphChildGraphOwnershipMove;
    child.graph.graph = capture_nodes(stream, [&] {
        CHECK(cudaMallocAsync(&second, 16 * MIB, stream));
        tock<<<1, 64, 0, stream>>>(second);
        CHECK(cudaFreeAsync(second, stream));
    });
    cudaGraph_t parent;
    cudaGraphNode_t freeing, nested;
    CHECK(cudaGraphCreate(&parent, 0));
    CHECK(cudaGraphAddMemFreeNode(&freeing, parent, nullptr, 0, first));
    CHECK(cudaGraphAddNode(&nested, parent, &freeing, nullptr, 1, &child));
    CHECK(cudaGraphInstantiate(&ready, parent, 0));
    CHECK(cudaGraphLaunch(ready, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaFree(x));
}

// Three rounds of four blocks of 32 MiB through the virtual memory calls. A block goes once it is both released
// and unmapped: the rounds do that in either order, and with a second reference as NCCL takes one.
static void mapped() {
    constexpr size_t BLOCK = 32 * MIB, BLOCKS = 4;
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED, properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handles[BLOCKS], again;
    CUdeviceptr base;
    CHECK(cuMemAddressReserve(&base, BLOCKS * BLOCK, 0, 0, 0));
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < BLOCKS; i++) {
            CHECK(cuMemCreate(&handles[i], BLOCK, &properties, 0));
            CHECK(cuMemMap(base + i * BLOCK, BLOCK, 0, handles[i], 0));
            if (round == 0) CHECK(cuMemRelease(handles[i]));
        }
        CHECK(cuMemSetAccess(base, BLOCKS * BLOCK, &access, 1));
        tick<<<1, 64>>>((float *)base);
        CHECK(cudaDeviceSynchronize());
        for (size_t i = 0; i < BLOCKS && round == 2; i++) {
            CHECK(cuMemRetainAllocationHandle(&again, (void *)(base + i * BLOCK)));
            CHECK(cuMemRelease(again));
        }
        CHECK(cuMemUnmap(base, BLOCKS * BLOCK));
        for (size_t i = 0; i < BLOCKS && round != 0; i++) CHECK(cuMemRelease(handles[i]));
    }
    CHECK(cuMemAddressFree(base, BLOCKS * BLOCK));
    CHECK(cudaFree(x));
}

// The host writes 16 MiB of managed memory, a kernel touches it all, and the host reads it back. With a `count`
// of 1 the kernel faults the pages in, and otherwise they are prefetched.
static void managed() {
    constexpr size_t BYTES = 16 * MIB;
    char *bytes;
    CHECK(cudaMallocManaged(&bytes, BYTES));
    memset(bytes, 1, BYTES);
    if (count != 1) CHECK(cudaMemPrefetchAsync(bytes, BYTES, {cudaMemLocationTypeDevice, 0}, 0));
    touch<<<BYTES / 64 / 256, 256>>>(bytes);
    tick<<<1, 64>>>(x);
    CHECK(cudaDeviceSynchronize());
    for (size_t at = 0; at < BYTES; at += 4096) CHECK(bytes[at] != 2);
    CHECK(cudaFree(bytes));
}

// One launch of a graph of `count` kernels, which is more than one of CUPTI's buffers has room for.
static void large_graph() {
    cudaStream_t stream = new_stream();
    cudaGraphExec_t ready = capture(stream, [=] {
        for (long i = 0; i < count; i++) tick<<<1, 64, 0, stream>>>(x);
    });
    CHECK(cudaGraphLaunch(ready, stream));
    CHECK(cudaStreamSynchronize(stream));
}

// Replays a graph of 1,000 kernels `count` times, and prints the memory in use after a tenth of them and at the end.
static void replays() {
    cudaStream_t stream = new_stream();
    cudaGraphExec_t ready = capture(stream, [=] {
        for (int i = 0; i < 1000; i++) tick<<<1, 64, 0, stream>>>(x);
    });
    size_t host_mib[2], device_mib[2], available, total;
    for (long i = 1; i <= count; i++) {
        CHECK(cudaGraphLaunch(ready, stream));
        if (i != count / 10 && i != count) continue;
        CHECK(cudaStreamSynchronize(stream));
        CHECK(cudaMemGetInfo(&available, &total));
        host_mib[i == count] = peak_mib(), device_mib[i == count] = (total - available) / MIB;
    }
    printf("{\"host_mib\":[%zu,%zu],\"device_mib\":[%zu,%zu]}\n", host_mib[0], host_mib[1], device_mib[0], device_mib[1]);
}
