//! Reads `/proc/PID/stat` and `/proc/PID/environ`, for the launcher and the agent.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The kernel's flag for a thread that has begun to exit.
const PF_EXITING: u64 = 4;

/// The environment that a process was started with. It shows no later `setenv`, and `setproctitle` erases it.
#[derive(Debug)]
pub struct Environment(Vec<u8>);

impl Environment {
    /// `None` once the process is gone, or if it is hidden.
    pub fn of(pid: u32) -> Option<Self> {
        fs::read(format!("/proc/{pid}/environ")).ok().map(Self)
    }

    /// The value of a variable.
    pub fn get(&self, variable: &str) -> Option<OsString> {
        let mut settings = self.0.split(|&byte| byte == 0);
        let value =
            settings.find_map(|it| it.strip_prefix(variable.as_bytes())?.strip_prefix(b"="));
        value.map(|value| OsStr::from_bytes(value).into())
    }
}

/// Part of `/proc/PID/stat`.
#[derive(Clone, Debug)]
pub struct Stat {
    /// The executable's name, cut to 15 bytes.
    pub name: String,
    /// The letter that `ps` shows.
    pub state: u8,
    /// The parent's id.
    pub parent: u32,
    flags: u64,
    /// The processor time in the kernel, in hundredths of a second.
    pub system_ticks: u64,
    threads: u64,
    /// The size of the address space.
    pub virtual_bytes: u64,
    /// With `name`, this shows whether the process has called `exec`.
    pub stack_address: u64,
    wait_status: i32,
}

impl Stat {
    /// `None` once the process is gone, or if it is hidden.
    pub fn of(pid: u32) -> Option<Self> {
        Self::read(format!("/proc/{pid}/stat"))
    }

    /// Reads the `stat` file at `path`, such as a thread's.
    pub fn read(path: impl AsRef<Path>) -> Option<Self> {
        let bytes = fs::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
        // Field numbers follow proc_pid_stat(5).
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.into(),
            state: fields.first()?.bytes().next()?,
            parent: field(4)?.try_into().ok()?,
            flags: field(9)?,
            system_ticks: field(15)?,
            threads: field(20)?,
            virtual_bytes: field(23)?,
            stack_address: field(28)?,
            wait_status: field(52).unwrap_or(0) as i32,
        })
    }

    /// Whether the thread has ended.
    pub fn is_zombie(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    /// Whether a signal or a debugger has stopped the thread.
    pub fn is_stopped(&self) -> bool {
        matches!(self.state, b'T' | b't')
    }

    /// Whether the whole process has ended. A process whose main thread has ended is a zombie even
    /// while its other threads still run.
    pub fn has_ended(&self) -> bool {
        self.is_zombie() && self.threads <= 1
    }

    /// The wait status of a process that a signal is ending or has ended. Linux shows it from the start of the
    /// exit, and shows zero to other users.
    pub fn killed_status(&self) -> Option<i32> {
        let is_exiting = self.flags & PF_EXITING != 0;
        let is_stop = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]
            .contains(&libc::WTERMSIG(self.wait_status));
        (is_exiting && libc::WIFSIGNALED(self.wait_status) && !is_stop).then_some(self.wait_status)
    }
}
