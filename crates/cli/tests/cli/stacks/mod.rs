//! Call stacks: what the agent takes, and what the trace keeps.

mod graphs;
mod native;
mod python;
mod recorded;
mod storage;
mod torch;
mod torch_gpu;
mod torch_launches;
