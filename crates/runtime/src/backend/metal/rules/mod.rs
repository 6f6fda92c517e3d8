//! The backend's logic that makes no Metal calls.

pub(super) mod devices;
pub(super) mod endings;
pub(super) mod parameters;
pub(super) mod progress;
pub(super) mod transfers;
