//! What the agent and the rest agree on about CUPTI: the variables that say where it is, and names.

/// The user's choice: a path.
pub const CHOSEN: &str = "KERNELSCOPE_CUPTI";
/// The launcher's list of the copies on the machine, in order of preference.
pub const FOUND: &str = "KERNELSCOPE_CUPTI_FOUND";
