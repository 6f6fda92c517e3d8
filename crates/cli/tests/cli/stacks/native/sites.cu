// Launches each kind of kernel for which nvcc writes different stubs.
__global__ void plain(float *x) { *x = 1; }
template <class T> __global__ void generic(T *x) { *x = 2; }
static __global__ void internal(float *x) { *x = 3; }
extern "C" __global__ void unmangled(float *x) { *x = 4; }
namespace model {
__global__ void nested(float *x) { *x = 5; }
} // namespace model

// The name is like those of the runtime's functions.
__attribute__((noipa)) cudaError_t cudaWork(float *x) {
    plain<<<1, 1>>>(x);         // site: cudaWork
    generic<<<1, 1>>>(x);       // site: cudaWork
    internal<<<1, 1>>>(x);      // site: cudaWork
    unmangled<<<1, 1>>>(x);     // site: cudaWork
    model::nested<<<1, 1>>>(x); // site: cudaWork
    return cudaDeviceSynchronize();
}

int main() {
    float *x;
    return cudaMalloc(&x, sizeof *x) || cudaWork(x);
}
