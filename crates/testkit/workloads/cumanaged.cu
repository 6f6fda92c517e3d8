// A kernel that faults in a `__managed__` variable of 4 MiB, with no call that allocates managed memory.
#include "cuwork.cuh"

__managed__ char bytes[4 * MIB];

extern "C" __global__ void touch() { bytes[(blockIdx.x * blockDim.x + threadIdx.x) * 64]++; }

int main() {
    memset(bytes, 1, sizeof bytes);
    touch<<<sizeof bytes / 64 / 256, 256>>>();
    CHECK(cudaDeviceSynchronize());
}
