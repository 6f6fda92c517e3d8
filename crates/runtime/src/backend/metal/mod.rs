//! The Metal backend. `api` makes the calls, and `rules` holds the logic that needs no Metal, which
//! is therefore tested on every system.

#[cfg(all(feature = "metal", any(target_os = "macos", metal_stand_in)))]
pub(super) mod api;
#[cfg_attr(not(all(feature = "metal", any(target_os = "macos", metal_stand_in))), allow(dead_code))]
mod rules;
