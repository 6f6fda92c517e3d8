//! The place in the user's code that a stack is attributed to.

use kernelscope_trace::{Frame, Owner};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

/// A frame that stands for its stack. Field names are the JSON's keys.
#[derive(Clone, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Site {
    /// The source file.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The function.
    pub function: Option<String>,
    /// The executable or the shared library, if the source file is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
    /// The address in that library, if the function is not known either.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// What tables call the site, such as `train.py:41`. No two sites of a run have the same label.
    #[serde(skip)]
    pub label: String,
    /// The hash of the source file when the program ran.
    #[serde(skip)]
    pub source_hash: Option<u64>,
}

/// The innermost frame in the user's code, or else the innermost frame outside the driver.
pub(super) fn frame_among<'a>(
    frames: impl DoubleEndedIterator<Item = &'a Frame> + Clone,
) -> Option<&'a Frame> {
    let innermost = |owner| frames.clone().rfind(|frame| frame.owner == owner);
    innermost(Owner::User).or_else(|| innermost(Owner::Installed))
}

impl Site {
    pub(super) fn of(frame: &Frame) -> Self {
        Self { source_hash: frame.source_hash, ..Self::identity_of(frame) }
    }

    /// The fields that tell sites apart.
    pub(super) fn identity_of(frame: &Frame) -> Self {
        Self {
            file: frame.file.clone(),
            line: frame.line,
            function: frame.function.clone(),
            library: frame.library.clone().filter(|_| frame.file.is_none()),
            address: frame.address.filter(|_| frame.function.is_none() && frame.line.is_none()),
            ..Self::default()
        }
    }

    /// The label with the function, such as `train.py:41 in step`.
    pub fn described(&self) -> String {
        let within = self.function.as_ref().filter(|_| self.file.is_some());
        match within.map(|function| format!(" in {function}")) {
            Some(within) if !self.label.ends_with(&within) => self.label.clone() + &within,
            _ => self.label.clone(),
        }
    }
}

/// A path's endings that are whole components, the shortest first, and then the path itself.
fn endings(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[at + 1..]).chain([path])
}

/// For each path, its shortest ending that no other path has.
fn short_paths<'a>(paths: impl Iterator<Item = &'a str>) -> FxHashMap<&'a str, &'a str> {
    let paths = FxHashSet::from_iter(paths);
    let mut owners = FxHashMap::<&str, usize>::default();
    paths.iter().flat_map(|it| endings(it)).for_each(|it| *owners.entry(it).or_default() += 1);
    let short = |path| endings(path).find(|ending| owners[ending] == 1).unwrap_or(path);
    paths.iter().map(|&path| (path, short(path))).collect()
}

/// Gives each site the shortest label that tells the site from the others.
pub(super) fn label(sites: &mut [Site]) {
    let short =
        short_paths(sites.iter().flat_map(|it| it.file.as_deref().or(it.library.as_deref())));
    let choices = Vec::from_iter(sites.iter().map(|site| {
        let path =
            site.file.as_deref().or(site.library.as_deref()).map_or("unknown", |it| short[it]);
        let place = match (site.line, site.address) {
            (Some(line), _) => format!("{path}:{line}"),
            (None, Some(address)) => format!("{path}+{address:#x}"),
            (None, None) => path.into(),
        };
        match &site.function {
            Some(function) if site.file.is_none() => {
                [function.clone(), format!("{function} ({place})")]
            }
            Some(function) => [place.clone(), format!("{place} in {function}")],
            None => [place.clone(), place],
        }
    }));
    let mut users = FxHashMap::<&str, usize>::default();
    choices.iter().for_each(|[plain, _]| *users.entry(plain).or_default() += 1);
    for (site, [plain, longer]) in sites.iter_mut().zip(&choices) {
        site.label = if users[plain.as_str()] == 1 { plain } else { longer }.clone();
    }
}
