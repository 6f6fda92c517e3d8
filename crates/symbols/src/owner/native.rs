//! Decides whose code an object file or a native function is.

use super::{InstalledPaths, cuda, file_name, starts_with_any};
use crate::{Frame, Owner};
use std::path::Path;

/// How the file names of GPU drivers, loaders and runtimes start. A wheel's copy has a hash before `.so`.
const DRIVERS: &[&str] = &[
    "libOpenCL",
    "libnvidia-",
    "libcuda.",
    "libcuda-",
    "libcudart",
    "libcupti",
    "libpocl",
    "libRusticlOpenCL",
    "libMesaOpenCL",
    "libamdocl",
    "libigdrcl",
    "libintelocl",
    "libnullcl",
    "nullcl",
    "libvulkan",
];

/// Libraries that are often unpacked or built outside the system's folders.
const LIBRARIES: &[&str] = &[
    "ld-linux",
    "libc.",
    "libc-",
    "libpthread",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libgomp",
    "libomp",
    "libiomp",
    "libtbb",
    "libffi",
    "libasan",
    "libtsan",
    "libstd-",
    "libpython",
    "libtorch",
    "libc10",
    "libcublas",
    "libcudnn",
    "libcufft",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libnccl",
    "libnvinfer",
    "libonnxruntime",
    "libmpi.",
    "libclblast",
    "libsycl",
    "vgpreload_",
];

const CPP_NAMESPACES: &[&str] = &[
    "std::",
    "__gnu_cxx::",
    "boost::",
    "cl::",
    "sycl::",
    "thrust::",
    "cub::",
    "at::",
    "c10::",
    "torch::",
    "pybind11::",
];
const CRATES: &[&str] = &[
    "std::",
    "core::",
    "alloc::",
    "cl3::",
    "opencl3::",
    "ocl::",
    "ocl_core::",
    "cudarc::",
    "cust::",
    "rayon::",
    "rayon_core::",
    "tokio::",
];

/// What an object file's path says about its code.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Origin {
    Driver,
    Installed,
    /// In /usr/local, where `make install` puts the user's program and its dependencies alike.
    Local,
    User,
}

impl Origin {
    pub(crate) fn of(path: &str, installed: &mut InstalledPaths) -> Self {
        let name = file_name(path);
        let is_agent = name
            .strip_prefix("agent-")
            .and_then(|it| it.strip_suffix(".so"))
            .is_some_and(|hash| hash.len() == 16 && hash.bytes().all(|it| it.is_ascii_hexdigit()));
        let is_python = name
            .strip_prefix("python")
            .is_some_and(|it| it.chars().all(|it| "0123456789.dt".contains(it)));
        if is_agent || starts_with_any(name, DRIVERS) {
            Self::Driver
        } else if is_python || starts_with_any(name, LIBRARIES) || installed.contains(path) {
            Self::Installed
        } else if starts_with_any(path, &["/usr/local/bin/", "/usr/local/lib"]) {
            Self::Local
        } else {
            Self::User
        }
    }

    /// An installed library's lines would cost time and memory, and could never be a site.
    pub(crate) fn may_hold_sites(self) -> bool {
        matches!(self, Self::Local | Self::User)
    }

    /// The owner of a frame in an object of this origin.
    pub(crate) fn owner(
        self,
        frame: &Frame,
        is_rust: bool,
        installed: &mut InstalledPaths,
    ) -> Owner {
        let function = frame.function.as_deref().unwrap_or_default();
        if self == Self::Driver || cuda::is_generated_or_runtime(function) {
            return Owner::Driver;
        }
        let is_users = match &frame.file {
            _ if self == Self::Installed || function == "_start" => false,
            Some(file) => {
                !installed.contains(file) && (self == Self::User || Path::new(file).exists())
            }
            None => {
                let libraries = if is_rust { CRATES } else { CPP_NAMESPACES };
                self == Self::User && !starts_with_any(function.trim_start_matches('<'), libraries)
            }
        };
        if is_users { Owner::User } else { Owner::Installed }
    }
}

/// A stripped program's `_start` has no name, but only `_start` calls this function.
pub(crate) fn disown_entry_point(frames: &mut [Frame]) {
    if let [entry, callee, ..] = frames
        && callee.function.as_ref().is_some_and(|it| it.starts_with("__libc_start_main"))
    {
        entry.owner = Owner::Installed;
    }
}
