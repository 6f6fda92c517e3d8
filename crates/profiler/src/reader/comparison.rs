//! Compares two sets of runs, in types that the library can keep stable.

use super::{By, Warning, Window, plain_text};
use crate::error::require;
use crate::{Error, Kind, Result, Site};
use kernelscope_analysis::compare as analysis;
use kernelscope_analysis::reader::{RunsError, read_runs};
use kernelscope_export::{diff, json};
use std::fmt;
use std::path::{Path, PathBuf};

/// The settings of a comparison, like the arguments of `kernelscope diff`.
///
/// ```no_run
/// use kernelscope::{Diff, Window};
///
/// let base = ["base1.kscope", "base2.kscope", "base3.kscope"];
/// let new = ["new1.kscope", "new2.kscope", "new3.kscope"];
/// let comparison = Diff::new(&base, &new).within(Window::range("step")).compare()?;
/// assert_eq!(comparison.regressions(), Some(0), "{comparison}");
/// # Ok::<(), kernelscope::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Diff {
    base: Vec<PathBuf>,
    new: Vec<PathBuf>,
    window: Option<Window>,
    by: By,
    threshold_percent: f64,
}

fn owned(paths: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    paths.iter().map(|path| path.as_ref().into()).collect()
}

impl Diff {
    /// A comparison of the traces from before a change with those from after it. Each trace is one
    /// run, except that the ranks of a job form one run together.
    pub fn new(base: &[impl AsRef<Path>], new: &[impl AsRef<Path>]) -> Self {
        let (base, new) = (owned(base), owned(new));
        Self { base, new, window: None, by: By::Name, threshold_percent: 5.0 }
    }

    /// Compares only this window of each run.
    pub fn within(self, window: Window) -> Self {
        Self { window: Some(window), ..self }
    }

    /// Splits the rows, by anything but [`By::Queue`] and [`By::Process`]. The default is [`By::Name`].
    pub fn by(self, by: By) -> Self {
        Self { by, ..self }
    }

    /// Sets the slowdown above which a significant change is a regression. The default is 5.
    pub fn threshold_percent(self, threshold_percent: f64) -> Self {
        Self { threshold_percent, ..self }
    }

    /// Reads the runs, one at a time, and compares them.
    ///
    /// # Errors
    /// [`Error::Read`], [`Error::Comparison`] or [`Error::InvalidArgument`].
    pub fn compare(&self) -> Result<Comparison> {
        let has_both_sides = !self.base.is_empty() && !self.new.is_empty();
        require(has_both_sides, "one side has no traces; give at least one for each side")?;
        let is_valid = self.threshold_percent.is_finite() && self.threshold_percent >= 0.0;
        require(is_valid, "the threshold is not a percentage of 0 or more; give one such as 5")?;
        let message = "queues and processes differ between runs; compare by name or by variant";
        require(!matches!(self.by, By::Queue | By::Process), message)?;
        let window = self.window.as_ref().map(Window::request).transpose()?;
        let (sides, mut notices) = ([&self.base[..], &self.new[..]], Vec::new());
        match read_runs(sides, window.as_ref(), self.by.internal(), false, None, |notice| {
            notices.push(notice)
        }) {
            Ok(runs) => {
                Ok(Comparison { comparison: runs.compare(self.threshold_percent), notices })
            }
            Err(RunsError::Read(error)) => Err(Error::unreadable(error)),
            Err(RunsError::Unsuitable(message)) => Err(Error::Comparison(message)),
        }
    }
}

/// The judgement of one [`Change`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Verdict {
    /// Significantly slower, by more than the threshold.
    Regression,
    /// Only the new runs have the operation.
    Added,
    /// Only the base runs have the operation.
    Removed,
    /// Significantly faster, by more than the threshold.
    Improvement,
    /// Slower or faster by more than the threshold, but not significantly.
    Uncertain,
    /// Changed by no more than the threshold.
    WithinThreshold,
}

/// How a time differs between the base runs and the new runs.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The mean over the base runs of each run's total.
    pub base_ns: Option<f64>,
    /// The mean over the new runs of each run's total.
    pub new_ns: Option<f64>,
    /// The change, which is positive for a slowdown.
    pub percent: Option<f64>,
    /// The lower end of the change's confidence interval.
    pub low_percent: Option<f64>,
    /// The upper end of the change's confidence interval.
    pub high_percent: Option<f64>,
    /// The verdict, if this time is judged.
    pub verdict: Option<Verdict>,
}

impl Change {
    fn of(change: &analysis::Change) -> Self {
        Self {
            base_ns: change.base.as_ref().and_then(|figures| figures.total_ns),
            new_ns: change.new.as_ref().and_then(|figures| figures.total_ns),
            percent: change.change_percent,
            low_percent: change.change_low_percent,
            high_percent: change.change_high_percent,
            verdict: change.verdict.map(|verdict| match verdict {
                analysis::Verdict::Regression => Verdict::Regression,
                analysis::Verdict::Added => Verdict::Added,
                analysis::Verdict::Removed => Verdict::Removed,
                analysis::Verdict::Improvement => Verdict::Improvement,
                analysis::Verdict::Uncertain => Verdict::Uncertain,
                analysis::Verdict::WithinThreshold => Verdict::WithinThreshold,
            }),
        }
    }
}

/// One row of a [`Comparison`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OperationChange {
    /// The operation's kind.
    pub kind: Kind,
    /// The operation's name.
    pub name: String,
    /// The device's model, unless the runs used different models.
    pub device: Option<String>,
    /// What distinguishes the row from others of its name.
    pub label: Option<String>,
    /// The row's site in the new runs, or else in the base runs, where rows are split by site.
    pub site: Option<Site>,
    /// How the operation's total time changed.
    pub change: Change,
}

/// What `kernelscope diff` says about two sets of runs. It prints as that command's table.
///
/// [`to_json`](Self::to_json) has every figure, including those that have no method here.
#[derive(Clone, Debug)]
pub struct Comparison {
    comparison: analysis::Comparison,
    notices: Vec<String>,
}

impl Comparison {
    /// How many regressions there are, or `None` if the runs could not be judged.
    pub fn regressions(&self) -> Option<usize> {
        self.comparison.regressions
    }

    /// Why the runs could not be judged, for example because a side has too few.
    pub fn obstacle(&self) -> Option<&str> {
        self.comparison.obstacle.as_deref()
    }

    /// The change in the total time of the device's work.
    pub fn total(&self) -> Change {
        Change::of(&self.comparison.total)
    }

    /// The change in the wall time.
    pub fn wall_time(&self) -> Change {
        Change::of(&self.comparison.wall_time)
    }

    /// The change in the device time of each site, operator, module or thread, with its label, if the rows
    /// are split by one of those. The regressions come first.
    pub fn groups(&self) -> Vec<(String, Change)> {
        self.comparison
            .groups
            .iter()
            .map(|group| (group.label.clone(), Change::of(&group.change)))
            .collect()
    }

    /// The rows, with the regressions first.
    pub fn operations(&self) -> Vec<OperationChange> {
        let convert = |row: &analysis::Operation| OperationChange {
            kind: Kind::of(row.kind),
            name: row.name.clone(),
            device: row.device.clone(),
            label: row.label.clone(),
            site: row.place.site.as_ref().map(Site::of),
            change: Change::of(&row.change),
        };
        self.comparison.operations.iter().map(convert).collect()
    }

    /// Warnings to read before trusting the verdicts.
    pub fn warnings(&self) -> Vec<Warning> {
        self.comparison.warnings.iter().map(Warning::of).collect()
    }

    /// How the traces became runs: which were duplicates, and which were a job's ranks.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// What `kernelscope diff --format json` prints.
    pub fn to_json(&self) -> String {
        plain_text(|out| json::write(out, &self.comparison))
    }

    /// What `kernelscope diff --format markdown` prints.
    pub fn to_markdown(&self) -> String {
        plain_text(|out| diff::write_markdown(out, &self.comparison))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&plain_text(|out| diff::write_table(out, &self.comparison)))
    }
}
