//! Stand-ins for NVIDIA's libraries, compiled against its headers. `nvidia/stand_in.h` says what steers them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::compile::{cached, cc, run, toolkit};
use crate::folders::nvidia;

const SOURCES: [(&str, &str); 13] = [
    ("activity.c", include_str!("../nvidia/activity.c")),
    ("buffers.h", include_str!("../nvidia/buffers.h")),
    ("capture.h", include_str!("../nvidia/capture.h")),
    ("collector.c", include_str!("../nvidia/collector.c")),
    ("cuda.c", include_str!("../nvidia/cuda.c")),
    ("cupti.c", include_str!("../nvidia/cupti.c")),
    ("nvml.c", include_str!("../nvidia/nvml.c")),
    ("opencl.c", include_str!("../nvidia/opencl.c")),
    ("graph_node.h", include_str!("../nvidia/graph_node.h")),
    ("player.h", include_str!("../nvidia/player.h")),
    ("replay.c", include_str!("../nvidia/replay.c")),
    ("stand_in.h", include_str!("../nvidia/stand_in.h")),
    ("string", include_str!("../nvidia/string")),
];
const SHARED: [&str; 2] = ["-shared", "-fPIC"];

/// One of NVIDIA's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandIn {
    /// The driver, which lists the GPUs.
    Cuda,
    /// The counters.
    Cupti,
    /// CUPTI's callbacks and records of CUDA work.
    Activity,
    /// The same before CUPTI 12.5, which records all calls or none.
    OldActivity,
    /// The sensors.
    Nvml,
    /// The OpenCL driver, which lets a profiler of CUDA in too.
    OpenCl,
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
            Self::Activity => ("libcupti.so.13", "activity.c"),
            Self::OldActivity => ("libcupti.so.12", "activity.c"),
            Self::Nvml => ("libnvidia-ml.so.1", "nvml.c"),
            Self::OpenCl => ("libnvidia-opencl.so.1", "opencl.c"),
        }
    }

    /// The library's full path.
    pub fn library(self) -> PathBuf {
        let (name, source) = self.name_and_source();
        let age = if self == Self::OldActivity { "-DBEFORE_12_5" } else { "-DRECENT" };
        build(source, name, &nvidia("include"), &[&SHARED[..], &[age]].concat())
    }
}

/// The CUDA program of `nvidia/replay.c`. With `is_linked` it needs `libcupti.so.13`, and binds it at once.
pub fn replay(is_linked: bool) -> PathBuf {
    let cupti = StandIn::Activity.library();
    let folder = format!("-L{}", cupti.parent().expect("it is in a folder").display());
    let linked = ["-DLINKED", &folder, "-l:libcupti.so.13", "-Wl,-z,now,-z,relro"];
    build("replay.c", "replay", &nvidia("include"), if is_linked { &linked } else { &[] })
}

/// The library of `nvidia/collector.c`, on a machine that has the CUDA toolkit.
pub fn collector() -> PathBuf {
    build("collector.c", "libcollector.so", &toolkit().join("include"), &SHARED)
}

fn build(source: &str, name: &str, headers: &Path, flags: &[&str]) -> PathBuf {
    cached(name, (SOURCES, source, headers, flags), |path| {
        let folder = path.parent().expect("cached files have a folder");
        SOURCES.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        let [own, theirs] = [folder, headers].map(|it| format!("-I{}", it.display()));
        run(
            cc(),
            &folder.join(source),
            path,
            &[flags, &["-ldl", "-pthread", &own, &theirs]].concat(),
        )
    })
}
