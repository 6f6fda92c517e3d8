//! Recognises imports, compilers, data loaders and waits for results by their frames.

use crate::{Frame, Language};
use Activity::{AwaitingResults, Compiling, Importing, LoadingData};

/// What a stack shows that its thread is doing. A trace stores these numbers.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Activity {
    /// Python imports a module.
    Importing = 1,
    /// A framework's compiler is at work, or times its candidates for a kernel.
    Compiling = 2,
    /// A data loader makes or waits for a batch.
    LoadingData = 3,
    /// A framework waits for results, which one of its own threads fetches.
    AwaitingResults = 4,
}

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
    ("/jax/_src/array.py", "_value", AwaitingResults),
    ("/jax/_src/api.py", "block_until_ready", AwaitingResults),
    ("/jax/_src/api.py", "device_get", AwaitingResults),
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
    ("xla_cuda_plugin", "Autotun", Compiling),
    ("xla_cuda_plugin", "GpuCompiler::", Compiling),
    ("", "cv::imread", LoadingData),
    ("", "cv::imdecode", LoadingData),
    ("", "cv::VideoCapture::", LoadingData),
    ("", "torch::data::", LoadingData),
];

fn find(table: &[(&str, &str, Activity)], path: &str, function: &str) -> Option<Activity> {
    table.iter().find(|row| path.contains(row.0) && function.contains(row.1)).map(|row| row.2)
}

impl Activity {
    /// The activity with this stored number, unless a later release added it.
    pub fn from_code(code: u64) -> Option<Self> {
        [Importing, Compiling, LoadingData, AwaitingResults]
            .into_iter()
            .find(|&it| it as u64 == code)
    }

    /// What a frame of this Python function shows.
    pub fn of_python(file: &str, function: &str) -> Option<Self> {
        find(PYTHON, file, function).filter(|_| function != "<module>")
    }

    /// What a frame shows.
    pub fn of_frame(frame: &Frame) -> Option<Self> {
        let function = frame.function.as_deref().unwrap_or_default();
        match frame.language {
            Language::Python => Self::of_python(frame.file.as_deref()?, function),
            Language::Native => find(NATIVE, frame.library.as_deref()?, function),
        }
    }

    /// Whether any of a stack's frames is a compiler's.
    pub fn has_compiler<'a>(mut frames: impl Iterator<Item = &'a Frame>) -> bool {
        frames.any(|frame| Self::of_frame(frame) == Some(Compiling))
    }

    /// A stack's activity is that of its outermost frame that has one. A user's module can run a whole program while it
    /// is being imported, so an import counts only after the user's last frame.
    pub fn of_stack(frames: impl Iterator<Item = Option<Self>>, is_user: &[bool]) -> Option<Self> {
        let last_user = is_user.iter().rposition(|&it| it);
        frames.enumerate().find_map(|(at, activity)| {
            activity.filter(|&it| it != Importing || Some(at) > last_user)
        })
    }
}
