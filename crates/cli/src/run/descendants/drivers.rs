//! Recognises a GPU driver among the files that a process has mapped.

use crate::run::procfs::{Environment, MappedFile};
use std::fs;
use std::path::{Path, PathBuf};

/// OpenCL drivers that packages register in folders of their own, as conda's and pip's do.
const KNOWN_OPENCL: [&str; 7] = [
    NVIDIA_OPENCL,
    "libamdocl64",
    "libigdrcl",
    "libintelocl",
    "libMesaOpenCL",
    "libpocl",
    "libRusticlOpenCL",
];
const NVIDIA_OPENCL: &str = "libnvidia-opencl";
const OPENCL_LOADER: &str = "libOpenCL";

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Api {
    OpenCl,
    Cuda,
}

impl Api {
    pub(super) const ALL: [Self; 2] = [Self::OpenCl, Self::Cuda];

    /// The variables by which this API's loader or driver finds the agent.
    pub(super) fn variables(self) -> &'static [&'static str] {
        match self {
            Self::OpenCl => &["OPENCL_LAYERS", "OCL_ICD_FILENAMES", "OCL_ICD_LAYERS"],
            Self::Cuda => &["CUDA_INJECTION64_PATH"],
        }
    }

    /// The name of this API's driver, if it is among `files`.
    pub(super) fn driver_in<'a>(
        self,
        files: &'a [MappedFile],
        environment: &Environment,
    ) -> Option<&'a str> {
        let find = |stem: &str| {
            let mut libraries = files.iter().filter(|file| file.is_code);
            libraries.find(|file| is_named(&file.name, stem)).map(|file| file.name.as_str())
        };
        match self {
            Self::OpenCl => KNOWN_OPENCL.into_iter().find_map(find).or_else(|| {
                find(OPENCL_LOADER)?;
                registered_opencl(environment).iter().find_map(|stem| find(stem))
            }),
            // `import torch` loads the library and never calls it. The device file is mapped once there is a
            // context, also by NVIDIA's OpenCL.
            Self::Cuda => find("libcuda").filter(|_| {
                files.iter().any(|file| file.name == "nvidia-uvm") && find(NVIDIA_OPENCL).is_none()
            }),
        }
    }
}

/// A library's name without `.so` and its version.
fn stem_of(name: &str) -> &str {
    name.split_once(".so").map_or(name, |parts| parts.0)
}

/// Python wheels add a hash to the name of each library that they bundle.
fn is_named(name: &str, stem: &str) -> bool {
    let is_hash = |text: &str| text.len() == 8 && text.bytes().all(|it| it.is_ascii_hexdigit());
    let rest = stem_of(name).strip_prefix(stem);
    rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('-').is_some_and(is_hash))
}

/// The stems of the drivers that a loader can find with this environment, or with the launcher's.
fn registered_opencl(environment: &Environment) -> Vec<String> {
    let values =
        |variable| [environment.get(variable), std::env::var_os(variable)].into_iter().flatten();
    let places = values("OCL_ICD_VENDORS").chain(values("OPENCL_VENDOR_PATH")).map(PathBuf::from);
    let mut libraries = Vec::new();
    for place in places.chain(["/etc/OpenCL/vendors".into()]) {
        // For ocl-icd, a place can also be one `.icd` file, or the library itself.
        let entries = fs::read_dir(&place).into_iter().flatten().flatten().map(|it| it.path());
        let icds = entries.chain([place.clone()]).filter(|it| is_icd_file(it));
        libraries.extend(icds.filter_map(|it| Some(fs::read_to_string(it).ok()?.trim().into())));
        libraries.extend(place.is_file().then_some(place));
    }
    for list in values("OCL_ICD_FILENAMES") {
        libraries.extend(std::env::split_paths(&list));
    }
    let stem = |library: PathBuf| {
        let real = library.canonicalize().unwrap_or(library);
        Some(stem_of(real.file_name()?.to_str()?).to_owned())
    };
    libraries.into_iter().filter_map(stem).filter(|stem| stem != OPENCL_LOADER).collect()
}

fn is_icd_file(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "icd") && path.is_file()
}
