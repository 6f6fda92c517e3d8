//! CUDA programs: on a GPU, and through stand-ins that replay the callbacks and records which an H200 gave.

mod endings;
mod faults;
mod finding_cupti;
mod frameworks;
mod gpu;
mod hangs;
mod machine;
mod memory;
mod other_clients;
mod outputs;
mod programs;
mod records;
mod tour;
