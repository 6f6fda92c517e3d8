//! Where compiled workloads and the tests' Python packages live.

use std::env;
use std::path::{Path, PathBuf};

/// Cargo's build folder, found from the running binary so that no path is compiled in.
fn target_folder() -> Option<PathBuf> {
    let binary = env::current_exe().ok()?;
    let profile = binary.ancestors().find(|folder| folder.join(".fingerprint").is_dir())?;
    profile.parent().map(Path::to_owned)
}

pub(crate) fn folder(variable: &str, name: &str) -> PathBuf {
    let chosen =
        env::var_os(variable).map(PathBuf::from).or_else(|| Some(target_folder()?.join(name)));
    let chosen = chosen.unwrap_or_else(|| panic!("not under Cargo's build folder: set {variable}"));
    // Tests run their programs in scratch folders.
    std::path::absolute(chosen).expect("the current folder exists")
}

pub(crate) fn build_folder() -> PathBuf {
    folder("KERNELSCOPE_TEST_BUILD_DIR", "testkit")
}

/// The interpreter of the virtual environment that `scripts/test` makes, which has pyopencl.
pub fn python() -> PathBuf {
    let python = folder("KERNELSCOPE_TEST_VENV", "venv").join("bin/python");
    assert!(python.exists(), "{} is missing: run scripts/test", python.display());
    python
}

/// The prefix of a CPython that `scripts/test` installs from conda-forge, such as `3.12` or the free-threaded `3.14t`.
pub fn cpython(version: &str) -> PathBuf {
    let name = match version.strip_suffix('t') {
        Some(version) => format!("python-freethreading-{version}"),
        None => format!("python-{version}"),
    };
    let prefix = folder("KERNELSCOPE_TEST_PYTHONS", "conda").join(name);
    assert!(prefix.exists(), "{} is missing: run scripts/test", prefix.display());
    prefix
}

/// The library that `scripts/test` installs from conda-forge.
pub(crate) fn pocl_7_library() -> PathBuf {
    let library = folder("KERNELSCOPE_TEST_POCL_7", "conda/pocl-cpu-7.1").join("lib/libpocl.so.2");
    assert!(library.exists(), "{} is missing: run scripts/test", library.display());
    library
}

/// pprof, from the Go that `scripts/test` installs from conda-forge.
pub fn pprof() -> PathBuf {
    let platforms =
        folder("KERNELSCOPE_TEST_GO", "conda/go-1.24.13").join("go/pkg/tool").read_dir();
    let mut tools = platforms.into_iter().flatten().flatten().map(|it| it.path().join("pprof"));
    tools.find(|tool| tool.exists()).expect("pprof is missing: run scripts/test")
}

/// A file or folder of the CUDA 13 packages in that environment, such as `include`.
pub fn nvidia(name: &str) -> PathBuf {
    let versions = folder("KERNELSCOPE_TEST_VENV", "venv").join("lib").read_dir();
    let paths = versions.into_iter().flatten().flatten();
    let mut paths = paths.map(|it| it.path().join("site-packages/nvidia/cu13").join(name));
    paths.find(|it| it.exists()).unwrap_or_else(|| panic!("{name} is missing: run scripts/test"))
}
