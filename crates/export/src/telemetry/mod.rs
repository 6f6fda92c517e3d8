//! Live figures for monitoring: one list of metrics, served to Prometheus or sent by OTLP.

mod metrics;
#[cfg(feature = "otlp")]
pub mod otlp;
#[cfg(feature = "prometheus")]
pub mod prometheus;

pub use metrics::{Figures, RuntimeFigures};
use std::sync::Arc;

/// Returns the latest figures. Any thread may call the source.
pub type Source = Arc<dyn Fn() -> Figures + Send + Sync>;
