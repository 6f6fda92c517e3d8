//! The report's account of a hang or a crash. Field names are the JSON's keys.
#![allow(missing_docs, reason = "docs/report.md is the reference")]

use crate::sites::Site;
use serde::Serialize;

/// What one process was doing when its recording ended, or was read.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnosis {
    pub path: String,
    pub pid: Option<u32>,
    /// Whether the process was still there when the trace was read.
    pub live: bool,
    pub cause: Cause,
    pub message: String,
    pub open_calls: Vec<OpenCall>,
    pub open_calls_omitted: u64,
    pub unfinished_commands: u64,
    /// The oldest unfinished command, and then what it waits for.
    pub oldest_command: Option<Chain>,
    /// The queues that have unfinished commands, the most likely cause first.
    pub queues: Vec<Queue>,
    pub queues_omitted: u64,
    /// The commands that could be the cause, in launch order.
    pub suspects: Vec<Suspect>,
    pub suspects_omitted: u64,
    /// All the suspects, omitted ones too, by name.
    pub suspect_names: Vec<SuspectName>,
    pub collective: Option<super::StalledCollective>,
}

/// A queue or a stream that has unfinished commands.
#[derive(Clone, Debug, Serialize)]
pub struct Queue {
    pub queue: u32,
    pub unfinished_commands: u64,
    pub oldest_command: Chain,
}

#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    pub name: String,
    pub kind: &'static str,
    pub queue: Option<u32>,
    pub thread: u32,
    pub age_ns: u64,
    pub site: Option<Site>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SuspectName {
    pub name: String,
    pub short_name: Option<String>,
    pub kind: &'static str,
    pub count: u64,
}

/// Why work was unfinished, or where a crash came.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    // Of two causes that hold up the same work, the later is the one to name.
    #[default]
    NothingOutstanding,
    Unseen,
    InDriver,
    Building,
    Progressing,
    NotStarted,
    Unflushed,
    UserEvent,
    Running,
    MissingRank,
    CrashInProgram,
    CrashOutsideCalls,
    CrashInWait,
    CrashInCall,
    CrashInBuild,
    DeviceFault,
}

impl Cause {
    /// Whether the cause is a crash or a fault, which any unfinished command may have caused.
    pub fn is_failure(self) -> bool {
        self >= Self::CrashInProgram
    }

    /// Whether there is evidence that work stands still.
    pub fn is_hold_up(self) -> bool {
        self >= Self::NotStarted && !self.is_failure()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct OpenCall {
    pub thread: u32,
    pub call: String,
    /// The kernel that it launches.
    pub kernel: Option<String>,
    pub short_kernel: Option<String>,
    pub queue: Option<u32>,
    /// Whether the queue is a stream.
    pub stream: bool,
    pub open_ns: u64,
    pub waits_for: Chain,
    pub site: Option<Site>,
}

/// Calls, commands and user events that each wait for the next.
#[derive(Clone, Debug, Serialize)]
pub struct Chain {
    pub cause: Cause,
    pub steps: Vec<Step>,
    /// The steps that are left out before the last step.
    pub steps_omitted: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Step {
    pub via: Option<Via>,
    pub kind: &'static str,
    pub name: String,
    pub short_name: Option<String>,
    pub thread: u32,
    pub queue: Option<u32>,
    /// Whether the queue is a stream.
    pub stream: bool,
    pub state: &'static str,
    pub age_ns: u64,
    pub checked_ago_ns: Option<u64>,
    pub site: Option<Site>,
}

/// Why one thing waits for another.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Via {
    WaitList,
    Queue,
    Barrier,
    /// A wait for a whole device.
    Device,
    /// A call that has lasted long, and that a driver may block behind any of its device's commands.
    SameDevice,
}
