//! How CPython lays out its frames and code objects. The agent reads them in place, and the host sampler from outside.

#[allow(missing_docs, reason = "the fields have CPython's own names")]
pub mod layout;
pub mod lines;
pub mod text;
