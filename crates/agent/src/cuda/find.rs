//! Chooses the CUPTI to load.
//!
//! A program that loads its own later gets the one that is there by then, if both have one name. So
//! the copy that the program ships comes before any other.

use super::api::{Cupti, Library};
use super::objects;
use kernelscope_record::cupti::{CHOSEN, FOUND};
use std::env::{split_paths, var_os};
use std::ffi::{OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAJORS: [u32; 2] = [13, 12];
/// Where it lies, from the folder of the CUDA runtime: in wheels for 13 and toolkits, in wheels for
/// 12, and in older toolkits.
const BESIDE_RUNTIME: [&str; 4] =
    [".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"];

/// The newest major version of CUDA that the driver runs.
fn driver_major() -> Option<u32> {
    type Ask = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut version = 0;
    // SAFETY: the type is that of cuda.h, and this call needs no `cuInit`.
    let code = unsafe { Library::driver()?.function::<Ask>(c"cuDriverGetVersion")?(&mut version) };
    (code == 0).then_some(version as u32 / 1000)
}

fn load(path: &Path) -> Option<Cupti> {
    let path = path.as_os_str().as_bytes();
    let loaded = Library::open(path, libc::RTLD_NOLOAD);
    Cupti::of(loaded.or_else(|| Library::open(path, 0))?, loaded.is_some())
}

pub(super) fn cupti() -> Result<Cupti, String> {
    if let Some(path) = var_os(CHOSEN).filter(|path| !path.is_empty()) {
        let refusal = || format!("{CHOSEN} does not name CUPTI 12 or 13; correct or unset it");
        return load(Path::new(&path)).ok_or_else(refusal);
    }
    let (mut own, mut runtimes) = (Vec::new(), Vec::new());
    objects::for_each(|object| {
        let path = Path::new(OsStr::from_bytes(object.path));
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        own.extend(object.is_cupti().then(|| path.to_owned()));
        let major = name.strip_prefix("libcudart.so.").and_then(|it| it.get(..2)?.parse().ok());
        runtimes.extend(path.parent().map(Path::to_owned).zip(major));
    });
    if !own.is_empty() {
        let refusal = "it has loaded a CUPTI other than 12 or 13; build it with one of those";
        return own.iter().find_map(|path| load(path)).ok_or(refusal.into());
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
    shipped.chain(others).find_map(|path| load(&path)).ok_or_else(|| {
        let package = if newest >= 13 { "nvidia-cuda-cupti" } else { "nvidia-cuda-cupti-cu12" };
        format!(
            "CUPTI 12 or 13 was not found; install the CUDA toolkit or `pip install {package}`, or set \
             {CHOSEN} to the library's path"
        )
    })
}
