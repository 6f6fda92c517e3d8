//! Live metrics, as Prometheus and an outside reader of OTLP get them, and `top` in a terminal.

mod figures;
mod fleet;
mod no_trace;
mod otlp;
mod prometheus;
mod samples;
mod server;
mod top;

use samples::Served;
pub(crate) use samples::expect_served_like_the_report;
pub(crate) use top::Tmux;
