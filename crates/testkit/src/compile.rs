//! Compiles the embedded sources on demand, once for all threads and processes.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, io};

use crate::folders::build_folder;
use crate::sources::SOURCES;

/// The executable built from `workloads/NAME.c`.
pub fn program(name: &str) -> PathBuf {
    // `dlopener` calls nothing in the loader, and must not be linked to it.
    compile(name, name, &["-pthread", "-Wl,--as-needed", "-lOpenCL", "-ldl"])
}

/// The library built from `workloads/NAME.c`, with debug information.
pub fn program_as_library(name: &str) -> PathBuf {
    library(name, name, &["-g", "-lOpenCL"])
}

/// [`program`], with debug information.
pub fn program_with_lines(name: &str) -> PathBuf {
    compile(name, name, &["-g", "-pthread", "-lOpenCL"])
}

/// [`program`], built with `-fsanitize=SANITIZER`.
pub fn sanitized_program(name: &str, sanitizer: &str) -> PathBuf {
    compile(name, name, &[&format!("-fsanitize={sanitizer}"), "-pthread", "-lOpenCL"])
}

/// The executable built from `workloads/NAME.cu`, for this machine's GPU.
pub fn cuda_program(name: &str) -> PathBuf {
    let launches_from_device: &[_] =
        if name == "cunested" { &["-rdc=true", "-lcudadevrt"] } else { &[] };
    let flags = [&["-arch=native", "-lcuda"], launches_from_device].concat();
    build(Command::new("nvcc"), &format!("{name}.cu"), &format!("{name}-cuda"), &flags)
}

/// Whether [`cuda_program`] builds with CUDA 12, and not with a later toolkit.
pub fn has_cuda_12() -> bool {
    let about = Command::new("nvcc").arg("--version").output().expect("nvcc runs").stdout;
    String::from_utf8_lossy(&about).contains("release 12.")
}

/// The executable built from `workloads/NAME.c`, which uses NVTX.
pub fn nvtx_program(name: &str) -> PathBuf {
    let headers = format!("-I{}", crate::nvidia("include").display());
    compile(name, name, &["-g", "-pthread", "-lOpenCL", "-ldl", &headers])
}

/// The file `workloads/NAME.py`.
pub fn script(name: &str) -> PathBuf {
    let name = format!("{name}.py");
    let source = SOURCES.iter().find(|it| it.0 == name).expect("it is listed");
    cached(&name, (), |path| fs::write(path, source.1))
}

/// A layer for `OPENCL_LAYERS` that prints the calls it sees.
pub fn layer() -> PathBuf {
    library("layer", "layer", &[])
}

pub(crate) fn library(source: &str, name: &str, defines: &[&str]) -> PathBuf {
    compile(source, &format!("lib{name}.so"), &[&["-shared", "-fPIC"], defines].concat())
}

fn compile(source: &str, output: &str, flags: &[&str]) -> PathBuf {
    build(cc(), &format!("{source}.c"), output, flags)
}

fn build(compiler: Command, source: &str, output: &str, flags: &[&str]) -> PathBuf {
    cached(output, flags, |path| {
        let folder = path.parent().expect("cached files have a folder");
        for (name, text) in SOURCES {
            fs::write(folder.join(name), text)?;
        }
        run(compiler, &folder.join(source), path, flags)
    })
}

pub(crate) fn cc() -> Command {
    Command::new(env::var_os("CC").unwrap_or_else(|| "cc".into()))
}

pub(crate) fn run(
    mut compiler: Command,
    source: &Path,
    output: &Path,
    flags: &[&str],
) -> io::Result<()> {
    compiler.args(["-O2", "-o"]).arg(output).arg(source);
    let result = compiler.args(flags).args(toolkit_flags()).output()?;
    if result.status.success() {
        return Ok(());
    }
    Err(io::Error::other(String::from_utf8_lossy(&result.stderr)))
}

/// The CUDA toolkit's folder.
pub fn toolkit() -> PathBuf {
    env::var_os("CUDA_HOME").unwrap_or_else(|| "/usr/local/cuda".into()).into()
}

/// A GPU machine may have no OpenCL headers or link library but the CUDA toolkit's.
fn toolkit_flags() -> Vec<String> {
    if Path::new("/usr/include/CL/cl.h").exists() {
        return Vec::new();
    }
    let toolkit = toolkit().display().to_string();
    vec![format!("-I{toolkit}/include"), format!("-L{toolkit}/lib64")]
}

/// The file or folder called `name`, which `make` creates unless it exists for this `recipe` and these sources.
pub(crate) fn cached(
    name: &str,
    recipe: impl Hash,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    (SOURCES, recipe).hash(&mut hasher);
    let folder = build_folder().join(format!("{name}-{:016x}", hasher.finish()));
    let path = folder.join(name);
    if let Err(error) = make_once(&folder, &path, make) {
        panic!("cannot make {} (scripts/test installs what it needs): {error}", path.display());
    }
    path
}

fn make_once(
    folder: &Path,
    path: &Path,
    make: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.join("lock"))?;
    lock.lock()?;
    if !path.exists() {
        // The rename keeps an interrupted build from passing for a finished one.
        let scratch = folder.join("scratch");
        if scratch.exists() {
            fs::remove_dir_all(&scratch)?;
        }
        fs::create_dir(&scratch)?;
        make(&scratch.join("made"))?;
        fs::rename(scratch.join("made"), path)?;
        fs::remove_dir_all(scratch)?;
    }
    // Closing is not enough: a child that another thread has just forked shares the descriptor.
    lock.unlock()
}
