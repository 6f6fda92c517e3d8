//! Notes when the program ends. The launcher's own thread can be busy with a backlog of records for long after that.

use kernelscope_record::clock::now_ns;
use std::io::{Error, ErrorKind};
use std::thread::{Builder, JoinHandle};

#[derive(Debug)]
pub(crate) struct EndTime(Option<JoinHandle<u64>>);

impl EndTime {
    /// Starts a thread that waits for a child to end, and leaves the child to be reaped.
    pub(crate) fn watch(child: u32) -> Self {
        let is_interrupted = move || {
            let (mut info, options) =
                (std::mem::MaybeUninit::uninit(), libc::WEXITED | libc::WNOWAIT);
            // SAFETY: `info` is valid for the write.
            let result = unsafe { libc::waitid(libc::P_PID, child, info.as_mut_ptr(), options) };
            result != 0 && Error::last_os_error().kind() == ErrorKind::Interrupted
        };
        let wait = move || {
            while is_interrupted() {}
            now_ns()
        };
        Self(Builder::new().name("end-time".into()).spawn(wait).ok())
    }

    /// The host time of the end, for a child that has been reaped.
    pub(crate) fn take_ns(&mut self) -> u64 {
        let reaped_ns = now_ns();
        self.0
            .take()
            .and_then(|thread| thread.join().ok())
            .map_or(reaped_ns, |ns| ns.min(reaped_ns))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    #[test]
    fn the_time_is_that_of_the_end_and_not_of_the_reaping() {
        let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
        let mut end_time = EndTime::watch(child.id());
        std::thread::sleep(std::time::Duration::from_millis(5));
        let alive_ns = now_ns();
        drop(child.stdin.take());
        while !end_time.0.as_ref().unwrap().is_finished() {
            std::thread::yield_now();
        }
        let ended_ns = now_ns();
        assert!(child.wait().unwrap().success());
        assert!((alive_ns..ended_ns).contains(&end_time.take_ns()));
    }
}
