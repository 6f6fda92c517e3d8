//! PyTorch's CPU build, and the library that makes its operators launch kernels.

use std::path::PathBuf;

use crate::compile::library;
use crate::folders::folder;

/// The Python with PyTorch that `scripts/test` installs from conda-forge.
pub fn pytorch() -> PathBuf {
    let python = folder("KERNELSCOPE_TEST_PYTORCH", "conda/pytorch-2.13").join("bin/python");
    assert!(python.exists(), "{} is missing: run scripts/test", python.display());
    python
}

/// The library built from `workloads/torch_launcher.c`.
pub fn torch_launcher() -> PathBuf {
    library("torch_launcher", "torch_launcher", &["-lOpenCL", "-ldl"])
}
