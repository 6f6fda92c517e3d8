//! Call stacks: what the agent takes, and what the trace keeps.

mod graphs;
mod native;
mod python;
mod recorded;
mod storage;
