//! Which OpenCL loader this machine gives a program, and whether kernelscope can inject its agent
//! through that loader.

use std::path::PathBuf;

const LISTS: [&str; 3] = ["OPENCL_LAYERS", "OCL_ICD_LAYERS", "OCL_ICD_FILENAMES"];

/// The loader that this process has loaded.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Loader {
    /// The loader's file.
    pub path: PathBuf,
    /// Whether the loader reads one of the variables that `run` adds the agent to. No API call
    /// reports this.
    pub admits_agent: bool,
}

/// The loader, if the system reports its file. Call [`devices`](super::devices) first.
pub fn loader() -> Option<Loader> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let paths =
        maps.lines().filter_map(|line| line.find('/').map(|start| PathBuf::from(&line[start..])));
    let path = paths.into_iter().find(|path| {
        path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"libOpenCL"))
    })?;
    let code = std::fs::read(&path).ok()?;
    let reads = |variable: &str| memchr::memmem::find(&code, variable.as_bytes()).is_some();
    Some(Loader { admits_agent: LISTS.into_iter().any(reads), path })
}
