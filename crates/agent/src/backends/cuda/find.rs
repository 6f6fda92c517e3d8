//! Chooses the CUPTI to load.
//!
//! If the program later loads a CUPTI with the same soname, it gets the copy that is already loaded. So the copy that
//! the program ships is preferred to any other.

use super::api::{Cupti, Unusable};
use super::driver;
use crate::recorder;
use crate::sys::library::Library;
use crate::sys::objects;
use kernelscope_record::cupti::{CHOSEN, FOUND};
use std::env::{split_paths, var_os};
use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAJORS: [u32; 2] = [13, 12];
/// CUPTI's folder, relative to the CUDA runtime's folder: in CUDA 13 wheels and toolkits, in CUDA 12 wheels, and in
/// older toolkits.
const BESIDE_RUNTIME: [&str; 4] =
    [".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"];

/// The folder of the CUPTI that Triton's profiler opens when it starts, relative to that profiler's library.
const BESIDE_PROTON: &str = "../backends/nvidia/lib/cupti";

pub(super) fn is_cupti(file_name: &[u8]) -> bool {
    // Wheels add a hash to the name.
    file_name.starts_with(b"libcupti.so") || file_name.starts_with(b"libcupti-")
}

/// The newest major version of CUDA that the driver runs.
fn driver_major() -> Option<u32> {
    type Ask = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut version = 0;
    // SAFETY: the type is that of cuda.h, and this call needs no `cuInit`.
    let code = unsafe { driver::library()?.function::<Ask>(c"cuDriverGetVersion")?(&mut version) };
    (code == 0).then_some(version as u32 / 1000)
}

/// `None` if there is no such library.
fn load(path: &Path) -> Option<Result<Cupti, Unusable>> {
    let bytes = path.as_os_str().as_bytes();
    let loaded = Library::open(bytes, libc::RTLD_NOLOAD);
    let cupti = Cupti::of(loaded.or_else(|| Library::open(bytes, 0))?, loaded.is_some());
    Some(cupti.map_err(|why| format!("{} {why}", path.display())))
}

/// The first usable library, or else the reason why the first library that exists is unusable.
fn first_of(paths: impl Iterator<Item = PathBuf>) -> Result<Cupti, Option<String>> {
    let mut fault = None;
    for loaded in paths.filter_map(|path| load(&path)) {
        match loaded {
            Ok(cupti) => return Ok(cupti),
            Err(why) => _ = fault.get_or_insert(why),
        }
    }
    Err(fault)
}

/// A static runtime has no version function to call, but its binary contains the name of each runtime call.
fn is_called_by_runtime_13() -> bool {
    const NEW_CALL: &[u8] = b"cudaMemPrefetchBatchAsync";
    let mut is_found = false;
    objects::for_each_caller(|it| {
        let is_of_program =
            !it.holds(NEW_CALL.as_ptr().addr()) && !it.file_name().starts_with(b"libcuda.so");
        is_found = is_found || is_of_program && it.has_text(NEW_CALL);
    });
    is_found
}

fn in_brackets(fault: Option<String>) -> String {
    fault.map(|it| format!(" ({it})")).unwrap_or_default()
}

pub(super) fn cupti() -> Result<Cupti, String> {
    let cupti = choose()?;
    if !cupti.is_13 && driver_major().is_none_or(|it| it >= 13) && is_called_by_runtime_13() {
        recorder::report(&format!(
            "the program was built with CUDA 13, but only CUPTI 12 was loaded. Calls that are new in CUDA 13, such as \
             batched copies, are missing. To record them, run `pip install nvidia-cuda-cupti`, or set {CHOSEN} to CUPTI 13."
        ));
    }
    Ok(cupti)
}

fn choose() -> Result<Cupti, String> {
    if let Some(path) = var_os(CHOSEN).filter(|path| !path.is_empty()) {
        return first_of(std::iter::once(path.into())).map_err(|fault| {
            format!(
                "{CHOSEN} does not name CUPTI 12 or 13{}. Correct or unset that variable",
                in_brackets(fault)
            )
        });
    }
    let (mut own, mut runtimes, mut protons) = (Vec::new(), Vec::new(), None);
    objects::for_each(|object| {
        let path = Path::new(OsStr::from_bytes(object.path));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        own.extend(is_cupti(object.file_name()).then(|| path.to_owned()));
        if name.starts_with("libproton.") {
            let chosen = var_os("TRITON_CUPTI_LIB_PATH").map(PathBuf::from);
            protons =
                Some(chosen.unwrap_or(path.with_file_name(BESIDE_PROTON)).join("libcupti.so"));
        }
        let major = name.strip_prefix("libcudart.so.").and_then(|it| it.get(..2)?.parse().ok());
        runtimes.extend(path.parent().map(Path::to_owned).zip(major));
    });
    // CUPTI 13.0 never detaches from the driver, so the agent must load the same copy that Proton is about to use.
    if let Ok(cupti) = first_of(protons.into_iter()) {
        return Ok(cupti);
    }
    if !own.is_empty() {
        return first_of(own.into_iter()).map_err(|fault| {
            format!(
                "the program has loaded a CUPTI that does not work, or a version other than 12 or 13{}. Build the \
                 program with CUPTI 12 or 13",
                in_brackets(fault)
            )
        });
    }
    let newest = driver_major().unwrap_or(MAJORS[0]);
    let name = |major: u32| format!("libcupti.so.{major}");
    let shipped = runtimes.iter().flat_map(|(folder, major): &(PathBuf, u32)| {
        BESIDE_RUNTIME.map(|it| folder.join(it).join(name(*major)))
    });
    let found = var_os(FOUND).unwrap_or_default();
    let others = MAJORS.into_iter().filter(|&major| major <= newest).flat_map(|major| {
        let listed = split_paths(&found).filter(move |path| path.ends_with(name(major)));
        std::iter::once(name(major).into()).chain(listed)
    });
    first_of(shipped.chain(others)).map_err(|fault| {
        let package = if newest >= 13 { "nvidia-cuda-cupti" } else { "nvidia-cuda-cupti-cu12" };
        format!(
            "CUPTI 12 or 13 was not found{}. Install the CUDA toolkit, run `pip install {package}`, or set \
             {CHOSEN} to the library's path",
            in_brackets(fault)
        )
    })
}
