//! Keeps the agent out of the reports of ThreadSanitizer and of leak checkers, which the program may run under.

pub(crate) mod leaks;
pub(crate) mod races;
