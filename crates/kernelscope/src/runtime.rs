//! Runs kernels so that everything is timed, logged and recoverable.
//!
//! ```
//! # #[cfg(any(feature = "opencl", all(feature = "metal", target_os = "macos")))] {
//! use kernelscope::runtime::{Runtime, Source};
//!
//! let runtime = Runtime::new()?;
//! let opencl = "kernel void scale(global float *x, float a) { x[get_global_id(0)] *= a; }";
//! let metal = "kernel void scale(device float *x [[buffer(0)]], constant float &a [[buffer(1)]],
//!                                uint i [[thread_position_in_grid]]) { x[i] *= a; }";
//! // SAFETY: each thread touches one element, and there are as many threads as elements.
//! let scale = unsafe { runtime.compile(Source::new().opencl(opencl).metal(metal))? }.pipeline("scale")?;
//! let (stream, x) = (runtime.stream()?, runtime.buffer::<f32>(1024)?);
//!
//! let mut encoder = runtime.encoder();
//! encoder.pipeline(&scale)?.bind(0, x.in_out())?.constant(1, 3.0_f32)?;
//! encoder.dispatch([16, 1, 1], [64, 1, 1])?;
//! stream.submit(x.upload(&[2.0; 1024]))?;
//! stream.submit(encoder.end())?;
//! assert_eq!(stream.submit(x.download())?.wait()?.value, [6.0; 1024]);
//! println!("{}", runtime.take_profile()?);
//! # }
//! # Ok::<(), kernelscope::runtime::Error>(())
//! ```
//!
//! | to | use |
//! | --- | --- |
//! | hold data | [`Buffer`], [`Texture`], [`Storage`] |
//! | describe work | [`Source`], [`Encoder`], [`Work`], [`Graph`] |
//! | run it | [`Stream`], [`StreamGroup`], [`Ticket`] |
//! | time it | [`Stream::measure`], [`Stream::benchmark`], [`TimingPair`], [`Runtime::take_profile`] |
//! | survive a failing device | [`Work::repeatable`], [`Source::cpu`], [`Storage::Mirrored`], [`Options`] |
//! | watch over it | [`Runtime::check_health`], [`Runtime::diagnostics`], [`Options::telemetry`], and `tracing` events |
//! | test all that | [`Faults`], [`ManualClock`] |
//!
//! The log's target is `kernelscope::runtime`. Events are emitted under the runtime's lock, so a
//! subscriber must not call the runtime.

#[doc(inline)]
pub use kernelscope_runtime::*;
