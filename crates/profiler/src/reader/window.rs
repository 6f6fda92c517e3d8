//! Describes a part of a run.

use crate::Result;
use crate::error::require;
use kernelscope_analysis::window as analysis;
use std::time::Duration;

/// One end of a [`Window`].
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Edge(analysis::Edge);

impl Edge {
    /// A time since the start of the earliest recording.
    pub fn time(since_start: Duration) -> Self {
        Self(analysis::Edge::Time { ns: since_start.as_nanos().try_into().unwrap_or(u64::MAX) })
    }

    /// A kernel's launch, counted from 1 over all threads and processes. The window includes the launch.
    pub fn launch(kernel: impl Into<String>, number: u64) -> Self {
        Self(analysis::Edge::Launch { kernel: kernel.into(), number })
    }
}

/// A part of a run, for [`Reader::within`](crate::Reader::within) or [`Diff::within`](crate::Diff::within).
///
/// An event is in the window if its call began there.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Window(analysis::Request);

impl Window {
    /// From one edge to another, like `--from` with `--to`.
    pub fn between(from: Edge, to: Edge) -> Self {
        Self(analysis::Request::Between(Some(from.0), Some(to.0)))
    }

    /// From an edge to the end of the run, like `--from`.
    pub fn since(from: Edge) -> Self {
        Self(analysis::Request::Between(Some(from.0), None))
    }

    /// From the start of the run to an edge, like `--to`.
    pub fn until(to: Edge) -> Self {
        Self(analysis::Request::Between(None, Some(to.0)))
    }

    /// Every occurrence of a range that the program marked, like `--range`.
    pub fn range(name: impl Into<String>) -> Self {
        Self(analysis::Request::Range(name.into()))
    }

    /// The steps of the main loop after warm-up, like `--steps steady`.
    pub fn steady_steps() -> Self {
        Self(analysis::Request::Steps(analysis::StepChoice::Steady))
    }

    /// Some steps of the main loop, counted from 1, like `--steps 10..20`.
    pub fn steps(steps: std::ops::RangeInclusive<u64>) -> Self {
        Self(analysis::Request::Steps(analysis::StepChoice::Numbers(*steps.start(), *steps.end())))
    }

    /// The whole run, like `--steps all`. A comparison without a window covers the steady steps.
    pub fn whole_run() -> Self {
        Self(analysis::Request::WHOLE)
    }

    pub(super) fn request(&self) -> Result<analysis::Request> {
        if let analysis::Request::Between(from, to) = &self.0 {
            let is_launch_zero =
                |edge: &_| matches!(edge, analysis::Edge::Launch { number: 0, .. });
            let message = "a window's edge is launch 0; count launches from 1";
            require(!from.iter().chain(to).any(is_launch_zero), message)?;
        }
        if let analysis::Request::Steps(analysis::StepChoice::Numbers(first, last)) = self.0 {
            require((1..=last).contains(&first), "a window's steps are empty; count steps from 1")?;
        }
        Ok(self.0.clone())
    }
}
