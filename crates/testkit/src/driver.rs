//! Chooses which OpenCL drivers a command sees.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::compile::{cached, library};
use crate::folders::{build_folder, pocl_7_library};

/// A set of OpenCL drivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Driver {
    /// PoCL, a real driver that runs on the CPU.
    Pocl,
    /// PoCL 7, which has unified shared memory and a later revision of command buffers.
    Pocl7,
    /// `nullcl.c`, which computes nothing.
    Null,
    /// The null driver, with a dispatch table that cannot be written.
    NullReadOnly,
    /// The null driver as OpenCL 1.2: a short dispatch table, followed by a canary.
    NullOpenCl12,
    /// PoCL and the null driver, as two platforms.
    Both,
    /// No driver at all.
    Absent,
    /// The machine's own drivers and settings. Workloads take the platform in `CLWORK_PLATFORM`, or NVIDIA's.
    Gpu,
}

impl Driver {
    /// Makes these the only drivers that `command` and its children see, under either loader.
    pub fn select(self, command: &mut Command) {
        if self == Self::Gpu {
            command.env(
                "CLWORK_PLATFORM",
                env::var_os("CLWORK_PLATFORM").unwrap_or_else(|| "NVIDIA".into()),
            );
            return;
        }
        for inherited in [
            "CLWORK_PLATFORM",
            "OCL_ICD_FILENAMES",
            "OCL_ICD_LAYERS",
            "OPENCL_LAYERS",
            "POCL_DEVICES",
        ] {
            command.env_remove(inherited);
        }
        // Older Khronos loaders join the folder and the file name with nothing between them.
        command.env("OCL_ICD_VENDORS", self.vendors_folder().join(""));
        command.env("POCL_CACHE_DIR", build_folder().join("pocl-cache"));
        // Two compute units on every machine: enough to partition, and few enough to run tests side by side.
        command.env("POCL_MAX_PTHREAD_COUNT", "2").env("POCL_CPU_MAX_CU_COUNT", "2");
    }

    /// The drivers' libraries, as an `.icd` file or `OCL_ICD_FILENAMES` would name them.
    pub fn libraries(self) -> Vec<PathBuf> {
        let null = |defines| vec![library("nullcl", "nullcl", defines)];
        match self {
            Self::Pocl => vec![pocl_library()],
            Self::Pocl7 => vec![pocl_7_library()],
            Self::Null => null(&[]),
            Self::NullReadOnly => null(&["-DNULLCL_READ_ONLY_TABLE"]),
            Self::NullOpenCl12 => null(&["-DNULLCL_OPENCL_1_2"]),
            Self::Both => [Self::Pocl.libraries(), Self::Null.libraries()].concat(),
            Self::Absent => Vec::new(),
            Self::Gpu => panic!("the machine's loader finds the GPU's driver"),
        }
    }

    fn vendors_folder(self) -> PathBuf {
        let libraries = self.libraries();
        cached("vendors", &libraries, |folder| {
            fs::create_dir(folder)?;
            libraries.iter().enumerate().try_for_each(|(number, library)| {
                fs::write(folder.join(format!("{number}.icd")), format!("{}\n", library.display()))
            })
        })
    }
}

fn pocl_library() -> PathBuf {
    let entry = fs::read_to_string("/etc/OpenCL/vendors/pocl.icd");
    entry.expect("PoCL is not installed: run scripts/test").trim().into()
}
