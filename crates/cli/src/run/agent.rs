//! Unpacks the embedded agent, and tells a program's OpenCL loader, CUDA's driver and NVTX where it is.

use super::system;
use crate::output::complain;
use anyhow::{bail, ensure};
use kernelscope_record::cupti;
use kernelscope_record::spool::Spool;
use std::env::var_os;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

const AGENT: &[u8] = include_bytes!(env!("KERNELSCOPE_AGENT"));
/// The variable by which a program's range calls find the agent, even if no loader has loaded it.
const RANGES: &str = "KERNELSCOPE_RANGES";

/// The agent's file is named after its content, so releases and concurrent runs share a folder.
const FILE_NAME: &str = concat!("agent-", env!("KERNELSCOPE_AGENT_HASH"), ".so");
/// The modification time that the file is given. Any later write changes it, so `run` need not read
/// the file to verify it.
const STAMP: Duration = Duration::from_secs(1_700_000_000);
/// No job removes these folders, so a new entry in one of them cannot make an `rm -r` fail.
const PERMANENT: [&str; 3] = ["/var/lib", "/var/tmp", "/tmp"];
/// In any other folder, how long a job gets to finish deleting before the agent is restored.
const DELETING_TIME: Duration = Duration::from_millis(100);

/// The unpacked agent.
#[derive(Debug)]
pub(super) struct Agent {
    folder: PathBuf,
    path: PathBuf,
    /// While the agent is missing, the time of the next attempt to restore it.
    due: Option<Instant>,
    has_tried: bool,
    /// `systemd-tmpfiles` does not clean a locked folder. If it did, another user could take the agent's path.
    _lock: Option<File>,
}

impl Agent {
    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Unpacks the agent again if it was deleted, for the processes that start afterwards. If the job has deleted
    /// the parent folder too, nothing is created. Returns whether the agent was in place.
    pub(super) fn keep_in_place(&mut self) -> bool {
        let Some(above) = self.folder.parent().filter(|_| !self.path.exists()) else {
            (self.due, self.has_tried) = (None, false);
            return true;
        };
        let is_harmless =
            !self.folder.exists() && PERMANENT.iter().any(|it| above == Path::new(it));
        let due = *self.due.get_or_insert_with(|| Instant::now() + DELETING_TIME);
        if ((is_harmless && !self.has_tried) || Instant::now() >= due) && above.exists() {
            drop(unpack_in(&self.folder));
            (self.due, self.has_tried) = (None, true);
        }
        false
    }
}

pub(super) fn unpack() -> anyhow::Result<Agent> {
    let mut reasons = Vec::new();
    for folder in folders() {
        match unpack_in(&folder) {
            Ok(path) => {
                let _lock = File::open(&folder).ok().filter(|it| it.try_lock_shared().is_ok());
                return Ok(Agent { folder, path, due: None, has_tried: false, _lock });
            }
            Err(error) => reasons.push(format!("{}: {error}", folder.display())),
        }
    }
    bail!(
        "there is no safe place for the library that kernelscope injects ({}); set XDG_STATE_HOME to a folder \
         of your own",
        reasons.join("; ")
    )
}

/// Whether the job may delete the home folder. In CI, that folder can be a checkout, or lie inside one.
fn is_part_of_job(home: &Path) -> bool {
    let is_inside = |job: PathBuf| job.parent().is_some() && home.starts_with(&job) && home != job;
    std::env::current_dir().is_ok_and(is_inside) || home.join(".git").exists()
}

/// Where the agent may go, the best first. Caches and `/tmp` come late, since jobs empty them. Shared folders come after
/// the home folder: if the job deleted the agent's folder there, another user could take its name.
fn folders() -> Vec<PathBuf> {
    let absolute = |variable| var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let in_home = |path| Some(absolute("HOME")?.join(path));
    let is_home_lasting = absolute("HOME").is_some_and(|home| !is_part_of_job(&home));
    let is_root = system::user() == 0;
    let own = |above: Option<PathBuf>| Some(above?.join("kernelscope"));
    let shared =
        |above: Option<PathBuf>| Some(above?.join(format!("kernelscope-{}", system::user())));
    let folders = [
        own(absolute("XDG_STATE_HOME")),
        own(is_root.then(|| "/var/lib".into())),
        own(in_home(".local/state").filter(|_| is_home_lasting)),
        shared(Some("/var/tmp".into())),
        own(in_home(".local/state").filter(|_| !is_home_lasting)),
        own(absolute("XDG_CACHE_HOME").or_else(|| in_home(".cache"))),
        own(absolute("XDG_RUNTIME_DIR")),
        shared(absolute("TMPDIR")),
        shared(Some("/tmp".into())),
    ];
    let mut folders: Vec<_> = folders.into_iter().flatten().collect();
    if is_root {
        // Root's programs can become any user, who must still be able to load the agent.
        folders.sort_by_cached_key(|folder| !is_open_to_all(folder));
    }
    folders
}

fn is_open_to_all(folder: &Path) -> bool {
    folder.ancestors().skip(1).all(|it| it.metadata().is_ok_and(|it| it.mode() & 0o001 != 0))
}

fn unpack_in(folder: &Path) -> anyhow::Result<PathBuf> {
    // Under `sudo`, this keeps root's files out of the user's home.
    let existing = folder.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    existing.as_deref().map_or(Ok(()), check_only_user_can_replace)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // Any user can take the name in a shared folder first, also for a link to one of this user's folders.
    ensure!(folder.symlink_metadata()?.uid() == system::user(), "it belongs to another user");
    let folder = folder.canonicalize()?;
    check_only_user_can_replace(&folder)?;
    let metadata = folder.metadata()?;
    ensure!(
        metadata.uid() == system::user() && metadata.mode() & 0o022 == 0,
        "others can write to it"
    );
    ensure!(
        !folder.as_os_str().as_encoded_bytes().contains(&b':'),
        "loaders cannot take a path with a colon"
    );
    ensure!(system::allows_programs(&folder), "it is mounted noexec");
    // The agent is not secret, and a program may change user before it loads the agent.
    if metadata.mode() & 0o001 == 0 {
        drop(fs::set_permissions(&folder, Permissions::from_mode(metadata.mode() | 0o011)));
    }

    let (path, stamp) = (folder.join(FILE_NAME), SystemTime::UNIX_EPOCH + STAMP);
    let is_sound = |it: fs::Metadata| {
        let is_untouched = it.len() == AGENT.len() as u64 && it.modified().ok() == Some(stamp);
        is_untouched && it.is_file() && it.uid() == system::user() && it.mode() & 0o026 == 0o004
    };
    if !path.symlink_metadata().is_ok_and(is_sound) {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(AGENT)?;
        // A power failure must not leave the expected modification time on a file that lacks its
        // contents.
        file.as_file().sync_data()?;
        drop(file.as_file().set_permissions(Permissions::from_mode(0o644)));
        drop(file.as_file().set_modified(stamp));
        file.persist(&path)?;
    }
    Ok(path)
}

/// Whoever can rename a folder on the agent's path can inject other code into the user's programs.
fn check_only_user_can_replace(folder: &Path) -> anyhow::Result<()> {
    const STICKY: u32 = 0o1000;
    // Root's files have another owner inside a user namespace.
    let root = Path::new("/").metadata()?.uid();
    for ancestor in folder.ancestors() {
        let metadata = ancestor.metadata()?;
        let owner_is_trusted = [system::user(), 0, root].contains(&metadata.uid());
        let closed = metadata.mode() & 0o022 == 0 || metadata.mode() & STICKY != 0;
        ensure!(owner_is_trusted && closed, "others can write to {}", ancestor.display());
    }
    Ok(())
}

/// The variables to set. The agent goes first in each list: that puts it below the user's layers,
/// which then see none of the agent's own calls.
pub(super) fn environment(agent: &Path, spool: &Spool) -> Vec<(&'static str, OsString)> {
    let ahead_of = |variable| {
        let mut list = agent.as_os_str().to_owned();
        if let Some(own) = var_os(variable).filter(|own| !own.is_empty()) {
            list.push(":");
            list.push(own);
        }
        (variable, list)
    };
    let cuptis = kernelscope_counters::installed_cuptis().into_iter();
    let cuptis = cuptis.filter(|path| !path.as_os_str().as_encoded_bytes().contains(&b':'));
    let mut variables = vec![
        ahead_of("OPENCL_LAYERS"),
        // The same list, as ocl-icd 2.2.14 (Ubuntu 22.04, Debian 11) calls it.
        ahead_of("OCL_ICD_LAYERS"),
        ahead_of("OCL_ICD_FILENAMES"),
        (RANGES, agent.into()),
        (cupti::FOUND, std::env::join_paths(cuptis).unwrap_or_default()),
    ];
    variables.extend(spool.variables());
    // Each of these variables can name only one library.
    for (variable, what) in
        [("CUDA_INJECTION64_PATH", "CUDA work"), ("NVTX_INJECTION64_PATH", "NVTX ranges")]
    {
        // Under another kernelscope, all the variables name the outer agent.
        match var_os(variable).filter(|it| !it.is_empty() && Some(it) != var_os(RANGES).as_ref()) {
            Some(_) => complain(&format!("{variable} is set, so {what} will not be recorded")),
            None => variables.push((variable, agent.into())),
        }
    }
    variables
}
