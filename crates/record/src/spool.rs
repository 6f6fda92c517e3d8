//! The folder beside a trace that holds what has not reached the trace yet.

use std::io;
use std::path::{Path, PathBuf};

pub use crate::mapping::Access;

/// The environment variable that gives a profiled program its spool's path.
pub const VARIABLE: &str = "KERNELSCOPE_REGIONS";

const MARKER: &str = "recording-";

/// A folder with one control file and any number of regions.
#[derive(Clone, Debug)]
pub struct Spool(PathBuf);

impl Spool {
    /// The spool in this folder.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self(folder.into())
    }

    /// The spool that belongs to the trace at `path`.
    pub fn beside(path: &Path) -> Self {
        let mut folder = path.as_os_str().to_owned();
        folder.push(".regions");
        Self(folder.into())
    }

    /// This spool, by a path that leads to it only while it is this recording's. A program that has
    /// outlived its launcher then cannot write into a later recording at the same place.
    pub fn alias(&self, recording: u64) -> io::Result<Self> {
        let marker = self.0.join(format!("{MARKER}{recording:016x}"));
        std::fs::create_dir(&marker)?;
        Ok(Self(marker.join("..")))
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The path of the control file.
    pub fn control(&self) -> PathBuf {
        self.0.join("control")
    }

    /// The path of the counts of a trace that has reached its size limit.
    pub fn counts(&self) -> PathBuf {
        self.0.join("counts")
    }

    /// Where the counts are written, before they replace the last ones.
    pub fn next_counts(&self) -> PathBuf {
        self.0.join("counts.new")
    }

    /// The path of the running totals, which the launcher writes when it is asked.
    pub fn totals(&self) -> PathBuf {
        self.0.join("totals")
    }

    /// Where those are written, before they replace the last ones.
    pub fn next_totals(&self) -> PathBuf {
        self.0.join("totals.new")
    }

    /// The path of a region.
    pub fn region(&self, number: u64) -> PathBuf {
        self.0.join(format!("region-{number}"))
    }

    /// The numbers of the regions that exist, in the order of their making.
    pub fn regions(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in std::fs::read_dir(&self.0)? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix("region-"));
            numbers.extend(number.and_then(|number| number.parse::<u64>().ok()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Removes the spool's own files, and then the folder if nothing else is in it.
    pub fn remove(&self) -> io::Result<()> {
        if self.0.ends_with("..") {
            return Self(self.0.canonicalize()?).remove();
        }
        let regions = self.regions()?.into_iter().map(|number| self.region(number));
        let others = [self.counts(), self.next_counts(), self.totals(), self.next_totals()];
        for path in regions.chain(others).chain([self.control()]) {
            match std::fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        for entry in std::fs::read_dir(&self.0)?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(MARKER.as_bytes()) {
                std::fs::remove_dir(entry.path())?;
            }
        }
        std::fs::remove_dir(&self.0)
    }
}
