// Launches each kernel of accesses.h once in CUDA, for Nsight Compute to measure.
//
//   accesses ITEMS
#include <cstdlib>

#define KERNEL(name, T) extern "C" __global__ void name(const T *x, T *y)
#define ITEM (blockIdx.x * blockDim.x + threadIdx.x)
#define ITEMS (gridDim.x * blockDim.x)
#define LOCAL __shared__
#define FAST_SINE __sinf
#define BARRIER __syncthreads()
#define KERNELS(...) __VA_ARGS__
#include "accesses.h"

template <class T> static void launch(void (*kernel)(const T *, T *), size_t items, unsigned group, void *x, void *y) {
    kernel<<<items / group, group>>>(static_cast<const T *>(x), static_cast<T *>(y));
}

int main(int argc, char **argv) {
    size_t items = argc > 1 ? atol(argv[1]) : 0;
    void *x, *y;
    if (items < 1 << 20 || cudaMalloc(&x, 32 * items) || cudaMalloc(&y, 16 * items)) return 2;
    cudaMemset(x, 0, 32 * items);
#define LAUNCH(name, items, group) launch(name, items, group, x, y);
    EACH_KERNEL(LAUNCH, items)
    return cudaDeviceSynchronize() != cudaSuccess;
}
