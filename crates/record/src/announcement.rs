//! What a process tells the launcher about itself, over its own socket connection.
//!
//! Linux reports how a process ended only to its parent and to holders of a pidfd for it. A
//! connection gives the launcher that pidfd, even if the process is gone by the time the launcher
//! accepts.

use crate::ProcessId;
use crate::control::{Control, Field};

/// The name of the launcher's memory file that holds the values of the spool's variables, for a
/// descendant that has lost them. Each value ends with a zero byte.
pub const SPOOL_FILE: &std::ffi::CStr = c"kernelscope-regions";

/// The maximum length of the executable's name in an announcement.
const NAME_BYTES: usize = 32;

/// The name of the launcher's socket, in Linux's abstract namespace.
pub fn socket_name(control: &Control) -> String {
    format!("kernelscope-processes-{:016x}", control.get(Field::Recording))
}

/// A message that the agent has attached to a process, that the process has begun to record, or
/// that it is in `exit`.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Announcement {
    /// The process's id in the recording, once it has one.
    pub process: Option<ProcessId>,
    /// The process's id in its own PID namespace.
    pub pid: u32,
    /// The status that the process gave to `exit`, if it is running its exit handlers.
    pub exit_code: Option<u8>,
    /// The executable's name.
    pub name: String,
}

impl Announcement {
    /// The maximum size of an encoded announcement.
    pub const MAX_BYTES: usize = 18 + NAME_BYTES;

    /// Any user can connect to the socket, so the bytes begin with a key that only the control page holds.
    pub fn encode(&self, control: &Control) -> Vec<u8> {
        let name = self.name.as_bytes();
        [
            &control.get(Field::AnnouncementKey).to_le_bytes()[..],
            &self.process.map_or(0, ProcessId::get).to_le_bytes(),
            &self.pid.to_le_bytes(),
            &[self.exit_code.is_some().into(), self.exit_code.unwrap_or(0)],
            &name[..name.len().min(NAME_BYTES)],
        ]
        .concat()
    }

    /// The announcement in `bytes`, if they have the recording's key.
    pub fn decode(bytes: &[u8], control: &Control) -> Option<Self> {
        let rest = bytes.strip_prefix(&control.get(Field::AnnouncementKey).to_le_bytes())?;
        let (process, rest) = rest.split_first_chunk()?;
        let (pid, rest) = rest.split_first_chunk()?;
        let (&[is_exiting, code], name) = rest.split_first_chunk()?;
        Some(Self {
            process: ProcessId::new(u32::from_le_bytes(*process)),
            pid: u32::from_le_bytes(*pid),
            exit_code: (is_exiting != 0).then_some(code),
            name: String::from_utf8_lossy(name).into_owned(),
        })
    }
}
