//! A program that launches through the standard library's iterators and threads.

use std::ptr::{null, null_mut};

#[link(name = "OpenCL")]
unsafe extern "C" {
    fn clGetPlatformIDs(count: u32, platforms: *mut usize, found: *mut u32) -> i32;
    fn clGetDeviceIDs(platform: usize, kind: u64, count: u32, ids: *mut usize, found: *mut u32) -> i32;
    fn clCreateContext(_: usize, count: u32, devices: *const usize, _: usize, _: usize, _: usize) -> usize;
    fn clCreateCommandQueue(context: usize, device: usize, properties: u64, _: usize) -> usize;
    fn clCreateProgramWithSource(context: usize, count: u32, texts: *const *const i8, _: usize, _: usize) -> usize;
    fn clBuildProgram(program: usize, _: u32, _: usize, _: usize, _: usize, _: usize) -> i32;
    fn clCreateKernel(program: usize, name: *const i8, _: usize) -> usize;
    fn clEnqueueNDRangeKernel(
        queue: usize, kernel: usize, dimensions: u32, offset: *const usize, items: *const usize,
        _: usize, _: u32, _: usize, _: usize,
    ) -> i32;
    fn clFinish(queue: usize) -> i32;
}

trait Launch {
    fn launch(&self, items: usize);
}

struct Kernel {
    queue: usize,
    kernel: usize,
}

impl Launch for Kernel {
    #[inline(always)]
    fn launch(&self, items: usize) {
        let status = unsafe { clEnqueueNDRangeKernel(self.queue, self.kernel, 1, null(), &items, 0, 0, 0, 0) }; // site: launch
        assert_eq!(status, 0);
    }
}

#[inline(never)]
fn train(kernel: &Kernel) {
    [64].into_iter().for_each(|items| kernel.launch(items));
}

fn main() {
    let (mut platform, mut device) = (0, 0);
    let kernel = unsafe {
        clGetPlatformIDs(1, &mut platform, null_mut());
        clGetDeviceIDs(platform, u32::MAX.into(), 1, &mut device, null_mut());
        let context = clCreateContext(0, 1, &device, 0, 0, 0);
        let program = clCreateProgramWithSource(context, 1, &c"kernel void tick() {}".as_ptr(), 0, 0);
        clBuildProgram(program, 0, 0, 0, 0, 0);
        Kernel { queue: clCreateCommandQueue(context, device, 0, 0), kernel: clCreateKernel(program, c"tick".as_ptr(), 0) }
    };
    std::thread::scope(|scope| _ = scope.spawn(|| train(&kernel)));
    assert_eq!(unsafe { clFinish(kernel.queue) }, 0);
}
