//! The spool: the folder beside a trace that holds the data that has not reached the trace yet.

#[cfg(target_os = "linux")]
use crate::broker::{self, Address};
use crate::control::Control;
#[cfg(target_os = "linux")]
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::path::{Path, PathBuf};

pub use crate::mapping::Access;

/// The environment variable that gives a profiled program its spool's path.
pub const VARIABLE: &str = "KERNELSCOPE_REGIONS";

const MARKER: &str = "recording-";

/// A folder with a fixed set of files, all of which are made before the program starts.
#[derive(Clone, Debug)]
pub struct Spool {
    folder: PathBuf,
    #[cfg(target_os = "linux")]
    broker: Option<Address>,
}

impl Spool {
    /// The spool in this folder.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            #[cfg(target_os = "linux")]
            broker: None,
        }
    }

    /// The spool that belongs to the trace at `path`.
    pub fn beside(path: &Path) -> Self {
        let mut folder = path.as_os_str().to_owned();
        folder.push(".regions");
        Self::at(folder)
    }

    /// This spool, by a path that leads to it only while it is this recording's. A program that has
    /// outlived its launcher then cannot write into a later recording at the same place.
    pub fn alias(&self, recording: u64) -> io::Result<Self> {
        let marker = self.folder.join(format!("{MARKER}{recording:016x}"));
        std::fs::create_dir(&marker)?;
        Ok(Self::at(marker.join("..")))
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of the control file.
    pub fn control(&self) -> PathBuf {
        self.folder.join("control")
    }

    /// The paths of the [arenas](crate::region::Arena). The first is for the launcher's user. Each
    /// of the others goes to the first user who needs it, so that no user can read or write another user's regions.
    pub fn arenas(&self) -> [PathBuf; 4] {
        ["arena", "arena-1", "arena-2", "arena-3"].map(|name| self.folder.join(name))
    }

    /// The path of the trace's backup, which is empty if there is none.
    pub fn backup(&self) -> PathBuf {
        self.folder.join("backup")
    }

    /// The path of the [bulletin](crate::bulletin) with the counts of a trace that has reached its size limit.
    pub fn counts(&self) -> PathBuf {
        self.folder.join("counts")
    }

    /// The path of the bulletin with the running totals, which the launcher writes when it is asked.
    pub fn totals(&self) -> PathBuf {
        self.folder.join("totals")
    }

    /// The path of a region in a spool of release 0.1, which has a file for each region and no arena.
    pub fn region_file(&self, number: u64) -> PathBuf {
        self.folder.join(format!("region-{number}"))
    }

    /// The numbers of those files, in creation order.
    pub fn region_files(&self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        for entry in std::fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            let number = name.to_str().and_then(|name| name.strip_prefix("region-"));
            numbers.extend(number.and_then(|number| number.parse::<u64>().ok()));
        }
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Removes the spool's annex and its own files, and then the folder if nothing else is in it.
    pub fn remove(&self) -> io::Result<()> {
        if self.folder.ends_with("..") {
            return Self::at(self.folder.canonicalize()?).remove();
        }
        Control::open(self, Access::Read).iter().for_each(crate::annex::remove);
        let regions = self.region_files()?.into_iter().map(|number| self.region_file(number));
        // Release 0.1 may have left the `.new` files.
        let others =
            ["counts", "counts.new", "totals", "totals.new"].map(|it| self.folder.join(it));
        for path in
            regions.chain(self.arenas()).chain(others).chain([self.backup(), self.control()])
        {
            match std::fs::remove_file(path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        for entry in std::fs::read_dir(&self.folder)?.flatten() {
            if entry.file_name().as_encoded_bytes().starts_with(MARKER.as_bytes()) {
                std::fs::remove_dir(entry.path())?;
            }
        }
        std::fs::remove_dir(&self.folder)
    }
}

#[cfg(target_os = "linux")]
impl Spool {
    /// Where a recording may continue after its folder was deleted, the best place first. `TMPDIR`
    /// is not among them, because it can be the very folder that the job is deleting, and a
    /// reader's `TMPDIR` can differ.
    pub fn substitute_places(recording: u64) -> [PathBuf; 2] {
        ["/tmp", "/var/tmp"].map(|it| format!("{it}/kernelscope-{recording:016x}.regions").into())
    }

    /// The spool in one of [those places](Self::substitute_places), if this user's launcher has made it.
    pub fn substitute(recording: u64) -> Option<Self> {
        // Any user can create such a name, even as a symbolic link.
        let is_folder = |it: &PathBuf| it.symlink_metadata().is_ok_and(|it| it.is_dir());
        let mut spools =
            Self::substitute_places(recording).into_iter().filter(is_folder).map(Self::at);
        spools.find(|it| it.is_own() && it.control().exists())
    }

    /// Where a link to this spool's substitute can be, for a reader who lacks the trace and so the
    /// recording's id. The spool's path must be absolute, and have no links.
    pub fn substitute_links(&self) -> [PathBuf; 2] {
        let mut hasher = DefaultHasher::new();
        hasher.write(self.folder.as_os_str().as_encoded_bytes());
        Self::substitute_places(hasher.finish()).map(|it| it.with_extension("link"))
    }

    /// The substitute that one of [those links](Self::substitute_links) leads to, if this user's
    /// launcher has made the link.
    pub fn linked_substitute(&self) -> Option<Self> {
        let user = rustix::process::geteuid().as_raw();
        let is_own = |link: &PathBuf| rustix::fs::lstat(link).is_ok_and(|it| it.st_uid == user);
        let links = self.substitute_links().into_iter().filter(is_own);
        links.filter_map(|link| link.read_link().ok()).filter(is_own).map(Self::at).next()
    }

    /// The spool that this process's launcher has named by [`variables`](Self::variables).
    pub fn from_environment() -> Option<Self> {
        let broker = std::env::var(broker::VARIABLE).ok().and_then(|it| Address::parse(&it));
        Some(Self::at(std::env::var_os(VARIABLE)?).with_broker(broker))
    }

    /// The environment variables that lead a program to this spool.
    pub fn variables(&self) -> [(&'static str, std::ffi::OsString); 2] {
        let address = self.broker.as_ref().map(Address::encode).unwrap_or_default();
        [(VARIABLE, self.folder.clone().into()), (broker::VARIABLE, address.into())]
    }

    /// Sets the address at which the launcher hands out the spool's files.
    pub fn with_broker(self, broker: Option<Address>) -> Self {
        Self { broker, ..self }
    }

    pub(crate) fn broker(&self) -> Option<&Address> {
        self.broker.as_ref()
    }

    /// Whether the path leads to a folder of the user that this process acts as.
    pub(crate) fn is_own(&self) -> bool {
        rustix::fs::stat(&self.folder)
            .is_ok_and(|it| it.st_uid == rustix::process::geteuid().as_raw())
    }
}
