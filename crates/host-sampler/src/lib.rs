//! Samples the threads that feed a device, from a thread of the launcher.
//!
//! The sampler only reads: `/proc`, the process's memory, and perf events. It sends the program no signal, never stops
//! it, and needs no privilege.
//!
//! This crate is internal: only the `kernelscope` library and binary are stable interfaces.
#![cfg(target_os = "linux")]

mod history;
mod native;
mod process;
mod python;
mod schedule;
mod stacks;
mod system;
mod thread;

use kernelscope_trace::{ProcessId, Recording};
use std::sync::mpsc;
use std::thread::JoinHandle;

/// What the launcher tells the sampler.
#[derive(Debug)]
pub enum Note {
    /// The pids of the program's processes. Any of them may come to use a device, and its imports come first.
    Descendants(Vec<u32>),
    /// The process with this pid has begun to record.
    Recording(u32, ProcessId),
    /// The thread with this id in events has queued a command.
    Feeder(ProcessId, u32),
}

/// The sampler's thread.
#[derive(Debug)]
pub struct HostSampler {
    notes: mpsc::Sender<Note>,
    chunks: mpsc::Receiver<Vec<u8>>,
    thread: JoinHandle<()>,
}

impl HostSampler {
    /// `None` if the system allows no further thread.
    pub fn start(recording: &Recording) -> Option<Self> {
        let ((notes, unread), (output, chunks)) = (mpsc::channel(), mpsc::channel());
        let recording = recording.clone();
        let run = move || schedule::run(&recording, &unread, &mut |chunk| drop(output.send(chunk)));
        let thread = std::thread::Builder::new().name("host sampler".into()).spawn(run).ok()?;
        Some(Self { notes, chunks, thread })
    }

    /// Passes a note on, without waiting.
    pub fn tell(&self, note: Note) {
        drop(self.notes.send(note));
    }

    /// The chunks for the trace that are ready.
    pub fn chunks(&self) -> impl Iterator<Item = Vec<u8>> {
        self.chunks.try_iter()
    }

    /// Ends the thread, and gives the last chunks.
    pub fn finish(self) -> impl Iterator<Item = Vec<u8>> {
        drop(self.notes);
        drop(self.thread.join());
        self.chunks.into_iter()
    }
}
