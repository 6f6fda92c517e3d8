//! A runtime for kernels in which everything is timed, logged and recoverable.
//!
//! Use it through the `kernelscope` crate, which is the stable interface.
//!
//! The public types are handles. The `engine` makes every decision. A `backend` only runs commands
//! and reports how they ended.

/// The hidden setup of a doc example. It defines `runtime`, `stream`, a buffer `x` of 1,024 floats,
/// and the pipeline `double`.
macro_rules! setting {
    () => {
        r#"```
# use kernelscope::runtime::*;
# use std::time::Duration;
# let runtime = Runtime::open(Backend::cpu(), Options::default())?;
# let source = Source::new().cpu("double", 1, |it| Ok(it.output::<f32>(0)?.iter_mut().for_each(|x| *x *= 2.0)));
# let double = unsafe { runtime.compile(source)? }.pipeline("double")?;
# let (stream, x) = (runtime.stream()?, runtime.buffer::<f32>(1024)?);"#
    };
}

mod backend;
mod buffer;
mod clock;
mod encoder;
mod engine;
mod error;
mod event;
mod graph;
mod health;
mod host;
mod library;
mod log;
mod measure;
mod numeric;
mod options;
mod runtime;
mod source;
mod statistics;
mod stream;
mod texture;
mod ticket;
mod work;

pub use backend::{Architecture, Backend, Call, DeviceInfo, Fault, Faults, Limits};
pub use buffer::{Binding, Buffer, Storage};
pub use bytemuck::Pod;
pub use clock::{Clock, ManualClock};
pub use encoder::Encoder;
pub use error::{DriverError, Error, ErrorClass, Result};
pub use event::{Event, TimingPair};
pub use graph::{Graph, GraphReport, Node, NodeReport};
pub use health::{Diagnostics, Health, HealthIssue, HealthReport};
pub use host::Arguments;
pub use library::{Library, Pipeline};
pub use measure::{Benchmark, Measurement};
pub use options::Options;
pub use runtime::{Closing, Runtime};
pub use source::Source;
pub use statistics::{BreakerState, Resource, ResourceKind, Statistics};
pub use stream::{Order, Priority, Stream, StreamGroup};
pub use texture::{Texel, Texture};
pub use ticket::{Completed, Place, Ticket};
pub use work::Work;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`. Only a caller's log subscriber or clock can panic while a lock is held.
#[inline]
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
