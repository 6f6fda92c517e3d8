//! Live figures for monitoring: one list of metrics, served to Prometheus or sent by OTLP.

mod metrics;
#[cfg(feature = "otlp")]
pub mod otlp;
#[cfg(feature = "prometheus")]
pub mod prometheus;

pub use metrics::{Figures, RuntimeFigures};
use std::sync::Arc;

/// Gives the latest figures, on any thread.
pub type Source = Arc<dyn Fn() -> Figures + Send + Sync>;
