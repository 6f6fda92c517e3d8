//! What `/proc` says of a process. Each result is `None` once the process is gone, or if it is
//! hidden.

use std::fs;

pub(super) use kernelscope_record::process_stat::{Environment, Stat};

/// Whether a signal has stopped the process.
pub(super) fn is_stopped(pid: u32) -> bool {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut threads = threads.filter_map(|thread| Stat::read(thread.path().join("stat")));
    threads.find(|it| !it.is_zombie()).is_some_and(|it| it.is_stopped())
}

/// The ids of all processes.
pub(super) fn pids() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// The id that was last given to a process or a thread.
pub(super) fn latest_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_ascii_whitespace().nth(4)?.parse().ok()
}

/// A file that a process has mapped.
#[derive(Debug)]
pub(super) struct MappedFile {
    /// The file's name, without its folder.
    pub(super) name: String,
    pub(super) inode: u64,
    pub(super) is_code: bool,
}

pub(super) fn mapped_files(pid: u32) -> Option<Vec<MappedFile>> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let parse = |line: &str| {
        let name = line.rsplit_once('/')?.1.trim_end_matches(" (deleted)").into();
        let mut fields = line.split_ascii_whitespace();
        let is_code = fields.nth(1)?.contains('x');
        Some(MappedFile { name, inode: fields.nth(2)?.parse().ok()?, is_code })
    };
    Some(String::from_utf8_lossy(&maps).lines().filter_map(parse).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    /// The way that a kernel before 6.15 shows a crash.
    #[test]
    fn a_process_that_is_not_yet_reaped_shows_its_signal_and_no_other_end() {
        for (script, status) in [("kill -KILL $$", Some(libc::SIGKILL)), ("exit 9", None)] {
            let mut child = Command::new("sh").args(["-c", script]).spawn().unwrap();
            let ended = std::iter::repeat_with(|| Stat::of(child.id()).unwrap())
                .find(Stat::is_zombie)
                .unwrap();
            assert_eq!(ended.killed_status(), status, "{script}");
            child.wait().unwrap();
        }
    }
}
