//! CUDA programs: on a GPU, and through stand-ins that replay the records which an H100 gave.

mod endings;
mod finding_cupti;
mod frameworks;
mod gpu;
mod machine;
mod outputs;
mod records;
mod rivals;
mod tour;
