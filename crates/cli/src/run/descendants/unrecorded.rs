//! Finds the processes that use a GPU driver without the agent, as happens under `env -i`.
//!
//! A loader maps its drivers before the agent. So a process is judged only once it has ended, and
//! is not reported if the agent was seen in it or announced itself by then.

use super::drivers::Api;
use super::tree::Tree;
use crate::run::procfs::{self, Environment, MappedFile, Stat};
use kernelscope_record::control::Control;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A process that has all the variables is reported only if it has had a driver and no agent for
/// this long.
const LOADING_TIME: Duration = Duration::from_millis(100);
/// The control page has room for this many messages, beside the agent's own.
const MOST_NAMED: usize = 3;
/// If one of these names the agent, the environment in `/proc` has not been erased.
const OTHER_VARIABLES: [&str; 2] = ["KERNELSCOPE_RANGES", "NVTX_INJECTION64_PATH"];

/// A driver that was seen in a process which is not recorded.
#[derive(Debug)]
struct Sighting {
    pid: u32,
    name: String,
    driver: String,
    /// A variable that should name the agent, and does not.
    lost_variable: Option<&'static str>,
    /// Whether the agent was loaded for another API, or for ranges.
    has_agent: bool,
    /// Whether the agent's file was missing when the driver was loaded.
    was_agent_missing: bool,
    first: Instant,
    last: Instant,
}

/// A process between two calls of `exec`.
#[derive(Debug)]
struct Image {
    /// As of the last reading of its mappings.
    stat: Stat,
    is_recorded: bool,
    sighting: Option<Sighting>,
}

#[derive(Debug)]
struct Agent {
    path: PathBuf,
    inode: Option<u64>,
}

impl Agent {
    fn is(&self, file: &MappedFile) -> bool {
        let has_name = self.path.file_name().is_some_and(|name| name == file.name.as_str());
        file.is_code && (has_name || self.inode == Some(file.inode))
    }

    fn is_in(&self, environment: &Environment, variable: &str) -> bool {
        let list = environment.get(variable);
        list.is_some_and(|list| std::env::split_paths(&list).any(|entry| entry == self.path))
    }

    /// The APIs that cannot record in a process that has loaded the agent.
    fn shut_out_of(&self, environment: &Environment) -> Vec<Api> {
        let is_in_any = |variables: &[&str]| variables.iter().any(|it| self.is_in(environment, it));
        let mut apis = Vec::from(Api::ALL);
        apis.retain(|api| !is_in_any(api.variables()));
        let is_erased = apis.len() == Api::ALL.len() && !is_in_any(&OTHER_VARIABLES);
        if is_erased { Vec::new() } else { apis }
    }
}

impl Image {
    fn inspect(&mut self, pid: u32, agent: &Agent, was_agent_missing: bool) -> Option<()> {
        // An exiting process shows neither its environment nor its mappings, so in this order a
        // driver is never seen with an empty environment.
        let (environment, files) = (Environment::of(pid)?, procfs::mapped_files(pid)?);
        let stat = Stat::of(pid).filter(|now| is_same_image(now, &self.stat))?;
        let has_agent = files.iter().any(|file| agent.is(file));
        let apis = if has_agent { agent.shut_out_of(&environment) } else { Api::ALL.into() };
        self.is_recorded = apis.is_empty();
        self.sighting.take_if(|it| has_agent && !it.has_agent);
        if self.sighting.is_none() {
            let found =
                apis.iter().find_map(|api| Some((api, api.driver_in(&files, &environment)?)));
            self.sighting = found.map(|(api, driver)| Sighting {
                pid,
                name: executable_of(pid).unwrap_or(stat.name),
                driver: driver.into(),
                lost_variable: api
                    .variables()
                    .iter()
                    .copied()
                    .find(|it| !agent.is_in(&environment, it)),
                has_agent,
                was_agent_missing,
                first: Instant::now(),
                last: Instant::now(),
            });
        }
        Some(())
    }
}

fn is_same_image(one: &Stat, other: &Stat) -> bool {
    one.stack_address == other.stack_address && one.name == other.name
}

fn executable_of(pid: u32) -> Option<String> {
    let path = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(path.file_name()?.to_string_lossy().into_owned())
}

#[derive(Debug)]
pub(super) struct Unrecorded {
    agent: Agent,
    /// Whether the agent's file has been missing since the last scan.
    pub(super) was_agent_missing: bool,
    tree: Tree,
    images: BTreeMap<u32, Image>,
    /// The sightings in executables that the last scan found to have ended.
    ended: Vec<Sighting>,
    named: BTreeSet<String>,
    unnamed: u64,
}

impl Unrecorded {
    pub(super) fn new(agent: &Path) -> Self {
        let agent = Agent { path: agent.into(), inode: agent.metadata().ok().map(|it| it.ino()) };
        let (images, ended, named) = Default::default();
        Self {
            agent,
            was_agent_missing: false,
            tree: Tree::new(),
            images,
            ended,
            named,
            unnamed: 0,
        }
    }

    /// Marks a process that has announced itself as having the agent.
    pub(super) fn has_agent(&mut self, pid: u32) {
        self.ended.retain(|it| it.pid != pid || it.has_agent);
        if let Some(image) = self.images.get_mut(&pid) {
            image.sighting.take_if(|it| !it.has_agent);
            image.stat.virtual_bytes = 0;
        }
    }

    pub(super) fn pids(&self) -> impl Iterator<Item = u32> {
        self.images.keys().copied()
    }

    pub(super) fn scan(&mut self) {
        let was_agent_missing = std::mem::take(&mut self.was_agent_missing);
        let mut earlier = std::mem::take(&mut self.images);
        for &pid in self.tree.list() {
            // A process with no memory is exiting.
            let Some(stat) = Stat::of(pid).filter(|stat| stat.virtual_bytes != 0) else { continue };
            let is_known = earlier.get(&pid).is_some_and(|it| is_same_image(&it.stat, &stat));
            let known = is_known.then(|| earlier.remove(&pid)).flatten();
            // Reading the mappings blocks the process's own calls of `mmap`, so it is done only
            // after a change.
            let is_due = known
                .as_ref()
                .is_none_or(|it| !it.is_recorded && it.stat.virtual_bytes != stat.virtual_bytes);
            let mut image = match known {
                Some(known) => Image { stat, ..known },
                None => Image { stat, is_recorded: false, sighting: None },
            };
            if is_due {
                image.inspect(pid, &self.agent, was_agent_missing);
            }
            image.sighting.iter_mut().for_each(|sighting| sighting.last = Instant::now());
            self.images.insert(pid, image);
        }
        self.ended.extend(earlier.into_values().filter_map(|image| image.sighting));
    }

    /// Treats what the last scan found as final.
    pub(super) fn end_all(&mut self) {
        self.scan();
        self.ended.extend(self.images.values_mut().filter_map(|image| image.sighting.take()));
    }

    /// Reports the processes that have ended. A signal that ended the program may have come while a driver loaded.
    pub(super) fn settle(&mut self, is_program_killed: bool, control: &Control) {
        for Sighting { pid, name, driver, lost_variable, was_agent_missing, first, last, .. } in
            self.ended.drain(..)
        {
            let explanation = match lost_variable {
                Some(variable) => format!(
                    ", because {variable} was removed from its environment or overwritten. Let it inherit the \
                     environment, or start it with `kernelscope run`."
                ),
                None if was_agent_missing => format!(
                    ", because {} had been deleted. Set XDG_STATE_HOME to a folder that the job does not delete.",
                    self.agent.path.display()
                ),
                None if is_program_killed || last - first < LOADING_TIME => continue,
                None => ". The cause is not known; `kernelscope devices` checks the drivers and the loader.".into(),
            };
            if self.named.len() < MOST_NAMED && self.named.insert(name.clone()) {
                control.report_failure(&format!(
                    "{name} (process {pid}) loaded the GPU driver {driver} without kernelscope's agent{explanation}"
                ));
            } else {
                self.unnamed += 1;
            }
        }
    }

    pub(super) fn report_rest(&mut self, control: &Control) {
        let unnamed = std::mem::take(&mut self.unnamed);
        if unnamed != 0 {
            control.report_failure(&format!(
                "{unnamed} more of its processes had a GPU driver and no agent."
            ));
        }
    }
}
