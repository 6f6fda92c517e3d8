//! What Linux tells about another process.

use kernelscope_record::maps::FileMapping;
use kernelscope_record::process_stat::Stat;
use kernelscope_trace::ThreadState;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::PathBuf;

pub(crate) const SYSTEM_TICK_NS: u64 = 10_000_000;

/// The processor time that the calling thread has used.
#[allow(unsafe_code)]
pub(crate) fn processor_time_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The memory of the process with this pid.
#[derive(Clone, Copy)]
pub(crate) struct Memory(pub(crate) u32);

impl Memory {
    /// Fills the start of `bytes`, and returns how much was readable. Unlike `/proc/PID/mem`, this system call never
    /// touches a device's memory, whatever the address.
    #[allow(unsafe_code)]
    pub(crate) fn read(self, address: usize, bytes: &mut [u8]) -> io::Result<usize> {
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        let remote = libc::iovec {
            iov_base: std::ptr::without_provenance_mut(address),
            iov_len: bytes.len(),
        };
        // SAFETY: only `bytes` is written, and the other address is not this process's.
        let read =
            unsafe { libc::process_vm_readv(self.0 as libc::pid_t, &local, 1, &remote, 1, 0) };
        usize::try_from(read).map_err(|_| io::Error::last_os_error())
    }

    /// Whether the system forbids reading.
    pub(crate) fn is_denied(self) -> bool {
        let denials = [libc::EPERM, libc::ENOSYS, libc::EACCES].map(Some);
        self.read(0, &mut [0]).is_err_and(|error| denials.contains(&error.raw_os_error()))
    }

    pub(crate) fn bytes(self, address: usize, length: usize) -> Option<Bytes> {
        let mut bytes = vec![0; length];
        (length == 0 || self.read(address, &mut bytes).ok()? == length).then_some(Bytes(bytes))
    }

    pub(crate) fn word(self, address: usize) -> Option<usize> {
        let mut bytes = [0; 8];
        (self.read(address, &mut bytes).ok()? == 8).then(|| usize::from_ne_bytes(bytes))
    }
}

/// A copy of some of a process's memory.
pub(crate) struct Bytes(pub(crate) Vec<u8>);

impl Bytes {
    pub(crate) fn word(&self, offset: usize) -> Option<usize> {
        self.0.get(offset..)?.first_chunk().copied().map(usize::from_ne_bytes)
    }

    pub(crate) fn int(&self, offset: usize) -> Option<i32> {
        self.0.get(offset..)?.first_chunk().copied().map(i32::from_ne_bytes)
    }
}

/// Each file that a process has mapped, from its first mapping to the end of its last.
pub(crate) fn mapped_files(pid: u32) -> Vec<FileMapping> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let mut files =
        Vec::from_iter(maps.split(|&byte| byte == b'\n').filter_map(FileMapping::parse));
    files.dedup_by(|later, first| {
        let is_same = later.inode == first.inode && later.path == first.path;
        first.addresses.end = if is_same { later.addresses.end } else { first.addresses.end };
        is_same
    });
    files
}

/// A thread's folder in `/proc`. No file stays open, so that the launcher keeps its descriptors for the recording.
pub(crate) struct Task {
    /// The thread's id in this PID namespace.
    pub(crate) id: u32,
    folder: PathBuf,
}

/// The scheduler's totals for a thread.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) struct Scheduling {
    ran_ns: u64,
    /// The time that the thread was ready without a processor. A wait is added when it ends.
    pub(crate) waited_ns: u64,
    turns: u64,
}

/// A thread's state, and where the thread is blocked.
pub(crate) struct Position {
    pub(crate) state: ThreadState,
    /// The program counter and the stack pointer.
    pub(crate) registers: Option<[usize; 2]>,
}

impl Task {
    pub(crate) fn new(pid: u32, id: u32) -> Self {
        Self { id, folder: format!("/proc/{pid}/task/{id}").into() }
    }

    /// The thread that has `own_id` in its own PID namespace.
    pub(crate) fn with_own_id(pid: u32, own_id: u32) -> Option<Self> {
        let listed = std::iter::once_with(|| fs::read_dir(format!("/proc/{pid}/task")).ok())
            .flatten()
            .flatten();
        let ids = listed.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let is_in_namespace = Self::new(pid, pid).own_id()? != pid;
        let ids = std::iter::once(own_id).chain(ids.take_while(|_| is_in_namespace));
        ids.map(|id| Self::new(pid, id)).find(|task| task.own_id() == Some(own_id))
    }

    /// The id that the thread has for itself, and so in events.
    pub(crate) fn own_id(&self) -> Option<u32> {
        let status = fs::read(self.folder.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        ids.map_or(Some(self.id), |ids| ids.split_whitespace().next_back()?.parse().ok())
    }

    fn parse<T>(&self, file: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let mut bytes = [0; 256];
        let length = File::open(self.folder.join(file)).ok()?.read(&mut bytes).ok()?;
        parse(str::from_utf8(&bytes[..length]).ok()?)
    }

    /// `None` if the kernel keeps no such totals.
    pub(crate) fn scheduling(&self) -> Option<Scheduling> {
        self.parse("schedstat", |text| {
            let mut numbers = text.split_whitespace().map(|it| it.parse().ok());
            let [ran_ns, waited_ns, turns] = [(); 3].map(|()| numbers.next().flatten());
            Some(Scheduling {
                ran_ns: ran_ns?,
                waited_ns: waited_ns?,
                turns: turns.filter(|&it| it != 0)?,
            })
        })
    }

    /// The bytes of all the thread's reads and writes that have returned.
    pub(crate) fn moved_bytes(&self) -> Option<u64> {
        self.parse("io", |text| {
            text.lines().take(2).map(|line| line.split_once(' ')?.1.parse::<u64>().ok()).sum()
        })
    }

    /// The processor time that the thread has used in the kernel, in steps of [`SYSTEM_TICK_NS`].
    pub(crate) fn system_ns(&self) -> Option<u64> {
        Some(Stat::read(self.folder.join("stat"))?.system_ticks * SYSTEM_TICK_NS)
    }

    /// `None` once the thread has ended.
    pub(crate) fn position(&self) -> Option<Position> {
        let position = self.parse("syscall", parse_system_call);
        if position.as_ref().is_some_and(|it| it.state != ThreadState::Unknown) {
            return position;
        }
        let stat = Stat::read(self.folder.join("stat")).filter(|it| !it.is_zombie())?;
        let state = match stat.state {
            // The thread may have woken up between the two reads.
            b'R' if position.is_none() => ThreadState::Running,
            b'D' => ThreadState::Io,
            _ if stat.is_stopped() => ThreadState::Descheduled,
            _ => ThreadState::Unknown,
        };
        Some(Position { state, registers: position.and_then(|it| it.registers) })
    }
}

/// A blocked thread's line has the system call's number, any arguments, the stack pointer and the program counter.
fn parse_system_call(line: &str) -> Option<Position> {
    let mut words = line.split_whitespace();
    let Ok(number) = words.next()?.parse() else {
        return Some(Position { state: ThreadState::Running, registers: None });
    };
    let values: Vec<_> = words
        .map(|it| usize::from_str_radix(it.strip_prefix("0x")?, 16).ok())
        .collect::<Option<_>>()?;
    let [arguments @ .., sp, pc] = &values[..] else { return None };
    Some(Position { state: state_in(number, arguments), registers: Some([*pc, *sp]) })
}

#[allow(non_upper_case_globals, reason = "the names are the kernel's")]
fn state_in(call: libc::c_long, arguments: &[usize]) -> ThreadState {
    use libc::*;
    // With no descriptor to watch, these calls only sleep.
    let watching = |count: usize| match arguments.get(count).map(|&it| it as u32) {
        Some(0) => ThreadState::Sleeping,
        _ => ThreadState::Io,
    };
    match call {
        SYS_nanosleep | SYS_clock_nanosleep | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => {
            ThreadState::Sleeping
        }
        SYS_futex | SYS_flock | SYS_semop | SYS_semtimedop => ThreadState::Locked,
        SYS_pselect6 => watching(0),
        SYS_ppoll => watching(1),
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
        | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendfile | SYS_splice | SYS_openat
        | SYS_close | SYS_fsync | SYS_fdatasync | SYS_msync | SYS_recvfrom | SYS_recvmsg
        | SYS_sendto | SYS_sendmsg | SYS_accept | SYS_accept4 | SYS_connect | SYS_epoll_pwait
        | SYS_io_getevents | SYS_io_uring_enter | SYS_wait4 | SYS_waitid => ThreadState::Io,
        #[cfg(target_arch = "x86_64")]
        SYS_pause => ThreadState::Sleeping,
        #[cfg(target_arch = "x86_64")]
        SYS_select => watching(0),
        #[cfg(target_arch = "x86_64")]
        SYS_poll => watching(1),
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait | SYS_open => ThreadState::Io,
        _ => ThreadState::Unknown,
    }
}
