//! Call stacks: what the agent takes, and what the trace keeps.

mod graphs;
mod recorded;
mod storage;
