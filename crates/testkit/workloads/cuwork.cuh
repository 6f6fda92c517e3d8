// What the scenarios of cuwork.cu share: kernels, a buffer, and the count from the command line.
#pragma once
#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cassert>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

// CUDA 13 gave these calls the parameters of their later versions.
#if CUDART_VERSION < 13000
#define cudaGraphAddNode cudaGraphAddNode_v2
#undef cuCtxCreate
#define cuCtxCreate cuCtxCreate_v4
#endif

#define CHECK(call) ((call) ? (fprintf(stderr, "cuwork: line %d: %s failed\n", __LINE__, #call), exit(2)) : (void)0)

extern "C" __global__ void tick(float *x) { x[threadIdx.x] += 1; }
extern "C" __global__ void tock(float *x) { x[threadIdx.x] -= 1; }
extern "C" __global__ void tack(float *x) { x[threadIdx.x] *= 2; }

__device__ void wait_for(unsigned long long ns) {
    unsigned long long from, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(from));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - from < ns);
}

extern "C" __global__ void spin(unsigned long long ns) { wait_for(ns); }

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

// Loading a kernel waits for the device, so a scenario that must run ahead of the device loads its kernels first.
template <class... Kernel> static void load(Kernel... kernels) {
    cudaFuncAttributes attributes;
    for (auto kernel : {(void *)kernels...}) CHECK(cudaFuncGetAttributes(&attributes, kernel));
}

// The graph of what `launch` puts on `stream`.
template <class Launch> static cudaGraph_t capture_nodes(cudaStream_t stream, Launch launch) {
    cudaGraph_t nodes;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch();
    CHECK(cudaStreamEndCapture(stream, &nodes));
    return nodes;
}

// The same as an executable graph.
template <class Launch> static cudaGraphExec_t capture(cudaStream_t stream, Launch launch) {
    cudaGraphExec_t ready;
    CHECK(cudaGraphInstantiate(&ready, capture_nodes(stream, launch), 0));
    return ready;
}

static long peak_mib() {
    rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss / 1024;
}

static void print_pace(double began) {
    printf("{\"ns_per_launch\":%.0f,\"peak_mib\":%ld}\n", (now_ns() - began) / count, peak_mib());
    fflush(stdout);
}
