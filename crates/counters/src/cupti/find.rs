//! Finds a CUPTI that can sample, and that is no newer than the driver.

use super::api::Cupti;
use crate::Unavailable;
use kernelscope_record::cupti::CHOSEN;
use std::collections::HashSet;
use std::env;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const OLDEST_MAJOR: u32 = 12;
const MAJORS: RangeInclusive<u32> = OLDEST_MAJOR..=13;

/// CUPTI's folders within a CUDA toolkit or a Conda environment.
const FOLDERS: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];

/// The entries of a folder whose names are wanted, in order. `run` searches at every start, and a
/// glob would query every part of every path.
fn entries(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let wanted = all.filter(|entry| entry.file_name().to_str().is_some_and(&is_wanted));
    let mut paths = Vec::from_iter(wanted.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// The folders of NVIDIA's Python packages in an environment, with CUDA 13's before CUDA 12's.
fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    let pythons = entries(&prefix.join("lib"), |name| name.starts_with("python3"));
    let nvidias = Vec::from_iter(pythons.iter().map(|it| it.join("site-packages/nvidia")));
    let is_versioned = |name: &str| {
        name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()))
    };
    let versioned = nvidias.iter().flat_map(|nvidia| entries(nvidia, is_versioned));
    versioned
        .chain(nvidias.iter().map(|it| it.join("cuda_cupti")))
        .map(|it| it.join("lib"))
        .collect()
}

/// The toolkits and environments that the user has named, and then those in the usual places.
fn prefixes() -> Vec<PathBuf> {
    let named = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].map(env::var_os);
    let on_path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&on_path).filter_map(|bin| Some(bin.parent()?.to_owned()));
    let named = named.into_iter().flatten().map(PathBuf::from).chain(on_path);
    let usual = entries("/usr/local".as_ref(), |name| name.starts_with("cuda"));
    let usual = usual.into_iter().chain(["/opt/cuda".into()]);
    let own = env::home_dir().map(|home| home.join(".local"));
    // A relative entry would load code from wherever the command is run.
    named.chain(usual).chain(own).filter(|prefix| prefix.is_absolute()).collect()
}

/// The copies of CUPTI in the toolkits and environments, of any version.
pub fn installed_cuptis() -> Vec<PathBuf> {
    let mut prefixes = prefixes();
    let mut seen = HashSet::new();
    prefixes.retain(|prefix| seen.insert(prefix.clone()));
    let within = |prefix: &PathBuf| {
        FOLDERS.map(|it| prefix.join(it)).into_iter().chain(package_folders(prefix))
    };
    let names = |folder: PathBuf| MAJORS.map(move |major| folder.join(file_name(major)));
    prefixes.iter().flat_map(within).flat_map(names).filter(|path| path.exists()).collect()
}

fn file_name(major: u32) -> String {
    format!("libcupti.so.{major}")
}

fn search(cuda_major: u32) -> Option<Cupti> {
    let installed = installed_cuptis();
    MAJORS.rev().filter(|&major| major <= cuda_major).map(file_name).find_map(|name| {
        let within = installed.iter().map(PathBuf::as_path).filter(|path| path.ends_with(&name));
        std::iter::once(Path::new(&name)).chain(within).find_map(|path| Cupti::load(path).ok())
    })
}

/// The one CUPTI of this process.
pub(super) fn cupti(cuda_major: u32) -> Result<Cupti, Unavailable> {
    static FOUND: OnceLock<Result<Cupti, Unavailable>> = OnceLock::new();
    let package =
        if cuda_major > OLDEST_MAJOR { "nvidia-cuda-cupti" } else { "nvidia-cuda-cupti-cu12" };
    let find = || match env::var_os(CHOSEN).filter(|path| !path.is_empty()) {
        Some(path) => {
            Cupti::load(Path::new(&path)).map_err(|why| Unavailable::BadCupti(why.to_string()))
        }
        None if cuda_major < OLDEST_MAJOR => Err(Unavailable::OldDriver(cuda_major)),
        None => search(cuda_major).ok_or(Unavailable::NoCupti(package)),
    };
    FOUND.get_or_init(find).clone()
}
