//! The logic that converts and checks Metal's times. Nothing here calls Metal, so it is tested on
//! every system.

pub(super) mod clock;
pub(super) mod pool;
pub(super) mod samples;
