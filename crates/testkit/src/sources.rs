//! The embedded C sources.

macro_rules! embed {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../workloads/", $name)))),*]
    };
}

/// The name and text of every file in `workloads/`.
pub(crate) const SOURCES: &[(&str, &str)] = embed![
    "accesses.c",
    "accesses.cu",
    "accesses.h",
    "builds.c",
    "callbacks.c",
    "catalogue.c",
    "clwork.c",
    "command_buffer.c",
    "cunested.cu",
    "cuwork.cu",
    "cuwork.cuh",
    "cuwork_endings.cuh",
    "cuwork_memory.cuh",
    "devices.c",
    "dlopener.c",
    "endings.c",
    "enqueues.c",
    "extensions.c",
    "flood.c",
    "forks.c",
    "frameworks.py",
    "hangs.c",
    "habits.c",
    "kernelscope.h",
    "ladder.c",
    "layer.c",
    "lifetimes.c",
    "memory.c",
    "mixed.c",
    "names.c",
    "nullcl.c",
    "nvtx.c",
    "nvtx_ids.c",
    "nvtx_payloads.c",
    "ordering.c",
    "ranges.c",
    "refusals.c",
    "signals.c",
    "stepper.c",
    "threads.c",
    "torch_storm.py",
    "torch_training.py",
    "truth.h",
    "tutorial.c",
    "unsupported.c",
    "upheaval.c",
    "witness.c",
    "workload.h",
];
