//! Recognises imports, compilers and data loaders by their frames.

use kernelscope_trace::Activity::{self, Compiling, Importing, LoadingData};

/// A part of a Python file's path, a part of a function's name, and what such a frame is doing. Compiled code runs
/// under some of a compiler's files too, so those files list their functions.
const PYTHON: &[(&str, &str, Activity)] = &[
    ("<frozen importlib._bootstrap", "", Importing),
    ("/torch/_dynamo/convert_frame.py", "", Compiling),
    ("/torch/_inductor/compile_fx.py", "compile", Compiling),
    ("/torch/_inductor/async_compile.py", "", Compiling),
    ("/torch/_inductor/runtime/triton_heuristics.py", "compile", Compiling),
    ("/torch/_inductor/runtime/triton_heuristics.py", "autotune", Compiling),
    ("/torch/utils/cpp_extension.py", "_jit_compile", Compiling),
    ("/triton/compiler/compiler.py", "compile", Compiling),
    ("/triton/runtime/autotuner.py", "_bench", Compiling),
    ("/triton/runtime/build.py", "", Compiling),
    ("/triton/runtime/jit.py", "compile", Compiling),
    ("/jax/_src/compiler.py", "", Compiling),
    ("/jax/_src/interpreters/mlir.py", "lower", Compiling),
    ("/jax/_src/interpreters/partial_eval.py", "trace_to_jaxpr", Compiling),
    ("/jax/_src/interpreters/pxla.py", "compil", Compiling),
    ("/jax/_src/interpreters/pxla.py", "lower", Compiling),
    ("/tinygrad/codegen/", "", Compiling),
    ("/tinygrad/renderer/", "", Compiling),
    ("/tinygrad/device.py", "compile", Compiling),
    ("/cupy/cuda/compiler.py", "", Compiling),
    ("/numba/", "Dispatcher.compile", Compiling),
    ("/numba/core/compiler.py", "", Compiling),
    ("/pyopencl/cache.py", "", Compiling),
    ("/pyopencl/__init__.py", "build", Compiling),
    ("/torch/utils/data/", "", LoadingData),
    ("/torchvision/io/", "", LoadingData),
    ("/tensorflow/python/data/", "", LoadingData),
    ("-packages/datasets/", "", LoadingData),
    ("-packages/grain/", "", LoadingData),
    ("-packages/webdataset/", "", LoadingData),
    ("/nvidia/dali/", "", LoadingData),
    ("/PIL/ImageFile.py", "load", LoadingData),
    ("", "DataLoader.__next__", LoadingData),
    ("", "DataLoader.__iter__", LoadingData),
    ("", "Dataset.__getitem__", LoadingData),
];

/// The same, for a library's path and a native function.
const NATIVE: &[(&str, &str, Activity)] = &[
    ("/libnvrtc", "", Compiling),
    ("/libnvJitLink", "", Compiling),
    ("/libnvidia-ptxjitcompiler", "", Compiling),
    ("/libnvidia-nvvm", "", Compiling),
    ("", "cv::imread", LoadingData),
    ("", "cv::imdecode", LoadingData),
    ("", "cv::VideoCapture::", LoadingData),
    ("", "torch::data::", LoadingData),
];

fn find(table: &[(&str, &str, Activity)], path: &str, function: &str) -> Option<Activity> {
    table.iter().find(|row| path.contains(row.0) && function.contains(row.1)).map(|row| row.2)
}

pub(crate) fn of_python(file: &str, function: &str) -> Option<Activity> {
    find(PYTHON, file, function)
}

pub(crate) fn of_native(library: &str, function: &str) -> Option<Activity> {
    find(NATIVE, library, function)
}

/// A stack's activity is that of its outermost frame that has one. A user's module can run a whole program while it is
/// being imported, so an import counts only after the user's last frame.
pub(crate) fn of_stack(
    activities: impl Iterator<Item = Option<Activity>>,
    is_user: &[bool],
) -> Option<Activity> {
    let last_user = is_user.iter().rposition(|&it| it);
    activities
        .enumerate()
        .find_map(|(at, activity)| activity.filter(|&it| it != Importing || Some(at) > last_user))
}
