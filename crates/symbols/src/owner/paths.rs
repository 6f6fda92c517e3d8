//! Recognises the places that hold installed or generated files.

use super::{file_name, starts_with_any};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

const SYSTEM_FOLDERS: &[&str] = &[
    "/bin/",
    "/sbin/",
    "/lib/",
    "/lib64/",
    "/usr/bin/",
    "/usr/sbin/",
    "/usr/lib/",
    "/usr/lib64/",
    "/usr/libexec/",
    "/usr/include/",
    "/usr/share/",
    "/usr/local/include/",
    "/usr/local/cuda",
    "/opt/amazon/",
    "/opt/cray/",
    "/opt/cuda/",
    "/opt/hpcx/",
    "/opt/intel/",
    "/opt/nvidia/",
    "/opt/rh/",
    "/opt/rocm",
    "/nix/store/",
    "/gnu/store/",
    "/snap/",
    "/rustc/",
    "/rust/deps/",
];

/// Parts of a path that package managers and compilers choose.
const PACKAGE_FOLDERS: &[&str] = &[
    "/site-packages/",
    "/dist-packages/",
    "/__pypackages__/",
    "/.cache/huggingface/",
    "/transformers_modules/",
    "/.cache/torch/hub/",
    "/torchinductor_",
    "/.triton/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/cargo/git/checkouts/",
    "/registry/src/index.crates.io-",
    "/lib/rustlib/",
    "/vcpkg_installed/",
    "/.conan2/",
    "/_deps/",
    "/opt/spack/",
    "/node_modules/",
    "/lib/gcc/",
    "/lib/clang/",
    "/include/c++/",
    "/include/ATen/",
    "/include/c10/",
    "/include/torch/",
    "/include/pybind11/",
    "/include/sycl/",
    "/include/cuda/std/",
    "/tmpxft_",
];

/// Libraries of headers, which projects copy to any place. Users have folders of these names too.
const HEADER_FOLDERS: &[&str] = &["/boost/", "/thrust/", "/cub/", "/CL/"];
const HEADER_EXTENSIONS: &[&str] = &[".h", ".hpp", ".cuh", ".inl", ".ipp"];

const MOST_FOLDERS: usize = 4096;

/// Remembers what it found in each folder.
#[derive(Debug, Default)]
pub(crate) struct InstalledPaths(FxHashMap<PathBuf, bool>);

impl InstalledPaths {
    pub(crate) fn contains(&mut self, path: &str) -> bool {
        starts_with_any(path, SYSTEM_FOLDERS)
            || PACKAGE_FOLDERS.iter().any(|it| path.contains(it))
            || (HEADER_EXTENSIONS.iter().any(|it| path.ends_with(it))
                && HEADER_FOLDERS.iter().any(|it| path.contains(it)))
            || is_generated(path)
            || (path.starts_with('/')
                && Path::new(path).ancestors().skip(1).any(|it| self.is_installation(it)))
    }

    fn is_installation(&mut self, folder: &Path) -> bool {
        if self.0.len() >= MOST_FOLDERS {
            self.0.clear();
        }
        *self.0.entry(folder.into()).or_insert_with(|| is_installation(folder))
    }
}

/// Whether the folder is Python's standard library, the CUDA toolkit's headers, or a part of a conda environment.
fn is_installation(folder: &Path) -> bool {
    let (Some(name), Some(parent)) =
        (folder.file_name().and_then(|it| it.to_str()), folder.parent())
    else {
        return false;
    };
    let has = |name: &str| folder.join(name).exists();
    // The name is enough, since a container's files may be out of reach.
    let is_python =
        name.starts_with("python3") && (parent.ends_with("lib") || parent.ends_with("lib64"));
    let is_of_prefix = ["bin", "include", "lib", "lib64", "libexec", "share", "targets"]
        .contains(&name)
        || name.contains("-conda-");
    is_python
        || (is_of_prefix && parent.join("conda-meta").exists())
        || (name == "include" && has("cuda_runtime.h") && has("driver_types.h"))
        || (has("os.py") && has("importlib"))
}

/// Whether TorchInductor, Triton or nvcc wrote the file. Their folders can be anywhere, but their files' names are fixed.
fn is_generated(path: &str) -> bool {
    let name = file_name(path);
    // TorchInductor names a file by `c` and a hash in base 32, and its folder by the hash's first two digits.
    let key = name.split('.').next().unwrap_or(name);
    let is_key = key.len() == 52 && key.bytes().all(|it| matches!(it, b'a'..=b'z' | b'2'..=b'7'));
    (is_key && key.starts_with('c') && path.contains(&format!("/{}/", &key[1..3])))
        || starts_with_any(
            name,
            &["__triton_launcher.", "cuda_utils.cpython-", "cuda_utils.so", "tmpxft_"],
        )
        || name.contains(".cudafe1.")
}
