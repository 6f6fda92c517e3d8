//! How the program's other processes ended, if they did not exit with status 0.

use kernelscope_record::ProcessId;
use kernelscope_record::attributes::{Value, get, put, put_some, text, unsigned};
use std::collections::BTreeMap;

/// A descendant of the program that had loaded a GPU driver, and that a signal ended.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct KilledChild {
    /// The process's id in the trace, if it recorded anything.
    pub process: Option<ProcessId>,
    /// The operating system's id of the process.
    pub pid: u32,
    /// The executable's name.
    pub name: String,
    /// The signal that ended the process.
    pub signal: u8,
}

/// How the program's descendants ended.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Children {
    /// How many crashed or were killed. SIGTERM counts only if it left commands unfinished.
    pub killed: u64,
    /// The first few of the killed processes.
    pub listed: Vec<KilledChild>,
    /// How many other recorded processes may not have run to their end: SIGTERM ended them, or their end is unknown.
    pub cut_off: u64,
    /// For each error status, how many processes that had loaded a GPU driver exited with it.
    pub failed: BTreeMap<u8, u64>,
}

impl Children {
    /// The last chunk of a trace with a size limit has room for this many entries.
    const MOST_LISTED: usize = 8;

    /// Counts a killed process, and lists it if there is room.
    pub fn add(&mut self, child: KilledChild) {
        self.killed += 1;
        if self.listed.len() < Self::MOST_LISTED {
            self.listed.push(child);
        }
    }

    /// Counts a process that exited. Once the list of error statuses is full, any new status counts
    /// as 255.
    pub fn add_exit(&mut self, status: u8) {
        if status != 0 {
            let fits = self.failed.len() < Self::MOST_LISTED || self.failed.contains_key(&status);
            *self.failed.entry(if fits { status } else { u8::MAX }).or_default() += 1;
        }
    }

    /// The signal that ended a process, if it is listed.
    pub fn signal_of(&self, process: Option<ProcessId>) -> Option<u8> {
        self.listed
            .iter()
            .find(|it| it.process.is_some() && it.process == process)
            .map(|it| it.signal)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        put_some(out, "cut_off", Some(self.cut_off).filter(|&it| it != 0));
        let failed = Vec::from_iter(self.failed.iter().flat_map(|it| [u64::from(*it.0), *it.1]));
        if !failed.is_empty() {
            put(out, "failed_list", failed.as_slice());
        }
        if self.killed == 0 {
            return;
        }
        let numbers = self.listed.iter().flat_map(|it| {
            [it.process.map_or(0, ProcessId::get), it.pid, it.signal.into()].map(u64::from)
        });
        let names: Vec<&str> = self.listed.iter().map(|it| it.name.as_str()).collect();
        put(out, "killed", self.killed);
        put(out, "killed_list", numbers.collect::<Vec<_>>().as_slice());
        // A file name cannot contain a slash, so a slash can separate the names.
        put(out, "killed_names", names.join("/").as_str());
    }

    pub(crate) fn decode(bytes: &[u8]) -> Self {
        let [numbers, failed] = ["killed_list", "failed_list"].map(|key| match get(bytes, key) {
            Some(Value::List(numbers)) => numbers.into_owned(),
            _ => Vec::new(),
        });
        let status = |&[status, count]: &[u64; 2]| Some((status.try_into().ok()?, count));
        let names = text(bytes, "killed_names").unwrap_or_default();
        let child = |(&[process, pid, signal], name): (&[u64; 3], &str)| {
            Some(KilledChild {
                process: ProcessId::new(process.try_into().ok()?),
                pid: pid.try_into().ok()?,
                name: name.into(),
                signal: signal.try_into().ok()?,
            })
        };
        let listed = numbers.as_chunks().0.iter().zip(names.split('/')).filter_map(child);
        Self {
            killed: unsigned(bytes, "killed").unwrap_or(0),
            listed: listed.take(Self::MOST_LISTED).collect(),
            cut_off: unsigned(bytes, "cut_off").unwrap_or(0),
            failed: failed.as_chunks().0.iter().filter_map(status).collect(),
        }
    }
}
