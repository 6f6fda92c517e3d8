// Launches through OpenCL's C++ header and the standard library, which are inlined into the program.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>
#include <algorithm>
#include <functional>
#include <thread>

namespace model {

template <class T> struct Layer {
    cl::CommandQueue queue;
    cl::Kernel kernel;

    __attribute__((always_inline)) void forward(T items) {
        queue.enqueueNDRangeKernel(kernel, cl::NullRange, cl::NDRange(items)); // site: forward
    }
};

__attribute__((noipa)) static void train(Layer<int> &layer) {
    layer.forward(64);
    std::function<void(int)> step = [&](int items) {
        layer.queue.enqueueNDRangeKernel(layer.kernel, cl::NullRange, cl::NDRange(items)); // site: operator()
    };
    int sizes[] = {64};
    std::thread([&] { std::for_each(sizes, sizes + 1, step); }).join();
}

} // namespace model

int main() {
    std::vector<cl::Device> devices;
    cl::Platform::getDefault().getDevices(CL_DEVICE_TYPE_ALL, &devices);
    cl::Context context(devices[0]);
    cl::Program program(context, "kernel void tick() {}", true);
    model::Layer<int> layer{cl::CommandQueue(context, devices[0]), cl::Kernel(program, "tick")};
    model::train(layer);
    return layer.queue.finish();
}
