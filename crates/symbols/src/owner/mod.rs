//! Tells the user's code from installed code and from drivers.

pub(crate) mod cuda;
pub(crate) mod native;
mod paths;
pub(crate) mod python;

pub(crate) use paths::InstalledPaths;

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}
