//! Tools that the rest of the crate shares. Nothing here depends on the rest.

mod apportion;
mod bandwidth;
mod busy;
mod distribution;
mod estimate;
mod interval_set;
mod moments;
mod name_map;
mod per_thread;
mod pipeline;
mod reorder;
mod time;

pub(crate) use apportion::apportion;
pub use bandwidth::gb_per_s;
pub(crate) use bandwidth::has_bandwidth;
pub(crate) use busy::Busy;
pub use distribution::{Distribution, Statistics};
pub(crate) use estimate::Sampled;
pub(crate) use interval_set::{IntervalSet, IntervalStream};
pub use moments::Moments;
pub(crate) use name_map::NameMap;
pub(crate) use per_thread::PerThread;
pub(crate) use pipeline::pipeline;
pub(crate) use reorder::{Ordered, Reorder};
pub use time::{DeviceNs, HostNs};
pub(crate) use time::{ToWallClock, WallNs};

/// A sum that stops at the largest number, since a trace can hold any times at all.
pub(crate) type Sum = std::num::Saturating<u64>;

/// The item at `index`. The list grows to hold it.
#[inline]
pub(crate) fn slot<T: Default>(list: &mut Vec<T>, index: u32) -> &mut T {
    if list.len() <= index as usize {
        grow(list, index as usize + 1);
    }
    &mut list[index as usize]
}

#[cold]
fn grow<T: Default>(list: &mut Vec<T>, length: usize) {
    list.resize_with(length, T::default);
}
