//! Opens the traces and the window that the command line names.

use crate::{arguments, output};
use kernelscope_analysis::By;
use kernelscope_analysis::compare::Runs;
use kernelscope_analysis::reader::{self, Profiler, Reader};
use kernelscope_analysis::window::Request;
use std::path::PathBuf;

/// Opens the traces as one run, and tells the user of any that is a duplicate.
pub(crate) fn open(paths: &[PathBuf]) -> anyhow::Result<Reader> {
    #[cfg(target_os = "linux")]
    crate::run::system::allow_many_files();
    let reader = Reader::open(paths)?;
    reader.duplicates().iter().for_each(|duplicate| output::complain(&duplicate.to_string()));
    Ok(reader)
}

/// Narrows `reader` to the window that the options ask for, if they ask for one.
pub(crate) fn narrow(reader: Reader, window: &arguments::Window) -> anyhow::Result<Reader> {
    Ok(request(window).map(|request| reader.within(&request)).transpose()?.unwrap_or(reader))
}

/// Reads the runs that `diff` compares.
pub(crate) fn read_runs(
    arguments: &arguments::Diff,
    by: By,
    profiler: Option<Profiler<'_>>,
) -> anyhow::Result<Runs> {
    #[cfg(target_os = "linux")]
    crate::run::system::allow_many_files();
    let (sides, window) = ([&arguments.base[..], &arguments.new[..]], request(&arguments.window));
    let notify = |notice: String| output::complain(&notice);
    Ok(reader::read_runs(sides, window.as_ref(), by, arguments.fail_on_new_sync, profiler, notify)?)
}

pub(crate) fn request(
    arguments::Window { from, to, range, steps }: &arguments::Window,
) -> Option<Request> {
    match (range, from, to) {
        (Some(name), ..) => Some(Request::Range(name.clone())),
        (None, None, None) => steps.clone(),
        _ => Some(Request::Between(from.clone(), to.clone())),
    }
}
