//! Stand-ins for NVIDIA's libraries, compiled against its headers. `nvidia/stand_in.h` says what steers them.

use std::fs;
use std::path::PathBuf;

use crate::compile::{cached, cc, run};
use crate::folders::nvidia;

const SOURCES: [(&str, &str); 5] = [
    ("cuda.c", include_str!("../nvidia/cuda.c")),
    ("cupti.c", include_str!("../nvidia/cupti.c")),
    ("nvml.c", include_str!("../nvidia/nvml.c")),
    ("stand_in.h", include_str!("../nvidia/stand_in.h")),
    ("string", include_str!("../nvidia/string")),
];

/// One of NVIDIA's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandIn {
    /// The driver, which lists the GPUs.
    Cuda,
    /// The counters.
    Cupti,
    /// The sensors.
    Nvml,
}

impl StandIn {
    /// The name that the real one is loaded by.
    pub fn name(self) -> &'static str {
        self.name_and_source().0
    }

    fn name_and_source(self) -> (&'static str, &'static str) {
        match self {
            Self::Cuda => ("libcuda.so.1", "cuda.c"),
            Self::Cupti => ("libcupti.so.13", "cupti.c"),
            Self::Nvml => ("libnvidia-ml.so.1", "nvml.c"),
        }
    }

    /// The library's full path.
    pub fn library(self) -> PathBuf {
        let ((name, source), headers) = (self.name_and_source(), nvidia("include"));
        cached(name, (SOURCES, &headers), |path| {
            let folder = path.parent().expect("cached files have a folder");
            SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
            let (own, theirs) = (folder.display(), headers.display());
            let flags = ["-shared", "-fPIC", "-ldl", &format!("-I{own}"), &format!("-I{theirs}")];
            run(cc(), &folder.join(source), path, &flags)
        })
    }
}
