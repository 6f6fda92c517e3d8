//! The CUPTI settings that the agent and the other crates share: the environment variables that
//! locate the library.

/// The path that the user chose.
pub const CHOSEN: &str = "KERNELSCOPE_CUPTI";
/// The launcher's list of the copies of CUPTI on the machine, in order of preference.
pub const FOUND: &str = "KERNELSCOPE_CUPTI_FOUND";
